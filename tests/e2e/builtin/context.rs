//! Tests of the conversation: caching, compaction, and resuming after a kill.

use pleach_demo::{Options, Reply, Request, Server, Usage};
use serde_json::json;

use super::{assert_none_refused, in_turn, last_request, project_with, results};
use crate::model::{MODELS, requests, run, start};
use crate::support::{Project, assert_has};

const NOTES: &str = "My notes so far.";

fn asks_for_summary(request: &Request) -> bool {
    request.last_prompt().contains("This conversation is too long")
}

/// As `in_turn`, but it gives `summary` whenever one is asked for.
fn with_summary(summary: Reply, replies: Vec<Reply>) -> impl Fn(&Request) -> Reply + Send + Sync {
    let work = in_turn(replies);
    move |request| if asks_for_summary(request) { summary.clone() } else { work(request) }
}

/// The first prompt of each conversation that a compaction began.
fn restatements(server: &Server) -> Vec<String> {
    let openings =
        requests(server, "a").into_iter().skip(1).filter(|request| request.turns.len() == 1);
    openings.map(|request| request.last_prompt().to_owned()).collect()
}

/// A reply with thinking, a write, and two read-only calls that run concurrently.
fn busy_step(name: &str) -> Reply {
    let reads = Reply::read(name).and(Reply::call("glob", json!({"pattern": "*"})));
    Reply::write(name, format!("text of {name}\n")).and(reads).thinking()
}

#[test]
fn compaction_at_every_position_is_accepted_on_every_wire() {
    for model in MODELS {
        let todo = Reply::call("todo", json!({"items": ["[ ] write two"]}));
        let replies = vec![
            busy_step("one").and(todo),
            busy_step("broken"),
            Reply::text("Done.").thinking(),
            Reply::bash("rm broken").thinking(),
            busy_step("two"),
            busy_step("three"),
        ];
        let script = with_summary(Reply::text(NOTES).thinking(), replies);
        let (project, server) = project_with("[builtin]\ncompact_at = 1", script);
        run(&project, &server, model, &["a"], &[]).exits(0);
        assert_none_refused(&server);
        assert_eq!(project.git("show --format= --name-only main"), "one\nthree\ntwo");

        let sent = requests(&server, "a");
        let restated = restatements(&server);
        assert_eq!(restated.len(), 6, "{model}");
        for prompt in &restated {
            assert!(prompt.starts_with(sent[0].last_prompt()), "{prompt}");
            assert_has(prompt, &[NOTES, "- [ ] write two"]);
        }
        assert_has(&restated[2], &["Your work did not land"]);
        assert!(
            restated[2..].iter().all(|prompt| *prompt == restated[2]),
            "it grows: {restated:#?}"
        );
        for summary in server.exchanges().iter().filter(|call| asks_for_summary(&call.request)) {
            assert!(summary.usage.cache_read > 1000, "{model}: {:?}", summary.usage);
        }
    }
}

#[test]
fn compaction_comes_at_sixty_percent_of_the_window_by_the_providers_count() {
    for model in MODELS {
        let step = |name, cache_read| {
            busy_step(name).usage(Usage { input: 10, cache_read, cache_write: 0, output: 10 })
        };
        // Make the request large: the meter distrusts a count that its size could not explain.
        let filler = || Reply::bash("seq 3000");
        let replies = vec![filler(), step("one", 11_000), step("two", 12_000), busy_step("three")];
        let (project, server) = project_with(
            "[builtin]\ncontext_window = 20000",
            with_summary(Reply::text(NOTES), replies),
        );
        run(&project, &server, model, &["a"], &[]).exits(0);
        assert_eq!(requests(&server, "a").iter().position(asks_for_summary), Some(3), "{model}");
        assert_eq!(restatements(&server).len(), 1);
    }
}

#[test]
fn a_conversation_that_begins_over_the_threshold_still_gets_work_done() {
    let replies = Vec::from_iter((0..12).map(|step| Reply::write(format!("f{step}"), "x")));
    let (project, server) =
        project_with("[builtin]\ncompact_at = 1000", with_summary(Reply::text(NOTES), replies));
    run(&project, &server, MODELS[0], &["a"], &[]).exits(0);
    assert!((1..=2).contains(&restatements(&server).len()), "{}", restatements(&server).len());
}

