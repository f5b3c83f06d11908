//! Git's part in the queue: building a batch's commit, and moving the target to it.

use std::sync::Arc;

use pleach_git::{Landing, Oid, Repo};
use pleach_prompts::lead::Setback as Words;

use super::context::{Context, blocking};
use super::message;
use crate::core::{Built, Event, Reason, ReasonCode, Setback, State, TaskId, Work};
use crate::plan::TaskSpec;
use crate::text::{counted, some_of};
use crate::{Problem, Result};

/// A batch, with all that git needs to build or land it.
pub(super) struct Plot {
    batch: u64,
    into: String,
    tip: Oid,
    parent: Oid,
    commit: Option<Oid>,
    entries: Vec<Entry>,
}

struct Entry {
    spec: Arc<TaskSpec>,
    work: Work,
    branch: String,
}

impl Plot {
    pub fn new(state: &State, number: u64) -> Option<Plot> {
        let batch = state.queue.batch(number)?;
        let entry = |id: &TaskId| {
            let task = state.board.get(id)?;
            Some(Entry {
                spec: task.spec.clone(),
                work: task.work.clone()?,
                branch: state.branch(id),
            })
        };
        Some(Plot {
            batch: number,
            into: state.run.into.clone(),
            tip: state.queue.tip.clone(),
            parent: batch.parent.clone(),
            commit: batch.commit.clone(),
            entries: batch.tasks.iter().map(entry).collect::<Option<_>>()?,
        })
    }

    pub async fn build(self, context: Arc<Context>) -> Event {
        blocking(|| self.try_build(&context))
            .unwrap_or_else(|problem| queue_failed("a batch could not be built", &problem))
    }

    pub async fn land(self, context: Arc<Context>) -> Event {
        blocking(|| self.try_land(&context.repo))
            .unwrap_or_else(|problem| queue_failed("a batch could not land", &problem))
    }

    /// Replays each task's own diff as one commit. Several tasks are tied up in a merge commit, so
    /// that the target's first parents are only commits that were tested.
    fn try_build(&self, context: &Context) -> Result<Event> {
        let repo = &context.repo;
        let tip = target_tip(repo, &self.into)?;
        if tip != self.tip {
            return Ok(Event::TargetMoved { tip });
        }
        let commit = if context.signs_commits { Repo::signed_commit } else { Repo::commit };
        let (mut built, mut head, mut summary) =
            (Built::default(), self.parent.clone(), String::new());
        for Entry { spec, work, .. } in &self.entries {
            let merge = repo.replay(&work.base, &work.commit, &head)?;
            if merge.is_clean {
                let message = message::of_work(repo, spec, &work.commit)?;
                head = commit(repo, &merge.tree, &[&head], &message)?;
                summary += &format!("\n- {}: {}", spec.id, spec.title());
                built.tasks.push((spec.id.clone(), head.clone()));
            } else if head == self.tip {
                let files = some_of(&merge.conflicts, 5);
                let summary = format!("it conflicts with {} in {files}", self.into);
                let setback =
                    Setback::new(ReasonCode::Conflict, summary, Words::Conflict { files: &files });
                built
                    .conflicts
                    .push((spec.id.clone(), Setback { names: merge.conflicts, ..setback }));
            } else {
                built.deferred.push(spec.id.clone());
            }
        }
        built.commit = match built.tasks.len() {
            0 => None,
            1 => Some(head),
            tasks => Some(commit(
                repo,
                &repo.tree_of(&head)?,
                &[&self.parent, &head],
                &format!("Merge {tasks} tasks\n{summary}"),
            )?),
        };
        Ok(Event::BatchBuilt { batch: self.batch, built })
    }

    fn try_land(&self, repo: &Repo) -> Result<Event> {
        let commit = self.commit.as_ref().ok_or_else(|| Problem::plain("it was never built"))?;
        let hold = |entries: Vec<&Entry>, text| Event::LandingRefused {
            tasks: entries.iter().map(|entry| entry.spec.id.clone()).collect(),
            reason: Reason::new(ReasonCode::CheckoutInTheWay, text),
        };
        Ok(match repo.land(&self.into, &self.parent, commit)? {
            Landing::Landed => self.landed(repo, commit),
            Landing::Moved(tip) => Event::TargetMoved { tip },
            Landing::Busy { checkout, why } => hold(
                self.entries.iter().collect(),
                format!("{} can't be moved on: {why}", checkout.display()),
            ),
            Landing::InTheWay { checkout, files } => {
                let touches_them = |entry: &&Entry| {
                    let changes =
                        repo.changes(&entry.work.base, &entry.work.commit).unwrap_or_default();
                    changes.iter().any(|change| files.contains(&change.path))
                };
                let culprits: Vec<_> = self.entries.iter().filter(touches_them).collect();
                let (count, names) = (counted(files.len(), "uncommitted file"), some_of(&files, 5));
                let text = format!("it would overwrite {count} in {}: {names}", checkout.display());
                hold(
                    if culprits.is_empty() { self.entries.iter().collect() } else { culprits },
                    text,
                )
            }
        })
    }

    /// If a dead lead's landing went through, the event that it did not live to record.
    pub fn recover(&self, repo: &Repo) -> Result<Option<Event>> {
        let Some(commit) = &self.commit else { return Ok(None) };
        let tip = target_tip(repo, &self.into)?;
        if tip == self.parent {
            repo.undo_half_landing(&self.into, &self.parent, commit)?;
        }
        Ok(repo.contains(&tip, commit)?.then(|| self.landed(repo, commit)))
    }

    fn landed(&self, repo: &Repo, commit: &Oid) -> Event {
        let branches: Vec<_> = self
            .entries
            .iter()
            .map(|entry| (entry.branch.clone(), entry.work.commit.clone()))
            .collect();
        // A branch that stays behind does no harm.
        _ = repo.delete_branches(&branches);
        Event::Landed {
            commit: commit.clone(),
            tasks: self.entries.iter().map(|entry| entry.spec.id.clone()).collect(),
        }
    }
}

pub(super) fn target_tip(repo: &Repo, into: &str) -> Result<Oid> {
    repo.branch_tip(into)?.ok_or_else(|| {
        Problem::new(
            format!("the target branch `{into}` is gone"),
            format!("Bring it back with `git branch {into} COMMIT`."),
        )
    })
}

fn queue_failed(what: &str, problem: &Problem) -> Event {
    Event::QueueFailed { reason: Reason::new(ReasonCode::GitFailed, format!("{what}: {problem}")) }
}
