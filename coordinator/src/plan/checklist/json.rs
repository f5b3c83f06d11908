//! Makes tasks of the lists that tools keep in JSON: Ralph's, Task Master's and beads'.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::Checklist;
use crate::plan::{TaskId, TaskSpec, check_task_count, slug};
use crate::text::{fingerprint, some_of};
use crate::{Problem, Result};

const DONE: [&str; 3] = ["closed", "completed", "done"];
const OPEN: [&str; 7] = ["", "blocked", "in-progress", "in_progress", "open", "pending", "todo"];
/// These fields, and the dates, tell an agent nothing. Every other field goes into the prompt.
const BOOKKEEPING: &str = "assignee author compaction_level content_hash created_by dependencies \
    dependsOn id issue_id owner parentId passes priority source_repo";
const MAX_NAMED: usize = 5;

/// One entry of a list.
struct Entry<'a> {
    key: String,
    json: &'a Value,
    /// The keys of the entries that must be done first.
    needs: Vec<String>,
    /// It only groups other entries.
    is_group: bool,
}

pub(super) fn parse(text: &str, name: &str) -> Result<Checklist> {
    let values: Vec<Value> = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect::<serde_json::Result<_>>()
        .map_err(|error| Problem::new(format!("{name}: {error}"), "Correct the file."))?;
    if values.is_empty() {
        return Err(Problem::new(format!("{name} is empty"), "Have its tool export the list."));
    }
    let mut list = Checklist::default();
    let entries = match values.as_slice() {
        [top] if let Some(stories) = top["userStories"].as_array() => {
            list.plan.goal = top["description"].as_str().map(str::to_owned);
            stories_in_order(stories)
        }
        [top] if let Some(tasks) = task_master_tasks(top, &mut list) => {
            tasks.iter().enumerate().map(Entry::new).collect()
        }
        [Value::Array(issues)] => issues_with_groups(issues),
        issues => issues_with_groups(issues),
    };
    if let Some(position) = entries.iter().position(|entry| entry.title().is_empty()) {
        let fix =
            "pleach reads Ralph's prd.json, Task Master's tasks.json and beads' issues.jsonl.";
        return Err(Problem::new(format!("{name}: entry {} has no `title`", position + 1), fix));
    }
    check_task_count(entries.len(), name)?;
    add_tasks(&entries, &mut list, name)?;
    Ok(list)
}

impl<'a> Entry<'a> {
    fn new((index, json): (usize, &'a Value)) -> Entry<'a> {
        let key = if json["id"].is_null() { (index + 1).to_string() } else { plain(&json["id"]) };
        let mut needs = Vec::new();
        for field in ["dependencies", "dependsOn"] {
            for needed in json[field].as_array().into_iter().flatten() {
                if !needed.is_object() {
                    // Task Master names a subtask as `3.1`, which is done with its task.
                    let key = plain(needed);
                    let is_subtask =
                        json["id"].is_number() || plain(&json["id"]).parse::<u32>().is_ok();
                    needs.push(
                        key.split('.').next().filter(|_| is_subtask).unwrap_or(&key).to_owned(),
                    );
                } else if needed["type"] == "blocks" {
                    needs.push(plain(&needed["depends_on_id"]));
                }
            }
        }
        needs.retain(|needed| *needed != key);
        Entry { key, json, needs, is_group: false }
    }

    fn title(&self) -> &'a str {
        self.json["title"].as_str().unwrap_or_default().trim()
    }

    fn status(&self) -> String {
        if self.json["passes"] == true {
            "done".to_owned()
        } else {
            plain(&self.json["status"]).to_lowercase()
        }
    }

    fn id(&self) -> TaskId {
        let hash = fingerprint(format!("{}\n{}", self.key, self.title()).as_bytes());
        format!("{}-{:08x}", slug(self.title()), hash as u32).into()
    }

    fn prompt(&self) -> String {
        let mut parts = vec![self.title().to_owned()];
        for (field, text) in fields(self.json) {
            match field {
                "title" | "status" | "issue_type" => {}
                "description" => parts.push(text),
                _ => parts.push(format!("{field}:\n{text}")),
            }
        }
        parts.join("\n\n")
    }
}

/// Ralph does one story at a time, by priority, so each may build on those before it.
fn stories_in_order(stories: &[Value]) -> Vec<Entry<'_>> {
    let mut entries: Vec<Entry> = stories.iter().enumerate().map(Entry::new).collect();
    entries.sort_by_key(|entry| entry.json["priority"].as_i64().unwrap_or(i64::MAX));
    if stories.iter().all(|story| story["dependsOn"].is_null()) {
        let mut previous = None;
        for entry in entries.iter_mut().filter(|entry| OPEN.contains(&entry.status().as_str())) {
            entry.needs.extend(previous.replace(entry.key.clone()));
        }
    }
    entries
}

/// Task Master keeps one list, or one under each tag. Of several, `master` is the one in use.
fn task_master_tasks<'a>(top: &'a Value, list: &mut Checklist) -> Option<&'a Vec<Value>> {
    if let Some(tasks) = top["tasks"].as_array() {
        return Some(tasks);
    }
    let mut tags: Vec<&String> =
        top.as_object()?.keys().filter(|tag| top[tag]["tasks"].is_array()).collect();
    tags.sort_by_key(|tag| *tag != "master");
    let (chosen, others) = tags.split_first()?;
    if !others.is_empty() {
        list.left_out
            .push(format!("the tasks of every tag but `{chosen}`: {}", some_of(others, MAX_NAMED)));
    }
    top[chosen]["tasks"].as_array()
}

