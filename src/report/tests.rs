//! Snapshots of every report, for a run that is scripted event by event at fixed times.

use pleach_coordinator::core::{Event, RunState};
use pleach_coordinator::home::Home;
use pleach_coordinator::journal::Record;
use pleach_coordinator::{Problem, steer};
use pleach_git::Repo;
use pleach_worker::protocol::TranscriptEntry;
use serde_json::{Value, json};

use super::{Format, History, list_runs, render};
use crate::run_status::RunStatus;
use crate::screens;

const MINUTE: u64 = 60_000;
const PLANNING_TIME: u64 = 4 * MINUTE;
const START: u64 = 1_800_000_000_000;
const HOSTILE: &str = "\x1b[2J<img src=x> `tick` [link](x) @all closes #1";
const NAMES: [&str; 6] = ["lexer", "parser", "checker", "codegen", "vm", "cli"];

/// A finished run. Of the last three tasks, one is held, one fails and one is skipped.
struct ScriptedRun {
    /// Each event as JSON, with its time.
    events: Vec<(u64, Value)>,
    /// When the gate finishes its latest test run.
    gate_free_at: u64,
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

/// The report of a task's first attempt, if that attempt goes wrong.
fn first_setback(number: usize, tasks: usize) -> Option<Value> {
    if number + 3 == tasks {
        Some(setback("question", "Which dialect is meant?", ""))
    } else if number + 2 == tasks {
        Some(setback("check_failed", "1 test failed: adds", "adds"))
    } else if number % 7 == 2 {
        Some(setback("conflict", "it conflicts", "src/lib.rs"))
    } else if number % 7 == 3 {
        Some(setback("tests_edited", "it edits a test", "tests/tour.rs"))
    } else {
        None
    }
}

/// The number of the task that this one waits for. The last task waits for the one that fails.
fn dependency(number: usize, workers: usize, tasks: usize) -> Option<usize> {
    if number + 1 == tasks { Some(number - 1) } else { number.checked_sub(workers + number % 2) }
}

fn task_spec(number: usize, workers: usize, tasks: usize) -> Value {
    let prompt = if number == 1 { HOSTILE.into() } else { format!("Write the {}", id(number)) };
    let after = match dependency(number, workers, tasks) {
        Some(dependency) => vec![id(dependency)],
        None => Vec::new(),
    };
    json!({"id": id(number), "prompt": prompt, "after": after})
}

impl ScriptedRun {
    fn new(workers: usize, tasks: usize) -> ScriptedRun {
        let mut script = ScriptedRun { events: Vec::new(), gate_free_at: 0 };
        script.start_and_plan(workers, tasks);
        let mut slot_free_at = vec![PLANNING_TIME; workers];
        let mut landed_at = Vec::new();
        for number in 0..tasks - 1 {
            let slot = number % workers;
            let mut at = slot_free_at[slot];
            if let Some(dependency) = dependency(number, workers, tasks)
                && let Some(landed_at) = landed_at.get(dependency)
            {
                at = at.max(*landed_at);
            }
            if let Some(report) = first_setback(number, tasks) {
                at = script.attempt(at, number, slot, &report);
                script.handle_setback(at, &id(number), &report["setback"]);
            }
            if number + 3 < tasks {
                let work = json!({"base": commit(9999), "commit": commit(number)});
                at = script.attempt(at, number, slot, &json!({"passed": {"work": work}}));
                landed_at.push(script.land(at, number));
            }
            slot_free_at[slot] = at;
        }
        let end = slot_free_at.into_iter().fold(script.gate_free_at, u64::max);
        let skipped = json!({"code": "dependency_failed", "text": "what it waits for failed"});
        script.record(end, "stopped", json!({"task": id(tasks - 1), "reason": skipped}));
        script.record(end, "assumed", json!({"task": id(0), "text": "Tabs count as one column."}));
        script.record(end, "flaked", json!({"tests": ["vm::gc_under_load"]}));
        script.record(end, "finished", json!({"exit_code": 1}));
        script.events.sort_by_key(|(at, _)| *at);
        script
    }

