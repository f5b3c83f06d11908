//! Tests of how the built-in agent handles a model that makes mistakes.

use pleach_demo::Reply;
use serde_json::json;

use super::{assert_none_refused, in_turn, last_request, project_with, results};
use crate::model::{MODELS, run};
use crate::support::assert_has;

const ONE_ATTEMPT: &str = "[caps]\nattempts = 1";

#[test]
fn the_same_failing_edits_are_warned_of_and_then_stopped() {
    for (edits, calls) in [(1, 5), (2, 9)] {
        let (project, server) = project_with(ONE_ATTEMPT, move |request| {
            Reply::edit("check.sh", format!("absent {}", request.step() % edits), "x")
        });
        run(&project, &server, MODELS[0], &["a"], &[]).exits(1).says(&["failed 5 times"]);
        assert_eq!(server.exchanges().len(), calls);
        assert_has(
            last_request(&server).last_result().unwrap(),
            &["more repeats will end your work"],
        );
        assert_eq!(project.task("a")["tokens"]["total"], server.usage().total());
    }
}

#[test]
fn a_model_that_never_stops_meets_the_step_limit() {
    let settings = format!("{ONE_ATTEMPT}\n[builtin]\nsteps = 4");
    let (project, server) = project_with(&settings, |_| Reply::write("kept", "1"));
    run(&project, &server, MODELS[1], &["a"], &[]).exits(1).says(&["limit of 4 steps"]);
    assert_eq!((server.exchanges().len(), project.saved("a", "kept")), (4, "1".into()));
}

#[test]
fn a_mistake_with_one_meaning_is_corrected_and_any_other_is_explained() {
    for model in MODELS {
        let twice_encoded = json!(json!({"path": "one", "content": "1"}).to_string());
        let (project, server) = project_with(
            "",
            in_turn([
                Reply::call("write", twice_encoded),
                Reply::call("claim", json!({"paths": r#"["docs/**"]"#})),
                Reply::call("write", json!({"path": "never"})),
                Reply::call("create_file", json!({"path": "never"})),
                Reply::text(r#"<tool_call>{"name": "write", "arguments": {"path": "never"}}"#),
            ]),
        );
        run(&project, &server, model, &["a"], &[]).exits(0);
        assert_none_refused(&server);
        assert_eq!(project.git("show --format= --name-only main"), "one");

        let request = last_request(&server);
        let expected =
            ["Wrote one.", "now reserved", "`content` is missing", "no tool `create_file`"];
        for (result, part) in results(&request).iter().zip(expected) {
            assert_has(result, &[part]);
        }
        assert_has(request.last_prompt(), &["written as text"]);
    }
}

#[test]
fn a_write_that_was_cut_off_never_runs_whatever_the_finish_reason() {
    for model in MODELS {
        let cut = |is_admitted| {
            Reply::write("never", "a long text ".repeat(9)).thinking().cut_call(is_admitted)
        };
        let (project, server) =
            project_with("", in_turn([cut(true), cut(false), Reply::write("one", "1")]));
        run(&project, &server, model, &["a"], &[]).exits(0);
        assert_none_refused(&server);
        assert_eq!(project.git("show --format= --name-only main"), "one");
        for result in &results(&last_request(&server))[..2] {
            assert_has(result, &["cut off", "Send less at a time"]);
        }
    }
}
