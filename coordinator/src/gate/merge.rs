//! Merging a batch's candidates into the one commit that is tested and landed.

use pleach_git::{Oid, Repo};
use pleach_prompts::lead::Setback as SetbackText;

use super::inspect::inspect;
use super::{Candidate, ticks};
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
    Commit(Oid),
    Conflict(Setback),
    Refused(Setback),
}

/// Replays each candidate's diff as one commit on top of the one before, and inspects that commit.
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
            Merged::Commit(commit) => {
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
            Some(commit(repo, context, &repo.tree_of(&head)?, &[context.parent, &head], &message)?)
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
    let work = ticks::without_own_ticks(repo, candidate.list.as_deref(), &candidate.work)?;
    let merge = repo.replay(&candidate.work.base, &work, head)?;
    if !merge.is_clean {
        let files = some_of(&merge.conflicts, 5);
        let summary = format!("it conflicts with {} in {files}", context.target);
        let text = SetbackText::Conflict { files: &files };
        let setback = Setback::new(ReasonCode::Conflict, summary, text);
        return Ok(Merged::Conflict(Setback { names: merge.conflicts, ..setback }));
    }
    let tree = ticks::with_item_ticked(repo, candidate, merge.tree, context)?;
    let commit = commit(repo, context, &tree, &[head], &candidate.final_message(repo)?)?;
    // The merged diff can differ from the candidate's own, as when git follows a renamed file.
    let merged = candidate.with_work(Work { base: head.clone(), commit: commit.clone() });
    match inspect(repo, &merged, context.origin, context.rule)? {
        Some(setback) => Ok(Merged::Refused(setback)),
        None => Ok(Merged::Commit(commit)),
    }
}

fn commit(
    repo: &Repo,
    context: &MergeContext,
    tree: &Oid,
    parents: &[&Oid],
    message: &str,
) -> Result<Oid> {
    if context.signs_commits {
        Ok(repo.signed_commit(tree, parents, message)?)
    } else {
        Ok(repo.commit(tree, parents, message)?)
    }
}