    fn start_and_plan(&mut self, workers: usize, tasks: usize) {
        let run = json!({
            "id": "1",
            "goal": "Build a compiler",
            "into": "main",
            "origin": commit(9999),
            "branch_prefix": "pleach/1/",
        });
        let limits =
            json!({"workers": workers, "gate_slots": 1, "attempts": 3, "run_cap": {"usd": 900.0}});
        let specs: Vec<_> = (0..tasks).map(|number| task_spec(number, workers, tasks)).collect();
        self.record(0, "run_started", run);
        self.record(0, "lead_started", json!({"rule": {"test": "make"}, "limits": limits}));
        self.test(0, None, 12);
        self.record(0, "planning_started", json!({"slot": 0, "round": 1}));
        self.record(PLANNING_TIME, "planned", json!({"plan": {"task": specs}}));
    }

    /// A conflict sends the task back. Any other setback stops it, and a test edit is then
    /// approved.
    fn handle_setback(&mut self, at: u64, task: &str, setback: &Value) {
        let code = &setback["code"];
        if code == "conflict" {
            self.record(at, "sent_back", json!({"task": task, "costs_attempt": false}));
            return;
        }
        let reason = json!({"code": code, "text": setback["summary"]});
        self.record(at, "stopped", json!({"task": task, "reason": reason}));
        if code == "tests_edited" {
            self.record(at, "approved", json!({"task": task}));
        }
    }

    fn record(&mut self, at: u64, event: &str, mut fields: Value) {
        fields["event"] = event.into();
        self.events.push((START + at, fields));
    }

    /// Records an agent's work and its check. Returns when the check ends.
    fn attempt(&mut self, from: u64, number: usize, slot: usize, report: &Value) -> u64 {
        let task = id(number);
        let minutes = 9 + number as u64 * 7 % 17;
        let worked = from + minutes * MINUTE;
        let checked = worked + 2 * MINUTE;
        let tokens = json!({"input": 9000, "cache_read": minutes * 40_000, "cache_write": 30_000, "output": 8000});
        let spend = json!({"tokens": tokens, "nano_usd": minutes * 30_000_000});
        let summary = json!({"worked": {"summary": "It is written."}});
        self.record(from, "started", json!({"task": task, "slot": slot, "step": "agent"}));
        self.record(
            worked,
            "meter",
            json!({"fact": "settled", "call": 1, "account": task, "spend": spend}),
        );
        self.record(worked, "reported", json!({"task": task, "report": summary}));
        self.record(worked, "started", json!({"task": task, "slot": slot, "step": "check"}));
        self.record(checked, "reported", json!({"task": task, "report": report}));
        checked
    }

    /// Takes a task through the gate. Returns when it lands.
    fn land(&mut self, queued: u64, number: usize) -> u64 {
        let task = id(number);
        let commit = commit(number);
        let batch = number + 1;
        let at = queued.max(self.gate_free_at);
        let built =
            json!({"commit": commit, "tasks": [[task, commit]], "conflicts": [], "deferred": []});
        self.record(queued, "queued", json!({"task": task}));
        self.record(at, "batch_formed", json!({"batch": batch, "tasks": [task]}));
        self.record(at, "batch_built", json!({"batch": batch, "built": built}));
        self.test(at, Some(batch), 12 + 9 * batch);
        self.record(self.gate_free_at, "landing_started", json!({"batch": batch}));
        self.record(self.gate_free_at, "landed", json!({"commit": commit, "tasks": [task]}));
        self.gate_free_at
    }

    fn test(&mut self, at: u64, batch: Option<usize>, passed: usize) {
        let test = batch.unwrap_or(0) + 1;
        let score = json!({"green": true, "tally": {"passed": passed, "failed": 0, "skipped": 1}});
        self.gate_free_at = at + MINUTE / 3;
        self.record(at, "test_started", json!({"test": test, "slot": 0, "batch": batch}));
        self.record(
            self.gate_free_at,
            "test_ended",
            json!({"test": test, "verdict": {"pass": score}}),
        );
    }

