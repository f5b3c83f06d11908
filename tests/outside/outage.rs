//! A provider is down for ten minutes, by a clock that libfaketime makes run fast for pleach.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use pleach_demo::{Reply, Server};
use serde_json::{Value, json};

use crate::support::{KEY, Project, write};
use crate::tools::tool;

const SPEED: u32 = 30;
const OUTAGE: Duration = Duration::from_secs(600);

/// Returns the tokens that pleach booked, and those that the server billed.
fn ride_out(model: &str, failure: fn(Value) -> Reply) -> (u64, u64) {
    let mut project = Project::simple();
    for variable in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"] {
        project.set_variable(variable, KEY);
    }
    let began = OnceLock::new();
    let server = Server::start(move |request| {
        if request.step() == 0 {
            return Reply::write(request.task().unwrap(), "");
        }
        if began.get_or_init(Instant::now).elapsed() * SPEED >= OUTAGE {
            return Reply::text("Done.");
        }
        failure(json!({"error": {"type": "overloaded_error", "message": "Overloaded"}}))
    })
    .unwrap();
    let plan = ["a", "b", "c", "d"].map(|id| format!("[[task]]\nid = '{id}'\nprompt = 'Do it.'\n"));
    write(&project.outside("plan.toml"), plan.concat());

    let library = tool("faketime/libfaketime.so");
    project.sh(&format!(
        "LD_PRELOAD={} FAKETIME='+0 x{SPEED}' {} run --plan ../plan.toml --model {model} --base-url {}",
        library.display(),
        project.program,
        server.url()
    ));

    assert_eq!(project.landed().len(), 4);
    let status = project.status();
    assert!(status["tasks"].as_array().unwrap().iter().all(|task| task["attempts"] == 1));
    let events = project.pleach(&["events"]).stdout;
    let time = |line: &str| serde_json::from_str::<Value>(line).unwrap()["time"].as_u64().unwrap();
    let lasted = time(events.lines().last().unwrap()) - time(events.lines().next().unwrap());
    assert!(Duration::from_millis(lasted) > OUTAGE, "the run took {lasted} ms by its own clock");

    let booked = status["run"]["tokens"]["total"].as_u64().unwrap();
    let calls = server.exchanges().len();
    println!("{model}: {booked} booked, {} billed, {calls} calls", server.usage().total());
    (booked, server.usage().total())
}

fn on_each_wire(failure: fn(Value) -> Reply) {
    std::thread::scope(|scope| {
        for model in ["anthropic/m", "openai/m", "chat/m"] {
            scope.spawn(move || {
                let (booked, billed) = ride_out(model, failure);
                assert!((billed..=billed * 11 / 10).contains(&booked), "{booked} against {billed}");
            });
        }
    });
}

#[test]
fn with_errors_as_a_status() {
    on_each_wire(|body| Reply::error(529, body));
}

#[test]
fn with_errors_before_a_streams_content() {
    on_each_wire(Reply::error_before_content);
}

/// The model has reasoned up to its limit by then, which pleach must assume of any such stream.
#[test]
fn with_errors_in_the_middle_of_a_stream() {
    on_each_wire(|body| {
        Reply::text("A reply that is long enough to be cut.")
            .output_tokens(u64::MAX)
            .error_halfway(body)
    });
}