fn with_window(
    tokens: u64,
    script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> (Project, Server) {
    let (project, _) = project_with("", in_turn([]));
    let options = Options { context_window: Some(tokens), ..Options::default() };
    (project, Server::start_with(options, script).unwrap())
}

#[test]
fn an_overflow_starts_the_conversation_afresh_on_every_wire() {
    for model in MODELS {
        let flood = Reply::write("check.txt", "x").and(Reply::bash("seq 9000")).thinking();
        let replies = vec![busy_step("one"), flood, busy_step("two")];
        let (project, server) = with_window(6000, with_summary(Reply::text(NOTES), replies));
        run(&project, &server, model, &["a"], &[]).exits(0);

        assert_eq!(server.refusals().len(), 1, "only the overflow: {:?}", server.refusals());
        assert_has(&restatements(&server)[0], &["Do a.", NOTES, "?? check.txt"]);
        assert_eq!(
            (project.read("two"), &project.task("a")["attempts"]),
            ("text of two\n".into(), &json!(1))
        );
    }
}

#[test]
fn a_task_that_cannot_fit_the_window_is_held_and_says_so() {
    let (project, server) = with_window(500, in_turn([]));
    run(&project, &server, MODELS[2], &["a"], &[]).exits(1).says(&["context window is too small"]);
    assert_eq!(server.exchanges().len(), 2, "one call for each conversation");
}

#[test]
fn without_a_summary_the_task_the_todo_list_and_the_diff_are_restated() {
    let overflow = Reply::error(400, json!({"error": {"message": "prompt is too long"}}));
    for summary in [overflow, Reply::error(400, json!({})), Reply::read("old"), Reply::text("")] {
        let step =
            Reply::write("old", "after\n").and(Reply::call("todo", json!({"items": ["[x] edit"]})));
        let (project, server) =
            project_with("[builtin]\ncompact_at = 1", with_summary(summary, vec![step]));
        project.commit(&[("old", "before\n")]);
        run(&project, &server, MODELS[0], &["a"], &[]).exits(0);
        assert_has(&restatements(&server)[0], &["Do a.", "-before\n+after", "- [x] edit"]);
        assert_none_refused(&server);
    }
}

#[test]
fn a_lead_killed_between_a_call_and_its_result_goes_on_with_signed_thinking() {
    for model in MODELS {
        // The lead answers a claim only once it has written down the reply that made it.
        let stalls = Reply::claim(["docs/**"])
            .and(Reply::bash("cat $OUTSIDE/halfway"))
            .and(Reply::write("never", ""))
            .thinking();
        let replies = vec![busy_step("one"), stalls, busy_step("two")];
        let (project, server) = project_with("", in_turn(replies));
        let latch = project.latch("halfway");
        let lead = start(&project, &server, model, &["a"], &[]);
        let _held = latch.reached();
        lead.kill();

        project.pleach(&["resume"]).exits(0);
        assert_none_refused(&server);
        let results = results(&last_request(&server));
        for result in &results[4..6] {
            assert_has(result, &["interrupted"]);
        }
        assert_eq!(project.git("show --format= --name-only main"), "one\ntwo");
    }
}

#[test]
fn a_dropped_connection_costs_no_attempt() {
    for model in MODELS {
        let lost = || Reply::write("never", "a long enough text");
        let (project, server) = project_with(
            "",
            in_turn([lost().cut_stream(), busy_step("one"), lost().stream_error()]),
        );
        run(&project, &server, model, &["a"], &[]).exits(0);
        assert_eq!(project.git("show --format= --name-only main"), "one");
        assert_eq!(project.task("a")["attempts"], 1);
    }
}

#[test]
fn forty_turns_are_read_from_the_cache_and_the_fixed_prefix_is_small() {
    for model in MODELS {
        let source = "let answer = compute(question);\n".repeat(40);
        let turn = move |turn| match turn % 2 {
            0 => Reply::write(format!("f{turn}"), &source).thinking(),
            _ => Reply::read(format!("f{}", turn - 1)).thinking(),
        };
        let (project, server) =
            project_with("[worktree]\nsetup = 'true'", in_turn((0..39).map(turn)));
        run(&project, &server, model, &["a"], &[]).exits(0);

        let calls = server.exchanges();
        let usage = server.usage();
        let first = &calls[0].request;
        let prefix = first.system.len() + first.body["tools"].to_string().len();
        let share = 100.0 * usage.cache_read as f64 / usage.prompt() as f64;
        println!(
            "{model}: {share:.1}% of {} input tokens were cache reads; the prefix has {prefix} bytes, and the first request {} tokens",
            usage.prompt(),
            calls[0].usage.prompt(),
        );
        assert_eq!((calls.len(), first.tools.len()), (40, 13));
        // Real tokenizers get about three bytes of JSON into a token.
        assert!(share >= 90.0 && prefix / 3 < 3000);
    }
}

#[test]
fn claude_behind_a_router_gets_cache_marks() {
    let (project, server) = project_with("", in_turn([busy_step("one"), busy_step("two")]));
    run(&project, &server, "chat/anthropic/claude-sonnet-5-5", &["a"], &[]).exits(0);
    assert_none_refused(&server);
    let body = last_request(&server).body;
    let messages = body["messages"].as_array().unwrap().iter().enumerate();
    let marked = messages.filter(|(_, message)| message["content"][0]["cache_control"].is_object());
    // The system prompt, and the last result of each step.
    assert_eq!(Vec::from_iter(marked.map(|(at, _)| at)), [0, 5, 9]);
}

#[test]
fn a_nested_guide_is_attached_once_when_a_file_beneath_it_is_touched() {
    let replies = [
        Reply::read("check.sh"),
        Reply::write("web/ui/a", "").and(Reply::read("web/ui/a")),
        Reply::write("web/b", ""),
    ];
    let (project, server) = project_with("", in_turn(replies));
    project.commit(&[
        ("CLAUDE.md", "Root rule."),
        ("web/AGENTS.md", "Web rule."),
        ("web/CLAUDE.md", "Shadowed rule."),
        ("web/ui/CLAUDE.md", "Button rule."),
        ("other/AGENTS.md", "Other rule."),
    ]);
    run(&project, &server, MODELS[0], &["a"], &[]).exits(0);

    let request = last_request(&server);
    let rules = |text: &String| {
        Vec::from_iter(text.lines().filter(|line| line.ends_with(" rule."))).join(" ")
    };
    assert_eq!(rules(&request.system), "Root rule.");
    assert_eq!(
        Vec::from_iter(results(&request).iter().map(rules)),
        ["", "Web rule. Button rule.", "", ""]
    );
}
