//! `pleach why`: explains the state of one task.

use pleach_coordinator::Result;
use pleach_coordinator::core::{Phase, ReasonCode, Setback, Task, TaskState};
use pleach_coordinator::plan::TaskId;
use pleach_coordinator::text::{counted, some_of};

use super::advice::{continue_command, prove_command};
use super::format::{format_spend, patch_style, short_path, state_style};
use crate::run_status::RunStatus;
use crate::terminal::{BOLD, DIM, WIDTH, one_line, paint, sanitize, wrap};

pub fn why(status: &RunStatus, task: &Task) -> Result<String> {
    let id = &task.spec.id;
    let mut introduction = vec![heading(task)];
    if let Some(explanation) = explain_state(status, task) {
        introduction.extend(wrap(&explanation, WIDTH));
    }
    for fact in facts(status, task) {
        introduction.extend(wrap(&fact, WIDTH));
    }

    let mut paragraphs = vec![introduction.join("\n")];
    for message in &task.messages {
        paragraphs.push(quotation("It was told", message));
    }
    for assumption in &task.assumptions {
        paragraphs.push(quotation("It assumed", assumption));
    }
    if !task.summary.trim().is_empty() {
        paragraphs.push(quotation("The agent's last message", &task.summary));
    }
    if !task.test_edits.is_empty() {
        paragraphs.push(quotation("Its edits of your tests", &task.test_edits.join("\n")));
    }
    if !task.left_out.is_empty() {
        let files: Vec<String> =
            task.left_out.iter().map(|file| one_line(&file.to_string())).collect();
        paragraphs.push(quotation("Left out of its commit", &files.join("\n")));
    }
    if let Some(setback) = &task.setback {
        paragraphs.extend(setback_paragraphs(status, task, setback)?);
    }
    if let Some(next) = next_step(status, task) {
        paragraphs.push(next);
    }
    if task.attempts > 0 {
        paragraphs.push(paint(
            DIM,
            format_args!("More: {} {id}, {} {id}", status.command("logs"), status.command("diff")),
        ));
    }
    Ok(paragraphs.join("\n\n"))
}

fn heading(task: &Task) -> String {
    let state = task.state();
    let verb = if matches!(state, TaskState::Landed | TaskState::Failed) { "has" } else { "is" };
    let id = paint(BOLD, &task.spec.id);
    let state = paint(state_style(state), state.name());
    format!("{id} {verb} {state}: {}", one_line(&task.spec.title()))
}

fn explain_state(status: &RunStatus, task: &Task) -> Option<String> {
    if let Phase::Landed { commit } = &task.phase {
        let place = if status.state.has_pull_per_task() {
            "its pull request"
        } else {
            &status.state.run.into
        };
        return Some(format!("It is commit {} on {place}.", commit.short()));
    }
    if let Some(reason) = status.reason(task) {
        return Some(reason.text);
    }
    if let Some(activity) = status.activity(task) {
        return Some(activity.to_owned());
    }
    if matches!(task.phase, Phase::Queued) {
        return Some(place_in_queue(status, &task.spec.id));
    }
    None
}

fn place_in_queue(status: &RunStatus, id: &TaskId) -> String {
    let queue = &status.state.queue;
    let at_gate = queue.stack.iter().flat_map(|batch| &batch.tasks);
    let ahead = at_gate.chain(&queue.line).take_while(|other| *other != id).count();
    let ahead = counted(ahead, "task");
    format!("It passed its own check, and waits for the gate with {ahead} ahead of it.")
}

