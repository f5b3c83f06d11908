//! `status --json` and `events`. Programs depend on these shapes: add to them, and change nothing.

use pleach_coordinator::core::{Phase, Task};
use pleach_coordinator::journal::Record;
use pleach_coordinator::{Problem, Result};
use pleach_meter::Tokens;
use serde_json::{Map, Value, json};

use crate::sight::Sight;
use crate::terminal;

const VERSION: u32 = 1;

pub fn json(sight: &Sight) -> String {
    let state = &sight.state;
    let reason = state.obstacle();
    let locks =
        sight.locks.iter().map(|claim| json!({"holder": claim.holder, "paths": claim.paths}));
    let status = json!({
        "version": VERSION,
        "run": {
            "id": state.run.id,
            "state": sight.run_state(),
            "reason": reason.map(|reason| &reason.text),
            "reason_code": reason.map(|reason| reason.code),
            "into": state.run.into,
            "green": state.queue.is_green(),
            "tests": state.queue.score.as_ref().and_then(|score| score.tally),
            "flakes": state.flakes.iter().map(|(test, count)| json!({"test": test, "count": count})).collect::<Vec<_>>(),
            "soft_cap": state.terms.has_soft_cap,
            "remote": state.terms.remote.as_ref().map(|_| json!({
                "waiting": state.machines.awaited,
                "lost": state.machines.losses,
                "last_loss": state.machines.last_loss.as_ref().map(|(_, why)| why),
            })),
            "exit_code": state.exit_code,
            "usd": state.spend.usd(),
            "tokens": tokens(state.spend.tokens),
        },
        "tasks": state.board.tasks().map(|found| task(sight, found)).collect::<Vec<_>>(),
        "locks": locks.collect::<Vec<_>>(),
    });
    terminal::json(format!("{status:#}"))
}

/// One line of `pleach events`.
pub fn json_line(Record { number, at, event }: &Record) -> Result<String> {
    let mut fields =
        Map::from_iter([("number".into(), Value::from(*number)), ("time".into(), (*at).into())]);
    if let Value::Object(event) = serde_json::to_value(event).map_err(Problem::plain)? {
        // The flags are kept only for `resume`, and a command or URL among them may hold a secret.
        fields.extend(event.into_iter().filter(|(name, _)| name != "flags"));
    }
    Ok(terminal::json(Value::Object(fields).to_string()))
}

fn task(sight: &Sight, task: &Task) -> Value {
    let (reason, spend) = (sight.reason(task), sight.state.spend_of(&task.spec.id));
    json!({
        "id": task.spec.id,
        "state": task.state(),
        "reason": reason.as_ref().map(|reason| &reason.text),
        "reason_code": reason.as_ref().map(|reason| reason.code),
        "attempts": task.attempts,
        "activity": sight.activity(task),
        "tokens": tokens(spend.tokens),
        "token_cap": sight.state.cap_of(&task.spec.id).tokens,
        "usd": spend.usd(),
        "branch": sight.branch(task),
        "commit": if let Phase::Landed { commit } = &task.phase { Some(commit) } else { None },
    })
}

fn tokens(tokens: Tokens) -> Value {
    let Tokens { input, cache_read, cache_write, output } = tokens;
    json!({"input": input, "cache_read": cache_read, "cache_write": cache_write, "output": output, "total": tokens.total()})
}
