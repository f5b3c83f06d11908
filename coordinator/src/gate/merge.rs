//! Merging a batch's candidates into the one commit that is tested and landed.

use pleach_git::{Oid, Repo};
use pleach_prompts::lead::Setback as SetbackText;

use super::inspect::inspect;
use super::{Author, Candidate, conflicts, ticks};
use crate::Result;
use crate::core::{Built, ReasonCode, Setback, Work};
use crate::settings::Rule;
use crate::text::some_of;

/// Where a batch is built, and under which rule.
pub(crate) struct MergeContext<'a> {
    /// The target branch's name.
    pub target: &'a str,
    /// Where the target stood when the run began.
    pub origin: &'a Oid,
    /// Where the target stands now.
    pub tip: &'a Oid,
    /// The commit to build on: the tip, or an earlier batch that has not landed yet.
    pub parent: &'a Oid,
    pub rule: &'a Rule,
    pub signs_commits: bool,
}

/// What became of one candidate.
enum Merged {
    /// With the files in which both sides' insertions were kept.
    Commit(Oid, Vec<String>),
    Conflict(Setback),
    Refused(Setback),
}

/// Replays each candidate's diff as one commit on top of the one before, and inspects that commit.
/// A candidate that keeps its own history gets a merge commit.
pub(crate) fn merge(
    repo: &Repo,
    context: &MergeContext,
    candidates: &[Candidate],
) -> Result<Built> {
    let mut built = Built::default();
    let mut head = context.parent.clone();
    let mut titles = String::new();
    for candidate in candidates {
        let id = candidate.id.clone();
        let is_on_unlanded_work = head != *context.tip;
        match merge_one(repo, context, candidate, &head)? {
            Merged::Commit(commit, settled) => {
                if !settled.is_empty() {
                    built.settled.push((id.clone(), settled));
                }
                titles += &format!("\n- {id}: {}", candidate.title);
                built.tasks.push((id, commit.clone()));
                head = commit;
            }
            // The cause may be work that will itself fail, so blame waits until that has landed.
            Merged::Conflict(_) | Merged::Refused(_) if is_on_unlanded_work => {
                built.deferred.push(id)
            }
            Merged::Conflict(setback) => built.conflicts.push((id, setback)),
            Merged::Refused(setback) => built.refused.push((id, setback)),
        }
    }
    built.commit = match built.tasks.len() {
        0 => None,
        1 => Some(head),
        count => {
            // A merge commit keeps the untested commits in between off the target's first parents.
            let message = format!("Merge {count} tasks\n{titles}");
            Some(commit(
                repo,
                context.signs_commits,
                &repo.tree_of(&head)?,
                &[context.parent, &head],
                &message,
            )?)
        }
    };
    Ok(built)
}

fn merge_one(
    repo: &Repo,
    context: &MergeContext,
    candidate: &Candidate,
    head: &Oid,
) -> Result<Merged> {
    let commit_without_ticks =
        ticks::without_own_ticks(repo, candidate.list.as_deref(), &candidate.work)?;
    let mut work = Work { base: candidate.work.base.clone(), commit: commit_without_ticks };
    let merge = if candidate.merges.as_ref() == Some(&work.commit) {
        work.base = repo.merge_base(head, &work.commit)?.unwrap_or(work.base);
        if candidate.may_fast_forward
            && work.base == *head
            && work.commit != *head
            && candidate.author == Author::Person
        {
            return Ok(Merged::Commit(work.commit, Vec::new()));
        }
        repo.merge(head, &work.commit)?
    } else {
        repo.replay(&work.base, &work.commit, head)?
    };
    let mut tree = merge.tree.clone();
    if !merge.is_clean {
        let settlement = if context.rule.leaves_conflicts {
            None
        } else {
            conflicts::settle(repo, &work, head, &merge)?
        };
        match settlement {
            Some(settlement) if settlement.lock_files.is_empty() => tree = settlement.tree,
            // Regenerating a lock file takes a slot, which the task's next check has.
            _ => {
                let setback = conflict(context.target, merge.conflicts);
                return Ok(Merged::Conflict(Setback {
                    needs_relocking: settlement.is_some(),
                    ..setback
                }));
            }
        }
    }
    let tree = ticks::with_item_ticked(repo, candidate, tree, context)?;
    let mut parents = vec![head];
    parents.extend(candidate.merges.iter().filter(|merged| *merged != head));
    let commit =
        commit(repo, context.signs_commits, &tree, &parents, &candidate.final_message(repo)?)?;
    // The merged diff can differ from the candidate's own, as when git follows a renamed file.
    let merged = candidate.with_work(Work { base: head.clone(), commit: commit.clone() });
    match inspect(repo, &merged, context.origin, context.rule)? {
        Some(setback) => Ok(Merged::Refused(setback)),
        None => Ok(Merged::Commit(commit, merge.conflicts)),
    }
}

pub(crate) fn conflict(target: &str, names: Vec<String>) -> Setback {
    let files = some_of(&names, 5);
    let summary = format!("it conflicts with {target} in {files}");
    let setback =
        Setback::new(ReasonCode::Conflict, summary, SetbackText::Conflict { files: &files });
    Setback { names, ..setback }
}

pub(crate) fn commit(
    repo: &Repo,
    signs: bool,
    tree: &Oid,
    parents: &[&Oid],
    message: &str,
) -> Result<Oid> {
    if signs {
        Ok(repo.signed_commit(tree, parents, message)?)
    } else {
        Ok(repo.commit(tree, parents, message)?)
    }
}
