//! The commands that continue stopped work. Every screen takes its advice from here.

use std::collections::BTreeSet;

use pleach_coordinator::amount::Count;
use pleach_coordinator::core::{ReasonCode, RunState, SubmissionKind, TaskState};
use pleach_coordinator::settings::TestEdits;
use pleach_text::shell;

use crate::run_status::RunStatus;
use crate::terminal::one_line;

/// Caps that are enough for a small task.
const USABLE_TOKENS: u64 = 500_000;
const USABLE_USD: f64 = 1.0;

/// The first thing to type for a stopped task. That is `pleach why` if the user should look first.
pub fn advice(status: &RunStatus, id: &str, code: ReasonCode) -> Option<String> {
    let command = continue_command(status, id, code)?;
    if code.can_be_approved() || code.task_state() == TaskState::Failed {
        return Some(format!("{} {id}", status.command("why")));
    }
    Some(command)
}

/// Like [`advice`], with what follows `pleach why` on a line of its own.
pub(super) fn advice_with_next_step(
    status: &RunStatus,
    id: &str,
    code: ReasonCode,
) -> Option<String> {
    let first = advice(status, id, code)?;
    let next = continue_command(status, id, code)?;
    if first == next {
        return Some(first);
    }
    let label = if code.can_be_approved() { "If you agree" } else { "To try again" };
    Some(format!("{first}\n{label}: {next}"))
}

/// Stops the run, or one task, and goes on with `then` once its work is saved.
pub(super) fn stop_and_then(status: &RunStatus, task: Option<&str>, then: &str) -> String {
    let task = task.map_or(String::new(), |id| format!(" {id}"));
    format!("{}{task}; {}{task}; {then}", status.command("stop"), status.command("wait"))
}

/// The command that continues a task. A skipped task has none: it follows its dependency.
pub(super) fn continue_command(status: &RunStatus, id: &str, code: ReasonCode) -> Option<String> {
    let [retry, tell, approve, resume] =
        ["retry", "tell", "approve", "resume"].map(|name| status.command(name));
    let retry = format!("{retry} {id}");
    let command = match code {
        ReasonCode::DependencyFailed | ReasonCode::Dropped => return None,
        ReasonCode::Question => format!("{tell} {id} \"YOUR ANSWER\""),
        ReasonCode::CheckoutInTheWay => {
            let next = if status.lead_is_alive { &retry } else { &resume };
            format!("{}, then: {next}", how_to_unblock_landing(status, id))
        }
        ReasonCode::ModelRefused => format!("{tell} {id} \"HOW TO GO ABOUT IT\""),
        ReasonCode::Deadline => resume,
        _ if code.can_be_approved() => format!("{approve} {id}"),
        _ => raise_caps_command(status, [(id, code)])
            .or_else(|| how_to_submit_again(status, id, code))
            .unwrap_or(retry),
    };
    Some(command)
}

/// A submission that has failed is its author's to fix.
fn how_to_submit_again(status: &RunStatus, id: &str, code: ReasonCode) -> Option<String> {
    let task = status
        .state
        .board
        .get(id)
        .filter(|task| task.has_no_agent && task.state() == TaskState::Failed)?;
    let quoted = |name: &str| shell::quote(&one_line(name));
    let into = quoted(&status.state.run.into);
    match &task.submission.as_ref()?.kind {
        SubmissionKind::Branch(name) => {
            Some(format!("fix the branch, then: pleach submit {} --into {into}", quoted(name)))
        }
        SubmissionKind::Sync(name) if code == ReasonCode::Conflict => Some(format!(
            "run `git merge {0}`, or have an agent do it: pleach sync {0} --into {into} --model MODEL",
            quoted(name)
        )),
        SubmissionKind::Sync(name) => {
            Some(format!("merge {} on a branch, fix that, and submit it", quoted(name)))
        }
        SubmissionKind::Undo { .. } => {
            Some("revert it on a branch, fix that, and submit it".into())
        }
        SubmissionKind::Pushed => None,
    }
}

