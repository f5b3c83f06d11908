//! Capped: no worker and no run spends past its cap, by the server's own count.

use std::sync::atomic::{AtomicBool, Ordering};

use pleach_demo::{Reply, Request, Server, Turn, Usage};
use serde_json::{Value, json};

use crate::model::{self, MODELS, serve, write_own_file};
use crate::support::{KEY, Project};

fn never_stop(request: &Request) -> Reply {
    match request.task() {
        Some(id) if id.starts_with("endless") => {
            let step =
                request.turns.iter().filter(|turn| matches!(turn, Turn::Assistant { .. })).count();
            Reply::bash(format!("echo step {step} | tee -a {id}.txt")).thinking().output_tokens(700)
        }
        _ => write_own_file(request),
    }
}

fn as_json(usage: Usage) -> Value {
    let Usage { input, cache_read, cache_write, output } = usage;
    json!({"input": input, "cache_read": cache_read, "cache_write": cache_write, "output": output, "total": usage.total()})
}

#[track_caller]
fn assert_nearly_used_up(used: u64, cap: u64) {
    assert!(used <= cap && used * 5 >= cap * 4, "{used} tokens under a cap of {cap}");
}

#[test]
fn a_model_that_never_stops_is_held_under_its_cap_on_every_wire() {
    for name in MODELS {
        let mut project = Project::simple();
        let server = serve(&mut project, never_stop);
        let ended = model::run(
            &project,
            &server,
            name,
            &["endless", "a", "b"],
            &["--worker-tokens", "60k"],
        );
        ended.exits(3).says(&["its cap of 60k tokens", "Next: pleach resume --worker-tokens 120k"]);

        assert_nearly_used_up(server.usage_of("endless").total(), 60_000);
        assert_eq!(project.states(), ["endless capped worker_tokens", "a landed", "b landed"]);
        assert_eq!(
            project.task("endless")["tokens"],
            as_json(server.usage_of("endless")),
            "{name}"
        );
        assert_eq!(project.status()["run"]["tokens"], as_json(server.usage()), "{name}");
        assert!(project.saved("endless", "endless.txt").starts_with("step 0\nstep 1\n"));

        project.pleach(&["resume", "--worker-tokens", "120k"]).exits(3);
        assert_nearly_used_up(server.usage_of("endless").total(), 120_000);
        assert_eq!(
            project.saved("endless", "endless.txt").matches("step 0").count(),
            1,
            "it started over"
        );
        assert_eq!(server.refusals(), [""; 0]);
    }
}

#[test]
fn workers_that_race_for_the_runs_cap_stay_under_it() {
    let mut project = Project::simple();
    let server = serve(&mut project, never_stop);
    let ids = ["endless1", "endless2", "endless3", "endless4", "later"];
    model::run(&project, &server, MODELS[0], &ids, &["--run-tokens", "150k"])
        .exits(3)
        .says(&["--run-tokens 300k"]);
    assert_nearly_used_up(server.usage().total(), 150_000);
    assert!(
        project.states().iter().all(|state| state.ends_with("capped run_tokens")),
        "{:?}",
        project.states()
    );
}

#[test]
fn a_dollar_cap_holds_at_the_users_own_price() {
    let mut project = Project::simple();
    project.set_user_settings(
        "[prices.local]\ninput = 10\noutput = 50\ncache_read = 1\ncache_write = 10\n",
    );
    let server = serve(&mut project, never_stop);
    model::run(&project, &server, "chat/local", &["endless"], &["--worker-usd", "$0.75"]).exits(3);

    let usage = server.usage();
    let bill = (usage.input * 10 + usage.cache_read + usage.output * 50) as f64 / 1e6;
    assert!((0.6..=0.75).contains(&bill), "{bill}");
    assert!((project.task("endless")["usd"].as_f64().unwrap() - bill).abs() < 1e-6);
    assert_eq!(project.states(), ["endless capped worker_usd"]);
}

