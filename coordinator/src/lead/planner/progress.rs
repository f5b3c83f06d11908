//! What the planner of a later round is told of the run so far, within fixed bounds.

use std::cmp::Reverse;

use pleach_prompts::lead::Retrospect;
use pleach_prompts::scores::Scores as ScoreText;

use crate::amount::Figure;
use crate::core::{HandOff, Phase, RunState, Task, TaskState};
use crate::text::one_line;

const MAX_LANDED_TASKS: usize = 40;
/// Older landed tasks give only their title and their gaps.
const MAX_HAND_OFFS: usize = 16;
const MAX_OTHER_TASKS: usize = 60;
const MAX_REASON_CHARACTERS: usize = 160;
const MAX_ACCOUNT_CHARACTERS: usize = 600;
const MAX_CONFLICTED_FILES: usize = 5;
/// The prompts of unfinished tasks share this many characters. Each is given whole or not at all.
const MAX_PROMPT_CHARACTERS: usize = 100_000;

pub(super) fn of(state: &RunState) -> Retrospect {
    use TaskState::*;
    Retrospect {
        landed_count: state.count(Landed),
        landed: landed_tasks(state),
        under_way: unfinished_tasks(state, &[Waiting, Working, Queued]),
        stopped: unfinished_tasks(state, &[Held, Capped, Failed, Skipped]),
        contested: often_conflicted_files(state),
        notes: state.notes.clone(),
        tests: None,
        seeks_gains: state.terms.seeks_gains,
    }
}

/// The score, and every idea that has been tried for it.
pub(super) fn about_score(state: &RunState) -> Option<String> {
    let score = state.terms.rule.score.as_ref()?;
    let mut ideas = Vec::new();
    for task in state.board.tasks().filter(|task| task.submission.is_none()) {
        let outcome = match &task.phase {
            Phase::Landed { .. } => "landed".to_owned(),
            Phase::Stopped(reason) if task.attempts > 0 => {
                format!("did not land ({})", one_line(&reason.text, MAX_REASON_CHARACTERS))
            }
            _ => continue,
        };
        let measured: Vec<String> =
            task.tries.iter().map(|it| it.measurement.to_string()).collect();
        let measured = if measured.is_empty() {
            "never scored".to_owned()
        } else {
            format!("scored {}", measured.join(", then "))
        };
        let mut idea =
            format!("`{}`: {}. It {outcome}, and was {measured}.", task.spec.id, task.spec.title());
        let account = one_line(&task.hand_off_summary(), MAX_ACCOUNT_CHARACTERS);
        if task.has_given_up_on_gain() && !account.is_empty() {
            idea += &format!(" Its worker said: {account}");
        }
        ideas.push(idea);
    }
    let figure = |value: Option<f64>| value.map(|value| Figure(value).to_string());
    let text = ScoreText::Planner {
        command: &score.command,
        direction: score.better.name(),
        value: figure(state.scores.value),
        target: figure(state.terms.limits.score_target),
        ideas: &ideas,
    };
    Some(text.to_string())
}

fn tasks_in<'a>(state: &'a RunState, states: &[TaskState]) -> Vec<&'a Task> {
    state.board.tasks().filter(|task| states.contains(&task.state())).collect()
}

/// The newest landed tasks, and any older one that left something undone.
fn landed_tasks(state: &RunState) -> Vec<String> {
    let mut entries = Vec::new();
    for (age, task) in tasks_in(state, &[TaskState::Landed]).into_iter().rev().enumerate() {
        let mut hand_off = HandOff::parse(&task.summary);
        if age >= MAX_HAND_OFFS {
            hand_off.summary.clear();
        }
        if age < MAX_LANDED_TASKS || !hand_off.missing.is_empty() {
            let entry = format!("{}\n{}", heading(task), hand_off.for_another_agent());
            entries.push(entry.trim_end().to_owned());
        }
    }
    entries.reverse();
    entries
}

/// The newest tasks that are in one of these states, with their prompts.
fn unfinished_tasks(state: &RunState, states: &[TaskState]) -> Vec<String> {
    let mut entries = Vec::new();
    let mut room = MAX_PROMPT_CHARACTERS;
    let mut tasks = tasks_in(state, states);
    // These are listed with the score, as ideas that have been tried.
    tasks.retain(|task| !task.has_given_up_on_gain());
    for task in tasks.into_iter().rev().take(MAX_OTHER_TASKS) {
        let mut lines = vec![heading(task)];
        if let Phase::Stopped(reason) = &task.phase {
            lines.push(format!("{}: {}", task.state().name(), reason.text));
            if task.base.is_some() {
                lines.push(format!(
                    "If it changed any file, its work is on the branch {}.",
                    state.branch(&task.spec.id)
                ));
            }
        } else if !task.paths.is_empty() {
            let paths: Vec<&str> = task.paths.iter().map(|path| path.as_str()).collect();
            lines.push(format!("Paths: {}", paths.join(", ")));
        }
        let prompt = task.spec.prompt.trim();
        if prompt != task.spec.whole_title() && prompt.len() <= room {
            room -= prompt.len();
            lines.push(format!("<prompt>\n{prompt}\n</prompt>"));
        }
        let hand_off = HandOff::parse(&task.summary).for_another_agent();
        if !hand_off.is_empty() {
            lines.push(format!("<hand-off>\n{hand_off}\n</hand-off>"));
        }
        entries.push(lines.join("\n").trim_end().to_owned());
    }
    entries.reverse();
    entries
}

fn heading(task: &Task) -> String {
    format!("`{}`: {}", task.spec.id, task.spec.whole_title())
}

fn often_conflicted_files(state: &RunState) -> Vec<(String, u32)> {
    let mut files: Vec<(String, u32)> = state.conflicts.clone().into_iter().collect();
    files.retain(|(_, count)| *count > 1);
    files.sort_by_key(|(_, count)| Reverse(*count));
    files.truncate(MAX_CONFLICTED_FILES);
    files
}
