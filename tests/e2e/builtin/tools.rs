//! Tests of the tools that reach beyond a file: jobs, questions, set-up and subagents.

use std::sync::Barrier;

use pleach_demo::{Reply, Request};
use serde_json::json;

use super::{assert_none_refused, in_turn, last_request, project_with, results};
use crate::model::{MODELS, requests, run};
use crate::support::{assert_has, write};

#[test]
fn a_search_sees_the_writes_before_it_and_none_after() {
    let grep = || Reply::call("grep", json!({"pattern": "^needle"}));
    let glob = Reply::call("glob", json!({"pattern": "*.c"}));
    let writes = |path| Reply::write(path, "needle\n");
    let reply = writes("src/a.c")
        .and(writes("out/b.c"))
        .and(grep())
        .and(glob)
        .and(writes("z.c"))
        .and(grep());
    let (project, server) = project_with("", in_turn([reply]));
    project.commit(&[(".gitignore", "out/\n")]);
    run(&project, &server, MODELS[0], &["a"], &[]).exits(0);
    assert_eq!(
        results(&last_request(&server))[2..],
        ["src/a.c:1:needle", "src/a.c", "Wrote z.c.", "src/a.c:1:needle\nz.c:1:needle"]
    );
}

#[test]
fn a_background_job_is_read_and_stopped_by_its_id_and_never_by_name() {
    let in_background =
        |command| Reply::call("bash", json!({"command": command, "background": true}));
    let job = |arguments| Reply::call("job", arguments);
    let (mut project, server) = project_with(
        "",
        in_turn([
            Reply::bash("mkfifo $TMPDIR/up")
                .and(in_background("echo listening; echo $$ > $TMPDIR/up; exec sleep 600"))
                .and(Reply::bash("cat $TMPDIR/up > pid; echo started")),
            Reply::bash("pkill -f no-such-program").and(job(json!({"id": 1}))),
            job(json!({"id": 1, "stop": true}))
                .and(Reply::bash("test -e /proc/$(cat pid) || echo gone")),
            in_background("echo built; exit 3")
                .and(job(json!({"id": 2, "wait": 90})))
                .and(job(json!({"id": 7}))),
        ]),
    );
    write(&project.outside("bin/pkill"), "#!/bin/sh\necho ran > $OUTSIDE/pkill.log\n");
    project.sh("chmod +x ../bin/pkill");
    project.add_to_path(&project.outside("bin"));
    run(&project, &server, MODELS[0], &["a"], &[]).exits(0);

    let results = results(&last_request(&server));
    assert_has(&results[1], &["Started job 1."]);
    assert_has(&results[3], &["Nothing was run", "the job tool"]);
    assert_eq!(project.lines("pkill.log"), [""; 0]);
    assert_eq!(
        results[4..7],
        ["listening\n[Job 1 is still running.]", "[Job 1 was stopped.]", "gone\n"]
    );
    assert_eq!(results[8], "built\n[Job 2 exited with code 3.]");
    assert_has(&results[9], &["no job 7"]);
}

fn ask() -> Reply {
    Reply::call("ask", json!({"question": "Tabs or spaces?", "assumption": "I will use tabs."}))
}

#[test]
fn a_question_is_left_to_the_agent_and_its_assumption_is_reported() {
    let (project, server) = project_with("", in_turn([ask().and(Reply::write("one", "1"))]));
    run(&project, &server, MODELS[0], &["a"], &[])
        .exits(0)
        .says(&["Tabs or spaces?", "I will use tabs."]);
    assert_has(&results(&last_request(&server))[0], &["Go on with your assumption"]);
}

