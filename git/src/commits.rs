//! Writes commits in the user's name, signed or not.

use std::time::Duration;

use crate::command::Git;
use crate::{Oid, Repo, Result};

/// Without a limit, a signing program that waits for a passphrase would block the merge queue.
const SIGNING_TIME_LIMIT: Duration = Duration::from_secs(60);

/// The trial signature before a run gets less time, because a person is waiting for it.
const TRIAL_TIME_LIMIT: Duration = Duration::from_secs(10);

// Commits get this identity if git does not know the user's.
const FALLBACK_NAME: &str = "pleach";
const FALLBACK_EMAIL: &str = "pleach@localhost";

/// The user, as git knows them.
pub(crate) struct Identity {
    name: String,
    email: String,
}

impl Repo {
    /// The message with `trailer` among its trailers, and nowhere else.
    pub fn with_trailer(&self, message: &str, trailer: &str) -> Result<String> {
        let other_lines: Vec<_> = message.lines().filter(|line| *line != trailer).collect();
        self.git()
            .args(["interpret-trailers", "--no-divider", "--if-exists=add", "--trailer", trailer])
            .input(clean_message(&other_lines.join("\n")))
            .text()
    }

    /// Writes an unsigned commit.
    pub fn commit(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Result<Oid> {
        let message = clean_message(message);
        let (name, email) = match self.identity() {
            Some(user) => (user.name.as_str(), user.email.as_str()),
            None => (FALLBACK_NAME, FALLBACK_EMAIL),
        };
        let commit = self.try_git2(|repo| {
            let mut parent_commits = Vec::new();
            for parent in parents {
                parent_commits.push(repo.find_commit(parent.to_git2()?)?);
            }
            let parent_commits: Vec<_> = parent_commits.iter().collect();
            let tree = repo.find_tree(tree.to_git2()?)?;
            let signature = git2::Signature::now(name, email)?;
            repo.commit(None, &signature, &signature, &message, &tree, &parent_commits)
        });
        match commit {
            Some(commit) => Ok(commit.into()),
            None => self.commit_tree_command(tree, parents, &message).oid(),
        }
    }

    /// Writes a commit signed with the user's key.
    pub fn signed_commit(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Result<Oid> {
        let git = self.commit_tree_command(tree, parents, &clean_message(message));
        git.arg("-S").time_limit(SIGNING_TIME_LIMIT).oid()
    }

    /// Signs a trial commit, and fails if the user's key does not do that promptly.
    pub fn try_signing(&self) -> Result<()> {
        let git = self.commit_tree_command(&self.empty_tree()?, &[], "Try signing\n");
        git.arg("-S").time_limit(TRIAL_TIME_LIMIT).run()
    }

    pub(crate) fn commit_tree_command(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Git {
        let mut git = self.git_in_checkout();
        if self.identity().is_none() {
            git = git
                .setting(&format!("user.name={FALLBACK_NAME}"))
                .setting(&format!("user.email={FALLBACK_EMAIL}"));
        }
        git = git.args(["commit-tree", tree.as_str()]);
        for parent in parents {
            git = git.args(["-p", parent.as_str()]);
        }
        git.input(message)
    }

    fn identity(&self) -> Option<&Identity> {
        self.identity.get_or_init(|| self.read_identity()).as_ref()
    }

    fn read_identity(&self) -> Option<Identity> {
        let line = match self.git_in_checkout().args(["var", "GIT_COMMITTER_IDENT"]).text() {
            Ok(line) => line,
            Err(error) => {
                tracing::debug!(%error, "git does not know the user, so pleach commits as itself");
                return None;
            }
        };
        // The line reads `NAME <EMAIL> TIME ZONE`.
        let (name, rest) = line.split_once(" <")?;
        let (email, _time) = rest.split_once('>')?;
        Some(Identity { name: name.to_owned(), email: email.to_owned() })
    }
}

/// Removes control characters from a message, and ends it with one line break. Git refuses NUL, and
/// `git log` would pass the others on to a terminal.
fn clean_message(message: &str) -> String {
    let text = message.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
    format!("{}\n", text.trim_end())
}
