//! Finds the tasks that earlier runs have landed, so that a plan which is run again skips them.
//!
//! It goes by git's history alone, and so works in a fresh clone too.

use std::collections::{HashMap, HashSet};

use pleach_git::{Commit, Oid, Repo};

use super::target_change::{REVERT_NOTE, reverted_tasks};
use crate::Result;
use crate::plan::TRAILER;

pub(crate) struct EarlierLandings<'a> {
    repo: &'a Repo,
    tip: &'a Oid,
    /// The commits of each id that have not been reverted, newest first, with their messages.
    by_id: HashMap<String, Vec<(Oid, String)>>,
}

impl<'a> EarlierLandings<'a> {
    pub fn read(repo: &'a Repo, tip: &'a Oid) -> Result<EarlierLandings<'a>> {
        let commits =
            repo.commits_with(tip, &[TRAILER.to_owned()], TRAILER.trim_end_matches(':'))?;
        let mut by_id: HashMap<String, Vec<(Oid, String)>> = HashMap::new();
        if commits.is_empty() {
            return Ok(EarlierLandings { repo, tip, by_id });
        }
        let reverted = reverted_commits(repo, tip, &commits)?;
        for Commit { id, message, trailers, .. } in commits {
            if let Some(task) = trailers.into_iter().next_back()
                && !reverted.contains(&id)
            {
                by_id.entry(task).or_default().push((id, collapse_whitespace(&message)));
            }
        }
        Ok(EarlierLandings { repo, tip, by_id })
    }

    /// The commit of a task with this id, and with `text` in its message.
    pub fn find(&self, task: &str, text: &str) -> Result<Option<&Oid>> {
        let text = collapse_whitespace(text);
        let mut landings = self.by_id.get(task).into_iter().flatten();
        match landings.find(|(_, message)| message.contains(&text)) {
            Some((commit, _)) if !self.was_put_back(commit)? => Ok(Some(commit)),
            _ => Ok(None),
        }
    }

    /// Whether every file that a commit changed is now as it was before it.
    fn was_put_back(&self, commit: &Oid) -> Result<bool> {
        let Some(parent) = self.repo.first_parent(commit)? else { return Ok(false) };
        let changes = self.repo.changes(&parent, commit)?;
        for change in &changes {
            let content = |commit| {
                Ok::<_, pleach_git::Error>(
                    self.repo.find_file(commit, &change.path)?.map(|file| file.id),
                )
            };
            if content(&parent)? != content(self.tip)? {
                return Ok(false);
            }
        }
        Ok(!changes.is_empty())
    }
}

/// The landings whose task has been reverted, and whose change is gone from the files.
fn reverted_commits(repo: &Repo, tip: &Oid, landings: &[Commit]) -> Result<HashSet<Oid>> {
    let reverts =
        repo.commits_with(tip, &[REVERT_NOTE.to_owned()], TRAILER.trim_end_matches(':'))?;
    // Reading a revert takes several git calls, and those older than every landing can't matter.
    let time = |commit: &Commit| commit.author_time.parse::<i64>().unwrap_or(0);
    let oldest = landings.iter().map(time).min().unwrap_or(0);
    let tasks = reverted_tasks(repo, reverts.iter().filter(|revert| time(revert) >= oldest))?;
    let mut reverted = HashSet::new();
    for landing in landings {
        if landing.trailers.iter().any(|id| tasks.contains(id))
            && let Some(parent) = repo.first_parent(&landing.id)?
            && !repo.has_change(tip, &parent, &landing.id)?
        {
            reverted.insert(landing.id.clone());
        }
    }
    Ok(reverted)
}

/// A message wraps its lines, so texts are compared with single spaces between and around their words.
fn collapse_whitespace(text: &str) -> String {
    format!(" {} ", text.split_whitespace().collect::<Vec<_>>().join(" "))
}
