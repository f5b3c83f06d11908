//! What a model call costs on its whole way: the relay, the worker's stream, the meter and the journal.
//!
//! The agent is this program, which calls the scripted server through pleach and also straight.

use std::time::{Duration, Instant};

use pleach_demo::{Reply, Server};
use serde_json::json;

use crate::measure::{median, plan_of, processor_time, side_by_side, timed};
use crate::support::{KEY, Project};

pub const AS_AGENT: &str = "--as-agent";

const MODEL: &str = "claude-sonnet-5-5";

/// Runs one task whose agent makes these calls. Returns what it printed, and the lead's processor time.
fn run(calls: usize, turns: usize, reply: fn() -> Reply, compares: bool) -> (String, Duration) {
    let (mut project, server) = (Project::simple(), Server::start(move |_| reply()).unwrap());
    project.set_variable("ANTHROPIC_API_KEY", KEY);
    let (this, url, done) = (std::env::current_exe().unwrap(), server.url(), project.latch("done"));
    let straight = if compares { &url } else { "" };
    let agent = format!(
        "{} {AS_AGENT} {calls} {turns} {straight} > said && cat $OUTSIDE/done",
        this.display()
    );
    let model = format!("--model=anthropic/{MODEL}");
    let lead = project.start(&[
        "run",
        plan_of(&project, 1),
        &model,
        "--base-url",
        &url,
        "--worker-tokens=1000M",
        "--agent-command",
        &agent,
    ]);
    let used = (done.reached(), processor_time(lead.id())).1;
    lead.finish().exits(0);
    (project.read("said"), used)
}

pub fn added_time() {
    const CALLS: u32 = 500;
    for (turns, reply) in [(50, short_reply as fn() -> Reply), (0, long_reply)] {
        let (said, used) = run(CALLS as usize, turns, reply, true);
        println!("{said}the lead's processor time: {:.2?} a call", used / CALLS);
    }
}

fn short_reply() -> Reply {
    Reply::text("Go on.")
}

/// Streams as 200 kB of small events.
fn long_reply() -> Reply {
    Reply::calls((0..215).map(|n| ("read", json!({"path": format!("src/{n}.rs")}))))
}

pub fn ten_times_as_many() {
    let time = |calls| timed(|| drop(run(calls, 0, short_reply, false)));
    let (few, many) = side_by_side(3, || time(1000), || time(10_000));
    println!(
        "2,000 events: {few:.2?}; 20,000: {many:.2?}; ratio {:.1} (goal: 12)",
        many.div_duration_f64(few)
    );
}

pub fn be_the_agent(args: &[String]) {
    let (calls, turns): (usize, usize) = (args[0].parse().unwrap(), args[1].parse().unwrap());
    let [relay, key] =
        ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"].map(|name| std::env::var(name).unwrap());
    #[allow(deprecated, reason = "it is the provider that pleach itself builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::new();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let call = |url: &str, body: &str| {
        let request = client.post(format!("{url}/v1/messages")).body(body.to_owned());
        let request = request.header("x-api-key", &key).header("anthropic-version", "2023-06-01");
        let start = Instant::now();
        let answer =
            runtime.block_on(async { request.send().await?.error_for_status()?.text().await });
        let (time, answer) = (start.elapsed(), answer.unwrap());
        assert!(answer.contains("message_stop"));
        (time, answer)
    };

    let say =
        |role, text: String| json!({"role": role, "content": [{"type": "text", "text": text}]});
    let code = "    let \"value\" = parse(input)?; // 38\n".repeat(92);
    let history: Vec<_> = (0..turns)
        .flat_map(|_| [say("user", code.clone()), say("assistant", "Go on.".into())])
        .collect();
    let (mut through, mut straight, mut shape) = (Vec::new(), Vec::new(), String::new());
    for n in 0..calls {
        let messages = [&history[..], &[say("user", format!("Call {n}."))]].concat();
        let body =
            json!({"model": MODEL, "max_tokens": 32_000, "stream": true, "messages": messages})
                .to_string();
        let (time, answer) = call(&relay, &body);
        through.push(time);
        straight.extend(args.get(2).map(|server| call(server, &body).0));
        let (sent, received) = (body.len() / 1000, answer.len() / 1000);
        let events = answer.matches("\n\n").count();
        shape = format!("{sent} kB out, {received} kB back in {events} events");
    }
    let through = median(through);
    print!("{shape}: {through:.2?}");
    if !straight.is_empty() {
        let straight = median(straight);
        println!(
            "; straight: {straight:.2?}; added: {:.2?} (goal: 2ms)",
            through.saturating_sub(straight)
        );
    }
}
