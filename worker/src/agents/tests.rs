//! Tests of the built-in agent and of a command as agent, from the job to its ending.

use std::fs;
use std::time::Duration;

use pleach_prompts::agent::Nudge;
use pleach_prompts::lead::{CapIsNear, Message};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::fixtures::{FakeLead, TestSlot, model, slot_and_lead, stream};
use super::relay::Relay;
use super::*;
use crate::protocol::{Harness, ToWorker, TranscriptEntry, Wire};

fn job(agent: Agent) -> AgentJob {
    AgentJob {
        has_run_before: false,
        agent,
        prompt: Some("Do it.".into()),
        history: Vec::new(),
        base: "1".repeat(40).try_into().unwrap(),
        branch: None,
        product: None,
        time_limit: Duration::from_secs(60),
        harness: Harness::default(),
    }
}

fn builtin_job() -> AgentJob {
    job(Agent::Builtin { model: model(Wire::Chat) })
}

fn reply(delta: Value, finish: &str) -> String {
    stream([json!({"choices": [{"delta": delta, "finish_reason": finish}]})])
}

fn text_reply(text: &str) -> String {
    reply(json!({"content": text}), "stop")
}

fn calls_reply(finish: &str, calls: &[(&str, &str)]) -> String {
    let call = |&(name, arguments)| json!({"function": {"name": name, "arguments": arguments}});
    reply(json!({"tool_calls": calls.iter().map(call).collect::<Value>()}), finish)
}

fn call_reply(name: &str, arguments: &str) -> String {
    calls_reply("tool_calls", &[(name, arguments)])
}

async fn attempt(job: AgentJob, bodies: Vec<String>) -> (Ending, TestSlot, FakeLead) {
    let (slot, mut lead) = slot_and_lead(bodies);
    (lead.serve(run(&job, &slot.runner, &slot.link)).await, slot, lead)
}

fn finished(summary: &str) -> Ending {
    Ending::Finished { summary: summary.into() }
}

#[track_caller]
fn assert_gave_up(ending: &Ending, reason: &str) {
    assert!(matches!(ending, Ending::GaveUp { why } if why.contains(reason)), "{ending:?}");
}

fn results(lead: &FakeLead) -> Vec<&str> {
    let results = lead.transcript.iter().filter_map(|entry| match entry {
        TranscriptEntry::ToolResult { text, .. } => Some(text.as_str()),
        _ => None,
    });
    results.collect()
}

const WRITE_A: &str = r#"{"path": "a", "content": "1"}"#;
const WRITE_B: &str = r#"{"path": "b", "content": "2"}"#;

#[tokio::test]
async fn a_second_attempt_extends_the_first_even_if_the_guide_changed() {
    let rewrite = r#"{"path": "AGENTS.md", "content": "Use spaces."}"#;
    let (slot, mut lead) = slot_and_lead([call_reply("write", rewrite), text_reply("Done.")]);
    fs::write(slot.path("AGENTS.md"), "Use tabs.").unwrap();
    fs::write(slot.path("CLAUDE.md"), "Not this one.").unwrap();
    assert_eq!(lead.serve(run(&builtin_job(), &slot.runner, &slot.link)).await, finished("Done."));
    assert_eq!(lead.activity, ["thinking", "write AGENTS.md", "thinking"]);

    let again = AgentJob { history: lead.transcript.clone(), ..builtin_job() };
    lead.serve(run(&again, &slot.runner, &slot.link)).await;
    let sent = Vec::from_iter(lead.requests.iter().map(|r| r.body["messages"].as_array().unwrap()));
    assert_eq!(Vec::from_iter(sent.iter().map(|messages| messages.len())), [2, 4, 6]);
    assert!(sent[2].starts_with(sent[1]) && sent[1].starts_with(sent[0]));
    assert!(sent[2][0]["content"].as_str().unwrap().ends_with("AGENTS.md:\n\nUse tabs."));
}

#[tokio::test]
async fn a_worker_killed_after_any_entry_goes_on_with_every_call_answered() {
    let both = calls_reply("tool_calls", &[("write", WRITE_A), ("write", WRITE_B)]);
    let (_, _, first) = attempt(builtin_job(), vec![both, text_reply("Done.")]).await;
    // The transcript has the system prompt, the prompt, a reply, two results and the final reply.
    for (kept, interrupted, requests) in [(2, 0, 1), (3, 2, 1), (4, 1, 1), (5, 0, 1), (6, 0, 0)] {
        let history = first.transcript[..kept].to_vec();
        let job = AgentJob { history, prompt: None, ..builtin_job() };
        let (ending, slot, lead) = attempt(job, vec![text_reply("Done.")]).await;
        assert_eq!((ending, lead.requests.len()), (finished("Done."), requests));
        assert_eq!(
            results(&lead).iter().filter(|r| r.contains("interrupted")).count(),
            interrupted
        );
        assert!(!slot.path("b").exists());
        for request in &lead.requests {
            let messages = &request.body["messages"];
            let asked = [0, 1].map(|call| &messages[2]["tool_calls"][call]["id"]);
            assert_eq!(asked, [3, 4].map(|result| &messages[result]["tool_call_id"]));
        }
    }
}

