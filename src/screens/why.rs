//! `pleach why`: all that is known of where one task stands.

use anstyle::Style;
use pleach_coordinator::Result;
use pleach_coordinator::core::{Phase, ReasonCode, Setback, Task, TaskState};
use pleach_coordinator::text::{counted, some_of};

use super::advice::command;
use super::summary::near;
use super::{WIDTH, spending, style};
use crate::sight::Sight;
use crate::terminal::{BAD, BOLD, BUSY, DIM, GOOD, PLAIN, line, lines, paint, wrap};

pub fn why(sight: &Sight, task: &Task) -> Result<String> {
    let (id, state) = (&task.spec.id, task.state());
    let mut rows = vec![format!(
        "{} {} {}: {}",
        paint(BOLD, id),
        if matches!(state, TaskState::Landed | TaskState::Failed) { "has" } else { "is" },
        paint(style(state), state.name()),
        line(&task.spec.title())
    )];
    let note = match &task.phase {
        Phase::Landed { commit } => {
            Some(format!("It is commit {} on {}.", commit.short(), sight.state.run.into))
        }
        Phase::Queued if sight.activity(task).is_none() => Some(place_in_line(sight, id)),
        _ => {
            sight.reason(task).map(|reason| reason.text).or(sight.activity(task).map(str::to_owned))
        }
    };
    rows.extend(note.iter().flat_map(|note| wrap(note, WIDTH)));
    rows.extend(facts(sight, task).iter().flat_map(|fact| wrap(fact, WIDTH)));
    rows.extend(task.messages.iter().map(|text| section("You told it", text)));
    rows.extend(task.assumptions.iter().map(|text| section("It assumed", text)));
    if !task.summary.trim().is_empty() {
        rows.push(section("The agent's last word", &task.summary));
    }
    let stopped_for = if let Phase::Stopped(why) = &task.phase { Some(why.code) } else { None };
    match &task.setback {
        Some(setback) if stopped_for.is_some_and(ReasonCode::can_be_approved) => {
            let title = paint(BOLD, "What needs your approval");
            rows.push(format!("\n{title}\n{}", refused(sight, task, setback)?));
        }
        Some(setback) if stopped_for != Some(ReasonCode::Question) => {
            rows.push(section("Its last setback, as the agent is told of it", &setback.detail));
            let log = setback.log.as_ref().map(|log| near(&sight.files.log(log)));
            rows.extend(log.map(|log| format!("\nThe whole log is {log}")));
        }
        _ => {}
    }
    let next = stopped_for.and_then(|code| {
        let label = match code {
            ReasonCode::Question => "To answer:",
            _ if code.can_be_approved() => "To allow exactly this:",
            _ => "To go on:",
        };
        Some((label, command(sight, id, code)?))
    });
    rows.extend(next.map(|(label, command)| format!("\n{} {command}", paint(BOLD, label))));
    if task.attempts > 0 {
        rows.push(format!(
            "\n{}",
            paint(DIM, format_args!("More: pleach logs {id}, pleach diff {id}"))
        ));
    }
    Ok(rows.join("\n"))
}

/// The colour of one line of a patch.
pub fn patch_style(row: &str) -> Style {
    match row.bytes().next() {
        Some(b'+') => GOOD,
        Some(b'-') => BAD,
        Some(b'@') => BUSY,
        Some(_) if row.starts_with("diff ") => BOLD,
        _ => PLAIN,
    }
}

fn place_in_line(sight: &Sight, id: &str) -> String {
    let queue = &sight.state.queue;
    let in_line = queue.stack.iter().flat_map(|batch| &batch.tasks).chain(&queue.line);
    let ahead = counted(in_line.take_while(|other| ***other != *id).count(), "task");
    format!("It passed its own check, and waits for the gate with {ahead} ahead of it.")
}

/// Where its work is, what it has cost, and how it is tied to other tasks.
fn facts(sight: &Sight, task: &Task) -> Vec<String> {
    let (state, id) = (&sight.state, &task.spec.id);
    let unlanded = || state.board.tasks().filter(|other| other.state() != TaskState::Landed);
    let before = unlanded().filter(|other| task.spec.after.contains(&other.spec.id));
    let before = before.map(|other| format!("{} ({})", other.spec.id, other.state().name()));
    let after = unlanded().filter(|other| other.spec.after.contains(id));
    let after = after.map(|other| other.spec.id.to_string());
    let sentence = |start, names: Vec<String>| {
        (!names.is_empty()).then(|| format!("{start} {}.", some_of(&names, 6)))
    };
    let (attempts, spend) = (counted(task.attempts as usize, "attempt"), state.spend_of(id));
    let cost = match spend.tokens.total() {
        0 => format!("It has had {attempts}."),
        _ => format!("It has had {attempts}: {}.", spending(spend, state.cap_of(id))),
    };
    let facts = [
        sight.branch(task).map(|branch| format!("Its work is on {branch}.")),
        Some(cost).filter(|_| task.attempts > 0),
        task.missed_review.as_ref().map(|why| format!("It was not reviewed: {why}")),
        sentence("It comes after", before.collect()),
        sentence("It holds up", after.collect()).filter(|_| task.state() != TaskState::Landed),
    ];
    facts.into_iter().flatten().collect()
}

fn section(title: &str, text: &str) -> String {
    lines(text.trim()).lines().fold(format!("\n{}", paint(BOLD, title)), |section, row| {
        format!("{section}\n  {row}").trim_end_matches(' ').to_owned()
    })
}

/// The diff of the refused files. Where tests went missing as they ran, any file may be the cause.
fn refused(sight: &Sight, task: &Task, setback: &Setback) -> Result<String> {
    if !setback.code.is_refused_edit() {
        return Ok(lines(&setback.waivers.concat()));
    }
    let Some(work) = setback.work.as_ref().or(task.work.as_ref()) else { return Ok(String::new()) };
    let (lost, paths) = if setback.log.is_some() {
        (&setback.waivers[..], &[][..])
    } else {
        (&[][..], &setback.names[..])
    };
    let diff = lines(&sight.repo.diff(&work.base, &work.commit, paths)?);
    let colour = |row| paint(patch_style(row), row);
    let lost = lost.iter().map(|test| format!("No longer runs: {}", line(test)));
    Ok(lost.chain(diff.lines().map(colour)).collect::<Vec<_>>().join("\n"))
}
