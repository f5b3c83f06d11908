//! Settles the conflicts that need no model: insertions at one place, and lock files.

use pleach_git::{Merge, Oid, Repo};
use pleach_worker::protocol::{EditJob, Job, JobKind, Outcome};
use tokio::task::block_in_place;

use super::{Gate, OwnCheck, insertions, markers, ticks};
use crate::core::Work;
use crate::project::lock_files;
use crate::slots::Client;
use crate::{Problem, Result};

/// A merge whose conflicts all have a mechanical answer.
pub(super) struct Settlement {
    /// It has both sides' insertions, and the target's lock files.
    pub tree: Oid,
    /// The lock files that are yet to be regenerated.
    pub lock_files: Vec<String>,
}

pub(crate) enum Relocked {
    /// The candidate's work now starts from the target's tip.
    Merged(Work),
    /// It stays as it was. The text is a command's output, if one failed.
    Failed(String),
    Cancelled,
}

/// `merge` is the replay of `work` on `onto`. Returns `None` if any of its conflicts needs a model.
pub(super) fn settle(
    repo: &Repo,
    work: &Work,
    onto: &Oid,
    merge: &Merge,
) -> Result<Option<Settlement>> {
    if merge.conflicts.is_empty()
        || !merge.notes.iter().all(|note| note.starts_with("CONFLICT (content)"))
    {
        return Ok(None);
    }
    let mut edits = repo.edit_tree(&merge.tree);
    let mut lock_files = Vec::new();
    for path in &merge.conflicts {
        if let Some(lock_file) = lock_files::at(path) {
            // A change to the lock file alone, such as an upgrade, would be lost.
            let changes = repo.changes(&work.base, &work.commit)?;
            if !changes.iter().any(|it| it.path.rsplit('/').next() == Some(lock_file.manifest)) {
                return Ok(None);
            }
            lock_files.push(path.clone());
            continue;
        }
        let read = |commit| -> Result<Option<String>> {
            Ok(repo.load_file(commit, path)?.and_then(|bytes| String::from_utf8(bytes).ok()))
        };
        // Git writes no markers in a file that is binary, or that the project says must not be merged.
        if let (Some(base), Some(landed), Some(own)) =
            (read(&work.base)?, read(onto)?, read(&work.commit)?)
            && read(&merge.tree)?.is_some_and(|text| markers::count(path, &text) > 0)
            && let Some(text) = insertions::merge(path, &base, &landed, &own)
        {
            edits.write(path, text)?;
        } else {
            return Ok(None);
        }
    }
    edits.restore(onto, &lock_files)?;
    Ok(Some(Settlement { tree: edits.into_tree()?, lock_files }))
}

impl Gate {
    /// Merges `tip` into the candidate's branch, with the lock files regenerated from the tip's.
    pub async fn relock(&self, own: &OwnCheck<'_>, tip: &Oid) -> Result<Relocked> {
        let repo = &self.repo;
        let candidate = &own.candidate;
        let settlement = block_in_place(|| {
            let commit =
                ticks::without_own_ticks(repo, candidate.list.as_deref(), &candidate.work)?;
            let work = Work { base: candidate.work.base.clone(), commit };
            let merge = repo.replay(&work.base, &work.commit, tip)?;
            if merge.is_clean {
                return Ok(Some(Settlement { tree: merge.tree, lock_files: Vec::new() }));
            }
            settle(repo, &work, tip, &merge)
        })?;
        let Some(Settlement { tree, lock_files }) = settlement else {
            return Ok(Relocked::Failed(String::new()));
        };
        let commit_of =
            |tree: &Oid| repo.commit(tree, &[&candidate.work.commit, tip], "Merge what has landed");
        let mut commit = block_in_place(|| commit_of(&tree))?;

        if !lock_files.is_empty() {
            let commands: Vec<String> =
                lock_files.iter().filter_map(|path| Some(lock_files::at(path)?.command)).collect();
            let edit = EditJob { command: commands.join(" && "), time_limit: self.time_limit };
            let job = Job {
                commit: commit.clone(),
                setup: None,
                task: Some(own.tag.clone()),
                failure_log: None,
                kind: JobKind::Edit(edit),
            };
            let client = Client::Check(candidate.id.clone());
            let edited = match self.slots.run(own.slot, job, client, own.cancel).await? {
                Outcome::Edited { commit, result } if result.exit.is_success() => commit,
                Outcome::Edited { result, .. } => return Ok(Relocked::Failed(result.output)),
                Outcome::Cancelled => return Ok(Relocked::Cancelled),
                _ => return Err(Problem::plain("its worker did not regenerate the lock files")),
            };
            commit = block_in_place(|| {
                let mut edits = repo.edit_tree(&commit);
                edits.restore(&edited, &lock_files)?;
                commit_of(&edits.into_tree()?)
            })?;
        }
        block_in_place(|| repo.move_task_branch(&candidate.branch, &commit))?;
        Ok(Relocked::Merged(Work { base: tip.clone(), commit }))
    }
}