/// Where the task's work is, what it has cost, and how it depends on other tasks.
fn facts(status: &RunStatus, task: &Task) -> Vec<String> {
    let state = &status.state;
    let id = &task.spec.id;
    let mut facts = Vec::new();
    if let Some(branch) = status.branch(task) {
        facts.push(format!("Its work is on {branch}."));
    }
    if let Some(url) = state.pulls.get(state.pull_name(id)).and_then(|pull| pull.url.as_ref()) {
        facts.push(format!("The pull request is {url}"));
    }
    if task.attempts > 0 {
        let attempts = counted(task.attempts as usize, "attempt");
        let spend = state.spend_of(id);
        if spend.tokens.total() == 0 {
            facts.push(format!("It has had {attempts}."));
        } else {
            facts
                .push(format!("It has had {attempts}: {}.", format_spend(spend, state.cap_of(id))));
        }
    }
    for it in &task.tries {
        let outcome = if it.has_landed { "landed" } else { "did not land" };
        facts.push(format!(
            "The score went {} in {} runs, and that {outcome}.",
            it.measurement, it.measurement.runs
        ));
    }
    let merged = [task.settled.as_slice(), &task.relocked].concat();
    if !merged.is_empty() {
        facts.push(format!(
            "Its conflicts in {} were settled without a model.",
            some_of(&merged, 6)
        ));
    }
    if let Some(why) = &task.missed_review {
        facts.push(format!("It was not reviewed: {why}"));
    }

    let mut dependencies = Vec::new();
    let mut dependents = Vec::new();
    for other in state.board.tasks().filter(|other| other.state() != TaskState::Landed) {
        if task.spec.after.contains(&other.spec.id) {
            dependencies.push(format!("{} ({})", other.spec.id, other.state().name()));
        }
        if other.spec.after.contains(id) {
            dependents.push(&other.spec.id);
        }
    }
    if !dependencies.is_empty() {
        facts.push(format!("It comes after {}.", some_of(&dependencies, 6)));
    }
    if !dependents.is_empty() && task.state() != TaskState::Landed {
        facts.push(format!("It holds up {}.", some_of(&dependents, 6)));
    }
    facts
}

/// A title, with sanitized text indented below it.
fn quotation(title: &str, text: &str) -> String {
    let mut lines = vec![paint(BOLD, title)];
    for line in sanitize(text.trim()).lines() {
        lines.push(format!("  {line}").trim_end_matches(' ').to_owned());
    }
    lines.join("\n")
}

fn stop_code(task: &Task) -> Option<ReasonCode> {
    match &task.phase {
        Phase::Stopped(reason) => Some(reason.code),
        _ => None,
    }
}

fn setback_paragraphs(status: &RunStatus, task: &Task, setback: &Setback) -> Result<Vec<String>> {
    match stop_code(task) {
        Some(code) if code.can_be_approved() => {
            let title = paint(BOLD, "What needs your approval");
            Ok(vec![format!("{title}\n{}", awaiting_approval(status, task, setback)?)])
        }
        // The question has already been shown as the task's reason.
        Some(ReasonCode::Question) => Ok(Vec::new()),
        _ => {
            let title = if task.has_no_agent {
                "What the gate found"
            } else {
                "What went wrong last, as the agent is told"
            };
            let mut paragraphs = vec![quotation(title, &setback.detail)];
            if let Some(log) = &setback.log {
                paragraphs.push(format!("The whole log is {}", short_path(&status.files.log(log))));
            }
            Ok(paragraphs)
        }
    }
}

/// The command that the agent asked to run, or the diff of the edits that were refused.
fn awaiting_approval(status: &RunStatus, task: &Task, setback: &Setback) -> Result<String> {
    if !setback.code.is_refused_edit() {
        return Ok(sanitize(&setback.waivers.concat()));
    }
    let Some(work) = setback.work.as_ref().or(task.work.as_ref()) else { return Ok(String::new()) };
    let mut lines = Vec::new();
    // A log means that tests went missing from a test run. Any file can cause that, so show
    // them all.
    let diff = if setback.log.is_some() {
        // An edit's waiver starts with its file, and the diff below shows it.
        let is_edit = |waiver: &&String| {
            setback.names.iter().any(|name| {
                waiver.starts_with(&format!("{name} ")) && !setback.waivers.contains(name)
            })
        };
        for test in setback.waivers.iter().filter(|waiver| !is_edit(waiver)) {
            lines.push(format!("No longer runs: {}", one_line(test)));
        }
        status.repo.diff(&work.base, &work.commit, &[])?
    } else {
        status.repo.diff(&work.base, &work.commit, &setback.names)?
    };
    for line in sanitize(&diff).lines() {
        lines.push(paint(patch_style(line), line));
    }
    Ok(lines.join("\n"))
}

fn next_step(status: &RunStatus, task: &Task) -> Option<String> {
    let code = stop_code(task)?;
    let command = continue_command(status, &task.spec.id, code)?;
    let label = match code {
        ReasonCode::Question => "To answer:",
        _ if code.can_be_approved() => "To allow exactly this:",
        _ => "To go on:",
    };
    let mut steps = format!("{} {command}", paint(BOLD, label));
    if code.can_be_approved() && !task.has_no_agent {
        steps += &format!(
            "\n{} {} {} \"WHY\"",
            paint(BOLD, "To send it back:"),
            status.command("reject"),
            task.spec.id
        );
    }
    if let Some(command) = prove_command(status, code) {
        let label =
            paint(BOLD, "To accept test edits whenever your old tests pass on the new code:");
        steps += &format!("\n{label} {command}");
    }
    Some(steps)
}
