//! `pleach why`: all that is known of where one task stands.

use pleach_coordinator::Result;
use pleach_coordinator::core::{Phase, ReasonCode, Setback, Task};

use super::summary::near;
use super::{WIDTH, style};
use crate::look::Sight;
use crate::terminal::{BAD, BOLD, BUSY, GOOD, PLAIN, line, lines, paint, wrap};

pub fn why(sight: &Sight, task: &Task) -> Result<String> {
    let (id, state) = (&task.spec.id, task.state());
    let mut rows = vec![format!(
        "{} is {}: {}",
        paint(BOLD, id),
        paint(style(state), state.name()),
        line(&task.spec.title())
    )];
    let note = match &task.phase {
        Phase::Landed { commit } => {
            Some(format!("It is commit {} on {}.", commit.short(), sight.state.run.into))
        }
        _ => {
            sight.reason(task).map(|reason| reason.text).or(sight.activity(task).map(str::to_owned))
        }
    };
    rows.extend(note.iter().flat_map(|note| wrap(note, WIDTH)));
    rows.extend(sight.branch(task).map(|branch| format!("Its work is on {branch}.")));
    rows.extend(task.assumptions.iter().map(|text| section("It assumed", text)));
    if !task.summary.trim().is_empty() {
        rows.push(section("The agent's last word", &task.summary));
    }
    match (&task.phase, &task.setback) {
        (Phase::Stopped(reason), _) if reason.code == ReasonCode::Question => {
            rows.push(format!("\n{} pleach tell {id} \"YOUR ANSWER\"", paint(BOLD, "To answer:")));
        }
        (Phase::Stopped(reason), Some(setback)) if reason.code.can_be_approved() => {
            rows.push(format!(
                "\n{}\n{}",
                paint(BOLD, "What needs your approval"),
                refused(sight, task, setback)?
            ));
            rows.push(format!("\n{} pleach approve {id}", paint(BOLD, "To allow exactly this:")));
        }
        (_, Some(setback)) => {
            rows.push(section("Its last setback, as the agent is told of it", &setback.detail));
            rows.extend(
                setback
                    .log
                    .iter()
                    .map(|log| format!("\nThe whole log is {}", near(&sight.files.log(log)))),
            );
        }
        (_, None) => {}
    }
    Ok(rows.join("\n"))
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
    let colour = |row: &str| match row.bytes().next() {
        Some(b'+') => paint(GOOD, row),
        Some(b'-') => paint(BAD, row),
        Some(b'@') => paint(BUSY, row),
        _ => paint(PLAIN, row),
    };
    let lost = lost.iter().map(|test| format!("No longer runs: {}", line(test)));
    Ok(lost.chain(diff.lines().map(colour)).collect::<Vec<_>>().join("\n"))
}
