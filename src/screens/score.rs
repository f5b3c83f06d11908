//! What screens and reports say of a run's score.

use pleach_coordinator::amount::{Count, Dollars, Figure};
use pleach_coordinator::core::{RunState, Task};
use pleach_coordinator::text::counted;
use serde_json::{Value, json};

const MAX_GAINS_LISTED: usize = 3;

/// For example, "640, from 812 (21.2% better), by 2 gains in 5 tries".
pub fn score_text(state: &RunState) -> Option<String> {
    let score = state.terms.rule.score.as_ref()?;
    let (start, value) = (state.scores.start?, state.scores.value?);
    let mut text = Figure(value).to_string();
    let percent = 100.0 * score.better.gain(start, value) / start.abs();
    let gains = state.board.tasks().filter(|task| task.gain() > 0.0).count();
    if value != start {
        text += &format!(", from {}", Figure(start));
        if percent.is_finite() && gains > 0 {
            text += &format!(
                " ({:.1}% {})",
                percent.abs(),
                if percent < 0.0 { "worse" } else { "better" }
            );
        }
    }
    let tries: usize = state.board.tasks().map(|task| task.tries.len()).sum();
    if tries > 0 {
        text += &format!(
            "; {} in {tries} {}",
            counted(gains, "gain"),
            if tries == 1 { "try" } else { "tries" }
        );
    }
    if let Some(target) = state.terms.limits.score_target {
        let verb = if state.has_reached_score_target() { "reached" } else { "not reached" };
        text += &format!("; target {} {verb}", Figure(target));
    }
    Some(text)
}

/// The score, and then a line for each of the largest gains.
pub(super) fn lines(state: &RunState) -> Vec<String> {
    let Some(text) = score_text(state) else { return Vec::new() };
    let mut lines = vec![format!("Score: {text}")];
    for (task, text) in gains(state).into_iter().take(MAX_GAINS_LISTED) {
        lines.push(format!("  {}: {text}", task.spec.id));
    }
    lines
}

/// The tasks that have made the score better, the most first, each with its share and its cost.
pub fn gains(state: &RunState) -> Vec<(&Task, String)> {
    let total = state.total_gain();
    let mut tasks: Vec<&Task> = state.board.tasks().filter(|task| task.gain() > 0.0).collect();
    tasks.sort_by(|one, other| other.gain().total_cmp(&one.gain()));
    let mut gains = Vec::new();
    for task in tasks {
        let mut text = format!(
            "{} better, {:.0}% of the gain",
            Figure(task.gain()),
            100.0 * task.gain() / total
        );
        let spend = state.spend_of(&task.spec.id);
        match spend.usd() {
            _ if spend.tokens.total() == 0 => {}
            Some(usd) if usd > 0.0 => text += &format!(", for {}", Dollars(usd)),
            _ => text += &format!(", for {} tokens", Count(spend.tokens.total())),
        }
        gains.push((task, text));
    }
    gains
}

pub(super) fn run_json(state: &RunState) -> Value {
    let Some(score) = &state.terms.rule.score else { return Value::Null };
    json!({
        "command": score.command,
        "better": score.better,
        "start": state.scores.start,
        "value": state.scores.value,
        "target": state.terms.limits.score_target,
    })
}

pub(super) fn task_json(task: &Task, total_gain: f64) -> Value {
    if task.tries.is_empty() {
        return Value::Null;
    }
    let mut tries = Vec::new();
    for it in &task.tries {
        let measured = &it.measurement;
        tries.push(json!({"time": it.at, "before": measured.before, "after": measured.after, "runs": measured.runs, "landed": it.has_landed}));
    }
    let share = if total_gain > 0.0 { task.gain() / total_gain } else { 0.0 };
    json!({"gain": task.gain(), "share": share, "tries": tries})
}
