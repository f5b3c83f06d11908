//! Every view of a run that is made up, event by event, with fixed times.

use pleach_coordinator::core::{Event, State};
use pleach_coordinator::home::Home;
use pleach_coordinator::journal::Record;
use pleach_coordinator::{Problem, steer};
use pleach_git::Repo;
use pleach_worker::protocol::Entry;
use serde_json::{Value, json};

use super::{Format, History, render, runs};
use crate::screens;
use crate::sight::Sight;

const MINUTE: u64 = 60_000;
const START: u64 = 1_800_000_000_000;
const HOSTILE: &str = "\x1b[2J<img src=x> `tick` [link](x) @all closes #1";
const NAMES: [&str; 6] = ["lexer", "parser", "checker", "codegen", "vm", "cli"];

/// A night's work. Of the last three tasks, one is held, one fails and one is skipped.
struct Night {
    events: Vec<(u64, Value)>,
    gate_free: u64,
}

fn id(number: usize) -> String {
    match number / NAMES.len() {
        0 => NAMES[number].to_owned(),
        round => format!("{}-{round}", NAMES[number % NAMES.len()]),
    }
}

fn commit(number: usize) -> String {
    format!("{:08x}", (number as u32 + 1).wrapping_mul(0x9e37_79b9)).repeat(5)
}

fn setback(code: &str, summary: &str, name: &str) -> Value {
    json!({"setback": {"code": code, "summary": summary, "detail": summary, "names": [name]}})
}

impl Night {
    fn of(workers: usize, tasks: usize) -> Night {
        let mut night = Night { events: Vec::new(), gate_free: 0 };
        let waits_for = |number: usize| match number {
            _ if number + 1 == tasks => Some(number - 1),
            _ => number.checked_sub(workers + number % 2),
        };
        let spec = |number| {
            let title =
                if number == 1 { HOSTILE.into() } else { format!("Write the {}", id(number)) };
            json!({"id": id(number), "prompt": title, "after": Vec::from_iter(waits_for(number).map(id))})
        };
        let run = json!({"id": "1", "goal": "Build a compiler", "into": "main", "origin": commit(9999), "branch_prefix": "pleach/1/"});
        let limits =
            json!({"workers": workers, "gate_slots": 1, "attempts": 3, "run_cap": {"usd": 900.0}});
        night.say(0, "run_started", run);
        night.say(0, "lead_started", json!({"rule": {"test": "make"}, "limits": limits}));
        night.test(0, None, 12);
        night.say(0, "planning_started", json!({"slot": 0, "round": 1}));
        night.say(
            4 * MINUTE,
            "planned",
            json!({"plan": {"task": Vec::from_iter((0..tasks).map(spec))}}),
        );

        let (mut free, mut landed) = (vec![4 * MINUTE; workers], Vec::new());
        for number in 0..tasks - 1 {
            let slot = number % workers;
            let ready = waits_for(number).and_then(|before| landed.get(before).copied());
            let mut at = free[slot].max(ready.unwrap_or(0));
            let trouble = match (tasks - number, number % 7) {
                (3, _) => Some(setback("question", "Which dialect is meant?", "")),
                (2, _) => Some(setback("check_failed", "1 test failed: adds", "adds")),
                (_, 2) => Some(setback("conflict", "it conflicts", "src/lib.rs")),
                (_, 3) => Some(setback("tests_edited", "it edits a test", "tests/tour.rs")),
                _ => None,
            };
            let task = id(number);
            if let Some(report) = trouble {
                at = night.attempt(at, number, slot, &report);
                let (code, text) = (&report["setback"]["code"], &report["setback"]["summary"]);
                if code == "conflict" {
                    night.say(at, "sent_back", json!({"task": task, "costs_attempt": false}));
                } else {
                    night.say(
                        at,
                        "stopped",
                        json!({"task": task, "reason": {"code": code, "text": text}}),
                    );
                }
                if code == "tests_edited" {
                    night.say(at, "approved", json!({"task": task}));
                }
            }
            if tasks - number > 3 {
                let work = json!({"base": commit(9999), "commit": commit(number)});
                at = night.attempt(at, number, slot, &json!({"passed": {"work": work}}));
                landed.push(night.land(at, number));
            }
            free[slot] = at;
        }
        let end = free.into_iter().fold(night.gate_free, u64::max);
        let skipped = json!({"code": "dependency_failed", "text": "what it waits for failed"});
        night.say(end, "stopped", json!({"task": id(tasks - 1), "reason": skipped}));
        night.say(end, "assumed", json!({"task": id(0), "text": "Tabs count as one column."}));
        night.say(end, "flaked", json!({"tests": ["vm::gc_under_load"]}));
        night.say(end, "finished", json!({"exit_code": 1}));
        night.events.sort_by_key(|(at, _)| *at);
        night
    }