#[test]
fn a_question_can_hold_the_task_and_its_answer_outlasts_a_compaction() {
    let work = in_turn([ask().and(Reply::write("never", "")).thinking(), Reply::write("one", "1")]);
    let (project, server) =
        project_with("[builtin]\nask = 'hold'\ncompact_at = 1", move |request| {
            if request.turns.len() > 1 { Reply::text("Notes.") } else { work(request) }
        });
    run(&project, &server, MODELS[0], &["a"], &[]).exits(1).says(&["Tabs or spaces?"]);
    assert_eq!((&project.task("a")["state"], server.exchanges().len()), (&json!("held"), 1));

    project.pleach(&["tell", "a", "Spaces, please."]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert_none_refused(&server);
    assert_eq!(project.git("show --format= --name-only main"), "one");
    assert_has(
        last_request(&server).last_prompt(),
        &["Do a.", "Tabs or spaces?", "Spaces, please."],
    );
}

#[test]
fn setup_runs_in_a_form_that_takes_a_changed_manifest_and_only_if_there_is_one() {
    for (settings, expected) in
        [("[worktree]\nsetup = 'echo fetch --locked'", "fetch\n[Ran"), ("", "There is no tool")]
    {
        let (project, server) = project_with(
            settings,
            in_turn([Reply::call("setup", json!({})), Reply::write("one", "1")]),
        );
        run(&project, &server, MODELS[0], &["a"], &[]).exits(0);
        let request = last_request(&server);
        assert_has(&results(&request)[0], &[expected]);
        assert_eq!(request.tools.contains(&"setup".into()), !settings.is_empty());
    }
}

fn explore(question: &str) -> Reply {
    Reply::call("explore", json!({"question": question}))
}

#[test]
fn explorers_run_at_once_can_only_read_and_return_only_their_summaries() {
    for model in MODELS {
        let both_asking = Barrier::new(2);
        let work = in_turn([
            explore("Tests?").and(explore("Build?")).thinking(),
            Reply::write("one", "1"),
        ]);
        let (project, server) =
            project_with("", move |request| match (request.task(), request.step()) {
                (Some(_), _) => work(request),
                (None, 0) => {
                    both_asking.wait();
                    Reply::read("check.sh")
                        .and(Reply::write("never", ""))
                        .and(explore("More?"))
                        .thinking()
                }
                (None, _) => Reply::text(format!("On {}", request.last_prompt())),
            });
        run(&project, &server, model, &["a"], &[]).exits(0);
        assert_none_refused(&server);
        assert_eq!(results(&last_request(&server)), ["On Tests?", "On Build?", "Wrote one."]);
        assert_eq!(project.git("show --format= --name-only main"), "one");
        assert_eq!(project.task("a")["tokens"]["total"], server.usage().total());

        let mut sent = server.exchanges().into_iter().map(|call| call.request);
        let explorer: Request = sent.rfind(|request| request.task().is_none()).unwrap();
        assert_eq!(explorer.tools, ["read", "grep", "glob"]);
        assert_has(
            &results(&explorer).join("\n"),
            &["! test -e broken", "no tool `write`", "no tool `explore`"],
        );
    }
}

#[test]
fn a_cap_that_is_met_inside_an_explorer_ends_the_whole_attempt() {
    let work =
        in_turn([Reply::write("kept", "1").and(explore("All?")).and(Reply::write("later", ""))]);
    let (project, server) = project_with("", move |request| match request.task() {
        Some(_) => work(request),
        None => Reply::read("check.sh").output_tokens(5000),
    });
    run(&project, &server, MODELS[0], &["a"], &["--worker-tokens", "30k"]).exits(3);
    assert_eq!(project.states(), ["a capped worker_tokens"]);
    assert!(server.usage().total() <= 30_000 && requests(&server, "a").len() == 1);

    project.pleach(&["resume", "--worker-tokens", "1M"]).exits(0);
    assert_none_refused(&server);
    assert_eq!(project.git("show --format= --name-only main"), "kept");
}

#[test]
fn the_users_rules_hold_for_an_explorer_too() {
    let work = in_turn([explore("Tests?"), Reply::write("one", "1")]);
    let (project, server) = project_with("[commands]\ndeny = ['Read(check.sh)']", move |request| {
        match (request.task(), request.last_result()) {
            (Some(_), _) => work(request),
            (None, None) => Reply::read("check.sh"),
            (None, Some(result)) => Reply::text(result),
        }
    });
    run(&project, &server, MODELS[0], &["a"], &[]).exits(0);
    let summary = &results(&last_request(&server))[0];
    assert!(summary.contains("Read(check.sh)") && !summary.contains("broken"), "{summary}");
}
