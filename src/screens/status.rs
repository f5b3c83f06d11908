//! `pleach status`: one screen, however many tasks there are.

use pleach_coordinator::amount::{Count, Dollars};
use pleach_coordinator::core::{Phase, Planning, Task, TaskState};

use super::summary::{headline, needs_you, next_steps};
use super::{WIDTH, id_width, span, spending, style, test_lines};
use crate::look::Sight;
use crate::terminal::{BOLD, DIM, WARN, cell, paint};

const MOST_ROWS: usize = 16;

/// The order in which tasks get a row. Stopped ones have their own section above.
const SHOWN: [TaskState; 5] = [
    TaskState::Working,
    TaskState::Queued,
    TaskState::Waiting,
    TaskState::Skipped,
    TaskState::Landed,
];

pub fn status(sight: &Sight) -> String {
    let state = &sight.state;
    let mut head = vec![paint(BOLD, headline(sight))];
    head.extend(
        state.run.goal.iter().map(|goal| format!("Goal: {}", cell(goal, WIDTH - 6).trim_end())),
    );
    head.extend(test_lines(state));
    head.push(format!("Spent: {}", spending(state.spend, state.terms.limits.run_cap)));
    head.extend(
        state.terms.has_soft_cap.then(|| {
            paint(WARN, "Caps are soft: an agent is on its own login, with the network on.")
        }),
    );
    if let Some((until, why)) = state.throttled.as_ref().filter(|(until, _)| *until > sight.now) {
        head.push(paint(
            WARN,
            cell(&format!("Waiting {}: {why}", span(sight.now, *until)), WIDTH).trim_end(),
        ));
    }
    let sections = [head, needs_you(sight, 4), table(sight), next_steps(sight)];
    let sections = sections.iter().filter(|section| !section.is_empty());
    sections.map(|section| section.join("\n")).collect::<Vec<_>>().join("\n\n")
}

fn table(sight: &Sight) -> Vec<String> {
    let state = &sight.state;
    let tasks = SHOWN
        .iter()
        .flat_map(|shown| state.board.tasks().filter(move |task| task.state() == *shown));
    let tasks: Vec<_> = tasks.collect();
    let (shown, left_out) =
        tasks.split_at(tasks.len().min(MOST_ROWS.max(state.count(TaskState::Working))));
    let layout = Layout {
        id: id_width(shown.iter().map(|task| &*task.spec.id)),
        has_prices: state.spend.usd().is_some(),
    };
    let mut rows = Vec::new();
    if let (Planning::UnderWay { .. }, Some(planner)) =
        (&state.planning, state.workers.get(&state.planner()))
    {
        rows.push(layout.row(
            sight,
            "planner",
            &state.planner(),
            TaskState::Working,
            &planner.activity,
        ));
    }
    rows.extend(shown.iter().map(|task| {
        layout.row(sight, &task.spec.id, &task.spec.id, task.state(), &note(sight, task))
    }));
    let counts = SHOWN
        .map(|shown| (left_out.iter().filter(|task| task.state() == shown).count(), shown.name()));
    let counts: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, name)| format!("{count} {name}"))
        .collect();
    if !counts.is_empty() {
        rows.push(paint(DIM, format_args!("and {} more", counts.join(", "))));
    }
    if !rows.is_empty() {
        let cost = if layout.has_prices { "     COST" } else { "" };
        rows.insert(
            0,
            paint(DIM, format_args!("{}  STATE         TOKENS{cost}", cell("TASK", layout.id))),
        );
    }
    rows
}

struct Layout {
    id: usize,
    has_prices: bool,
}

impl Layout {
    fn row(&self, sight: &Sight, name: &str, worker: &str, state: TaskState, note: &str) -> String {
        let (spend, cap) = (sight.state.spend_of(worker), sight.state.cap_of(worker).tokens);
        let tokens = match (spend.tokens.total(), cap) {
            (0, _) => "-".to_owned(),
            (used, Some(cap)) => format!("{}/{}", Count(used), Count(cap)),
            (used, None) => Count(used).to_string(),
        };
        let mut numbers = format!("{tokens:>12}");
        if self.has_prices {
            numbers +=
                &format!("{:>9}", spend.usd().map_or("-".into(), |usd| Dollars(usd).to_string()));
        }
        let note = cell(note, WIDTH.saturating_sub(self.id + numbers.len() + 12));
        let state = paint(style(state), cell(state.name(), 8));
        format!("{}  {state}{numbers}  {note}", cell(name, self.id)).trim_end().to_owned()
    }
}

fn note(sight: &Sight, task: &Task) -> String {
    let quiet_since =
        sight.state.workers.get(&task.spec.id).map_or(sight.now, |worker| worker.active_at);
    let quiet = span(quiet_since, sight.now);
    match (&task.phase, sight.activity(task)) {
        (Phase::Landed { commit }, _) => format!("{} {}", commit.short(), task.spec.title()),
        (Phase::Working { .. }, Some(activity)) if quiet.0.as_secs() >= 30 => {
            format!("({quiet}) {activity}")
        }
        (_, Some(activity)) => activity.to_owned(),
        _ => sight.reason(task).map(|reason| reason.text).unwrap_or_default(),
    }
}
