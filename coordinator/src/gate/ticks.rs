//! Keeps a checklist true: an agent's ticks are taken out, and a task's own item is ticked as it lands.

use std::fs;

use pleach_git::{Oid, Repo};

use super::{Candidate, MergeContext};
use crate::Result;
use crate::core::Work;
use crate::plan::checklist;

/// The work's last commit, without the ticks that it has made in its checklist.
pub(crate) fn without_own_ticks(repo: &Repo, list: Option<&str>, work: &Work) -> Result<Oid> {
    if let Some(path) = list
        && let Some(before) = read(repo, &work.base, path)?
        && let Some(after) = read(repo, &work.commit, path)?
    {
        let unticked = checklist::without_new_ticks(&before, &after);
        if unticked != after {
            let tree = with_text(repo, &work.commit, path, unticked)?;
            return Ok(repo.commit(&tree, &[&work.commit], "Take the agent's ticks out")?);
        }
    }
    Ok(work.commit.clone())
}

/// The tree with the candidate's item ticked.
pub(super) fn with_item_ticked(
    repo: &Repo,
    candidate: &Candidate,
    tree: Oid,
    context: &MergeContext,
) -> Result<Oid> {
    let Some(path) = &candidate.list else { return Ok(tree) };
    if context.rule.protect.iter().any(|pattern| pattern.covers(path)) {
        return Ok(tree);
    }
    // A tick must not hold up the landing, as it would if the user were editing the list.
    if let Some(checkout) = repo.checkout()
        && let Some(head) = repo.head()?
        && head == *context.tip
        && fs::read(checkout.join(path)).ok() != repo.load_file(&head, path)?
    {
        return Ok(tree);
    }
    match read(repo, &tree, path)?.and_then(|text| checklist::tick(&text, &candidate.id)) {
        Some(ticked) => with_text(repo, &tree, path, ticked),
        None => Ok(tree),
    }
}

fn read(repo: &Repo, commit: &Oid, path: &str) -> Result<Option<String>> {
    if checklist::is_json(path) {
        return Ok(None);
    }
    Ok(repo.load_file(commit, path)?.and_then(|bytes| String::from_utf8(bytes).ok()))
}

fn with_text(repo: &Repo, start: &Oid, path: &str, text: String) -> Result<Oid> {
    let mut edits = repo.edit_tree(start);
    edits.write(path, text)?;
    Ok(edits.into_tree()?)
}
