//! Truthful: what `status` shows, to people and to programs.

use serde_json::json;

use crate::support::{Ended, PLEACH, Project, assert_has, task};

#[test]
fn the_json_has_its_promised_shape_during_a_run_and_after() {
    let project = Project::simple();
    let latch = project.latch("busy");
    let run =
        project.start_tasks(&[task("a", "cat $OUTSIDE/busy; touch a").with("paths = ['a']")], &[]);
    let held = latch.reached();
    let none = json!({"input": 0, "cache_read": 0, "cache_write": 0, "output": 0, "total": 0});
    let mut status = project.status();
    assert!(status["tasks"][0]["activity"].take().is_string());
    assert_eq!(
        status,
        json!({
            "version": 1,
            "run": {"id": "1", "state": "running", "reason": null, "reason_code": null, "into": "main", "green": true,
                    "tests": null, "flakes": [], "soft_cap": false, "remote": null, "score": null, "pull_request": null, "passed_over": [],
                    "exit_code": null, "usd": null, "tokens": none},
            "tasks": [{"id": "a", "state": "working", "reason": null, "reason_code": null, "attempts": 1, "activity": null,
                       "tokens": none, "token_cap": 25_000_000, "usd": null, "branch": "pleach/1/a", "commit": null, "missing": [], "test_edits": [],
                       "score": null, "issue": null, "pull_request": null}],
            "locks": [{"holder": "a", "paths": ["a"]}],
        })
    );

    drop(held);
    run.finish().exits(0);
    let status = project.status();
    assert_eq!(
        (&status["run"]["state"], &status["run"]["exit_code"]),
        (&json!("finished"), &json!(0))
    );
    assert_eq!(status["tasks"][0]["commit"], project.git("rev-parse main"));
}

#[test]
fn the_screen_fits_and_puts_what_needs_a_person_first() {
    let project = Project::simple();
    let mut tasks = vec![task("bad", "touch broken")];
    tasks
        .extend((0..40).map(|number| task(&format!("after-{number}"), "").with("after = ['bad']")));
    project.run_tasks(&tasks, &[]).exits(1);

    let screen = project.pleach(&["status"]).exits(0).stdout;
    assert_has(
        &screen,
        &["0 of 41 tasks landed", "bad failed after 3 attempts", "pleach why bad", " skipped\n"],
    );
    assert!(screen.find("bad failed") < screen.find("after-0"));
    assert!(
        screen.lines().all(|line| line.chars().count() <= 80) && screen.lines().count() < 24,
        "{screen}"
    );
}

#[test]
fn escape_sequences_from_plans_and_tests_reach_no_terminal() {
    let mut project = Project::tested_by(
        r"test ! -e broken || { printf 'error \033]0;owned\007\033[2Jhere\n'; exit 1; }",
    );
    project.set_variable("CLICOLOR_FORCE", "1");
    let title = r#"title = "\u001b[2Jwipe \u009b2J $(touch pwned)""#;
    let ended = project
        .run_tasks(&[task("a", "touch a").with(title), task("b", "touch broken")], &[])
        .exits(1);
    let shown =
        [ended.stdout, ended.stderr, project.pleach(&["status"]).stdout, project.git("log")]
            .concat();
    assert_has(&shown, &["$(touch pwned)", "error here"]);
    assert!(
        !shown.contains("\x1b[2J")
            && !shown.contains("\x1b]")
            && !shown.contains(['\x07', '\u{9b}']),
        "{shown:?}"
    );
}

#[test]
fn a_dead_lead_is_the_first_thing_said() {
    let project = Project::simple();
    let latch = project.latch("busy");
    let run = project.start_tasks(&[task("a", "cat $OUTSIDE/busy")], &[]);
    let _held = latch.reached();
    assert!(!project.pleach(&["status"]).exits(0).stdout.contains("Needs you"));
    run.kill();
    let screen = project.pleach(&["status"]).exits(0).stdout;
    assert!(screen.starts_with("Needs you\nThe lead is dead"), "{screen}");
    assert_has(&screen, &["\n  pleach resume\n"]);
}

#[test]
fn without_a_sandbox_no_failure_is_put_down_to_one() {
    let project = Project::tested_by("echo 'Could not resolve host: example.invalid'; exit 1");
    let ended = project.run_tasks(&[task("a", "touch a")], &[]).exits(2).says(&["on main itself"]);
    assert!(!ended.to_string().contains("[Sandbox"), "{ended}");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let project = Project::simple();
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    for args in [&["status"][..], &["status", "--json"], &["completions", "zsh"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = project.command(PLEACH).args(args).stdout(writer).output().unwrap();
        assert_eq!(Ended::from(output).exits(0).stderr, "");
    }
    project.pleach(&["status", "--watch"]).exits(2).says(&["needs a terminal"]);
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let project = Project::simple();
    let help = project.pleach(&["--help"]).stdout;
    let listed = help.lines().take_while(|line| *line != "Options:");
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
    project.pleach(&["man", "../man"]).exits(0);
    assert!(names.contains(&"status"), "{help}");
    let script = project.pleach(&["completions", "fish"]).exits(0).stdout;
    for name in names {
        let help = project.pleach(&[name, "--help"]).exits(0).stdout;
        let (_, after_options) = help.split_once("--help").unwrap();
        assert_has(after_options, &[&format!("pleach {name}")]);
        assert_has(&script, &[&format!("-a \"{name}\"")]);
        assert_has(&project.read(&format!("../man/pleach-{name}.1")), &[".SH SYNOPSIS"]);
    }
}

#[test]
fn status_reads_only_a_snapshot_and_the_events_after_it() {
    let project = Project::simple();
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    let db = rusqlite::Connection::open(project.dir.join(".git/pleach/runs/1/journal.db")).unwrap();
    let many = r#"WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 500)
        INSERT INTO events (at, event) SELECT 0, '{"event":"rested"}' FROM n"#;
    db.execute(many, []).unwrap();
    project.pleach(&["set", "workers", "2"]).exits(0);

    db.execute("UPDATE events SET event = 'unreadable'", []).unwrap();
    project.pleach(&["status"]).exits(0).says(&["1 of 1 task landed"]);
    project.pleach(&["events"]).exits(2).says(&["the journal"]);
}