#[tokio::test]
async fn a_cut_off_call_never_runs_whatever_the_finish_reason() {
    let half = r#"{"path": "b", "content": "hal"#;
    for (finish, last) in
        [("length", half), ("stop", half), ("tool_calls", half), ("length", WRITE_B)]
    {
        let cut = calls_reply(finish, &[("write", WRITE_A), ("write", last)]);
        let (_, slot, lead) = attempt(builtin_job(), vec![cut, text_reply("Done.")]).await;
        assert!(slot.path("a").exists() && !slot.path("b").exists());
        assert!(results(&lead)[1].contains("cut off"));
        let resent =
            &lead.requests[1].body["messages"][2]["tool_calls"][1]["function"]["arguments"];
        assert!(serde_json::from_str::<Value>(resent.as_str().unwrap()).is_ok());
    }
}

#[tokio::test]
async fn nudges_are_bounded() {
    for (body, reason) in [
        (reply(json!({"content": "I will"}), "length"), "output limit"),
        (text_reply("<tool_call>bash"), "as text"),
        (text_reply(r#"{"name": "bash", "arguments": {"command": "ls"}}"#), "as text"),
    ] {
        let (ending, _, lead) = attempt(builtin_job(), vec![body]).await;
        assert_gave_up(&ending, reason);
        assert_eq!(lead.requests.len(), 4);
    }
    let summary = "The parser now reads `<tool_call>` tags.";
    assert_eq!(attempt(builtin_job(), vec![text_reply(summary)]).await.0, finished(summary));
}

#[tokio::test]
async fn repeated_failures_are_warned_of_and_then_end_the_attempt() {
    let [a, b] = [r#"{"path": "x"}"#, r#"{"path": "y"}"#].map(|path| call_reply("read", path));
    for (cycle, requests) in [(vec![a.clone()], 5), (vec![a.clone(), b], 9)] {
        let (ending, _, lead) =
            attempt(builtin_job(), cycle.into_iter().cycle().take(20).collect()).await;
        assert_gave_up(&ending, "the same call failed 5 times: read");
        assert_eq!(lead.requests.len(), requests);
        assert!(results(&lead).iter().any(|result| result.contains("failed 3 times")));
    }

    let with_progress = [a, call_reply("write", WRITE_A)].into_iter().cycle().take(20);
    let (ending, ..) =
        attempt(builtin_job(), with_progress.chain([text_reply("Done.")]).collect()).await;
    assert_eq!(ending, finished("Done."));
}

#[tokio::test]
async fn a_model_that_never_stops_meets_the_step_limit() {
    let job =
        AgentJob { harness: Harness { steps: Some(7), ..Harness::default() }, ..builtin_job() };
    let (ending, _, lead) = attempt(job, vec![call_reply("write", WRITE_A)]).await;
    assert_gave_up(&ending, "7 steps");
    assert_eq!(lead.requests.len(), 7);
}

#[tokio::test]
async fn a_conversation_keeps_the_tools_that_it_began_with() {
    let harness = Harness { setup: Some("true".into()), ..Harness::default() };
    let (_, _, first) =
        attempt(AgentJob { harness, ..builtin_job() }, vec![text_reply("Done.")]).await;
    let again = AgentJob { history: first.transcript.clone(), ..builtin_job() };
    let (_, _, second) = attempt(again, vec![call_reply("setup", "{}"), text_reply("Done.")]).await;
    assert_eq!(second.requests[0].body["tools"], first.requests[0].body["tools"]);
    assert!(results(&second)[0].starts_with("There is no tool `setup`."));
}

#[tokio::test]
async fn a_worker_killed_anywhere_in_a_compaction_loses_nothing() {
    let job = |history: &[TranscriptEntry], prompt: Option<&str>| AgentJob {
        harness: Harness { compact_at: Some(1), ..Harness::default() },
        history: history.to_vec(),
        prompt: prompt.map(str::to_owned),
        ..builtin_job()
    };
    let bodies = vec![
        call_reply("todo", r#"{"items": ["[ ] lex"]}"#),
        text_reply("Notes."),
        text_reply("Done."),
    ];
    let (_, _, first) = attempt(job(&[], Some("Do it.")), bodies).await;
    let [
        _,
        _,
        _,
        _,
        TranscriptEntry::Restart,
        TranscriptEntry::System { .. },
        TranscriptEntry::Prompt { text },
        _,
    ] = &first.transcript[..]
    else {
        panic!("{:?}", first.transcript);
    };
    // Resume from before the restart and from after its prompt. After a kill between those two, the
    // lead finds no prompt and starts from the task.
    for (history, bodies) in
        [(0..4, vec![text_reply("Notes."), text_reply("Done.")]), (5..7, vec![text_reply("Done.")])]
    {
        let (ending, _, lead) = attempt(job(&first.transcript[history], None), bodies).await;
        assert_eq!(ending, finished("Done."));
        assert_eq!(lead.requests.last().unwrap().body["messages"][1]["content"], *text);
    }
}

#[tokio::test]
async fn notices_are_delivered_before_a_step_and_before_the_end() {
    let (_, _, first) = attempt(builtin_job(), vec![text_reply("Done.")]).await;
    let (message, cap) = (Message { text: "Tabs." }.to_string(), CapIsNear.to_string());
    let finishing =
        || AgentJob { history: first.transcript.clone(), prompt: None, ..builtin_job() };
    for (job, notice, is_delivered) in
        [(builtin_job(), &cap, true), (finishing(), &message, true), (finishing(), &cap, false)]
    {
        let (slot, mut lead) = slot_and_lead([text_reply("Done.")]);
        slot.link.deliver(ToWorker::Notice(notice.clone()), Default::default());
        assert_eq!(lead.serve(run(&job, &slot.runner, &slot.link)).await, finished("Done."));
        assert_eq!(
            lead.transcript.contains(&TranscriptEntry::Prompt { text: notice.clone() }),
            is_delivered
        );
        assert_eq!(lead.requests.len(), usize::from(is_delivered));
    }
}

#[test]
fn the_latest_failure_and_all_of_the_users_messages_are_remembered() {
    let prompt = |text: &str| TranscriptEntry::Prompt { text: text.into() };
    let done =
        || TranscriptEntry::Reply { text: "Done.".into(), calls: Vec::new(), raw: Value::Null };
    let [tabs, short] = ["Tabs.", "Be short."].map(|text| Message { text }.to_string());
    let memory = builtin::memory::from_entries(&[
        prompt("Do it."),
        done(),
        prompt(&format!("First failure.\n\n{tabs}")),
        done(),
        prompt("Second failure."),
        done(),
        prompt(&short),
        done(),
        prompt(&Nudge::CutOff.to_string()),
    ]);
    assert_eq!((&*memory.task, memory.failure.as_deref()), ("Do it.", Some("Second failure.")));
    assert_eq!(memory.messages, [tabs, short]);
}

fn program_job(script: &str) -> AgentJob {
    job(Agent::Command { script: script.into(), model: None })
}

fn printed(lead: &FakeLead) -> String {
    let outputs = lead.transcript.iter().filter_map(|entry| match entry {
        TranscriptEntry::Output { text } => Some(text.as_str()),
        _ => None,
    });
    outputs.collect()
}

#[tokio::test]
async fn a_programs_exit_decides_its_ending() {
    let (ending, _, lead) = attempt(program_job("cat; echo ' Done.' >&2"), vec![]).await;
    assert_eq!((ending, printed(&lead)), (finished("Do it. Done."), "Do it. Done.\n".into()));
    assert_eq!(lead.transcript[0], TranscriptEntry::Prompt { text: "Do it.".into() });

    assert_gave_up(&attempt(program_job("echo no; exit 3"), vec![]).await.0, "code 3:\nno");
    let (ending, ..) = attempt(program_job("./missing"), vec![]).await;
    assert!(matches!(ending, Ending::CouldNotStart { why } if why.contains("missing")));
    let slow = AgentJob { time_limit: Duration::from_millis(1), ..program_job("sleep 120") };
    assert_gave_up(&attempt(slow, vec![]).await.0, "time limit");
}

#[tokio::test]
async fn a_programs_flood_is_bounded_and_its_end_is_kept() {
    let (_, _, lead) = attempt(program_job("yes é | head -c 9000000; echo end"), vec![]).await;
    let printed = printed(&lead);
    assert!(printed.len() < 3 << 20 && printed.ends_with("é\nend\n"));
}

#[test]
fn a_headline_is_one_plain_line() {
    assert_eq!(headline("\n\x1b[1;32mok\x1b[0m\t3\x07 tests\nmore"), "ok 3 tests");
}

#[tokio::test]
async fn the_relay_forwards_only_with_its_own_key_and_keeps_it() {
    let (slot, mut lead) = slot_and_lead(["the answer".into()]);
    let relay = Relay::start(&model(Wire::Chat), &slot.runner, &slot.link).await.unwrap();
    let [("OPENAI_BASE_URL", url), ("OPENAI_API_KEY", key), ..] = &relay.variables()[..] else {
        panic!("{:?}", relay.variables());
    };
    let address = url.strip_prefix("http://").unwrap().strip_suffix("/v1").unwrap();
    let post = async |credentials: String| {
        let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
        let head = format!("POST /v1/x?beta=1 HTTP/1.0\r\n{credentials}\r\nx-kept: yes");
        socket
            .write_all(format!("{head}\r\ncontent-length: 2\r\n\r\n{{}}").as_bytes())
            .await
            .unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).await.unwrap();
        response
    };

    for wrong in ["x-api-key: guess", "authorization: Bearer guess", "x-none: none"] {
        assert!(lead.serve(post(wrong.into())).await.contains(" 401 "));
    }
    assert!(lead.requests.is_empty());
    for right in [format!("x-api-key: {key}"), format!("Authorization: Bearer {key}")] {
        assert!(lead.serve(post(right)).await.ends_with("the answer"));
        let sent = lead.requests.last().unwrap();
        assert_eq!(
            (&*sent.path, &sent.headers),
            ("/v1/x?beta=1", &vec![("x-kept".into(), "yes".into())])
        );
    }
}