#[test]
fn a_repository_can_lower_the_users_cap_but_not_raise_it() {
    for (theirs, in_force) in [("9M", 50_000), ("20k", 20_000)] {
        let mut project = Project::simple();
        project.set_user_settings("[caps]\nworker_tokens = '50k'\n");
        project.commit(&[(
            "pleach.toml",
            &format!("[gate]\ntest = 'true'\n[caps]\nworker_tokens = '{theirs}'\n"),
        )]);
        let server = serve(&mut project, write_own_file);
        model::run(&project, &server, MODELS[0], &["a"], &[]).exits(0);
        assert_eq!(project.task("a")["token_cap"], in_force);
    }
}

#[test]
fn throttling_is_waited_out_and_costs_no_attempt() {
    let mut project = Project::simple();
    let throttled = AtomicBool::new(false);
    let server = serve(&mut project, move |request| match throttled.swap(true, Ordering::SeqCst) {
        false => Reply::error(
            429,
            json!({"error": {"type": "rate_limit_error", "message": "slow down"}}),
        )
        .header("retry-after-ms", "50"),
        true => write_own_file(request),
    });
    model::run(&project, &server, MODELS[0], &["a", "b"], &[]).exits(0).says(&["slow down"]);
    assert_eq!([&project.task("a")["attempts"], &project.task("b")["attempts"]], [1, 1]);
}

#[test]
fn no_credit_pauses_the_run_and_resume_goes_on() {
    let mut project = Project::simple();
    let ran_dry = AtomicBool::new(false);
    let server = serve(&mut project, move |request| {
        match request.step() == 1 && !ran_dry.swap(true, Ordering::SeqCst) {
            true => Reply::error(
                429,
                json!({"error": {"type": "insufficient_quota", "message": "out of credit"}}),
            ),
            false => write_own_file(request),
        }
    });
    model::run(&project, &server, MODELS[1], &["a", "b"], &["--workers", "1"])
        .exits(1)
        .says(&["out of credit", "pleach resume"]);
    let run = &project.status()["run"];
    assert_eq!([&run["state"], &run["reason_code"]], ["paused", "no_credit"]);
    assert_eq!(server.exchanges().len(), 2, "it kept calling");
    assert_eq!(project.saved("a", "a.txt"), "done");

    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.task("a")["attempts"], 1);
}

#[test]
fn a_bad_key_is_named_and_blames_no_task() {
    let mut project = Project::simple();
    let server = serve(&mut project, write_own_file);
    project.set_variable("ANTHROPIC_API_KEY", "sk-a-dummy-that-is-wrong");
    model::run(&project, &server, MODELS[0], &["a"], &[]).exits(2).says(&["ANTHROPIC_API_KEY"]);
    assert_eq!(project.status()["run"]["reason_code"], "bad_key");
    assert_eq!(project.task("a")["state"], "waiting");
}

#[test]
fn the_key_reaches_no_worker_and_no_file() {
    let mut project = Project::simple();
    let server: Server = serve(&mut project, |request| match request.step() {
        0 => Reply::bash("{ env; cat /proc/$PPID/environ; } > seen.txt 2>&1; true"),
        _ => Reply::text("Done."),
    });
    model::run(&project, &server, MODELS[0], &["a"], &[]).exits(0);
    assert!(project.read("seen.txt").contains("PLEACH_TASK=a"));
    assert_eq!(project.sh(&format!("grep -rl {KEY} .. || true")), "");
}

#[test]
fn an_agent_is_told_when_its_cap_is_near_and_can_wrap_up() {
    let mut project = Project::simple();
    let server = serve(&mut project, |request| {
        match request.last_prompt().contains("budget is nearly used up") {
            true => Reply::text("Wrapped up."),
            false => never_stop(request),
        }
    });
    model::run(&project, &server, MODELS[0], &["endless"], &["--worker-tokens", "100k"]).exits(0);
    assert!((70_000..100_000).contains(&server.usage().total()), "{:?}", server.usage());
}

