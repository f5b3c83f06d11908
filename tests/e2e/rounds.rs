//! Planning again and again, from what has landed and what is still red.

use pleach_demo::{Reply, Request, Server};

use crate::model::{MODELS, serve};
use crate::support::{Ended, Project, TAP_RUNNER, assert_has, write};

fn plan(tasks: &[(&str, &str)]) -> String {
    tasks
        .iter()
        .map(|(id, fields)| format!("[[task]]\nid = '{id}'\nprompt = 'Do {id}.'\n{fields}\n"))
        .collect()
}

fn until_green(project: &Project, server: &Server, flags: &[&str]) -> Ended {
    let model = ["--model", MODELS[0], "--base-url", &server.url()];
    project.pleach(&[&["run", "--until-green", "--run-tokens", "5M"], &model[..], flags].concat())
}

fn planner_prompts(server: &Server) -> Vec<String> {
    let requests = server.exchanges().into_iter().map(|exchange| exchange.request);
    requests
        .filter(|request| request.is_planner() && request.step() == 0)
        .map(|request| request.last_prompt().to_owned())
        .collect()
}

/// The tests `one` and `two` fail for one reason, and `three` for another.
fn suite() -> String {
    let test = |name: &str, file: &str| {
        format!("echo 'test -e {file} || {{ echo no {file}; exit 1; }}' > tests/{name}.sh")
    };
    [
        "mkdir tests; echo true > tests/zero.sh".into(),
        test("one", "lexer"),
        test("two", "lexer"),
        test("three", "parser"),
    ]
    .join("; ")
}

/// A planner that acts only on what its prompt says.
fn builder(request: &Request) -> Reply {
    let prompt = request.last_prompt();
    let next = match request.task() {
        _ if request.step() > 0 => {
            return Reply::text("Chose a table.\nNOTE: the lexer must come first");
        }
        Some("suite") => return Reply::write("check.sh", TAP_RUNNER).and(Reply::bash(suite())),
        Some(id) => return Reply::write(id, ""),
        None if !prompt.contains("Where the run stands") => {
            format!("test = 'sh check.sh'\n{}", plan(&[("suite", "adds_failing_tests = true")]))
        }
        None if prompt.contains("no lexer") => plan(&[("lexer", "after = ['suite']")]),
        None if prompt.contains("no parser") => plan(&[("parser", "")]),
        None => String::new(),
    };
    Reply::write("pleach-plan.toml", next)
}

#[test]
fn an_empty_repository_gets_to_green_over_several_rounds() {
    let mut project = Project::empty();
    let server = serve(&mut project, builder);
    until_green(&project, &server, &["A compiler"])
        .exits(0)
        .says(&["planning round 4", "Tests: 4 passing"]);
    assert_eq!(project.landed(), ["suite", "lexer", "parser"]);
    assert_eq!(project.status()["run"]["green"], true);

    let prompts = planner_prompts(&server);
    assert_has(
        &prompts[1],
        &["A compiler", "2 × one, two: no lexer", "`suite`: Do suite.\n  Chose a table."],
    );
    assert_has(&prompts[3], &["The tests pass.", "- the lexer must come first"]);
    let lexer = &crate::model::requests(&server, "lexer")[0];
    assert_has(
        lexer.last_prompt(),
        &["<hand-off task=\"suite\">\nChose a table.", "\n- the lexer must come first"],
    );
    assert!(!project.git("log -p").contains("the lexer must come first"));
}

#[test]
fn a_run_that_gains_nothing_stops_by_itself() {
    let mut project = Project::tested_by(TAP_RUNNER);
    project.sh(&format!("{}; git add -A; git commit -qm Tests", suite()));
    let server = serve(&mut project, |request| match (request.task(), request.step()) {
        (None, 0) => Reply::write(
            "pleach-plan.toml",
            plan(&[(&format!("churn{}", request.last_prompt().matches("`churn").count()), "")]),
        ),
        (Some(id), 0) => Reply::write(id, ""),
        _ => Reply::text("Done."),
    });
    until_green(&project, &server, &[])
        .exits(1)
        .says(&["3 rounds in a row mended no failing test"]);
    assert_eq!(project.status()["run"]["reason_code"], "no_progress");
    assert_eq!(planner_prompts(&server).len(), 3);

    project.write("pleach.toml", project.read("pleach.toml") + "\n[caps]\nrounds_without_gain = 2");
    project.sh("git rm -q churn*; git commit -qam Again");
    until_green(&project, &server, &[]).exits(1).says(&["2 rounds in a row"]);
}

#[test]
fn the_planner_works_beside_the_workers_and_is_told_what_was_capped() {
    let mut project = Project::simple();
    let latch = project.latch("slow");
    let server = serve(&mut project, |request| {
        match (request.task(), request.step(), request.last_prompt()) {
            (Some("huge"), step, _) => {
                Reply::bash(format!("echo {step} > huge")).output_tokens(9000)
            }
            (_, 1.., _) => Reply::text("Done."),
            (Some("slow"), ..) => Reply::bash("cat $OUTSIDE/slow; touch slow"),
            (Some(id), ..) => Reply::write(id, ""),
            (None, _, prompt) if prompt.contains("`half`") => Reply::write("pleach-plan.toml", ""),
            (None, _, prompt) if prompt.contains("`huge`") => {
                Reply::write("pleach-plan.toml", plan(&[("half", "")]))
            }
            (None, ..) => Reply::write("pleach-plan.toml", plan(&[("huge", ""), ("slow", "")])),
        }
    });
    let model = ["--model", MODELS[0], "--base-url", &server.url(), "--worker-tokens", "40k"];
    let mut run = project
        .start(&[&["run", "A goal", "--until-green", "--run-usd", "5"], &model[..]].concat());
    let held = latch.reached();
    run.wait_for("half: landed");
    drop(held);
    run.finish().exits(0);
    assert_has(
        &planner_prompts(&server)[1],
        &["Still under way", "`slow`", "`huge`: Do huge.\n  capped:", "pleach/1/huge"],
    );
}