    fn say(&mut self, at: u64, event: &str, mut fields: Value) {
        fields["event"] = event.into();
        self.events.push((START + at, fields));
    }

    fn attempt(&mut self, from: u64, number: usize, slot: usize, report: &Value) -> u64 {
        let (task, minutes) = (id(number), 9 + number as u64 * 7 % 17);
        let (worked, checked) = (from + minutes * MINUTE, from + (minutes + 2) * MINUTE);
        let tokens = json!({"input": 9000, "cache_read": minutes * 40_000, "cache_write": 30_000, "output": 8000});
        let spend = json!({"tokens": tokens, "nano_usd": minutes * 30_000_000});
        let summary = json!({"worked": {"summary": "It is written."}});
        self.say(from, "started", json!({"task": task, "slot": slot, "step": "agent"}));
        self.say(
            worked,
            "meter",
            json!({"fact": "settled", "call": 1, "account": task, "spend": spend}),
        );
        self.say(worked, "reported", json!({"task": task, "report": summary}));
        self.say(worked, "started", json!({"task": task, "slot": slot, "step": "check"}));
        self.say(checked, "reported", json!({"task": task, "report": report}));
        checked
    }

    fn land(&mut self, queued: u64, number: usize) -> u64 {
        let (task, commit, batch) = (id(number), commit(number), number + 1);
        let (at, built) = (
            queued.max(self.gate_free),
            json!({"commit": commit, "tasks": [[task, commit]], "conflicts": [], "deferred": []}),
        );
        self.say(queued, "queued", json!({"task": task}));
        self.say(at, "batch_formed", json!({"batch": batch, "tasks": [task]}));
        self.say(at, "batch_built", json!({"batch": batch, "built": built}));
        self.test(at, Some(batch), 12 + 9 * batch);
        self.say(self.gate_free, "landing_started", json!({"batch": batch}));
        self.say(self.gate_free, "landed", json!({"commit": commit, "tasks": [task]}));
        self.gate_free
    }

    fn test(&mut self, at: u64, batch: Option<usize>, passed: usize) {
        let test = batch.unwrap_or(0) + 1;
        let score = json!({"green": true, "tally": {"passed": passed, "failed": 0, "skipped": 1}});
        self.gate_free = at + MINUTE / 3;
        self.say(at, "test_started", json!({"test": test, "slot": 0, "batch": batch}));
        self.say(self.gate_free, "test_ended", json!({"test": test, "verdict": {"pass": score}}));
    }

    fn records(&self) -> impl Iterator<Item = Record> {
        self.events.iter().zip(1..).map(|((at, event), number)| Record {
            number,
            at: *at,
            event: serde_json::from_value(event.clone()).unwrap(),
        })
    }

