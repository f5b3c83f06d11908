//! Reads the commits that a branch has gained.

use crate::command::{nul_separated, output_text};
use crate::{Oid, Repo, Result};

pub struct Commit {
    pub id: Oid,
    pub message: String,
    /// The values of the trailer that was asked for.
    pub trailers: Vec<String>,
}

impl Repo {
    /// The commits in the history of `new` that are not in that of `old`, newest first.
    pub fn commits_since(&self, old: &Oid, new: &Oid, trailer: &str) -> Result<Vec<Commit>> {
        let format =
            format!("--format=%H %(trailers:key={trailer},valueonly,unfold,separator= )%n%B");
        let log = ["log", "-z", "--no-show-signature", &format, new.as_str()];
        let output = self.git().args(log).args([&format!("^{old}"), "--"]).bytes()?;
        let mut commits = Vec::new();
        for entry in nul_separated(&output).map(output_text) {
            let (header, message) = entry.split_once('\n').unwrap_or((&entry, ""));
            let mut words = header.split_whitespace().map(str::to_owned);
            let id = words.next().unwrap_or_default().try_into()?;
            commits.push(Commit { id, message: message.to_owned(), trailers: words.collect() });
        }
        Ok(commits)
    }

    /// Whether the repository has this commit. Git prunes those that no branch has kept for weeks.
    pub fn has_commit(&self, commit: &Oid) -> Result<bool> {
        if self.try_git2(|repo| repo.find_commit(commit.to_git2()?).map(drop)).is_some() {
            return Ok(true);
        }
        let find = ["rev-parse", "--quiet", "--verify", &format!("{commit}^{{commit}}")];
        Ok(self.git().args(find).optional_oid()?.is_some())
    }

    /// `None` for a root commit, and for one that the repository lacks.
    pub fn first_parent(&self, commit: &Oid) -> Result<Option<Oid>> {
        self.git().args(["rev-parse", "--quiet", "--verify", &format!("{commit}^")]).optional_oid()
    }

    /// Whether the files of `tip` already have the change from `base` to `commit`.
    pub fn has_change(&self, tip: &Oid, base: &Oid, commit: &Oid) -> Result<bool> {
        if !self.has_commit(commit)? {
            return Ok(false);
        }
        let merge = self.replay(base, commit, tip)?;
        Ok(merge.is_clean && merge.tree == self.tree_of(tip)?)
    }
}