#[test]
fn until_green_needs_a_cap_and_its_planner_can_not_unlock_the_users_tests() {
    let mut project = Project::tested_by(TAP_RUNNER);
    project.sh(&format!("{}; git add -A; git commit -qm Tests", suite()));
    project
        .pleach(&["run", "--until-green", "--agent-command", "true"])
        .exits(2)
        .says(&["needs a cap", "--run-usd"]);
    let server = serve(&mut project, |request| match request.step() {
        0 => Reply::write("pleach-plan.toml", plan(&[("cheat", "edits_tests = ['tests/**']")])),
        _ => Reply::text("Done."),
    });
    until_green(&project, &server, &[]).exits(2).says(&["`edits_tests`"]);
}

#[test]
fn plan_from_failures_does_one_round() {
    let mut project = Project::tested_by(TAP_RUNNER);
    project.sh(&format!("{}; git add -A; git commit -qm Tests", suite()));
    let server = serve(&mut project, |request| match request.step() {
        0 => Reply::write("pleach-plan.toml", plan(&[("lexer", ""), ("parser", "")])),
        _ => Reply::text("Done."),
    });
    let args = ["plan", "--from-failures", "--model", MODELS[0], "--base-url", &server.url()];
    project.pleach(&args).exits(0).says(&["pleach run --plan pleach-plan.toml --allow-red"]);
    assert_has(
        &planner_prompts(&server)[0],
        &["Make the failing tests pass", "2 × one, two: no lexer", "1 × three: no parser"],
    );
}

#[test]
fn one_big_failure_is_split_into_units_and_pairs() {
    let build = r#"echo try >> $OUTSIDE/tries; has() { grep -qx "$1" "$PLEACH_UNITS"; }
        if has "it's 7.c" && ! test -e mended; then echo 'error: bad shift'; exit 1; fi
        if has 40.c && { has 3.c || has 61.c; }; then exit 1; fi"#;
    let project = Project::with(&[("build.sh", build), ("pleach.toml", "gate.test = 'true'")]);
    let units: String = (0..200)
        .map(|number| if number == 7 { "it's 7.c\n".into() } else { format!("{number}.c\n") })
        .collect();
    write(&project.outside("units"), units);
    let ended =
        project.pleach(&["plan", "--from-units", "../units", "--with", "sh build.sh"]).exits(0);
    assert_eq!(ended.stderr, "fails: it's 7.c\nfails: 3.c with 40.c\nfails: 40.c with 61.c\n");
    assert!(project.lines("tries").len() < 60);
    assert_has(&project.read("pleach-plan.toml"), &["error: bad shift"]);

    project
        .pleach(&[
            "run",
            "--plan",
            "pleach-plan.toml",
            "--agent-command",
            "echo $PLEACH_TASK >> mended",
        ])
        .exits(1);
    assert_eq!(project.landed(), ["it-s-7-c"]);
}

#[test]
fn when_money_runs_low_what_is_started_is_finished_first() {
    let mut project = Project::simple();
    let server = serve(&mut project, |request| match request.turns.len() {
        ..8 => Reply::bash("echo more >> $PLEACH_TASK").output_tokens(2000),
        _ => Reply::text("Done."),
    });
    let tasks = [
        ("first", ""),
        ("a", "after = ['first']"),
        ("b", "after = ['first']"),
        ("c", "after = ['first']"),
        ("d", "after = ['first']"),
    ];
    write(&project.outside("plan.toml"), plan(&tasks));
    let run = ["run", "--plan", "../plan.toml", "--model", MODELS[2], "--base-url", &server.url()];
    project.pleach(&[&run[..], &["--into", "trial"]].concat()).exits(0);
    // Shared four ways, what is left after the first would finish none of the others.
    let cap = (server.usage_of("first").total() * 37 / 10).to_string();
    project.pleach(&[&run[..], &["--run-tokens", &cap]].concat()).exits(3);
    assert_eq!(project.landed().len(), 3);
}

#[test]
fn padding_a_red_suite_or_endless_chores_only_put_the_stop_off() {
    let agent = r#"if [ $PLEACH_TASK = planner ]; then
        printf '[[task]]\nid = "t%s"\nprompt = "More."\n' $(ls tests | wc -l) > pleach-plan.toml
        else echo true > tests/$PLEACH_TASK.sh; fi"#;
    for (runner, words) in
        [(TAP_RUNNER, "9 rounds in a row mended no failing test"), ("true", "the tests pass, but")]
    {
        let project = Project::tested_by(runner);
        project.commit(&[("tests/red.sh", "false")]);
        project
            .pleach(&["run", "--until-green", "--deadline", "1h", "--agent-command", agent])
            .exits(1)
            .says(&[words]);
        assert_eq!(project.landed().len(), 9);
    }
}