    fn records(&self) -> impl Iterator<Item = Record> {
        self.events.iter().zip(1..).map(|((at, event), number)| Record {
            number,
            at: *at,
            event: serde_json::from_value(event.clone()).unwrap(),
        })
    }

    /// The run as it stood after so many minutes.
    fn status_after(&self, minutes: u64) -> RunStatus {
        let folder = tempfile::tempdir().unwrap();
        let repo = Repo::at(folder.path().to_owned());
        std::fs::create_dir_all(folder.path().join("pleach/runs/1/journal.db")).unwrap();
        let files = Home::of(&repo).runs().remove(0);
        let now = START + minutes * MINUTE;
        let Event::RunStarted(run) = self.records().next().unwrap().event else { panic!() };
        let mut state = RunState::new(run, START);
        for record in self.records().filter(|record| record.at <= now) {
            state.apply(record.at, &record.event);
        }
        let is_alive = state.exit_code.is_none();
        RunStatus { now, ..RunStatus::new(repo, files, state, is_alive).unwrap() }
    }

    fn report(&self, format: Format) -> String {
        let status = self.status_after(100_000);
        let history = History::replay(&status, self.records().map(Ok)).unwrap();
        without_styles(&render(&status, &history, format).unwrap())
    }
}

fn without_styles(screen: &str) -> String {
    assert!(!screen.contains("\x1b[2J"));
    pleach_text::strip_ansi(screen)
}

#[test]
fn report_as_text() {
    insta::assert_snapshot!(ScriptedRun::new(4, 10).report(Format::Text));
}

#[test]
fn report_as_markdown() {
    insta::assert_snapshot!(ScriptedRun::new(4, 10).report(Format::Markdown));
}

#[test]
fn report_as_page() {
    insta::assert_snapshot!(
        ScriptedRun::new(2, 7).report(Format::Html).split_once("</head>\n").unwrap().1
    );
}

#[test]
fn every_format_stays_small_with_a_thousand_tasks() {
    let script = ScriptedRun::new(64, 1000);
    let screen = script.report(Format::Text);
    assert!(screen.contains("997 of 1000 tasks landed"), "{screen}");
    assert!(screen.lines().count() < 24, "{screen}");
    assert!(screen.lines().all(|row| row.chars().count() <= 80), "{screen}");
    assert!(script.report(Format::Markdown).len() < 65_536);
    assert!(script.report(Format::Html).len() < 1_000_000);
}

#[test]
fn why_in_each_state() {
    let script = ScriptedRun::new(4, 10);
    let moments = [(5, 4), (5, 0), (15, 0), (999, 0), (999, 7), (999, 8), (999, 9)];
    let screens = moments.map(|(minutes, number)| {
        let status = script.status_after(minutes);
        screens::why(&status, steer::find(&status.state, &id(number)).unwrap()).unwrap()
    });
    insta::assert_snapshot!(without_styles(&screens.join("\n\n=====\n")));
}

#[test]
fn list_of_runs() {
    let script = ScriptedRun::new(4, 10);
    let damaged = Err(Problem::plain("the journal failed: file is not a database"));
    let all = [(3, Ok(script.status_after(30))), (2, damaged), (1, Ok(script.status_after(3000)))];
    insta::assert_snapshot!(without_styles(&list_runs(all.into_iter())));
}

#[test]
fn events_as_json_lines() {
    let script = ScriptedRun::new(1, 4);
    let lines = script.records().map(|record| screens::event_json(&record).unwrap());
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn transcript() {
    let calls = json!([
        {"id": "1", "name": "bash", "arguments": r#"{"command": "seq 30"}"#},
        {"id": "2", "name": "edit", "arguments": "{not json"},
    ]);
    let numbers: String = (1..=30).map(|number| format!("{number}\n")).collect();
    let entries: Vec<TranscriptEntry> = serde_json::from_value(json!([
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