    /// The run as it stood after so many minutes.
    fn sight(&self, minutes: u64) -> Sight {
        let folder = tempfile::tempdir().unwrap();
        let repo = Repo::at(folder.path().to_owned());
        std::fs::create_dir_all(folder.path().join("pleach/runs/1/journal.db")).unwrap();
        let (files, now) = (Home::of(&repo).runs().remove(0), START + minutes * MINUTE);
        let Event::RunStarted(run) = self.records().next().unwrap().event else { panic!() };
        let mut state = State::new(run, START);
        self.records()
            .filter(|record| record.at <= now)
            .for_each(|one| state.apply(one.at, &one.event));
        let is_alive = state.exit_code.is_none();
        Sight { now, ..Sight::of(repo, files, state, is_alive).unwrap() }
    }

    fn report(&self, format: Format) -> String {
        let sight = self.sight(100_000);
        let history = History::replay(&sight, self.records().map(Ok)).unwrap();
        plain(&render(&sight, &history, format).unwrap())
    }
}

fn plain(screen: &str) -> String {
    assert!(!screen.contains("\x1b[2J"));
    anstream::adapter::strip_str(screen).to_string()
}

#[test]
fn report_as_text() {
    insta::assert_snapshot!(Night::of(4, 10).report(Format::Text));
}

#[test]
fn report_as_markdown() {
    insta::assert_snapshot!(Night::of(4, 10).report(Format::Markdown));
}

#[test]
fn report_as_page() {
    insta::assert_snapshot!(
        Night::of(2, 7).report(Format::Html).split_once("</head>\n").unwrap().1
    );
}

#[test]
fn every_format_stays_small_with_a_thousand_tasks() {
    let night = Night::of(64, 1000);
    let screen = night.report(Format::Text);
    assert!(screen.contains("997 of 1000 tasks landed"), "{screen}");
    assert!(screen.lines().count() < 24, "{screen}");
    assert!(screen.lines().all(|row| row.chars().count() <= 80), "{screen}");
    assert!(night.report(Format::Markdown).len() < 65_536);
    assert!(night.report(Format::Html).len() < 1_000_000);
}

#[test]
fn why_in_each_state() {
    let night = Night::of(4, 10);
    let moments = [(5, 4), (5, 0), (15, 0), (999, 0), (999, 7), (999, 8), (999, 9)];
    let screens = moments.map(|(minutes, number)| {
        let sight = night.sight(minutes);
        screens::why(&sight, steer::find(&sight.state, &id(number)).unwrap()).unwrap()
    });
    insta::assert_snapshot!(plain(&screens.join("\n\n=====\n")));
}

#[test]
fn list_of_runs() {
    let night = Night::of(4, 10);
    let damaged = Err(Problem::plain("the journal failed: file is not a database"));
    let all = [(3, Ok(night.sight(30))), (2, damaged), (1, Ok(night.sight(3000)))];
    insta::assert_snapshot!(plain(&runs(all.into_iter())));
}

#[test]
fn events_as_json_lines() {
    let night = Night::of(1, 4);
    let lines = night.records().map(|record| screens::json_line(&record).unwrap());
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn transcript() {
    let calls = json!([
        {"id": "1", "name": "bash", "arguments": r#"{"command": "seq 30"}"#},
        {"id": "2", "name": "edit", "arguments": "{not json"},
    ]);
    let numbers: String = (1..=30).map(|number| format!("{number}\n")).collect();
    let entries: Vec<Entry> = serde_json::from_value(json!([
        "restart",
        {"system": {"text": "You are an agent."}},
        {"prompt": {"text": "Count.\n\nThen stop."}},
        {"reply": {"text": HOSTILE, "calls": calls, "raw": null}},
        {"tool_result": {"id": "1", "text": numbers, "is_error": false}},
        {"tool_result": {"id": "2", "text": "The arguments are not JSON.", "is_error": true}},
        {"output": {"text": "a title \x1b]0;with no end\nhides\tnothing else"}},
    ]))
    .unwrap();
    let lines = entries.iter().flat_map(screens::transcript::lines).map(|(_, text)| text);
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}
