//! Reads the commits that a branch has gained or lost.

use crate::command::{Git, nul_separated, output_text};
use crate::{Oid, Repo, Result};

pub struct Commit {
    pub id: Oid,
    /// In seconds since 1970. An amend keeps it.
    pub author_time: String,
    pub message: String,
    /// The values of the trailer that was asked for.
    pub trailers: Vec<String>,
}

impl Repo {
    /// The commits in the history of `new` that are not in that of `old`, newest first. If `old` has
    /// been pruned, that is all of them.
    pub fn commits_since(&self, old: &Oid, new: &Oid, trailer: &str) -> Result<Vec<Commit>> {
        let mut log = self.log_command(new, trailer);
        if self.has_commit(old)? {
            log = log.arg(format!("^{old}"));
        }
        read_commits(log)
    }

    /// The commits in the history of `tip` whose messages have any of these texts, newest first.
    pub fn commits_with(&self, tip: &Oid, texts: &[String], trailer: &str) -> Result<Vec<Commit>> {
        let log = self.log_command(tip, trailer).args(["--topo-order", "--fixed-strings"]);
        read_commits(log.flag_for_each("--grep", texts))
    }

    fn log_command(&self, tip: &Oid, trailer: &str) -> Git {
        let trailers = format!("%(trailers:key={trailer},valueonly,unfold,separator= )");
        let format = format!("--format=%H %at {trailers}%n%B");
        self.git().args(["log", "-z", "--no-show-signature", &format, tip.as_str()])
    }

    /// The subjects of the newest commits in this one's history, leaving out merges.
    pub fn recent_subjects(&self, commit: &Oid, count: usize) -> Result<Vec<String>> {
        let subjects = self.try_git2(|repo| {
            let mut walk = repo.revwalk()?;
            walk.push(commit.to_git2()?)?;
            let mut subjects = Vec::new();
            for id in walk.take(count * 4) {
                let commit = repo.find_commit(id?)?;
                if commit.parent_count() < 2 && subjects.len() < count {
                    subjects.push(output_text(commit.summary_bytes().unwrap_or_default()));
                }
            }
            Ok(subjects)
        });
        if let Some(subjects) = subjects {
            return Ok(subjects);
        }
        let log = ["log", "--no-merges", "--no-show-signature", "--format=%s", "-n"];
        let text = self.git().args(log).args([&count.to_string(), commit.as_str(), "--"]).text()?;
        Ok(text.lines().map(str::to_owned).collect())
    }

    /// Whether the repository has this commit. Git prunes those that no branch has kept for weeks.
    pub fn has_commit(&self, commit: &Oid) -> Result<bool> {
        if self.try_git2(|repo| repo.find_commit(commit.to_git2()?).map(drop)).is_some() {
            return Ok(true);
        }
        Ok(self.find_commit(commit.as_str())?.is_some())
    }

    /// The commit that an id, a branch or any other revision names.
    pub fn find_commit(&self, revision: &str) -> Result<Option<Oid>> {
        let find = ["rev-parse", "--quiet", "--verify", "--end-of-options"];
        self.git_in_checkout().args(find).arg(format!("{revision}^{{commit}}")).optional_oid()
    }

    /// `None` for a root commit, and for one that the repository lacks.
    pub fn first_parent(&self, commit: &Oid) -> Result<Option<Oid>> {
        match self.try_git2(|repo| repo.find_commit(commit.to_git2()?)?.parent_id(0)) {
            Some(parent) => Ok(Some(parent.into())),
            None => self.find_commit(&format!("{commit}^")),
        }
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

fn read_commits(log: Git) -> Result<Vec<Commit>> {
    let mut commits = Vec::new();
    for entry in nul_separated(&log.arg("--").bytes()?).map(output_text) {
        let (header, message) = entry.split_once('\n').unwrap_or((&entry, ""));
        let mut words = header.split_whitespace().map(str::to_owned);
        commits.push(Commit {
            id: words.next().unwrap_or_default().try_into()?,
            author_time: words.next().unwrap_or_default(),
            message: message.to_owned(),
            trailers: words.collect(),
        });
    }
    Ok(commits)
}
