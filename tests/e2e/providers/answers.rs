//! The ways in which providers differ in what they take and what they answer.

use pleach_demo::{Options, Reply, Usage};

use super::{booked, serve_with};
use crate::model::{MODELS, requests, run, serve, write_own_file};
use crate::support::{Project, assert_has};

#[test]
fn a_call_is_priced_by_the_tier_that_its_answer_reports() {
    for (model, tier, factor) in [(MODELS[0], "us", 1.1), (MODELS[1], "priority", 2.0)] {
        let mut project = Project::simple();
        let usage = Usage { input: 1000, output: 100, ..Usage::default() };
        let server =
            serve(&mut project, move |request| write_own_file(request).usage(usage).tier(tier));
        run(&project, &server, model, &["a"], &[]).exits(0);

        let list_price = 2.0 * (1000.0 * 2.0 + 100.0 * 10.0) / 1e6;
        let usd = project.status()["run"]["usd"].as_f64().unwrap();
        assert!((usd - list_price * factor).abs() < 1e-9, "{model}: {usd}");
    }
}

#[test]
fn a_dollar_cap_holds_in_a_tier_that_no_request_asked_for() {
    let mut project = Project::simple();
    let server =
        serve(&mut project, |_| Reply::bash("true").output_tokens(u64::MAX).tier("priority"));
    run(&project, &server, MODELS[1], &["a"], &["--run-usd", "0.5"]).exits(3);

    let usage = server.usage();
    let bill = 2.0 * (usage.prompt() as f64 * 2.0 + usage.output as f64 * 10.0) / 1e6;
    assert!((0.4..=0.5).contains(&bill), "{bill}");
}

#[test]
fn a_cap_holds_where_the_output_limit_leaves_out_reasoning() {
    let mut project = Project::simple();
    let server = serve(&mut project, |_| Reply::bash("true").unlimited_reasoning(100_000));
    run(&project, &server, "chat/grok-5", &["a"], &["--worker-tokens", "350k"]).exits(3);

    assert_eq!(project.states(), ["a capped worker_tokens"]);
    assert!((200_000..=350_000).contains(&booked(&project)));
}

#[test]
fn encrypted_reasoning_is_asked_for_and_taken_from_the_last_event() {
    let mut project = Project::simple();
    let options = Options { has_late_reasoning: true, ..Options::default() };
    let server = serve_with(&mut project, options, |request| write_own_file(request).thinking());
    run(&project, &server, MODELS[1], &["a"], &[]).exits(0);
    assert_eq!(server.refusals(), [""; 0]);
}

#[test]
fn an_output_limit_that_does_not_fit_the_window_is_lowered() {
    let mut project = Project::simple();
    let options = Options {
        context_window: Some(16_384),
        window_includes_output: true,
        ..Options::default()
    };
    let server = serve_with(&mut project, options, write_own_file);
    run(&project, &server, MODELS[2], &["a"], &[]).exits(0);

    assert_eq!(requests(&server, "a").pop().unwrap().max_output, Some(8000));
    assert_eq!(booked(&project), server.usage().total());
}

#[test]
fn the_output_limit_can_be_set_and_is_higher_for_claude() {
    for (settings, limit) in [("", 64_000), ("providers.anthropic.max_output = 100_000", 100_000)] {
        let mut project = Project::simple();
        project.set_user_settings(settings);
        let server = serve(&mut project, write_own_file);
        run(&project, &server, MODELS[0], &["a"], &[]).exits(0);
        assert_eq!(requests(&server, "a")[0].max_output, Some(limit));
    }
}

#[test]
fn a_reply_that_a_server_ends_for_a_reason_of_its_own_is_not_a_finished_turn() {
    let mut project = Project::simple();
    let server = serve(&mut project, |request| match request.prompts() {
        1 => Reply::text("I will write it.").stop_reason("MALFORMED_FUNCTION_CALL"),
        _ => write_own_file(request),
    });
    run(&project, &server, MODELS[2], &["a"], &[]).exits(0);

    assert_eq!(project.task("a")["attempts"], 1);
    assert_has(requests(&server, "a")[1].last_prompt(), &["malformed tool call"]);
}

#[test]
fn an_alias_of_claude_at_openrouter_gets_cache_marks() {
    let mut project = Project::simple();
    let server = serve(&mut project, write_own_file);
    run(&project, &server, "chat/~anthropic/claude-sonnet-latest", &["a"], &[]).exits(0);
    assert_eq!(requests(&server, "a")[1].body.to_string().matches("cache_control").count(), 3);
}
