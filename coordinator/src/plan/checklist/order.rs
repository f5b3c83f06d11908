//! Works out which items of a checklist come after which, from the marks that tools write.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::plan::{TaskId, TaskSpec};

const MAX_ENTRIES: usize = 400_000;

/// spec-kit's `T001`, Kiro's `1.`, or `Step 1:`, at the start of an item.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[*\s]*(?:(?<key>T\d{2,}[a-z]?)\b|(?:Step )?\d+[.:][\d.]*\s)")
        .expect("a valid pattern")
});
static DEPENDS_ON: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)depends on:? ((?:T\d+[a-z]?(?:,| |and)*)+)").expect("a valid pattern")
});

/// Sets `after` for the tasks whose prompts start with a label. Each comes with its section.
///
/// They run in the order of the list. Only neighbours in one section that are marked `[P]` run side
/// by side. Returns `None` if that takes more entries than fit in a plan.
pub(super) fn set_order(tasks: &mut [(usize, TaskSpec)]) -> Option<()> {
    let mut room = MAX_ENTRIES;
    let mut ids_by_key: HashMap<String, TaskId> = HashMap::new();
    let mut earlier_step: Vec<TaskId> = Vec::new();
    let mut this_step: Vec<TaskId> = Vec::new();
    let mut parallel_section = None;
    for (section, task) in tasks {
        let first_line = task.prompt.lines().next().unwrap_or_default();
        let Some(label) = LABEL.captures(first_line) else { continue };
        let is_parallel = first_line.contains("[P]");
        if !is_parallel || parallel_section != Some(*section) {
            earlier_step = std::mem::take(&mut this_step);
        }
        parallel_section = is_parallel.then_some(*section);
        this_step.push(task.id.clone());

        room = room.checked_sub(earlier_step.len())?;
        task.after = earlier_step.clone();
        let named = DEPENDS_ON
            .captures(first_line)
            .map_or("", |found| found.get(1).map_or("", |it| it.as_str()));
        for id in named.split([',', ' ']).filter_map(|key| ids_by_key.get(key)) {
            if !task.after.contains(id) {
                task.after.push(id.clone());
            }
        }
        if let Some(key) = label.name("key") {
            ids_by_key.insert(key.as_str().to_owned(), task.id.clone());
        }
    }
    Some(())
}
