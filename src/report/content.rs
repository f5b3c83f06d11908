//! Chooses what a report says, in any format. Every text here is one sanitized line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pleach_coordinator::core::{Phase, RunState, TaskState};
use pleach_coordinator::text::{clip, counted, some_of};

use super::history::History;
use crate::run_status::{RunOutcome, RunStatus};
use crate::screens::{self, advice, elapsed, format_run_spend, format_tally};
use crate::terminal::one_line;

const MAX_LINE_CHARACTERS: usize = 300;

pub struct ReportContent {
    /// For example, "Run 3, finished after 8h02m".
    pub title: String,
    pub target: String,
    /// The work goes to pull requests, and has not landed on the target.
    pub is_for_merging: bool,
    pub pull_requests: Option<String>,
    pub goal: Option<String>,
    pub task_count: usize,
    /// The other tasks by state, such as "1 held, 2 skipped".
    pub unlanded: Option<String>,
    pub tests: Option<String>,
    pub score: Option<String>,
    pub spent: Option<String>,
    pub test_edits: Vec<Item>,
    pub needs_user: Vec<Item>,
    pub landed: Vec<Item>,
    pub gains: Vec<Item>,
    pub rejected_tries: Vec<Item>,
    pub gaps: Vec<Item>,
    pub assumptions: Vec<Item>,
    pub unreviewed: Vec<Item>,
    pub approved: Vec<Item>,
    pub merges: Vec<Item>,
    pub flakes: Vec<Item>,
    pub conflicts: Vec<Item>,
}

pub const TEST_EDITS_TITLE: &str = "Edits of your tests";
pub const NEEDS_USER_TITLE: &str = "Needs you";
pub const GAINS_TITLE: &str = "Gains";
pub const GAPS_TITLE: &str = "Left undone, by the agents' word";

/// One entry of a list.
pub struct Item {
    pub name: String,
    pub text: String,
    /// The commit that landed, or the command to type.
    pub detail: Option<String>,
}

impl Item {
    fn new(name: &str, text: &str, detail: Option<&str>) -> Item {
        Item { name: short_line(name), text: short_line(text), detail: detail.map(short_line) }
    }
}

impl ReportContent {
    pub fn new(status: &RunStatus, history: &History) -> ReportContent {
        let state = &status.state;
        let outcome = RunOutcome::of(status).name();
        let duration = elapsed(state.started_at, status.end_time());
        ReportContent {
            title: format!("Run {}, {outcome} after {duration}", state.run.id),
            target: short_line(state.destination()),
            is_for_merging: state.destination() != state.run.into,
            pull_requests: screens::pull_requests(state),
            goal: state.run.goal.as_deref().map(short_line).filter(|goal| !goal.is_empty()),
            task_count: state.board.tasks().len(),
            unlanded: unlanded(state),
            tests: tests(state, history),
            score: screens::score_text(state),
            spent: spent(state),
            test_edits: test_edits(state),
            needs_user: needs_user(status),
            landed: landed(state),
            gains: screens::gains(state)
                .iter()
                .map(|(task, text)| Item::new(&task.spec.id, text, None))
                .collect(),
            rejected_tries: rejected_tries(state),
            gaps: gaps(state),
            assumptions: assumptions(state),
            unreviewed: unreviewed(state),
            approved: approved(state, history),
            merges: automatic_merges(state),
            flakes: most_frequent_first(&state.flakes, "flake"),
            conflicts: most_frequent_first(&state.conflicts, "conflict"),
        }
    }

    /// Leaves out all that is not about this task.
    pub fn keep_only(&mut self, task: &str) {
        for items in [
            &mut self.test_edits,
            &mut self.gaps,
            &mut self.assumptions,
            &mut self.unreviewed,
            &mut self.approved,
            &mut self.merges,
        ] {
            items.retain(|item| item.name == task);
        }
        for items in [&mut self.needs_user, &mut self.landed, &mut self.flakes, &mut self.conflicts]
        {
            items.clear();
        }
    }

    /// For example, "41 of 44 tasks landed".
    pub fn progress(&self) -> String {
        let verb = if self.is_for_merging { "passed" } else { "landed" };
        format!("{} of {} {verb}", self.landed.len(), counted(self.task_count, "task"))
    }

    /// The progress, with the words that lead up to the target's name.
    pub fn progress_before_target(&self) -> String {
        self.progress() + if self.is_for_merging { ", for merging into" } else { " on" }
    }

    /// The lists that have entries, with their titles, most urgent first.
    pub fn lists(&self) -> impl Iterator<Item = (&'static str, &[Item])> {
        let lists: [(_, &[Item]); 12] = [
            (TEST_EDITS_TITLE, &self.test_edits),
            (NEEDS_USER_TITLE, &self.needs_user),
            (GAPS_TITLE, &self.gaps),
            (GAINS_TITLE, &self.gains),
            ("Landed", &self.landed),
            ("Tries that were turned down", &self.rejected_tries),
            ("Not reviewed", &self.unreviewed),
            ("Assumptions", &self.assumptions),
            ("Approved edits and commands", &self.approved),
            ("Conflicts settled without a model", &self.merges),
            ("Flaky tests", &self.flakes),
            ("Files with the most conflicts", &self.conflicts),
        ];
        lists.into_iter().filter(|(_, items)| !items.is_empty())
    }
}

fn short_line(text: &str) -> String {
    clip(&one_line(text), MAX_LINE_CHARACTERS)
}

