//! Truthful: `logs`, `diff`, `why`, `events`, `runs` and `report`, during a run and after it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use pleach_demo::Reply;
use serde_json::Value;

use crate::model::{MODELS, serve, write_own_file};
use crate::support::{Live, PLEACH, Project, assert_has, task};

/// Starts pleach with its results on stderr, where a test can wait for them.
fn follow(project: &Project, args: &str) -> Live {
    Live::start(project.command("sh").args(["-c", &format!("exec \"$0\" {args} >&2"), PLEACH]))
}

#[test]
fn logs_show_the_planner_and_a_tasks_calls() {
    let mut project = Project::simple();
    let server = serve(&mut project, |request| match (request.task(), request.step()) {
        (None, 0) => Reply::write("pleach-plan.toml", "[[task]]\nid = 'one'\nprompt = 'Do it.'\n"),
        (None, _) => Reply::text("It is planned."),
        _ => write_own_file(request),
    });
    project.pleach(&["run", "A goal", "--model", MODELS[0], "--base-url", &server.url()]).exits(0);

    project.pleach(&["logs", "planner"]).exits(0).says(&["A goal", "It is planned."]);
    project.pleach(&["logs", "one", "-f"]).exits(0).says(&["Do it.", "● write one.txt", "Done."]);
    project.pleach(&["logs", "one", "--review"]).exits(0).says(&["no review of one"]);
    project.pleach(&["logs", "onee"]).exits(2).says(&["Did you mean `one`?"]);
    project.pleach(&["report"]).exits(0).says(&["1 of 1 task landed", "Spent", "$"]);
}

#[test]
fn a_review_has_its_own_transcript() {
    let project = Project::simple();
    project.set_user_settings("[roles.reviewer]\nagent_command = 'echo Looks fine to me'");
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    project.pleach(&["logs", "a", "--review"]).exits(0).says(&["Looks fine to me"]);
    assert!(!project.pleach(&["logs", "a"]).stdout.contains("Looks fine"));
}

