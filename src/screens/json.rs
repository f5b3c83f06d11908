//! The JSON of `status --json` and `events`. Programs depend on it, so fields are only ever added.

use pleach_coordinator::core::{Machines, Phase, Pull, Pulls, Task};
use pleach_coordinator::journal::Record;
use pleach_coordinator::{Problem, Result};
use pleach_locks::Claim;
use pleach_meter::Tokens;
use serde_json::{Map, Value, json};

use super::score;
use crate::run_status::RunStatus;
use crate::terminal;

const VERSION: u32 = 1;

pub fn status_json(status: &RunStatus) -> String {
    let total_gain = status.state.total_gain();
    let tasks: Vec<_> =
        status.state.board.tasks().map(|task| task_json(status, task, total_gain)).collect();
    let locks: Vec<_> = status.locks.iter().map(lock_json).collect();
    let document = json!({
        "version": VERSION,
        "run": run_json(status),
        "tasks": tasks,
        "locks": locks,
    });
    terminal::escape_json(format!("{document:#}"))
}

/// One line of `pleach events`.
pub fn event_json(record: &Record) -> Result<String> {
    let mut fields = Map::new();
    fields.insert("number".into(), record.number.into());
    fields.insert("time".into(), record.at.into());
    if let Value::Object(event) = serde_json::to_value(&record.event).map_err(Problem::plain)? {
        // Leave out the settings: only `resume` needs them, and a command or URL may hold a secret.
        fields.extend(event.into_iter().filter(|(name, _)| name != "flags" && name != "project"));
    }
    Ok(terminal::escape_json(Value::Object(fields).to_string()))
}

fn run_json(status: &RunStatus) -> Value {
    let state = &status.state;
    let reason = state.obstacle();
    let flakes: Vec<_> =
        state.flakes.iter().map(|(test, count)| json!({"test": test, "count": count})).collect();
    let remote =
        if state.terms.remote.is_some() { remote_json(&state.machines) } else { Value::Null };
    json!({
        "id": state.run.id,
        "state": status.phase().name(),
        "reason": reason.map(|reason| &reason.text),
        "reason_code": reason.map(|reason| reason.code),
        "into": state.run.into,
        "green": state.queue.is_green(),
        "tests": state.queue.score.as_ref().and_then(|score| score.tally),
        "flakes": flakes,
        "soft_cap": state.terms.has_soft_cap,
        "remote": remote,
        "score": score::run_json(state),
        "pull_request": pull_json(state.pulls.get(Pulls::OF_RUN)),
        "passed_over": state.pulls.passed_over.values().collect::<Vec<_>>(),
        "exit_code": state.exit_code,
        "usd": state.spend.usd(),
        "tokens": tokens_json(state.spend.tokens),
    })
}

fn remote_json(machines: &Machines) -> Value {
    json!({
        "waiting": machines.awaited,
        "lost": machines.losses,
        "last_loss": machines.last_loss.as_ref().map(|(_, why)| why),
    })
}

fn task_json(status: &RunStatus, task: &Task, total_gain: f64) -> Value {
    let reason = status.reason(task);
    let spend = status.state.spend_of(&task.spec.id);
    let commit = match &task.phase {
        Phase::Landed { commit } => Some(commit),
        _ => None,
    };
    json!({
        "id": task.spec.id,
        "state": task.state(),
        "reason": reason.as_ref().map(|reason| &reason.text),
        "reason_code": reason.as_ref().map(|reason| reason.code),
        "attempts": task.attempts,
        "activity": status.activity(task),
        "tokens": tokens_json(spend.tokens),
        "token_cap": status.state.cap_of(&task.spec.id).tokens,
        "usd": spend.usd(),
        "branch": status.branch(task),
        "commit": commit,
        "missing": task.missing(),
        "test_edits": task.test_edits,
        "score": score::task_json(task, total_gain),
        "issue": task.issue,
        "pull_request": pull_json(status.state.pulls.get(&task.spec.id)),
    })
}

fn pull_json(pull: Option<&Pull>) -> Value {
    match pull {
        Some(Pull { number: Some(number), url, state, .. }) => {
            json!({"number": number, "url": url, "state": state})
        }
        _ => Value::Null,
    }
}

fn lock_json(claim: &Claim) -> Value {
    json!({"holder": claim.holder, "paths": claim.paths})
}

fn tokens_json(tokens: Tokens) -> Value {
    json!({
        "input": tokens.input,
        "cache_read": tokens.cache_read,
        "cache_write": tokens.cache_write,
        "output": tokens.output,
        "total": tokens.total(),
    })
}
