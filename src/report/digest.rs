//! What a report says, in any format. Every text here is one line, free of control codes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pleach_coordinator::core::{Phase, State, Task, TaskState};
use pleach_coordinator::text::{clip, counted, some_of};

use super::history::History;
use crate::screens::{self, advice, span, spending, tally};
use crate::sight::Sight;
use crate::terminal::line;

const MOST_CHARACTERS: usize = 300;

pub struct Digest {
    /// "Run 3, finished after 8h02m"
    pub title: String,
    pub into: String,
    pub goal: Option<String>,
    /// "41 of 44 tasks landed"
    pub progress: String,
    /// "1 held, 2 skipped"
    pub rest: Option<String>,
    pub tests: Option<String>,
    pub spent: Option<String>,
    pub needs: Vec<Item>,
    pub landed: Vec<Item>,
    pub assumptions: Vec<Item>,
    pub unreviewed: Vec<Item>,
    pub approved: Vec<Item>,
    pub flakes: Vec<Item>,
    pub conflicts: Vec<Item>,
}

/// One entry of a list.
pub struct Item {
    pub name: String,
    pub text: String,
    /// A commit, or what to do.
    pub aside: Option<String>,
}

impl Item {
    fn new(name: &str, text: &str, aside: Option<&str>) -> Item {
        Item { name: tidy(name), text: tidy(text), aside: aside.map(tidy) }
    }
}

impl Digest {
    pub fn of(sight: &Sight, history: &History) -> Digest {
        let state = &sight.state;
        let (took, tasks) = (span(state.started_at, sight.end()), state.board.tasks());
        let landed: Vec<_> = tasks.clone().filter_map(landing).collect();
        let assumptions = tasks.clone().flat_map(|task| {
            task.assumptions.iter().map(|text| Item::new(&task.spec.id, text, None))
        });
        let unreviewed = tasks
            .clone()
            .filter_map(|task| Some(Item::new(&task.spec.id, task.missed_review.as_ref()?, None)));
        Digest {
            title: format!("Run {}, {} after {took}", state.run.id, outcome(sight)),
            into: tidy(&state.run.into),
            goal: state.run.goal.as_deref().map(tidy).filter(|goal| !goal.is_empty()),
            progress: format!("{} of {} landed", landed.len(), counted(tasks.len(), "task")),
            rest: rest(state),
            tests: tests(state, history),
            spent: (state.spend.tokens.total() > 0)
                .then(|| spending(state.spend, state.terms.limits.run_cap)),
            needs: needs(sight),
            landed,
            assumptions: assumptions.collect(),
            unreviewed: unreviewed.collect(),
            approved: approved(state, history),
            flakes: ranked(&state.flakes, "flake"),
            conflicts: ranked(&state.conflicts, "conflict"),
        }
    }

    /// The lists that have entries, with their titles, most urgent first.
    pub fn lists(&self) -> impl Iterator<Item = (&'static str, &[Item])> {
        let lists: [(_, &[Item]); 7] = [
            ("Needs you", &self.needs),
            ("Landed", &self.landed),
            ("Not reviewed", &self.unreviewed),
            ("Assumptions", &self.assumptions),
            ("Approved edits and commands", &self.approved),
            ("Flaky tests", &self.flakes),
            ("Files most fought over", &self.conflicts),
        ];
        lists.into_iter().filter(|(_, items)| !items.is_empty())
    }
}

pub fn outcome(sight: &Sight) -> &'static str {
    match sight.state.exit_code {
        Some(2) => "not started",
        Some(3) => "capped",
        Some(130) => "stopped",
        _ => sight.run_state(),
    }
}

fn tidy(text: &str) -> String {
    clip(&line(text), MOST_CHARACTERS)
}

fn landing(task: &Task) -> Option<Item> {
    let Phase::Landed { commit } = &task.phase else { return None };
    Some(Item::new(&task.spec.id, &task.spec.title(), Some(commit.short())))
}

fn rest(state: &State) -> Option<String> {
    use TaskState::*;
    let counts = [Held, Failed, Capped, Working, Queued, Waiting, Skipped]
        .map(|shown| (state.count(shown), shown.name()));
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    counts.map(|(count, name)| format!("{count} {name}")).reduce(|all, one| all + ", " + &one)
}

fn tests(state: &State, history: &History) -> Option<String> {
    let score = state.queue.score.as_ref()?;
    let Some(now) = score.tally else {
        return Some(if score.green { "green" } else { "red" }.into());
    };
    Some(match history.passing.first() {
        Some((_, first)) if *first != now.passed => {
            format!("{} ({first} passed at the start)", tally(now))
        }
        _ => tally(now),
    })
}

fn needs(sight: &Sight) -> Vec<Item> {
    let run = match screens::obstacle(&sight.state, &sight.files) {
        // The lines before the last name a log, whose path means nothing on another machine.
        Some(problem) => {
            let mend = problem.mend.as_deref().and_then(|mend| mend.lines().last());
            Some(Item::new("the run", &problem.cause, mend))
        }
        None => matches!(outcome(sight), "interrupted" | "stopped").then(|| {
            Item::new("the run", "it ended before its work was done", Some("pleach resume"))
        }),
    };
    let tasks = sight.state.board.tasks().filter_map(|task| {
        let Phase::Stopped(reason) = &task.phase else { return None };
        let text = format!("{}: {}", task.state().name(), reason.text);
        Some(Item::new(&task.spec.id, &text, Some(&advice(sight, &task.spec.id, reason.code)?)))
    });
    run.into_iter().chain(tasks).collect()
}

/// What a person allowed, and the tests that the plan let a landed task edit.
fn approved(state: &State, history: &History) -> Vec<Item> {
    let by_person = history.approvals.iter().map(|(id, setback)| {
        let what = if setback.code.is_refused_edit() { &setback.names } else { &setback.waivers };
        let what = if what.is_empty() { setback.summary.clone() } else { some_of(what, 5) };
        Item::new(id, &what, None)
    });
    let landed = state.board.tasks().filter(|task| task.state() == TaskState::Landed);
    let by_plan = landed.filter(|task| !task.spec.edits_tests.is_empty()).map(|task| {
        let paths: Vec<_> = task.spec.edits_tests.iter().map(ToString::to_string).collect();
        Item::new(&task.spec.id, &format!("{} (by the plan)", some_of(&paths, 5)), None)
    });
    by_person.chain(by_plan).collect()
}

fn ranked(counts: &BTreeMap<String, u32>, noun: &str) -> Vec<Item> {
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(**count));
    let item = |(name, count): (&String, &u32)| {
        let name = if name.is_empty() { "the suite" } else { name };
        Item::new(name, &counted(*count as usize, noun), None)
    };
    counts.into_iter().map(item).collect()
}
