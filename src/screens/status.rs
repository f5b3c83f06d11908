//! `pleach status`: one screen, however many tasks there are.

use pleach_coordinator::core::{Machines, Task, TaskState};
use pleach_coordinator::text::{counted, some_of};

use super::summary::{headline, next_steps};
use super::workers::{Worker, table, workers};
use super::{WIDTH, bar, needs, span, spending, test_lines};
use crate::sight::Sight;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD, HEIGHT, PLAIN, Row, WARN, cell, paint, wrap};

/// What the table keeps for itself, however much needs a person.
const FEWEST_TABLE_ROWS: usize = 6;

const MOST_TREND_COLUMNS: usize = 16;

pub fn status(sight: &Sight) -> String {
    let text = |rows: Vec<Row>| rows.iter().map(Row::to_string).collect::<Vec<_>>();
    let run = text(overview(sight, WIDTH, 0));
    let room = HEIGHT.saturating_sub(run.len() + 3);
    let mut needs = text(needs(sight, WIDTH, room.saturating_sub(FEWEST_TABLE_ROWS)));
    let room = room.saturating_sub(needs.len().max(1)) + usize::from(needs.is_empty());
    let next = if needs.is_empty() { next_steps(sight) } else { Vec::new() };
    if !needs.is_empty() {
        needs.insert(0, paint(BOLD, "Needs you"));
    }
    let sections = [needs, run, text(tasks(sight, room.max(3))), next];
    let sections = sections.iter().filter(|section| !section.is_empty());
    sections.map(|section| section.join("\n")).collect::<Vec<_>>().join("\n\n")
}

/// The run as a whole. The bar of its spend is `bar_width` columns wide.
pub fn overview(sight: &Sight, width: usize, bar_width: usize) -> Vec<Row> {
    let state = &sight.state;
    let fit = |style, text: &str| Row::of(style, terminal::fit(text, width));
    let mut rows = vec![fit(BOLD, &headline(sight))];
    rows.extend(state.run.goal.iter().map(|goal| fit(PLAIN, &format!("Goal: {goal}"))));
    for line in test_lines(state) {
        let row = fit(PLAIN, &line);
        let room = width.saturating_sub(row.width());
        let trend = trend(&state.passing).filter(|trend| trend.width() <= room);
        rows.push(row.then(trend.filter(|_| line.starts_with("Tests")).unwrap_or_default()));
    }
    let cap = state.terms.limits.run_cap;
    // An agent command may well be spending where the meter can't see.
    let is_metered = state.spend.tokens.total() > 0;
    let spent = if is_metered { spending(state.spend, cap) } else { "nothing metered".into() };
    let mut spent = fit(PLAIN, &format!("Spent: {spent}"));
    let bar_width = bar_width.min(width.saturating_sub(spent.width() + 2));
    if is_metered && bar_width > 0 && (cap.tokens.is_some() || cap.usd.is_some()) {
        spent = spent.and(PLAIN, "  ").then(bar(state.share(state.spend, cap), bar_width));
    }
    rows.push(spent);
    if state.terms.has_soft_cap {
        rows.push(fit(WARN, "Caps are soft: an agent is on its own login, with the network on."));
    }
    if let Some((until, why)) = state.throttled.as_ref().filter(|(until, _)| *until > sight.now) {
        let wait = span(sight.now, *until);
        rows.push(fit(WARN, &format!("Provider: no calls for another {wait} ({why})")));
    }
    let machines =
        machines(sight).into_iter().flat_map(|line| wrap(&line, width).into_iter().take(2));
    rows.extend(machines.map(|line| fit(WARN, &line)));
    rows.extend([queue(sight), waiting(sight)].iter().flatten().map(|line| fit(PLAIN, line)));
    rows
}

/// "▁▂▄█ +29 in 3 landings"
fn trend(passing: &[usize]) -> Option<Row> {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let recent = &passing[passing.len().saturating_sub(MOST_TREND_COLUMNS)..];
    let [first, .., last] = recent else { return None };
    let (least, most) = (recent.iter().min()?, recent.iter().max()?);
    let level =
        |count: &usize| LEVELS[(count - least) * (LEVELS.len() - 1) / (most - least).max(1)];
    let style = if last < first { BAD } else { GOOD };
    let landings = counted(recent.len() - 1, "landing");
    let row = Row::of(style, format!("  {}", recent.iter().map(level).collect::<String>()));
    Some(row.and(PLAIN, format!(" {:+} in {landings}", *last as i64 - *first as i64)))
}

/// What stands in the way of remote slots, in their engine's words.
fn machines(sight: &Sight) -> Vec<String> {
    let Machines { awaited, losses, last_loss } = &sight.state.machines;
    let waiting = awaited
        .values()
        .next()
        .map(|words| format!("{} to start: {words}", counted(awaited.len(), "slot")));
    let lost = last_loss.as_ref().map(|(at, why)| {
        let why = why.strip_prefix("its worker ").unwrap_or(why);
        format!("{} lost; {} ago one {why}", counted(*losses, "slot"), span(*at, sight.now))
    });
    waiting.into_iter().chain(lost).collect()
}

fn queue(sight: &Sight) -> Option<String> {
    let queue = &sight.state.queue;
    let at_gate: Vec<_> = queue.stack.iter().flat_map(|batch| &batch.tasks).collect();
    let is_testing_target =
        sight.run_state() == "running" && queue.score.is_none() && at_gate.is_empty();
    let parts = [
        is_testing_target.then(|| format!("{} is yet to pass its tests", sight.state.run.into)),
        (!at_gate.is_empty()).then(|| format!("testing {}", some_of(&at_gate, 3))),
        (!queue.line.is_empty()).then(|| format!("{} in line", queue.line.len())),
    ];
    listed("Queue", parts)
}

/// Each task's own row names what it waits for. To find every lock in the way would take too long.
fn waiting(sight: &Sight) -> Option<String> {
    let (state, holdup) = (&sight.state, sight.holdup().unwrap_or("a worker or a lock"));
    let has_landed = |task: &Task| task.state() == TaskState::Landed;
    let waiting = state.board.tasks().filter(|task| task.state() == TaskState::Waiting);
    let (ready, blocked): (Vec<_>, Vec<_>) = waiting.partition(|task| {
        task.spec.after.iter().filter_map(|id| state.board.get(id)).all(has_landed)
    });
    let part = |count: usize, cause| (count > 0).then(|| format!("{count} for {cause}"));
    listed("Waiting", [part(blocked.len(), "other tasks"), part(ready.len(), holdup)])
}

fn listed(title: &str, parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("{title}: {}", parts.join("; ")))
}

/// The table, in `height` rows. Tasks that need a person are shown above it.
fn tasks(sight: &Sight, height: usize) -> Vec<Row> {
    let mut all = workers(sight);
    all.retain(|Worker { state, .. }| {
        !matches!(state, TaskState::Held | TaskState::Capped | TaskState::Failed)
    });
    if all.is_empty() {
        return Vec::new();
    }
    let (shown, left_out) = all.split_at(if all.len() < height { all.len() } else { height - 2 });
    let counts = left_out.chunk_by(|a, b| a.label() == b.label());
    let counts: Vec<_> =
        counts.map(|same| format!("{} {}", same.len(), same[0].label().1)).collect();
    let mut rows = table(sight, shown, WIDTH, 0);
    if !counts.is_empty() {
        let rest = format!("Not shown: {}", counts.join(", "));
        rows.push(Row::of(DIM, cell(&rest, WIDTH)));
    }
    rows
}
