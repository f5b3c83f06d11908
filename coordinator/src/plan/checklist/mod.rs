//! Turns a task list into a plan: a Markdown checklist, or a tool's list in JSON.

mod boxes;
mod item;
mod json;
mod line;
mod markdown;
mod order;
mod outline;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use pleach_git::Repo;

pub(crate) use boxes::{tick, without_new_ticks};

use super::{Plan, TRAILER};
use crate::{Problem, Result, branches, text};

const MAX_BYTES: usize = 1 << 20;
/// A tool's list keeps all its closed entries, with their comments.
const MAX_JSON_BYTES: usize = 16 << 20;

/// How far back the target's history is searched for tasks that have landed.
const MAX_COMMITS: usize = 100_000;

/// The tasks that a checklist leaves to do, and counts of the items that were left out.
#[derive(Debug, Default)]
pub struct Checklist {
    pub plan: Plan,
    pub ticked: usize,
    /// Open boxes that were left out because an item above them is ticked.
    pub open_under_ticked: usize,
    /// Bullets that were left out as remarks, because they have no box in a list that has boxes.
    pub without_box: usize,
    pub landed: usize,
    /// A phrase for each other thing that was left out.
    pub left_out: Vec<String>,
}

impl Checklist {
    /// Reads the file, and leaves out what has landed on the branch `into`, or on the current one.
    pub fn read(path: &Path, repo: &Repo, into: Option<&str>) -> Result<Checklist> {
        let name = path.display().to_string();
        let text =
            text::read_at_most(path, if is_json(&name) { MAX_JSON_BYTES } else { MAX_BYTES })?;
        let mut list = Checklist::parse(&text, &name)?;
        let landed = landed_ids(repo, into)?;
        let listed = list.plan.tasks.len();
        list.plan.tasks.retain(|task| !landed.contains(&*task.id));
        list.landed = listed - list.plan.tasks.len();
        let committed_path = committed_path(path, repo, into)?;
        for task in list.plan.tasks.iter_mut().map(Arc::make_mut) {
            task.after.retain(|id| !landed.contains(&**id));
            task.list = committed_path.clone();
        }
        if is_json(&name) && !list.plan.tasks.is_empty() {
            // This finds dependencies that form a cycle, and entries that share an id.
            Plan::parse(&list.plan.to_toml()?, &format!("the plan for {name}"))
                .map_err(|problem| Problem::new(problem.cause, format!("Correct {name}.")))?;
        }
        Ok(list)
    }

    /// Reads the text of the checklist called `name`.
    pub fn parse(text: &str, name: &str) -> Result<Checklist> {
        // A control character that ends the file must not join the last item, and so change its id.
        let text = text.trim_end_matches(|c: char| c.is_control() && !c.is_whitespace());
        // A list that was copied from a terminal may have its colours.
        let lines: Vec<String> = text
            .lines()
            .map(|line| {
                if line.contains('\x1b') { pleach_text::strip_ansi(line) } else { line.to_owned() }
            })
            .collect();
        let text = lines.join("\n");
        if is_json(name) { json::parse(&text, name) } else { markdown::parse(&text, name) }
    }
}

/// Whether the list with this file name is in JSON.
pub(crate) fn is_json(name: &str) -> bool {
    name.ends_with(".json") || name.ends_with(".jsonl")
}

/// The file's path in the repository, if the target has it.
fn committed_path(path: &Path, repo: &Repo, into: Option<&str>) -> Result<Option<String>> {
    if let (Some(checkout), Ok(real)) = (repo.checkout(), path.canonicalize())
        && let Some(inside) = real.strip_prefix(checkout).ok().and_then(Path::to_str)
        && repo.find_file(&branches::starting_commit(repo, into)?, inside)?.is_some()
    {
        return Ok(Some(inside.to_owned()));
    }
    Ok(None)
}

/// The task ids in the commit trailers of the branch `into`, or of the current one.
fn landed_ids(repo: &Repo, into: Option<&str>) -> Result<HashSet<String>> {
    let tip = branches::starting_commit(repo, into)?;
    // The range from the empty tree is the whole history, since no commit descends from a tree.
    let messages = repo.messages(&repo.empty_tree()?, &tip, &[], MAX_COMMITS)?;
    let lines = messages.iter().flat_map(|message| message.lines());
    let ids = lines.filter_map(|line| line.trim().strip_prefix(TRAILER));
    Ok(ids.map(|id| id.trim().to_owned()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_character_at_the_end_changes_no_task() {
        let plan = |text| Checklist::parse(text, "TODO.md").unwrap().plan.to_toml().unwrap();
        assert_eq!(plan("- [ ] Add CSV\n\u{1a}"), plan("- [ ] Add CSV\n"));
    }
}