/// In beads, an epic is done once its children are, and they wait for whatever blocks it.
fn issues_with_groups(issues: &[Value]) -> Vec<Entry<'_>> {
    let mut entries: Vec<Entry> = issues.iter().enumerate().map(Entry::new).collect();
    let positions: HashMap<String, usize> =
        entries.iter().enumerate().map(|(index, it)| (it.key.clone(), index)).collect();
    let parents: Vec<Option<usize>> =
        entries.iter().map(|entry| positions.get(&parent_key(entry)?).copied()).collect();
    let own_needs: Vec<Vec<String>> = entries.iter().map(|entry| entry.needs.clone()).collect();
    for (child, parent) in parents.iter().enumerate() {
        let Some(parent) = *parent else { continue };
        let (key, parent_key) = (entries[child].key.clone(), entries[parent].key.clone());
        let is_sibling =
            |key: &String| positions.get(key).is_some_and(|&other| parents[other] == Some(parent));
        entries[child].needs.retain(|needed| *needed != parent_key);
        entries[child]
            .needs
            .extend(own_needs[parent].iter().filter(|key| !is_sibling(key)).cloned());
        entries[parent].needs.push(key);
        entries[parent].is_group = entries[parent].json["issue_type"] == "epic";
    }
    entries.sort_by_key(|entry| entry.json["priority"].as_i64().unwrap_or(i64::MAX));
    entries
}

/// A child has a link to its parent, or else an id such as `PARENT.1`.
fn parent_key(entry: &Entry) -> Option<String> {
    let mut links = entry.json["dependencies"].as_array().into_iter().flatten();
    match links.find(|link| link["type"] == "parent-child") {
        Some(link) => Some(plain(&link["depends_on_id"])),
        None => entry.key.rsplit_once('.').map(|(parent, _)| parent.to_owned()),
    }
}

fn add_tasks(entries: &[Entry], list: &mut Checklist, name: &str) -> Result<()> {
    let by_key: HashMap<&str, &Entry> =
        entries.iter().map(|entry| (entry.key.as_str(), entry)).collect();
    let is_done = |entry: &Entry| DONE.contains(&entry.status().as_str());
    let mut open: Vec<&Entry> = Vec::new();
    let mut set_aside = HashSet::new();
    let mut named = Vec::new();
    for entry in entries {
        if is_done(entry) {
            list.ticked += 1;
        } else if OPEN.contains(&entry.status().as_str()) {
            if let Some(unknown) = entry.needs.iter().find(|key| !by_key.contains_key(key.as_str()))
            {
                let cause =
                    format!("{name}: {} depends on {unknown}, which is not in the list", entry.key);
                return Err(Problem::new(cause, "Add that entry, or remove the dependency."));
            }
            open.push(entry);
        } else {
            set_aside.insert(entry.key.as_str());
            named.push(format!("{} ({})", entry.key, entry.status()));
        }
    }
    while let Some(position) =
        open.iter().position(|entry| entry.needs.iter().any(|key| set_aside.contains(key.as_str())))
    {
        let entry = open.remove(position);
        set_aside.insert(&entry.key);
        named.push(format!("{} (waits for one of these)", entry.key));
    }

    for entry in open {
        if entry.is_group {
            named.push(format!("{} (an epic, whose children are the tasks)", entry.key));
            continue;
        }
        let mut after = Vec::new();
        let mut seen = HashSet::new();
        let mut pending: Vec<&String> = entry.needs.iter().rev().collect();
        while let Some(key) = pending.pop() {
            match by_key.get(key.as_str()) {
                Some(needed) if is_done(needed) || !seen.insert(key) => {}
                Some(needed) if needed.is_group => pending.extend(&needed.needs),
                Some(needed) => after.push(needed.id()),
                None => {}
            }
        }
        list.plan.tasks.push(Arc::new(TaskSpec {
            id: entry.id(),
            prompt: entry.prompt(),
            after,
            ..TaskSpec::default()
        }));
    }
    list.left_out.extend(named.chunks(MAX_NAMED).map(|names| names.join(", ")));
    Ok(())
}

/// The fields of an object that say something, each with its value as text.
fn fields(json: &Value) -> Vec<(&str, String)> {
    let mut fields = Vec::new();
    for (name, value) in json.as_object().into_iter().flatten() {
        let is_date = name.ends_with("_at") || name.ends_with("At");
        let text = plain(value);
        if !is_date && !BOOKKEEPING.split(' ').any(|other| other == name) && !text.is_empty() {
            fields.push((name.as_str(), text));
        }
    }
    fields
}

/// A value as text, with lists and objects as Markdown.
fn plain(value: &Value) -> String {
    let lines: Vec<String> = match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.trim().to_owned()],
        Value::Array(items) => {
            items.iter().map(|item| format!("- {}", plain(item).replace('\n', "\n  "))).collect()
        }
        Value::Object(_) => {
            fields(value).iter().map(|(name, text)| format!("{name}: {text}")).collect()
        }
        other => vec![other.to_string()],
    };
    lines.join("\n")
}
