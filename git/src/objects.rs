//! Reading commits, trees and files, and writing commits.

use std::time::Duration;

use crate::command::{Git, fields, text};
use crate::{Oid, Repo, Result};

/// A signer that waits for a passphrase would otherwise hold up the queue for ever.
const SIGNING_TIME_LIMIT: Duration = Duration::from_secs(60);

/// For the trial before a run, which a person is waiting for.
const TRIAL_TIME_LIMIT: Duration = Duration::from_secs(10);

/// One file that differs between two commits. A rename is a deletion and an addition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

/// Who commits: the user where git knows them, else pleach.
pub(crate) struct Identity {
    name: String,
    email: String,
}

const FALLBACK_IDENTITY: (&str, &str) = ("pleach", "pleach@localhost");

impl Repo {
    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        self.in_process(|repo| Ok(repo.find_commit(commit.as_str().parse()?)?.tree_id().into()))
            .map_or_else(|| self.git().arg("rev-parse").arg(format!("{commit}^{{tree}}")).oid(), Ok)
    }

    pub fn empty_tree(&self) -> Result<Oid> {
        self.git().arg("mktree").input("").oid()
    }

    /// Whether `descendant` is `ancestor` or has it in its history.
    pub fn contains(&self, descendant: &Oid, ancestor: &Oid) -> Result<bool> {
        Ok(self.merge_base(descendant, ancestor)?.as_ref() == Some(ancestor))
    }

    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        let (one, other) = (one.as_str(), other.as_str());
        match self.in_process(|repo| repo.merge_base(one.parse()?, other.parse()?)) {
            Some(base) => Ok(Some(base.into())),
            None => {
                let base = self.git().args(["merge-base", one, other]).answer()?;
                base.map(Oid::try_from).transpose()
            }
        }
    }

    /// A file's content in a commit or tree, if there is a file at that path.
    pub fn read_file(&self, commit: &Oid, path: &str) -> Result<Option<Vec<u8>>> {
        let name = format!("{commit}:{path}");
        let content = self.in_process(|repo| {
            let tree = repo.find_object(commit.as_str().parse()?, None)?.peel_to_tree()?;
            match tree.get_path(path.as_ref()) {
                Ok(entry) if entry.kind() == Some(git2::ObjectType::Blob) => {
                    Ok(Some(repo.find_blob(entry.id())?.content().to_vec()))
                }
                Err(error) if error.code() != git2::ErrorCode::NotFound => Err(error),
                _ => Ok(None),
            }
        });
        if let Some(content) = content {
            return Ok(content);
        }
        let output = self.git().args(["cat-file", "blob", &name]).output(128)?;
        Ok(output.status.success().then_some(output.stdout))
    }

    /// The path of every file in a commit.
    pub fn files(&self, commit: &Oid) -> Result<Vec<String>> {
        let list = ["ls-tree", "-r", "-z", "--name-only", "--full-tree", commit.as_str()];
        Ok(fields(&self.git().args(list).bytes()?).map(text).collect())
    }

    pub fn changes(&self, from: &Oid, to: &Oid) -> Result<Vec<Change>> {
        if let Some(changes) = self.in_process(|repo| changes_in_process(repo, from, to)) {
            return Ok(changes);
        }
        let list = ["diff-tree", "-r", "-z", "--no-renames", "--name-status"];
        let output = self.git().args(list).args([from.as_str(), to.as_str()]).bytes()?;
        let mut fields = fields(&output);
        let changes = std::iter::from_fn(|| {
            let kind = match fields.next()? {
                b"A" => ChangeKind::Added,
                b"D" => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            };
            Some(Change { kind, path: text(fields.next()?) })
        });
        Ok(changes.collect())
    }

    /// The patch between two commits, for `paths` or, if there are none, for all files.
    pub fn diff(&self, from: &Oid, to: &Oid, paths: &[String]) -> Result<String> {
        let diff = ["diff-tree", "-r", "-p", "-M", from.as_str(), to.as_str(), "--"];
        self.git().args(diff).args(paths).text()
    }

    /// Identifies the lines that were added to and removed from one file, wherever in it they stand.
    pub fn change_id(&self, from: &Oid, to: &Oid, path: &str) -> Result<Oid> {
        let diff =
            ["diff-tree", "-r", "--unified=0", "--text", from.as_str(), to.as_str(), "--", path];
        let patch = self.git().args(diff).bytes()?;
        let lines = patch
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| !line.starts_with(b"index "));
        let lines: Vec<_> =
            lines.map(|line| if line.starts_with(b"@@") { b"@@\n" } else { line }).collect();
        self.git().args(["hash-object", "--stdin"]).input(lines.concat()).oid()
    }

    /// The messages of the newest commits between `from` and `to` that touch `paths`.
    pub fn messages(
        &self,
        from: &Oid,
        to: &Oid,
        paths: &[String],
        most: usize,
    ) -> Result<Vec<String>> {
        let log = ["log", "-z", "--no-merges", "--no-show-signature", "--format=%B"];
        let range = [format!("--max-count={most}"), format!("{from}..{to}")];
        let output = self.git().args(log).args(range).arg("--").args(paths).bytes()?;
        Ok(fields(&output).map(text).collect())
    }

    pub fn message(&self, commit: &Oid) -> Result<String> {
        let read = |repo: &git2::Repository| {
            Ok(text(repo.find_commit(commit.as_str().parse()?)?.message_bytes()))
        };
        let log = ["log", "-1", "--no-show-signature", "--format=%B", commit.as_str(), "--"];
        self.in_process(read).map_or_else(|| self.git().args(log).text(), Ok)
    }

    /// The message with `trailer` among its trailers, and nowhere else.
    pub fn with_trailer(&self, message: &str, trailer: &str) -> Result<String> {
        let rest: Vec<_> = message.lines().filter(|line| *line != trailer).collect();
        let add = ["interpret-trailers", "--no-divider", "--if-exists=add", "--trailer", trailer];
        self.git().args(add).input(storable(&rest.join("\n"))).text()
    }

    /// Writes an unsigned commit.
    pub fn commit(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Result<Oid> {
        let message = storable(message);
        let (name, email) =
            self.identity().map_or(FALLBACK_IDENTITY, |user| (&user.name, &user.email));
        let written = self.in_process(|repo| {
            let parents = parents.iter().map(|parent| repo.find_commit(parent.as_str().parse()?));
            let parents = parents.collect::<std::result::Result<Vec<_>, _>>()?;
            let (tree, who) =
                (repo.find_tree(tree.as_str().parse()?)?, git2::Signature::now(name, email)?);
            repo.commit(None, &who, &who, &message, &tree, &parents.iter().collect::<Vec<_>>())
        });
        written
            .map_or_else(|| self.commit_tree(tree, parents, &message).oid(), |oid| Ok(oid.into()))
    }

    /// Writes a commit signed with the user's key.
    pub fn signed_commit(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Result<Oid> {
        self.commit_tree(tree, parents, &storable(message))
            .arg("-S")
            .time_limit(SIGNING_TIME_LIMIT)
            .oid()
    }

    /// Fails unless the user's key signs at once.
    pub fn try_signing(&self) -> Result<()> {
        let trial = self.commit_tree(&self.empty_tree()?, &[], "Try signing\n");
        trial.arg("-S").time_limit(TRIAL_TIME_LIMIT).run()
    }

    fn commit_tree(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Git {
        let mut git = self.git_in_checkout();
        if self.identity().is_none() {
            let (name, email) = FALLBACK_IDENTITY;
            git = git.setting(&format!("user.name={name}")).setting(&format!("user.email={email}"));
        }
        let parents = parents.iter().flat_map(|parent| ["-p", parent.as_str()]);
        git.args(["commit-tree", tree.as_str()]).args(parents).input(message)
    }

    fn identity(&self) -> Option<&Identity> {
        let ask = || {
            let line = self.git_in_checkout().args(["var", "GIT_COMMITTER_IDENT"]).text().ok()?;
            let (name, rest) = line.split_once(" <")?;
            Some(Identity { name: name.to_owned(), email: rest.split_once('>')?.0.to_owned() })
        };
        self.identity.get_or_init(ask).as_ref()
    }
}

/// Git refuses NUL in a message, and `git log` would hand other control codes to a terminal.
fn storable(message: &str) -> String {
    let text = message.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
    format!("{}\n", text.trim_end())
}

fn changes_in_process(
    repo: &git2::Repository,
    from: &Oid,
    to: &Oid,
) -> std::result::Result<Vec<Change>, git2::Error> {
    let tree = |oid: &Oid| repo.find_object(oid.as_str().parse()?, None)?.peel_to_tree();
    let mut options = git2::DiffOptions::new();
    options.include_typechange(true).ignore_case(false);
    let diff = repo.diff_tree_to_tree(Some(&tree(from)?), Some(&tree(to)?), Some(&mut options))?;
    let changes = diff.deltas().map(|delta| Change {
        path: text(delta.new_file().path_bytes().unwrap_or_default()),
        kind: match delta.status() {
            git2::Delta::Added => ChangeKind::Added,
            git2::Delta::Deleted => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        },
    });
    Ok(changes.collect())
}
