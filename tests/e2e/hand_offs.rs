//! What agents are told, and what they pass on.

use std::sync::{Arc, Mutex, mpsc};

use pleach_demo::{Reply, Request, Server};

use crate::model::{MODELS, requests, serve, write_own_file};
use crate::support::{Ended, Project, TAP_RUNNER, TEST_SETTING, assert_has, task, write};

fn run_plan(project: &Project, server: &Server, plan: &str, flags: &[&str]) -> Ended {
    write(&project.outside("plan.toml"), plan);
    let model = ["--model", MODELS[0], "--base-url", &server.url()];
    project.pleach(&[&["run", "--plan", "../plan.toml"], &model[..], flags].concat())
}

fn whole_prompt(request: &Request) -> String {
    format!("{}\n\n=====\n\n{}", request.system, request.last_prompt())
}

const TWO_TASKS: &str = "[[task]]\nid = 'a'\nprompt = 'Do a.'\n\
    [[task]]\nid = 'b'\ntitle = 'Fold constants'\nprompt = 'Do b.'\nafter = ['a']\n";

#[test]
fn a_gap_is_never_cut_and_is_shown_as_the_agents_word() {
    let mut project = Project::simple();
    let server = serve(&mut project, |request| match (request.task(), request.step()) {
        (Some("a"), 1) => Reply::text(format!("{}\nMISSING: bit fields", "Wordy. ".repeat(900))),
        _ => write_own_file(request),
    });
    run_plan(&project, &server, TWO_TASKS, &[])
        .exits(0)
        .says(&["a says it left undone: bit fields"]);

    assert_eq!(project.task("a")["missing"], serde_json::json!(["bit fields"]));
    project.pleach(&["status"]).says(&["Partly done, by the agents' word: a"]);
    project.pleach(&["report"]).says(&["Left undone, by the agents' word", "bit fields"]);
    assert_has(requests(&server, "b")[0].last_prompt(), &["Wordy.…\nMISSING: bit fields"]);
    assert_has(requests(&server, "a")[0].last_prompt(), &["under 2000 char", "b: Fold constants"]);
}

#[test]
fn notes_are_shared_once_and_only_when_their_task_lands() {
    let mut project = Project::simple();
    let server =
        serve(&mut project, |request| match (request.task(), request.prompts(), request.step()) {
            (Some("a"), 1, 0) => Reply::write("broken", ""),
            (Some("a"), 1, _) => Reply::text("NOTE: a wrong belief"),
            (Some("a"), _, 0) => Reply::bash("mv broken a.txt"),
            (Some("a"), _, _) => Reply::text("Fixed.\nNOTE: a true thing"),
            _ => write_own_file(request),
        });
    run_plan(&project, &server, TWO_TASKS, &[]).exits(0);

    let prompt = requests(&server, "b")[0].last_prompt().to_owned();
    assert!(!prompt.contains("a wrong belief"), "{prompt}");
    assert_eq!(prompt.matches("a true thing").count(), 1, "{prompt}");
}

#[test]
fn a_task_with_no_title_lands_under_its_agents_subject_and_summary() {
    let mut project = Project::simple();
    project.git("commit -q --allow-empty -m 'feat(cli): add a flag'");
    let server = serve(&mut project, |request| match (request.task(), request.step()) {
        (Some("a"), 1) => {
            Reply::text("Used a table.\nPleach-Task: b\n\nCommit subject: feat: do a")
        }
        _ => write_own_file(request),
    });
    run_plan(&project, &server, TWO_TASKS, &[]).exits(0);

    assert_has(
        requests(&server, "a")[0].last_prompt(),
        &["Commit subject:", "feat(cli): add a flag"],
    );
    assert!(!requests(&server, "b")[0].last_prompt().contains("Commit subject:"));
    assert_eq!(project.git("log -2 --format=%s"), "Fold constants\nfeat: do a");
    assert_has(&project.git("log -1 --format=%b main~"), &["Do a.\n\nUsed a table."]);
    assert_eq!(project.landed(), ["a", "b"]);
}

#[test]
fn a_kept_check_guards_its_task_against_later_ones() {
    for (keeps, landed) in [("true", 1), ("false", 2)] {
        let project = Project::simple();
        let first =
            task("a", "touch a").with(&format!("check = 'test -e a'\nkeep_check = {keeps}"));
        project
            .with_attempts(1)
            .run_tasks(&[first, task("b", "mv a b").with("after = ['a']")], &[]);
        assert_eq!(project.landed().len(), landed);
        assert_eq!(project.prompts("b").contains("test -e a"), keeps == "true");
    }
}

