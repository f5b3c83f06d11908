//! Fetches from a remote, and pushes to it.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::command::Git;
use crate::repo::branch_ref;
use crate::{Oid, Repo, Result};

const TIME_LIMIT: Duration = Duration::from_secs(600);

/// A credential helper that answers from the environment, so that the token is in no command line.
const TOKEN_HELPER: &str =
    "!f() { echo username=x-access-token; echo \"password=$PLEACH_FORGE_TOKEN\"; }; f";

#[derive(Clone)]
pub struct Remote {
    pub name: String,
    /// A web address, and the token that git uses there in place of the user's own credentials.
    pub login: Option<(String, String)>,
}

impl Repo {
    /// `None` if there is no remote with this name.
    pub fn remote_url(&self, name: &str) -> Result<Option<String>> {
        let output =
            self.git_in_checkout().args(["remote", "get-url", "--", name]).output_allowing(2)?;
        Ok(output.status.success().then(|| crate::command::output_text(&output.stdout)))
    }

    /// The remote and the branch there that a branch follows.
    pub fn upstream(&self, branch: &str) -> Result<Option<(String, String)>> {
        let setting = |key: &str| {
            self.git_in_checkout()
                .args(["config", &format!("branch.{branch}.{key}")])
                .optional_text()
        };
        match (setting("remote")?, setting("merge")?) {
            (Some(remote), Some(name)) => {
                Ok(Some((remote, name.trim_start_matches("refs/heads/").to_owned())))
            }
            _ => Ok(None),
        }
    }

    /// Fetches one branch, as `git fetch REMOTE BRANCH` would, and returns where it stands.
    pub fn fetch_branch(&self, remote: &Remote, branch: &str) -> Result<Oid> {
        let tracking = format!("refs/remotes/{}/{branch}", remote.name);
        self.fetch(remote).arg(format!("+{}:{tracking}", branch_ref(branch))).run()?;
        self.git().args(["rev-parse", "--verify", &tracking]).oid()
    }

    /// The remote's branches that match these patterns, each with its commit, which is fetched.
    /// No ref is changed.
    pub fn fetch_branches(
        &self,
        remote: &Remote,
        patterns: &[String],
    ) -> Result<BTreeMap<String, Oid>> {
        let list = self.git_for_remote(remote).args(["ls-remote", "--heads", "--", &remote.name]);
        let listed = list.args(patterns.iter().map(|pattern| branch_ref(pattern))).text()?;
        let mut tips = BTreeMap::new();
        let mut missing = Vec::new();
        for line in listed.lines() {
            let Some((hex, branch)) = line.split_once("\trefs/heads/") else { continue };
            let tip = Oid::try_from(hex.to_owned())?;
            if !self.has_commit(&tip)? {
                missing.push(tip.to_string());
            }
            tips.insert(branch.to_owned(), tip);
        }
        if !missing.is_empty() {
            self.fetch(remote).args(missing).run()?;
        }
        Ok(tips)
    }

    /// Moves a branch of the remote forward to `commit`. It never forces, and pushes nothing else.
    pub fn push(&self, remote: &Remote, commit: &Oid, branch: &str) -> Result<()> {
        let git =
            self.git_for_remote(remote).setting(&format!("remote.{}.mirror=false", remote.name));
        let git = git.args([
            "push",
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--",
            &remote.name,
        ]);
        git.arg(format!("{commit}:{}", branch_ref(branch))).run()
    }

    fn fetch(&self, remote: &Remote) -> Git {
        let only_refspecs = [
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--refmap=",
        ];
        self.git_for_remote(remote)
            .args(["fetch", "--quiet"])
            .args(only_refspecs)
            .args(["--", &remote.name])
    }

    fn git_for_remote(&self, remote: &Remote) -> Git {
        let mut git = self.git_in_checkout().time_limit(TIME_LIMIT);
        if let Some((site, token)) = &remote.login {
            // The empty value turns the user's helpers off, or they would store the token.
            git = git
                .setting(&format!("credential.{site}.helper="))
                .setting(&format!("credential.{site}.helper={TOKEN_HELPER}"))
                .env("PLEACH_FORGE_TOKEN", token);
        }
        git
    }
}
