//! Plans: the file that people and the planner write, and what makes one valid.

pub mod checklist;
pub mod split;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pleach_locks::PathPattern;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::text::{self, clip, line_of, suggest};
use crate::{Problem, Result};

/// What the planner writes, and where `pleach plan` puts it.
pub const FILE_NAME: &str = "pleach-plan.toml";

/// Comes before the id in the message of a task's commit.
pub(crate) const TRAILER: &str = "Pleach-Task:";

/// The role of a task that names none.
pub(crate) const DEFAULT_ROLE: &str = "worker";

const MAX_TASKS: usize = 100_000;
const MAX_ID_LENGTH: usize = 64;
/// For a goal, and for a prompt.
const MAX_TEXT_BYTES: usize = 1 << 20;
const TOO_LONG_MEND: &str = "Commit the detail as a file, and name that file instead.";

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// In place of its role's agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentKind>,
    /// The user's test files that it may change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits_tests: Vec<PathPattern>,
    /// Under the ratchet, the tests that it adds need not pass yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_failing_tests: bool,
}

impl TaskSpec {
    pub fn role(&self) -> &str {
        self.role.as_deref().unwrap_or(DEFAULT_ROLE)
    }

    /// One line: the title, or else the start of the prompt.
    pub fn title(&self) -> String {
        let lines = self.title.iter().chain([&self.prompt]).flat_map(|text| text.lines());
        clip(lines.map(str::trim).find(|line| !line.is_empty()).unwrap_or_default(), 72)
    }
}

impl Plan {
    /// Reads and validates the text of the plan file called `name`.
    pub fn parse(text: &str, name: &str) -> Result<Plan> {
        Plan::parse_next(text, name, None)
    }

    /// A plan that follows on from `earlier` tasks may come after them, and may have no tasks itself.
    pub(crate) fn parse_next(text: &str, name: &str, earlier: Option<&[TaskId]>) -> Result<Plan> {
        // Counting is far cheaper than parsing.
        require_few_enough(text.matches("\n[[task]]").count(), name)?;
        let Plan::<Spanned<TaskSpec>> { goal, test, setup, tasks } =
            text::parse_toml(text, name, |key| {
                matches!(key, "goal" | "test" | "setup")
                    .then(|| format!("Move `{key}` above the first [[task]]."))
            })?;
        let file = Source { text, name, tasks: &tasks, earlier };
        require_short_goal(goal.as_deref(), &format!("the goal in {name}"))?;
        require_few_enough(tasks.len(), name)?;
        file.check_ids()?;
        file.check_order()?;
        let tasks = tasks.into_iter().map(|task| Arc::new(task.into_inner())).collect();
        Ok(Plan { goal, test: test.filter(|test| !test.trim().is_empty()), setup, tasks })
    }

    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self).map_err(Problem::plain)
    }
}

pub(crate) fn require_short_goal(goal: Option<&str>, name: &str) -> Result<()> {
    if goal.is_some_and(|goal| goal.len() > MAX_TEXT_BYTES) {
        let cause = format!("{name} is larger than {} MiB", MAX_TEXT_BYTES >> 20);
        return Err(Problem::new(cause, TOO_LONG_MEND));
    }
    Ok(())
}

pub(crate) fn require_few_enough(tasks: usize, name: &str) -> Result<()> {
    if tasks > MAX_TASKS {
        return Err(Problem::new(
            format!("{name} has more than {MAX_TASKS} tasks"),
            "Split it up.",
        ));
    }
    Ok(())
}

/// An id made of a text's first words, and a number if that is taken.
pub(crate) fn new_id(text: &str, is_taken: impl Fn(&str) -> bool) -> TaskId {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.take(4).collect::<Vec<_>>().join("-").to_lowercase();
    stem.truncate(32);
    let stem = if stem.is_empty() { "task" } else { stem.trim_end_matches('-') };
    let mut ids =
        std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}-{number}")));
    ids.find(|id| !is_taken(id)).unwrap_or_default().into()
}

/// A plan that has been read, with what is needed to point at its lines.
struct Source<'a> {
    text: &'a str,
    name: &'a str,
    tasks: &'a [Spanned<TaskSpec>],
    earlier: Option<&'a [TaskId]>,
}