#[test]
fn following_ends_with_the_task_the_lead_or_the_reader() {
    let project = Project::simple();
    let (first, second) = (project.latch("first"), project.latch("second"));
    let tasks = [
        task("a", "cat $OUTSIDE/first; echo late; touch a"),
        task(
            "b",
            "echo draft > notes; echo '# more' >> check.sh; touch junk.o; cat $OUTSIDE/second",
        ),
    ];
    let run = project.start_tasks(&tasks, &[]);
    let (a_is_held, _b_is_held) = (first.reached(), second.reached());
    let [mut a, mut b, mut events] =
        ["logs a -f", "logs b -f", "events -f"].map(|args| follow(&project, args));
    a.wait_for("Do a.");
    b.wait_for("Do b.");
    project.pleach(&["diff", "a"]).exits(0).says(&["no change to show yet"]);
    let objects = project.git("count-objects");
    let unsaved = project.pleach(&["diff", "b"]).exits(0).stdout;
    assert_has(&unsaved, &["+++ b/notes\n", "+draft\n", "# more\n"]);
    assert!(!unsaved.contains("junk.o"), "{unsaved}");
    assert_eq!(project.git("count-objects"), objects);
    project.pleach(&["why", "a"]).exits(0).says(&["a is working"]);

    drop(a_is_held);
    assert_eq!(a.finish().exits(0).stderr.matches("late\n").count(), 1);
    events.wait_for(r#""event":"landed""#);

    // Nothing more is written for b, so only looking at the pipe can tell that it has closed.
    let mut quiet =
        project.command(PLEACH).args(["logs", "b", "-f"]).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(quiet.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(quiet.wait().unwrap().success());

    run.kill();
    b.finish().exits(0);
    events.finish().exits(0);
    project.pleach(&["report"]).exits(0).says(&["interrupted", "pleach resume"]);
}

#[test]
fn a_piped_diff_applies_byte_for_byte() {
    let project = Project::simple();
    let odd = r"printf 'caf\351\r\n\033[2J\n\n' > odd; printf '\0\1\2' > binary";
    project.run_tasks(&[task("a", odd), task("b", "echo no > broken")], &[]).exits(1);

    project.sh(&format!(
        "git checkout -qb again main^; '{PLEACH}' diff a | git apply --index; git diff --cached --exit-code main"
    ));
    project.write(".git/index.lock", "");
    let unlanded = project.pleach(&["diff", "b"]).exits(0).stdout;
    assert_has(&unlanded, &["+++ b/broken\n", "+no\n"]);
    assert!(!unlanded.contains("odd"), "{unlanded}");

    if cfg!(target_os = "linux") {
        let on_a_terminal = project.sh(&format!("script -qec \"'{PLEACH}' diff a\" /dev/null"));
        assert_has(&on_a_terminal, &["+caf\u{fffd}", "Binary files"]);
        assert!(!on_a_terminal.contains("\x1b[2J"), "{on_a_terminal:?}");
    }
}

#[test]
fn earlier_runs_can_be_listed_and_opened() {
    let project = Project::simple();
    project.run_tasks(&[task("old", "echo said; touch old")], &[]).exits(0);
    project.run_tasks(&[task("new", "touch new")], &[]).exits(0);

    let runs = project.pleach(&["runs"]).exits(0).stdout;
    assert!(runs.find("Do new.").unwrap() < runs.find("Do old.").unwrap(), "{runs}");
    for command in ["status", "report", "events", "why old", "logs old", "diff old"] {
        let args = |run| [command.split(' ').collect(), vec!["--run", run]].concat();
        assert_has(&project.pleach(&args("1")).exits(0).stdout, &["old"]);
        project.pleach(&args("7")).exits(2).says(&["there is no run 7", "pleach runs"]);
    }
}

#[test]
fn events_are_numbered_and_leave_out_the_flags() {
    let project = Project::simple();
    project.run_tasks(&[task("a", "touch broken")], &[]).exits(1);
    project.pleach(&["set", "workers", "2"]).exits(0);

    let text = project.pleach(&["events"]).exits(0).stdout;
    let events: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (event, number) in events.iter().zip(1..) {
        assert!(event["number"] == number && event["time"].is_u64(), "{event}");
    }
    assert_eq!([&events[0]["event"], &events.last().unwrap()["event"]], ["run_started", "set"]);
    assert!(!text.contains("flags") && !text.contains("$OUTSIDE/agents"), "{text}");
}

#[test]
fn text_from_plans_agents_and_tests_stays_text() {
    let nasty = r"printf 'error \033]0;owned\007\033[2J\302\233<b>@all\n'";
    let mut project = Project::tested_by(&format!("test ! -e broken || {{ {nasty}; exit 1; }}"));
    project.set_variable("CLICOLOR_FORCE", "1");
    let title = r#"title = "\u001b[2J\u009b</title><script>go()</script> ``[x](y)""#;
    let tasks = [task("a", "touch a").with(title), task("b", &format!("{nasty}; touch broken"))];
    project.run_tasks(&tasks, &[]).exits(1);

    for command in ["logs b", "why a", "why b", "events", "runs", "report"] {
        let shown = project.pleach(&command.split(' ').collect::<Vec<_>>()).exits(0).stdout;
        assert!(shown.contains("<b>@all") || shown.contains("</title>"), "{command}: {shown}");
        let codes = ["\x1b[2J", "\x1b]", "\x07", "\u{9b}"];
        assert!(!codes.iter().any(|code| shown.contains(code)), "{command}: {shown:?}");
    }
    let markdown = project.pleach(&["report", "--format", "markdown"]).exits(0).stdout;
    assert_has(
        &markdown,
        &["``` </title><script>go()</script> ``[x](y) ```", "error <b>@all `` (pleach why b"],
    );

    project.pleach(&["report", "-o", "page.html"]).exits(0);
    let page = project.read("page.html");
    assert_has(&page, &["&#60;script&#62;go()", "&#60;b&#62;@all"]);
    assert!(!page.contains("<script") && !page.contains(['\x1b', '\u{9b}']), "{page}");
}