/// The command that switches to `--test-edits prove`, if that could free a task that is held.
pub(super) fn prove_command(status: &RunStatus, code: ReasonCode) -> Option<String> {
    let terms = &status.state.terms;
    if code != ReasonCode::TestsEdited
        || terms.rule.test_edits != TestEdits::Hold
        || terms.is_for_submissions
    {
        return None;
    }
    let resume = format!("{} --test-edits prove", status.command("resume"));
    Some(if status.lead_is_alive { stop_and_then(status, None, &resume) } else { resume })
}

/// The three causes share one code, on which programs depend, so only the text tells them apart.
fn how_to_unblock_landing(status: &RunStatus, id: &str) -> &'static str {
    let reason = status.state.board.get(id).and_then(|task| status.reason(task));
    match reason.map(|reason| reason.text) {
        Some(text) if text.starts_with("you have its branch") => "run `git switch --detach` there",
        Some(text) if !text.starts_with("it would overwrite") => "fix what is named above",
        _ => "commit or move what is in the way",
    }
}

/// The command line that doubles each cap which stopped one of these workers, if any cap did.
pub(super) fn raise_caps_command<'a>(
    status: &RunStatus,
    stopped: impl IntoIterator<Item = (&'a str, ReasonCode)>,
) -> Option<String> {
    let RunStatus { state, lead_is_alive, .. } = status;
    let caps: BTreeSet<_> =
        stopped.into_iter().filter_map(|(id, code)| DoubledCap::new(state, id, code)).collect();
    if caps.is_empty() {
        return None;
    }
    let mut commands = Vec::new();
    let mut resume = status.command("resume");
    for cap in caps {
        if !lead_is_alive && let Some(flag) = cap.flag() {
            resume += &format!(" {flag}");
        } else {
            commands.push(format!("{} {} {}", status.command("set"), cap.key(), cap.value));
        }
    }
    if !lead_is_alive {
        commands.push(resume);
    }
    Some(commands.join(" && "))
}

/// The setting of a cap that was reached, with twice its current value.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DoubledCap<'a> {
    /// The role that sets this cap, if it is not the general one.
    role: Option<&'a str>,
    name: &'static str,
    pub value: String,
}

impl<'a> DoubledCap<'a> {
    /// Returns `None` if `code` is not about a cap.
    pub fn new(state: &'a RunState, worker: &str, code: ReasonCode) -> Option<DoubledCap<'a>> {
        let worker_cap = state.cap_of(worker);
        let run_cap = state.terms.limits.run_cap;
        // Twice a cap that did not cover even the first call may still be too little.
        let is_unused = state.spend_of(worker).tokens.total() == 0;
        let (least_tokens, least_usd) =
            if is_unused { (USABLE_TOKENS, USABLE_USD) } else { (0, 0.0) };
        let double_tokens = |cap: u64| Count(cap.saturating_mul(2).max(least_tokens)).to_string();
        let double_usd = |cap: f64| (cap * 2.0).max(least_usd).to_string();
        let (name, value) = match code {
            ReasonCode::WorkerTokens => ("worker_tokens", double_tokens(worker_cap.tokens?)),
            ReasonCode::WorkerUsd => ("worker_usd", double_usd(worker_cap.usd?)),
            ReasonCode::RunTokens => ("run_tokens", double_tokens(run_cap.tokens?)),
            ReasonCode::RunUsd => ("run_usd", double_usd(run_cap.usd?)),
            _ => return None,
        };
        let role = match code {
            ReasonCode::WorkerTokens => state.capping_role(worker, false),
            ReasonCode::WorkerUsd => state.capping_role(worker, true),
            _ => None,
        };
        Some(DoubledCap { role, name, value })
    }

    /// The key for `pleach set`, quoted for a shell.
    pub fn key(&self) -> String {
        match self.role {
            Some(role) => shell::quote(&one_line(&format!("roles.{role}.{}", self.name))),
            None => self.name.to_owned(),
        }
    }

    /// The flag with its value. A role's own cap has no flag.
    pub fn flag(&self) -> Option<String> {
        match self.role {
            Some(_) => None,
            None => Some(format!("--{} {}", self.name.replace('_', "-"), self.value)),
        }
    }
}