impl Source<'_> {
    fn task(&self, index: usize) -> &TaskSpec {
        self.tasks[index].get_ref()
    }

    /// The line on which a task sets `key`, or else its first.
    fn line(&self, index: usize, key: &str) -> usize {
        let start = self.tasks[index].span().start;
        let end = self.tasks.get(index + 1).map_or(self.text.len(), |next| next.span().start);
        let sets_key =
            |line: &str| line.split_once('=').is_some_and(|(name, _)| name.trim() == key);
        line_of(self.text, start)
            + self
                .text
                .get(start..end)
                .and_then(|task| task.lines().position(sets_key))
                .unwrap_or(0)
    }

    fn problem(
        &self,
        index: usize,
        key: &str,
        cause: String,
        mend: impl Into<String>,
    ) -> Result<()> {
        Err(Problem::new(format!("{}, line {}: {cause}", self.name, self.line(index, key)), mend))
    }

    fn check_ids(&self) -> Result<()> {
        if self.tasks.is_empty() && self.earlier.is_none() {
            let mend = "Give it [[task]] tables, each with an id and a prompt.";
            return Err(Problem::new(format!("{} has 0 tasks", self.name), mend));
        }
        let used: HashSet<_> =
            self.earlier.unwrap_or_default().iter().map(|id| id.to_lowercase()).collect();
        let mut seen = HashMap::new();
        for (index, task) in self.tasks.iter().map(Spanned::get_ref).enumerate() {
            let id = clip(&task.id, 2 * MAX_ID_LENGTH);
            let is_plain =
                task.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            if !is_plain || !(1..=MAX_ID_LENGTH).contains(&task.id.len()) {
                let mend = format!("Use up to {MAX_ID_LENGTH} letters, digits, `-` and `_`.");
                return self.problem(index, "id", format!("`{id}` can't be an id"), mend);
            }
            if used.contains(&task.id.to_lowercase()) {
                return self.problem(
                    index,
                    "id",
                    format!("an earlier task has the id `{id}`"),
                    "Give this one a new id.",
                );
            }
            // Ids name files and branches, and some file systems ignore case.
            if let Some(first) = seen.insert(task.id.to_lowercase(), index) {
                let cause = format!(
                    "the id `{id}` is repeated; line {} has it too",
                    self.line(first, "id")
                );
                return self.problem(index, "id", cause, "Give each task an id of its own.");
            }
            if task.prompt.len() > MAX_TEXT_BYTES {
                let cause =
                    format!("the prompt of `{id}` is larger than {} MiB", MAX_TEXT_BYTES >> 20);
                return self.problem(index, "prompt", cause, TOO_LONG_MEND);
            }
            if task.prompt.trim().is_empty() {
                return self.problem(
                    index,
                    "prompt",
                    format!("`{id}` has an empty prompt"),
                    "Say what the task is.",
                );
            }
        }
        Ok(())
    }

    /// Every prerequisite exists, and none leads back to the task that names it.
    fn check_order(&self) -> Result<()> {
        let ids: Vec<&str> = (0..self.tasks.len()).map(|index| &*self.task(index).id).collect();
        let indexes: HashMap<_, _> = ids.iter().copied().zip(0..).collect();
        let earlier: HashSet<_> = self.earlier.unwrap_or_default().iter().collect();
        let (mut cleared, mut on_path) = (vec![false; ids.len()], vec![false; ids.len()]);
        for start in 0..ids.len() {
            // Depth first, without recursion: each entry is a task and its prerequisites still to visit.
            let mut path = vec![(start, self.task(start).after.iter())];
            while let Some((index, unvisited)) = path.last_mut() {
                let index = *index;
                on_path[index] = true;
                let Some(id) = unvisited.next().filter(|_| !cleared[index]) else {
                    (cleared[index], on_path[index]) = (true, false);
                    path.pop();
                    continue;
                };
                if earlier.contains(id) {
                    continue;
                }
                let Some(&next) = indexes.get(&**id) else {
                    let cause =
                        format!("`{}` comes after the unknown id `{}`", ids[index], clip(id, 100));
                    return self.problem(index, "after", cause, suggest(id, &ids));
                };
                if on_path[next] {
                    let cycle =
                        path.iter().map(|(index, _)| *index).skip_while(|index| *index != next);
                    let cycle: Vec<_> = cycle.chain([next]).map(|index| ids[index]).collect();
                    let cause =
                        format!("these tasks form a cycle: {}", clip(&cycle.join(" after "), 300));
                    return self.problem(
                        index,
                        "after",
                        cause,
                        "Remove one of these from its `after` list.",
                    );
                }
                path.push((next, self.task(next).after.iter()));
            }
        }
        Ok(())
    }
}