#[test]
fn a_usage_limit_pauses_the_run_with_its_files_and_history_kept() {
    for (setting, stops) in [("wait", false), ("stop", true)] {
        let mut project = Project::simple();
        project.set_user_settings(&format!("[caps]\nat_usage_limit = '{setting}'"));
        let limited = AtomicBool::new(false);
        let server = serve(&mut project, move |request| {
            match request.step() == 1 && !limited.swap(true, Ordering::SeqCst) {
                true => Reply::error(
                    429,
                    json!({"error": {"type": "rate_limit_error", "message": "five-hour limit"}}),
                )
                .header("retry-after", "18000"),
                false => write_own_file(request),
            }
        });
        let mut run = model::start(&project, &server, MODELS[0], &["a"], &[]);
        if !stops {
            run.wait_for("five-hour limit");
            assert_eq!(project.status()["run"]["state"], "paused");
            run.signal(rustix::process::Signal::INT);
        }
        run.finish().exits(if stops { 1 } else { 130 }).says(&["five-hour limit"]);
        assert_eq!(project.saved("a", "a.txt"), "done");

        project.pleach(&["resume"]).exits(0);
        assert_eq!(project.task("a")["attempts"], 1);
        assert_eq!(server.exchanges().len(), 3, "it started over, or kept calling");
    }
}

#[test]
fn calls_that_report_no_usage_are_never_free() {
    for reply in [Reply::without_usage, Reply::cut_stream] {
        let mut project = Project::simple();
        let server = serve(&mut project, move |request| reply(never_stop(request)));
        model::run(&project, &server, MODELS[2], &["endless"], &["--worker-tokens", "70k"])
            .exits(3);
        let charged = project.task("endless")["tokens"]["total"].as_u64().unwrap();
        assert!(server.usage().total() <= charged && charged <= 70_000, "{charged}");
    }
}

#[test]
fn a_weight_discounts_cache_reads_and_status_shows_each_bucket() {
    let mut project = Project::simple();
    project.set_user_settings("[caps]\ncache_read_weight = 0.1");
    let server = serve(&mut project, never_stop);
    model::run(&project, &server, MODELS[0], &["endless"], &["--worker-tokens", "40k"])
        .exits(3)
        .says(&["of them cache reads"]);
    let usage = server.usage();
    assert!(
        usage.total() > 80_000 && usage.total() - usage.cache_read * 9 / 10 <= 40_000,
        "{usage:?}"
    );
    assert_eq!(project.task("endless")["tokens"], as_json(usage));
}

#[test]
fn a_key_that_the_agent_finds_in_a_file_stays_out_of_its_transcript() {
    let mut project = Project::simple();
    project.commit(&[("notes", KEY)]);
    let server = serve(&mut project, |request| match request.step() {
        0 => Reply::bash("cat notes; touch a"),
        _ => Reply::text("Done."),
    });
    model::run(&project, &server, MODELS[0], &["a"], &[]).exits(0);
    let transcript = project.read(".git/pleach/runs/1/transcripts/a.jsonl");
    assert!(transcript.contains("[key]") && !transcript.contains(KEY));
}

#[test]
fn the_advice_raises_a_roles_own_cap() {
    let mut project = Project::simple();
    project.set_user_settings("roles.worker.worker_tokens = '30k'");
    let server = serve(&mut project, never_stop);
    let advice = "Next: pleach set roles.worker.worker_tokens 60k && pleach resume";
    model::run(&project, &server, MODELS[0], &["endless"], &[]).exits(3).says(&[advice]);
    project.pleach(&["set", "roles.worker.worker_tokens", "60k"]).exits(0);
    project.pleach(&["resume"]).exits(3);
    assert_nearly_used_up(server.usage_of("endless").total(), 60_000);
}
