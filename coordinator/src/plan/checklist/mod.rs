//! Turns a Markdown checklist into a plan.

mod item;
mod line;
mod outline;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use pleach_git::Repo;

use super::{Plan, TRAILER, check_task_count};
use crate::{Problem, Result, branches, text};
use item::Item;

const MAX_BYTES: usize = 1 << 20;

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
}

impl Checklist {
    /// Reads the file, and leaves out what has landed on the branch `into`, or on the current one.
    pub fn read(path: &Path, repo: &Repo, into: Option<&str>) -> Result<Checklist> {
        let text = text::read_at_most(path, MAX_BYTES)?;
        let mut list = Checklist::parse(&text, &path.display().to_string())?;
        let landed = landed_ids(repo, into)?;
        let listed = list.plan.tasks.len();
        list.plan.tasks.retain(|task| !landed.contains(&*task.id));
        list.landed = listed - list.plan.tasks.len();
        Ok(list)
    }

    /// Reads the text of the checklist called `name`.
    pub fn parse(text: &str, name: &str) -> Result<Checklist> {
        // A control character that ends the file must not join the last item, and so change its id.
        let text = text.trim_end_matches(|c: char| c.is_control() && !c.is_whitespace());
        let items = outline::find_items(text, name)?;
        if items.is_empty() {
            let fix = "Write each task as `- [ ] What to do`, outside any code block.";
            return Err(Problem::new(format!("{name} has no list items"), fix));
        }
        let list_has_boxes = items.iter().any(Item::has_box);
        let mut items_by_words: HashMap<String, usize> = HashMap::new();
        for item in &items {
            *items_by_words.entry(item.words()).or_default() += 1;
        }

        let mut list = Checklist::default();
        let mut ids = HashSet::new();
        for item in &items {
            let remaining = item.remaining();
            list.open_under_ticked += remaining.open_under_ticked;
            if list_has_boxes && !item.has_box() {
                list.without_box += 1;
                continue;
            }
            if remaining.lines.is_empty() || (list_has_boxes && !remaining.has_open_box()) {
                list.ticked += 1;
                continue;
            }
            // An empty box, as in a template, is no task.
            let Some(prompt) = remaining.to_prompt() else { continue };
            let shares_words = items_by_words[&item.words()] > 1;
            let task = item.to_task(prompt, shares_words);
            if ids.insert(task.id.clone()) {
                list.plan.tasks.push(Arc::new(task));
                check_task_count(list.plan.tasks.len(), name)?;
            }
        }
        Ok(list)
    }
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
