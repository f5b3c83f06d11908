//! Bad input gets its cause and its mend, exit code 2, and no spend.

use crate::model::{self, serve, write_own_file};
use crate::support::{Project, task, write};

/// Runs a goal against a model that must never be called.
#[track_caller]
fn refused(mut project: Project, flags: &[&str], words: &[&str]) {
    let server = serve(&mut project, write_own_file);
    let model = ["--model", "chat/local", "--base-url", &server.url()];
    let goal: &[&str] = if flags.contains(&"--plan") { &[] } else { &["A goal"] };
    let ended = project.pleach(&[&["run"], goal, &model, flags].concat()).exits(2).says(words);
    assert_eq!(ended.stdout, "");
    assert_eq!(server.exchanges().len(), 0);
}

#[track_caller]
fn refused_plan(plan: &str, words: &[&str]) {
    let project = Project::simple();
    write(&project.outside("plan.toml"), plan);
    refused(project, &["--plan", "../plan.toml"], words);
}

#[track_caller]
fn refused_settings(settings: &str, words: &[&str]) {
    refused(Project::with(&[("pleach.toml", settings)]), &["--test", "true"], words);
}

#[test]
fn not_a_repository() {
    let project = Project::empty();
    project.sh("rm -rf .git");
    project.pleach(&["status"]).exits(2).says(&["not in a git repository"]);
    refused(project, &[], &["not in a git repository", "git init"]);
}

#[test]
fn no_model_or_key() {
    let project = Project::simple();
    project.pleach(&["run", "A goal"]).exits(2).says(&[
        "no model",
        "ANTHROPIC_API_KEY",
        "--agent-command",
    ]);
    project
        .pleach(&["run", "A goal", "--model", "openai/gpt-6.2-sol"])
        .exits(2)
        .says(&["OPENAI_API_KEY"]);
    project
        .pleach(&["run", "A goal", "--model", "antropic/x"])
        .exits(2)
        .says(&["Did you mean `anthropic`?"]);
    project
        .pleach(&["run", "A goal", "--agent-command", "no-such-agent -p"])
        .exits(2)
        .says(&["`no-such-agent`"]);
    project.pleach(&["status"]).exits(2).says(&["no run", "pleach run"]);
}

#[test]
fn a_missing_test_program() {
    refused(
        Project::simple(),
        &["--test", "no-such-runner --all"],
        &["`no-such-runner`", "Install"],
    );
    refused(Project::tested_by("no-such-runner"), &[], &["code 127", "no-such-runner", "Install"]);
}

#[test]
fn a_target_that_is_already_red() {
    let project =
        Project::tested_by("echo starting; echo 'error: no database at :5432'; echo bye; exit 1");
    refused(project, &[], &["on main itself", "no database at :5432", "--test"]);
}

#[test]
fn a_plan_that_can_not_run() {
    let task =
        |id: &str, after: &str| format!("[[task]]\nid = '{id}'\nprompt = 'x'\nafter = [{after}]\n");
    let cycle = task("a", "'c'") + &task("b", "'a'") + &task("c", "'b'");
    refused_plan(&cycle, &["line 8", "cycle: a after c after b after a"]);
    refused_plan(
        &(task("lexer", "") + &task("b", "'lexr'")),
        &["line 8", "unknown id `lexr`", "Did you mean `lexer`?"],
    );
    refused_plan(&(task("a", "") + &task("a", "")), &["line 6", "`a` is repeated; line 2"]);
    refused_plan(&task("../a", ""), &["line 2", "can't be an id"]);
    refused_plan(&(task("a", "") + "path = ['x']"), &["line 5", "Did you mean `paths`?"]);
    refused_plan(&(task("a", "") + "paths = ['../x']"), &["line 5", "without `..`"]);
    refused_plan("[[task]]\nid = 'a'\n", &["line 1", "prompt"]);
    refused_plan("goal = 'x'", &["0 tasks"]);
}

#[test]
fn a_setting_that_is_unknown_or_not_the_repositorys_to_make() {
    refused_settings(
        "[caps]\nworker_tokns = '5M'",
        &["pleach.toml, line 2", "Did you mean `worker_tokens`?"],
    );
    refused_settings("workers =\u{a0}4", &["line 1", "spaces must be plain"]);
    refused_settings("gate.test = “make test”", &["line 1", "quotes must be straight"]);
    refused_settings("test = 'true'", &["Move `test` under [gate]"]);
    refused_settings("[caps]\nrun_tokens = 'lots'", &["line 2", "500k"]);
    refused_settings(
        "base_url = 'http://127.0.0.1:1'",
        &["`base_url`", "not trusted", "config.toml"],
    );
    refused_settings("[prices.local]\ninput = 0\noutput = 0", &["`prices`", "not trusted"]);
}

#[test]
fn a_dollar_cap_on_a_model_with_no_price() {
    refused(
        Project::simple(),
        &["--run-usd", "5"],
        &["price of `local` is not known", "[prices.\"local\"]"],
    );
}

#[test]
fn a_second_lead() {
    let mut project = Project::simple();
    let (server, latch) = (serve(&mut project, write_own_file), project.latch("busy"));
    let first = project.start_tasks(&[task("a", "cat $OUTSIDE/busy; touch a")], &[]);
    let held = latch.reached();
    model::run(&project, &server, "chat/local", &["b"], &[])
        .exits(2)
        .says(&[&format!("process {}", first.id()), "pleach status"]);
    drop(held);
    first.finish().exits(0);
    assert_eq!(server.exchanges().len(), 0);
}

#[test]
fn a_red_target_whose_test_command_comes_from_the_plan() {
    let project = Project::with(&[("t.sh", "exit 1")]);
    write(&project.outside("plan.toml"), "test = 'sh t.sh'\n[[task]]\nid = 'a'\nprompt = 'x'\n");
    refused(project, &["--plan", "../plan.toml"], &["on main itself", "--allow-red"]);
}
