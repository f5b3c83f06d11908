//! An agent that is at work hears of landings, and can pull them in.

use pleach_demo::{Reply, Turn};
use serde_json::json;

use crate::model::{self, MODELS, serve};
use crate::support::{Project, assert_has};

#[test]
fn an_agent_is_told_of_a_landing_in_a_file_that_it_has_read_and_can_pull_it() {
    let mut project = Project::simple();
    project.commit(&[("api", "old\n"), ("other", "old\n")]);
    let [reader, bystander, writer] = ["reader", "bystander", "writer"].map(|id| project.latch(id));
    let server = serve(&mut project, |request| {
        let id = request.task().unwrap();
        match (id, request.prompts(), request.step()) {
            ("reader", 1, 0) => Reply::read("./api"),
            ("bystander", 1, 0) => Reply::read("other"),
            ("writer", 1, 0) => Reply::write("api", "new\n"),
            (_, 1, 1) => Reply::bash(format!("touch {id}; cat $OUTSIDE/{id}")),
            // The notice may still be on its way.
            ("reader", 1, step) => Reply::bash(format!("echo {step}")),
            ("reader", 2, 0) => Reply::call("pull", json!({})),
            ("reader", 3, 0) => Reply::bash("cp api copy"),
            _ => Reply::text("Done."),
        }
    });
    let mut run =
        model::start(&project, &server, MODELS[0], &["reader", "bystander", "writer"], &[]);
    let held = [reader.reached(), bystander.reached()];
    drop(writer.reached());
    run.wait_for("writer: landed");
    drop(held);
    run.finish().exits(0);

    assert_eq!((project.read("copy"), project.read("reader")), ("new\n".into(), String::new()));
    assert_eq!(project.task("reader")["attempts"], 1);
    let told = |id| {
        let turns = model::requests(&server, id).pop().unwrap().turns;
        format!(
            "{:?}",
            turns
                .iter()
                .filter(|turn| !matches!(turn, Turn::ToolResult { .. }))
                .collect::<Vec<_>>()
        )
    };
    assert_has(&told("reader"), &["Other work has landed that changes api.", "The pull is done."]);
    assert!(!told("bystander").contains("has landed that changes"));
}
