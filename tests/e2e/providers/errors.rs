//! An error means the same as a status, before a stream's first content, and in its middle.

use std::sync::atomic::{AtomicUsize, Ordering};

use pleach_demo::{Reply, Request};
use serde_json::{Value, json};

use super::{booked, error};
use crate::model::{MODELS, requests, run, serve, write_own_file};
use crate::support::{Project, assert_has};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Status,
    BeforeContent,
    Middle,
}

const PLACES: [Place; 3] = [Place::Status, Place::BeforeContent, Place::Middle];

fn failure(place: Place, status: u16, body: Value) -> Reply {
    match place {
        Place::Status => Reply::error(status, body),
        Place::BeforeContent => Reply::error_before_content(body),
        Place::Middle => Reply::text("A reply that is long enough to be cut.").error_halfway(body),
    }
}

/// Runs a check for each wire and place, side by side, since most of its time goes on back-offs.
fn everywhere(check: impl Fn(&str, Place) + Sync) {
    std::thread::scope(|scope| {
        for model in MODELS {
            for place in PLACES {
                let check = &check;
                let name = format!("{model} {place:?}");
                let thread = std::thread::Builder::new().name(name);
                thread.spawn_scoped(scope, move || check(model, place)).unwrap();
            }
        }
    });
}

#[test]
fn a_rate_limit_shares_the_back_off_and_costs_no_attempt() {
    everywhere(|model, place| {
        let mut project = Project::simple();
        let calls = AtomicUsize::new(0);
        // The built-in agent gives up after four broken streams, so it is restarted once.
        let server = serve(&mut project, move |request| {
            if calls.fetch_add(1, Ordering::Relaxed) >= 5 {
                return write_own_file(request);
            }
            failure(place, 429, error("rate_limit_exceeded", "Please try again in 20ms."))
        });
        run(&project, &server, model, &["a"], &[]).exits(0);

        assert_eq!(project.task("a")["attempts"], 1);
        let events = project.pleach(&["events"]).stdout;
        assert_eq!(events.matches(r#""fact":"throttled""#).count(), 5);
        if place == Place::Middle {
            assert!(booked(&project) >= server.usage().total());
        } else {
            assert_eq!(booked(&project), server.usage().total());
        }
    });
}

#[test]
fn an_error_about_the_account_halts_the_run() {
    everywhere(|model, place| {
        let mut project = Project::simple();
        let body = json!({"error": {"type": "invalid_request_error", "message": "It is on hold.",
            "details": {"error_code": "organization_on_hold"}}});
        let server = serve(&mut project, move |_| failure(place, 400, body.clone()));
        run(&project, &server, model, &["a"], &[]).says(&["refuses this account", "on hold"]);

        assert_eq!(project.status()["run"]["reason_code"], "account_refused");
        assert_eq!(project.task("a")["state"], "waiting");
        assert_eq!(server.exchanges().len(), 1);
    });
}

#[test]
fn a_policy_error_holds_its_task_alone_and_is_never_sent_again() {
    everywhere(|model, place| {
        let mut project = Project::simple();
        let server = serve(&mut project, move |request| match request.task() {
            Some("a") => failure(place, 403, error("misalignment_policy_violation", "Stopped.")),
            _ => write_own_file(request),
        });
        run(&project, &server, model, &["a", "b"], &[]).exits(1);

        assert_eq!(project.states(), ["a held model_refused", "b landed"]);
        assert_eq!(requests(&server, "a").len(), 1);
    });
}

#[test]
fn a_refusal_is_explained_and_a_message_starts_a_new_conversation() {
    for model in MODELS {
        let mut project = Project::simple();
        let server = serve(&mut project, |request| {
            if request.last_prompt().contains("It is our own server") {
                return write_own_file(request);
            }
            Reply::text("No.").refusing("cyber", "This looks like an exploit.")
        });
        run(&project, &server, model, &["a"], &[]).exits(1).says(&["pleach tell a"]);

        assert_eq!(project.states(), ["a held model_refused"]);
        assert_eq!(server.exchanges().len(), 1);
        if model == MODELS[0] {
            let reason = project.task("a")["reason"].to_string();
            assert_has(&reason, &["cyber: This looks like an exploit."]);
        }
        project.pleach(&["tell", "a", "It is our own server."]).exits(0);
        project.pleach(&["resume"]).exits(0);
        assert_eq!(project.task("a")["attempts"], 1);
        assert_eq!(server.exchanges()[1].request.turns.len(), 1);
    }
}

#[test]
fn a_rejected_request_gets_one_new_conversation_and_then_holds_its_task() {
    let mut project = Project::simple();
    let server = serve(&mut project, |request| match (request.task(), request.step()) {
        (Some("a"), 0) if request.last_prompt().contains("last attempt") => write_own_file(request),
        (Some("a"), 1) => write_own_file(request),
        _ => Reply::error(400, error("invalid_request_error", "messages.3: not valid")),
    });
    run(&project, &server, MODELS[0], &["a", "b"], &[]).exits(1);

    assert_eq!(project.states(), ["a landed", "b held request_rejected"]);
    assert_has(&project.task("b")["reason"].to_string(), &["messages.3: not valid"]);
    assert_eq!(requests(&server, "b").len(), 2);
    assert_eq!([&project.task("a")["attempts"], &project.task("b")["attempts"]], [1, 1]);
}

#[test]
fn an_overflow_inside_a_stream_is_free_and_leads_to_a_compaction() {
    let mut project = Project::simple();
    let is_restarted = |request: &Request| request.last_prompt().contains("# Where you are");
    let server = serve(&mut project, move |request| match request.step() {
        _ if is_restarted(request) || request.prompts() > 1 => Reply::text("Done."),
        0 => write_own_file(request),
        _ => Reply::error_before_content(error("context_length_exceeded", "Too much input.")),
    });
    run(&project, &server, MODELS[1], &["a"], &[]).exits(0);

    assert!(is_restarted(&server.exchanges().pop().unwrap().request));
    assert_eq!(booked(&project), server.usage().total());
}

#[test]
fn a_planner_loses_no_attempt_to_a_broken_provider() {
    let mut project = Project::simple();
    project.with_attempts(1);
    let calls = AtomicUsize::new(0);
    let server = serve(&mut project, move |request| match request.step() {
        _ if calls.fetch_add(1, Ordering::Relaxed) < 4 => {
            failure(Place::Middle, 429, error("rate_limit_error", "Try again in 1ms."))
        }
        0 => Reply::write("pleach-plan.toml", "[[task]]\nid = 'a'\nprompt = 'Do a.'\n"),
        _ => Reply::text("Planned."),
    });
    project.pleach(&["plan", "A goal", "--model", MODELS[0], "--base-url", &server.url()]).exits(0);
}

#[test]
fn the_spend_on_a_broken_stream_is_marked_as_assumed() {
    for (place, is_assumed) in [(Place::BeforeContent, false), (Place::Middle, true)] {
        let mut project = Project::simple();
        let calls = AtomicUsize::new(0);
        let server =
            serve(&mut project, move |request| match calls.fetch_add(1, Ordering::Relaxed) {
                0 => failure(place, 529, error("overloaded_error", "Overloaded")),
                _ => write_own_file(request),
            });
        run(&project, &server, MODELS[0], &["a"], &[]).exits(0);
        let report = project.pleach(&["report"]).stdout;
        assert_eq!(report.contains("assumed"), is_assumed, "{report}");
    }
}

#[test]
fn a_gateways_spent_budget_halts_the_run() {
    let mut project = Project::simple();
    let server = serve(&mut project, |_| Reply::error(400, error("budget_exceeded", "Max: 10.0")));
    run(&project, &server, MODELS[0], &["a"], &[]);
    assert_eq!(project.status()["run"]["reason_code"], "no_credit");
}