fn unlanded(state: &RunState) -> Option<String> {
    use TaskState::{Capped, Dropped, Failed, Held, Queued, Skipped, Waiting, Working};
    let mut counts = Vec::new();
    for task_state in [Held, Failed, Capped, Working, Queued, Waiting, Skipped, Dropped] {
        let count = state.count(task_state);
        if count > 0 {
            counts.push(format!("{count} {}", task_state.name()));
        }
    }
    if counts.is_empty() { None } else { Some(counts.join(", ")) }
}

fn tests(state: &RunState, history: &History) -> Option<String> {
    let score = state.queue.score.as_ref()?;
    let Some(tally) = score.tally else {
        return Some(if score.green { "green" } else { "red" }.into());
    };
    let mut text = format_tally(tally);
    if let Some((_, at_start)) = history.passing.first()
        && *at_start != tally.passed
    {
        text += &format!(" ({at_start} passed at the start)");
    }
    Some(text)
}

fn spent(state: &RunState) -> Option<String> {
    if state.spend.tokens.total() == 0 {
        return None;
    }
    Some(format_run_spend(state))
}

fn needs_user(status: &RunStatus) -> Vec<Item> {
    let mut items = Vec::new();
    if let Some(problem) = screens::obstacle(&status.state, &status.files) {
        // Keep only the fix's last line: the others name a log, which is only on this machine.
        let fix = problem.mend.as_deref().and_then(|fix| fix.lines().last());
        items.push(Item::new("the run", &problem.cause, fix));
    } else if RunOutcome::of(status).was_cut_short() {
        items.push(Item::new(
            "the run",
            "ended before its work was done",
            Some(&status.command("resume")),
        ));
    }
    for task in status.state.board.tasks() {
        if let Phase::Stopped(reason) = &task.phase
            && screens::needs_user(&status.state, task)
            && let Some(command) = advice(status, &task.spec.id, reason.code)
        {
            let text = format!("{}: {}", task.state().name(), reason.text);
            items.push(Item::new(&task.spec.id, &text, Some(&command)));
        }
    }
    items
}

fn landed(state: &RunState) -> Vec<Item> {
    let mut items = Vec::new();
    for task in state.board.tasks() {
        if let Phase::Landed { commit } = &task.phase {
            items.push(Item::new(&task.spec.id, &task.spec.title(), Some(commit.short())));
        }
    }
    items
}

fn rejected_tries(state: &RunState) -> Vec<Item> {
    let mut items = Vec::new();
    for task in state.board.tasks() {
        for it in task.tries.iter().filter(|it| !it.has_landed) {
            items.push(Item::new(
                &task.spec.id,
                &task.spec.title(),
                Some(&it.measurement.to_string()),
            ));
        }
    }
    items
}

fn test_edits(state: &RunState) -> Vec<Item> {
    let mut items = Vec::new();
    for task in state.board.tasks().filter(|task| task.state() == TaskState::Landed) {
        let reason = task.why_tests_were_edited();
        let reason = if reason.is_empty() { "none given" } else { &reason };
        for edit in &task.test_edits {
            items.push(Item::new(
                &task.spec.id,
                &format!("{edit}. The agent's reason: {reason}"),
                None,
            ));
        }
    }
    items
}

fn automatic_merges(state: &RunState) -> Vec<Item> {
    let mut items = Vec::new();
    for task in state.board.tasks().filter(|task| task.state() == TaskState::Landed) {
        for (files, how) in [
            (&task.settled, "both sides' new lines kept"),
            (&task.relocked, "lock file regenerated, and both sides' new lines kept in any other"),
        ] {
            if !files.is_empty() {
                items.push(Item::new(
                    &task.spec.id,
                    &format!("{} ({how})", files.join(", ")),
                    None,
                ));
            }
        }
    }
    items
}

fn gaps(state: &RunState) -> Vec<Item> {
    let mut items = Vec::new();
    for task in state.board.tasks().filter(|task| task.state() == TaskState::Landed) {
        for gap in task.missing() {
            items.push(Item { text: one_line(&gap), ..Item::new(&task.spec.id, "", None) });
        }
    }
    items
}

fn assumptions(state: &RunState) -> Vec<Item> {
    let mut items = Vec::new();
    for task in state.board.tasks() {
        for assumption in &task.assumptions {
            items.push(Item::new(&task.spec.id, assumption, None));
        }
    }
    items
}

fn unreviewed(state: &RunState) -> Vec<Item> {
    let mut items = Vec::new();
    for task in state.board.tasks() {
        if let Some(why) = &task.missed_review {
            items.push(Item::new(&task.spec.id, why, None));
        }
    }
    items
}

/// What the user approved, and then the tests that the plan allowed a landed task to edit.
fn approved(state: &RunState, history: &History) -> Vec<Item> {
    let mut items = Vec::new();
    for (id, setback) in &history.approvals {
        let names = if setback.code.is_refused_edit() { &setback.names } else { &setback.waivers };
        let text = if names.is_empty() { setback.summary.clone() } else { some_of(names, 5) };
        items.push(Item::new(id, &text, None));
    }
    for task in state.board.tasks() {
        if task.state() == TaskState::Landed && !task.spec.edits_tests.is_empty() {
            let paths: Vec<_> = task.spec.edits_tests.iter().map(ToString::to_string).collect();
            let text = format!("{} (by the plan)", some_of(&paths, 5));
            items.push(Item::new(&task.spec.id, &text, None));
        }
    }
    items
}

fn most_frequent_first(counts: &BTreeMap<String, u32>, noun: &str) -> Vec<Item> {
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(**count));
    let mut items = Vec::new();
    for (name, count) in counts {
        // A flake has no name when the test runner does not name its tests.
        let name = if name.is_empty() { "the suite" } else { name };
        items.push(Item::new(name, &counted(*count as usize, noun), None));
    }
    items
}
