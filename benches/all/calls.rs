//! Measures what the relay, the worker's stream, the meter and the journal add to a model call.
//!
//! The agent is this program, which calls the scripted server through pleach and also directly.

use std::time::{Duration, Instant};

use pleach_demo::{Reply, Server};
use serde_json::{Value, json};

use crate::measure::{median, plan_of, processor_time, side_by_side, timed};
use crate::support::{KEY, Project};

pub const AS_AGENT: &str = "--as-agent";

const MODEL: &str = "claude-sonnet-5-5";

/// The calls that the agent makes.
struct Workload {
    calls: u32,
    /// How many earlier turns each request holds.
    turns: usize,
    reply: fn() -> Reply,
    /// Whether each call is also sent directly to the server, for comparison.
    also_direct: bool,
}

/// Runs one task with this workload. Returns the agent's output, and the lead's processor time.
fn run(workload: Workload) -> (String, Duration) {
    let Workload { calls, turns, reply, also_direct } = workload;
    let mut project = Project::simple();
    project.set_variable("ANTHROPIC_API_KEY", KEY);
    let server = Server::start(move |_| reply()).unwrap();
    let url = server.url();
    let done = project.latch("done");
    let direct_url = if also_direct { &url } else { "" };
    let agent = format!(
        "{} {AS_AGENT} {calls} {turns} {direct_url} > output && cat $OUTSIDE/done",
        std::env::current_exe().unwrap().display()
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
    // Hold the agent after its last call, so that the lead is still there to be measured.
    let held = done.reached();
    let lead_time = processor_time(lead.id());
    drop(held);
    lead.finish().exits(0);
    (project.read("output"), lead_time)
}

pub fn added_time() {
    const CALLS: u32 = 500;
    let long_request = Workload { calls: CALLS, turns: 50, reply: short_reply, also_direct: true };
    let long_response = Workload { calls: CALLS, turns: 0, reply: long_reply, also_direct: true };
    for workload in [long_request, long_response] {
        let (output, lead_time) = run(workload);
        println!("{output}the lead's processor time: {:.2?} a call", lead_time / CALLS);
    }
}

fn short_reply() -> Reply {
    Reply::text("Go on.")
}

/// This reply streams as 200 kB of small events.
fn long_reply() -> Reply {
    Reply::calls((0..215).map(|n| ("read", json!({"path": format!("src/{n}.rs")}))))
}

pub fn ten_times_as_many() {
    let time =
        |calls| timed(|| run(Workload { calls, turns: 0, reply: short_reply, also_direct: false }));
    let (few, many) = side_by_side(3, || time(1000), || time(10_000));
    println!(
        "2,000 events: {few:.2?}; 20,000: {many:.2?}; ratio {:.1} (goal: 12)",
        many.div_duration_f64(few)
    );
}

/// Makes the calls of a [`Workload`], and prints their median times.
pub fn run_as_agent(args: &[String]) {
    let calls: usize = args[0].parse().unwrap();
    let history = conversation(args[1].parse().unwrap());
    let direct_url = args.get(2);
    let relay_url = std::env::var("ANTHROPIC_BASE_URL").unwrap();
    let client = ModelClient::new();

    let mut relayed_times = Vec::new();
    let mut direct_times = Vec::new();
    let mut sizes = String::new();
    for n in 0..calls {
        let mut messages = history.clone();
        messages.push(message("user", &format!("Call {n}.")));
        let body =
            json!({"model": MODEL, "max_tokens": 32_000, "stream": true, "messages": messages})
                .to_string();
        let (time, answer) = client.call(&relay_url, &body);
        relayed_times.push(time);
        if let Some(url) = direct_url {
            let (time, _) = client.call(url, &body);
            direct_times.push(time);
        }
        let events = answer.matches("\n\n").count();
        sizes = format!(
            "{} kB out, {} kB back in {events} events",
            body.len() / 1000,
            answer.len() / 1000
        );
    }

    let relayed = median(relayed_times);
    print!("{sizes}: {relayed:.2?}");
    if direct_url.is_some() {
        let direct = median(direct_times);
        let added = relayed.saturating_sub(direct);
        println!("; straight: {direct:.2?}; added: {added:.2?} (goal: 2ms)");
    }
}

/// Earlier turns of about 4 kB each.
fn conversation(turns: usize) -> Vec<Value> {
    let code = "    let \"value\" = parse(input)?; // 38\n".repeat(92);
    let mut messages = Vec::new();
    for _ in 0..turns {
        messages.push(message("user", &code));
        messages.push(message("assistant", "Go on."));
    }
    messages
}

fn message(role: &str, text: &str) -> Value {
    json!({"role": role, "content": [{"type": "text", "text": text}]})
}

struct ModelClient {
    http: reqwest::Client,
    runtime: tokio::runtime::Runtime,
    key: String,
}

impl ModelClient {
    fn new() -> ModelClient {
        #[allow(deprecated, reason = "it is the provider that pleach itself builds")]
        let provider = rustls::crypto::ring::default_provider();
        provider.install_default().expect("no provider is installed yet");
        ModelClient {
            http: reqwest::Client::new(),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            key: std::env::var("ANTHROPIC_API_KEY").unwrap(),
        }
    }

    /// Returns how long the call took, and the whole answer.
    fn call(&self, url: &str, body: &str) -> (Duration, String) {
        let request = self
            .http
            .post(format!("{url}/v1/messages"))
            .header("x-api-key", &self.key)
            .header("anthropic-version", "2023-06-01")
            .body(body.to_owned());
        let start = Instant::now();
        let answer =
            self.runtime.block_on(async { request.send().await?.error_for_status()?.text().await });
        let time = start.elapsed();
        let answer = answer.unwrap();
        assert!(answer.contains("message_stop"));
        (time, answer)
    }
}
