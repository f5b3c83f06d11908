//! Checks the ids, prompts and order of a plan's tasks, and names the line at fault.

use std::collections::{HashMap, HashSet};

use toml::Spanned;

use super::{MAX_PROMPT_BYTES, PROMPT_TOO_LONG_FIX, TaskId, TaskSpec};
use crate::text::{clip, line_of, suggest};
use crate::{Problem, Result};

const MAX_ID_LENGTH: usize = 64;

pub(super) struct Validator<'a> {
    /// The text of the plan file.
    pub text: &'a str,
    /// The name of the plan file.
    pub name: &'a str,
    pub tasks: &'a [Spanned<TaskSpec>],
    /// The ids of the tasks that the run already has.
    pub earlier: &'a [TaskId],
}

/// How far the search for cycles has got with a task.
#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotStarted,
    InProgress,
    Finished,
}

impl Validator<'_> {
    pub fn validate(&self) -> Result<()> {
        self.check_tasks()?;
        self.check_order()
    }

    fn check_tasks(&self) -> Result<()> {
        // Ids are compared in lower case: they name files, and some file systems ignore case.
        let earlier: HashSet<String> = self.earlier.iter().map(|id| id.to_lowercase()).collect();
        let mut index_by_id = HashMap::new();
        for index in 0..self.tasks.len() {
            self.check_id_spelling(index)?;
            let id = &self.task(index).id;
            if earlier.contains(&id.to_lowercase()) {
                let cause = format!("the run already has a task with the id `{id}`");
                return Err(self.problem(index, "id", &cause, "Give this one a new id."));
            }
            if let Some(first) = index_by_id.insert(id.to_lowercase(), index) {
                let first_line = self.line_of_key(first, "id");
                let cause = format!("the id `{id}` is repeated; line {first_line} has it too");
                return Err(self.problem(index, "id", &cause, "Give each task an id of its own."));
            }
            self.check_prompt(index)?;
        }
        Ok(())
    }

    fn check_id_spelling(&self, index: usize) -> Result<()> {
        let id = &self.task(index).id;
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if id.is_empty() || id.len() > MAX_ID_LENGTH || !id.chars().all(is_allowed) {
            let cause = format!("`{}` can't be an id", clip(id, 2 * MAX_ID_LENGTH));
            let fix = format!("Use up to {MAX_ID_LENGTH} letters, digits, `-` and `_`.");
            return Err(self.problem(index, "id", &cause, &fix));
        }
        Ok(())
    }

    fn check_prompt(&self, index: usize) -> Result<()> {
        let TaskSpec { id, prompt, .. } = self.task(index);
        if prompt.len() > MAX_PROMPT_BYTES {
            let limit = MAX_PROMPT_BYTES >> 20;
            let cause = format!("the prompt of `{id}` is larger than {limit} MiB");
            return Err(self.problem(index, "prompt", &cause, PROMPT_TOO_LONG_FIX));
        }
        if prompt.trim().is_empty() {
            let cause = format!("`{id}` has an empty prompt");
            return Err(self.problem(index, "prompt", &cause, "Say what the task is."));
        }
        Ok(())
    }

    /// Checks that every id in an `after` list exists, and that the lists form no cycle.
    ///
    /// The search is depth first. It keeps its own stack, because a chain of tasks can be longer
    /// than recursion allows.
    fn check_order(&self) -> Result<()> {
        let count = self.tasks.len();
        let index_by_id: HashMap<&TaskId, usize> =
            (0..count).map(|index| (&self.task(index).id, index)).collect();
        let earlier: HashSet<&TaskId> = self.earlier.iter().collect();
        let mut visits = vec![Visit::NotStarted; count];

        for start in 0..count {
            if visits[start] == Visit::Finished {
                continue;
            }
            visits[start] = Visit::InProgress;
            // Each entry is a task's index, and those of its prerequisites that are still to visit.
            let mut stack = vec![(start, self.task(start).after.iter())];
            while let Some((index, prerequisites)) = stack.last_mut() {
                let index = *index;
                let Some(id) = prerequisites.next() else {
                    visits[index] = Visit::Finished;
                    stack.pop();
                    continue;
                };
                if earlier.contains(id) {
                    continue;
                }
                let Some(&next) = index_by_id.get(id) else {
                    return Err(self.unknown_prerequisite(index, id));
                };
                match visits[next] {
                    Visit::NotStarted => {
                        visits[next] = Visit::InProgress;
                        stack.push((next, self.task(next).after.iter()));
                    }
                    Visit::InProgress => {
                        let path: Vec<usize> = stack.iter().map(|(index, _)| *index).collect();
                        return Err(self.cycle(&path, index, next));
                    }
                    Visit::Finished => {}
                }
            }
        }
        Ok(())
    }

    fn unknown_prerequisite(&self, index: usize, unknown: &str) -> Problem {
        let known: Vec<&str> = self.tasks.iter().map(|task| &*task.get_ref().id).collect();
        let cause =
            format!("`{}` comes after the unknown id `{}`", known[index], clip(unknown, 100));
        self.problem(index, "after", &cause, &suggest(unknown, &known))
    }

    /// The error for a `path` of tasks whose `last` one leads back to the task `repeated`.
    fn cycle(&self, path: &[usize], last: usize, repeated: usize) -> Problem {
        let cycle = path.iter().skip_while(|&&index| index != repeated);
        let mut ids: Vec<&str> = cycle.map(|&index| &*self.task(index).id).collect();
        ids.push(&self.task(repeated).id);
        let cause = format!("these tasks form a cycle: {}", clip(&ids.join(" after "), 300));
        self.problem(last, "after", &cause, "Remove one of these from its `after` list.")
    }

    fn task(&self, index: usize) -> &TaskSpec {
        self.tasks[index].get_ref()
    }

    /// An error that points at a key of a task.
    fn problem(&self, index: usize, key: &str, cause: &str, fix: &str) -> Problem {
        let line = self.line_of_key(index, key);
        Problem::new(format!("{}, line {line}: {cause}", self.name), fix)
    }

    /// The line on which a task sets `key`, or else the task's first line.
    fn line_of_key(&self, index: usize, key: &str) -> usize {
        let start = self.tasks[index].span().start;
        let end = self.tasks.get(index + 1).map_or(self.text.len(), |next| next.span().start);
        let table = self.text.get(start..end).unwrap_or_default();
        let sets_key =
            |line: &str| line.split_once('=').is_some_and(|(name, _)| name.trim() == key);
        line_of(self.text, start) + table.lines().position(sets_key).unwrap_or(0)
    }
}