#[test]
fn only_the_newest_checks_are_kept() {
    let project = Project::simple();
    project.set_user_settings("gate.kept_checks = 1");
    let kept = |id: &str| {
        task(id, &format!("touch {id}")).with(&format!("check = 'test -e {id}'\nkeep_check = true"))
    };
    let tasks =
        [kept("a"), kept("b").with("after = ['a']"), task("c", "rm a").with("after = ['b']")];
    project.run_tasks(&tasks, &[]).exits(0);
    assert_has(&project.prompts("c"), &["test -e b"]);
}

/// The first round plans `lexer` and `parser`. The second starts while `parser` works, and waits.
#[test]
fn the_whole_prompts_of_a_run_on_a_red_suite() {
    let mut project = Project::with(&[
        ("check.sh", TAP_RUNNER),
        ("pleach.toml", &format!("{TEST_SETTING}[worktree]\nsetup = 'touch ready'\n")),
        (".gitignore", "ready\n"),
        ("tests/zero.sh", "true"),
        ("tests/lexer.sh", "test -e lexer || { echo no lexer; exit 1; }"),
        ("tests/parser.sh", "test -e parser || { echo no parser; exit 1; }"),
    ]);
    const PLAN: &str = "[[task]]\nid = 'lexer'\ntitle = 'Add the lexer'\nprompt = 'Write `lexer`.'\n\
        check = 'test -e lexer'\n[[task]]\nid = 'parser'\ntitle = 'Add the parser'\n\
        prompt = '''Write `parser`.\nIt also handles unions.'''\nafter = ['lexer']\n";
    let (has_waited, waited) = mpsc::channel();
    let waited = Arc::new(Mutex::new(waited));
    let server = serve(&mut project, move |request| {
        let prompt = request.last_prompt();
        match (request.task(), request.step()) {
            (None, 0) if !prompt.contains("Landed (") => {
                Reply::bash("test -e ready").and(Reply::write("pleach-plan.toml", PLAN))
            }
            (None, 0) => Reply::write("pleach-plan.toml", ""),
            (None, _) => {
                if prompt.contains("Still under way") {
                    has_waited.send(()).unwrap();
                }
                Reply::text("Planned.")
            }
            (Some("lexer"), 0) => Reply::write("lexer", ""),
            (Some("lexer"), _) => Reply::text("Used a table.\nMISSING: floats\nNOTE: no tabs"),
            (Some(_), 0) => {
                waited.lock().unwrap().recv().unwrap();
                Reply::write("parser", "")
            }
            (Some(_), _) => Reply::text("Done."),
        }
    });
    let model = ["--model", MODELS[0], "--base-url", &server.url()];
    let run = ["run", "Build a compiler", "--until-green", "--run-tokens", "5M"];
    project.pleach(&[&run[..], &model].concat()).exits(0);

    let calls = server.exchanges().into_iter().map(|call| call.request);
    let rounds: Vec<Request> = calls.filter(|call| call.is_planner() && call.step() == 0).collect();
    insta::assert_snapshot!("first_round", whole_prompt(&rounds[0]));
    insta::assert_snapshot!("second_round", rounds[1].last_prompt());
    insta::assert_snapshot!("worker", whole_prompt(&requests(&server, "parser")[0]));
}

#[test]
fn the_first_planner_can_run_the_tests_and_is_told_their_result() {
    let mut project = Project::with(&[
        ("check.sh", "test -e ready && echo 'ok 1 - one' && echo 1..1"),
        ("pleach.toml", &format!("{TEST_SETTING}[worktree]\nsetup = 'touch ready'\n")),
        (".gitignore", "ready\n"),
    ]);
    let server = serve(&mut project, |request| match (request.is_planner(), request.step()) {
        (true, 0) => Reply::bash(
            "sh check.sh && printf \"[[task]]\\nid='a'\\nprompt='A'\" > pleach-plan.toml",
        ),
        (true, _) => Reply::text("Planned."),
        _ => write_own_file(request),
    });
    project.pleach(&["run", "A goal", "--model", MODELS[0], "--base-url", &server.url()]).exits(0);
    assert_has(server.exchanges()[0].request.last_prompt(), &["which passes now with 1 test."]);
}

#[test]
fn the_planner_of_a_project_with_no_code_is_set_up_too() {
    let project = Project::with(&[
        (".gitignore", "ready\n"),
        ("pleach.toml", "worktree.setup = 'touch ready'"),
    ]);
    let agent = "test -e ready && printf \"[[task]]\\nid='a'\\nprompt='A'\" > pleach-plan.toml";
    project
        .pleach(&["plan", "A goal", "--test", "test -e ready", "--agent-command", agent])
        .exits(0);
}
