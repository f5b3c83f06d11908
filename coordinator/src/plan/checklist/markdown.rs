//! Makes tasks of a Markdown checklist.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pleach_prompts::plan::ListItem;

use super::item::Item;
use super::outline::{self, Outline};
use super::{Checklist, order};
use crate::plan::{MAX_PLAN_BYTES, TaskId, TaskSpec, check_task_count};
use crate::text::{clip, counted, some_of};
use crate::{Problem, Result};

/// Every task of a section gets its introduction, so only this much of that is copied.
const MAX_INTRO_BYTES: usize = 4000;
const DONE_TITLES: [&str; 6] = ["closed", "complete", "completed", "done", "finished", "shipped"];

pub(super) fn parse(text: &str, name: &str) -> Result<Checklist> {
    let outline = outline::read(text, name)?;
    if outline.items.is_empty() {
        let fix = "Write each task as `- [ ] What to do`, outside any code block.";
        return Err(Problem::new(format!("{name} has no list items"), fix));
    }
    let list_has_boxes = outline.items.iter().any(Item::has_box);

    let mut list = Checklist::default();
    let mut tasks = Vec::new();
    let mut seen = HashSet::new();
    let mut intros = HashMap::new();
    let mut prompt_bytes = 0;
    let mut repeats = 0;
    for (item, id) in outline.items.iter().zip(ids(&outline)) {
        let remaining = item.remaining();
        list.open_under_ticked += remaining.open_under_ticked;
        if list_has_boxes && !item.has_box() {
            list.without_box += 1;
            continue;
        }
        let is_done = if list_has_boxes {
            !remaining.has_open_box()
        } else {
            is_in_done_section(&outline, item)
        };
        if is_done || remaining.lines.is_empty() {
            list.ticked += 1;
            continue;
        }
        // An empty box, as in a template, is no task.
        let Some(words) = remaining.to_prompt() else { continue };
        if !seen.insert(id.clone()) {
            repeats += 1;
            continue;
        }
        let intro = intros.entry(item.section).or_insert_with(|| intro(&outline, item.section));
        let prompt = prompt(&outline, item, &words, intro, name);
        prompt_bytes += prompt.len();
        if prompt_bytes > MAX_PLAN_BYTES {
            return Err(too_large(name));
        }
        tasks.push((item.section, TaskSpec { id, prompt, ..TaskSpec::default() }));
        check_task_count(tasks.len(), name)?;
    }
    if repeats > 0 {
        list.left_out.push(format!(
            "{} with the words and the headings of an earlier one",
            counted(repeats, "item")
        ));
    }
    list.left_out.extend(unused_text(&outline));
    order::set_order(&mut tasks).ok_or_else(|| too_large(name))?;
    list.plan.tasks = tasks.into_iter().map(|(_, task)| Arc::new(task)).collect();
    Ok(list)
}

fn too_large(name: &str) -> Problem {
    Problem::new(format!("the plan for {name} would be larger than a plan may be"), "Split it up.")
}

/// The id of each item. Items with the same words are told apart by their nearest heading, and
/// where that is the same too, by all of their headings.
pub(super) fn ids(outline: &Outline) -> Vec<TaskId> {
    let mut items_by_words: HashMap<String, usize> = HashMap::new();
    for item in &outline.items {
        *items_by_words.entry(item.words()).or_default() += 1;
    }
    let mut first_titles = HashMap::new();
    let mut ids = Vec::new();
    for item in &outline.items {
        let id = item.id(item.heading.filter(|_| items_by_words[&item.words()] > 1));
        let titles = titles(outline, item).join("\n");
        let is_first = *first_titles.entry(id.clone()).or_insert(titles.clone()) == titles;
        ids.push(if is_first { id } else { item.id(Some(&titles)) });
    }
    ids
}

fn titles<'a>(outline: &Outline<'a>, item: &Item) -> Vec<&'a str> {
    let path = outline.path_to(item.section).into_iter();
    path.map(|index| outline.sections[index].title).filter(|title| !title.is_empty()).collect()
}

fn is_in_done_section(outline: &Outline, item: &Item) -> bool {
    titles(outline, item).iter().any(|title| {
        DONE_TITLES
            .contains(&title.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase().as_str())
    })
}

/// The text under a section's headings, and whether it is cut short.
fn intro(outline: &Outline, section: usize) -> (String, bool) {
    let mut text = String::new();
    for index in outline.path_to(section) {
        let lines = outline.sections[index].intro.iter().skip_while(|line| line.trim().is_empty());
        for line in lines.take(MAX_INTRO_BYTES) {
            if text.len() + line.len() > MAX_INTRO_BYTES {
                let end = line.floor_char_boundary(MAX_INTRO_BYTES.saturating_sub(text.len()));
                return (text + &line[..end], true);
            }
            text += &format!("{line}\n");
        }
    }
    (text.trim().to_owned(), false)
}

fn prompt(
    outline: &Outline,
    item: &Item,
    words: &str,
    (intro, is_cut): &(String, bool),
    name: &str,
) -> String {
    let text_after = item.text_after.join("\n");
    let prompt = ListItem {
        item: words,
        text_after: text_after.trim(),
        headings: &titles(outline, item).join(" > "),
        intro,
        rest_is_in: is_cut.then_some(name),
    };
    prompt.to_string()
}

/// Names the sections that have text, and no item in them or below them.
fn unused_text(outline: &Outline) -> Option<String> {
    let used: HashSet<usize> =
        outline.items.iter().flat_map(|item| outline.path_to(item.section)).collect();
    let mut titles = Vec::new();
    for (index, section) in outline.sections.iter().enumerate() {
        if !used.contains(&index) && section.intro.iter().any(|line| !line.trim().is_empty()) {
            titles.push(format!("{:?}", clip(section.title, 40)));
        }
    }
    (!titles.is_empty())
        .then(|| format!("the text under {}, where no item is", some_of(&titles, 5)))
}
