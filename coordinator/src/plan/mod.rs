//! The plan file, which people and the planner write.

pub mod checklist;
pub mod split;
mod validate;

use std::sync::Arc;

use pleach_locks::PathPattern;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::text::{self, clip_at_word};
use crate::{Problem, Result};
use validate::Validator;

/// The name of the file that the planner and `pleach plan` write.
pub const FILE_NAME: &str = "pleach-plan.toml";

/// The git trailer that gives a task's id in the message of its commit.
pub(crate) const TRAILER: &str = "Pleach-Task:";

/// The role of a task that names none.
pub(crate) const DEFAULT_ROLE: &str = "worker";

const MAX_TASKS: usize = 100_000;

/// The size limit of a plan leaves about 80 bytes for each of [`MAX_TASKS`] tasks. It is no higher
/// because the TOML parser takes 45 times the size of an ordinary file, and 570 times at worst.
const MAX_PLAN_BYTES: usize = 16 << 20;

/// The size limit of a goal, and of each prompt.
const MAX_PROMPT_BYTES: usize = 1 << 20;

const MAX_TITLE_CHARS: usize = 72;

const PROMPT_TOO_LONG_FIX: &str = "Commit the detail as a file, and name that file instead.";

pub type TaskId = Arc<str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentKind {
    Builtin,
    Claude,
    Codex,
    Opencode,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "T: Deserialize<'de>"))]
pub struct Plan<T = Arc<TaskSpec>> {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// The test command, for a project in which none is set or found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    #[serde(rename = "task", default = "Vec::new")]
    pub tasks: Vec<T>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskSpec {
    pub id: TaskId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub prompt: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<TaskId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<PathPattern>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// Whether later tasks must pass `check` too. It is set for a planner's task that does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_check: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The agent to use in place of the role's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentKind>,
    /// The user's test files that the task may change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits_tests: Vec<PathPattern>,
    /// The committed task list that it comes from. Its item there is ticked when it lands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list: Option<String>,
    /// Under the ratchet, the tests that the task adds need not pass yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_failing_tests: bool,
    /// In a run with a score, `false` means that the task need only leave it no worse.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub improves: Option<bool>,
}

impl TaskSpec {
    pub fn role(&self) -> &str {
        self.role.as_deref().unwrap_or(DEFAULT_ROLE)
    }

    /// The first line of the title, or else the start of the prompt.
    pub fn title(&self) -> String {
        clip_at_word(self.whole_title(), MAX_TITLE_CHARS)
    }

    /// The first line of the title, or else of the prompt, however long it is.
    pub(crate) fn whole_title(&self) -> &str {
        let title = self.title.as_deref().unwrap_or_default();
        let mut lines = title.lines().chain(self.prompt.lines()).map(str::trim);
        lines.find(|line| !line.is_empty()).unwrap_or_default()
    }

    pub(crate) fn kept_check(&self) -> Option<&String> {
        if self.keep_check == Some(true) { self.check.as_ref() } else { None }
    }

    /// Whether it was given a title that can be its commit's subject.
    pub(crate) fn has_subject(&self) -> bool {
        self.title.as_ref().is_some_and(|title| !title.trim().is_empty())
            && self.title() == self.whole_title()
    }
}

impl Plan {
    /// Reads and validates the text of the plan file called `name`.
    pub fn parse(text: &str, name: &str) -> Result<Plan> {
        Plan::parse_continuation(text, name, None)
    }

    /// Reads and validates a plan that may continue a run.
    ///
    /// If `earlier` gives the run's tasks so far, the plan may name them in `after`, and may be empty.
    pub(crate) fn parse_continuation(
        text: &str,
        name: &str,
        earlier: Option<&[TaskId]>,
    ) -> Result<Plan> {
        // Count the tasks' headers first, which is far cheaper than parsing.
        check_task_count(text.matches("\n[[task]]").count(), name)?;
        let plan: Plan<Spanned<TaskSpec>> =
            text::parse_toml_at_most(text, name, MAX_PLAN_BYTES, misplaced_key_hint)?;

        check_goal_size(plan.goal.as_deref(), &format!("the goal in {name}"))?;
        check_task_count(plan.tasks.len(), name)?;
        if plan.tasks.is_empty() && earlier.is_none() {
            let fix = "Give it [[task]] tables, each with an id and a prompt.";
            return Err(Problem::new(format!("{name} has 0 tasks"), fix));
        }
        let earlier = earlier.unwrap_or_default();
        Validator { text, name, tasks: &plan.tasks, earlier }.validate()?;

        Ok(Plan {
            goal: plan.goal,
            test: plan.test.filter(|test| !test.trim().is_empty()),
            setup: plan.setup,
            tasks: plan.tasks.into_iter().map(|task| Arc::new(task.into_inner())).collect(),
        })
    }

    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self).map_err(Problem::plain)
    }
}

/// Advice for a top-level key that was written below a task, where TOML takes it for the task's.
fn misplaced_key_hint(key: &str) -> Option<String> {
    match key {
        "goal" | "test" | "setup" => Some(format!("Move `{key}` above the first [[task]].")),
        _ => None,
    }
}

/// Refuses a goal that exceeds its size limit. The error calls the goal `name`.
pub(crate) fn check_goal_size(goal: Option<&str>, name: &str) -> Result<()> {
    if goal.is_some_and(|goal| goal.len() > MAX_PROMPT_BYTES) {
        let cause = format!("{name} is larger than {} MiB", MAX_PROMPT_BYTES >> 20);
        return Err(Problem::new(cause, PROMPT_TOO_LONG_FIX));
    }
    Ok(())
}

fn check_task_count(count: usize, name: &str) -> Result<()> {
    if count > MAX_TASKS {
        let cause = format!("{name} has more than {MAX_TASKS} tasks");
        return Err(Problem::new(cause, "Split it up."));
    }
    Ok(())
}

/// Makes an id from a text's first words, and adds a number if that id is taken.
pub(crate) fn new_id(text: &str, is_taken: impl Fn(&str) -> bool) -> TaskId {
    let slug = slug(text);
    let mut id = slug.clone();
    let mut number = 1;
    while is_taken(&id) {
        number += 1;
        id = format!("{slug}-{number}");
    }
    id.into()
}

/// The first four words of a text, as in `add-csv-export`.
fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.take(4).collect::<Vec<_>>().join("-").to_lowercase();
    if slug.is_empty() {
        return "task".to_owned();
    }
    slug.truncate(32);
    slug.trim_end_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_with_the_most_tasks_fits_in_the_size_limit() {
        let task = |n| format!("[[task]]\nid = \"task-{n}\"\nprompt = \"Make test {n} pass.\"\n\n");
        let text: String = (0..MAX_TASKS).map(task).collect();
        assert_eq!(Plan::parse(&text, "plan").unwrap().tasks.len(), MAX_TASKS);
    }
}
