//! Tests of each format: what a server sends, and what it gets back on the next call.

use serde_json::json;

use super::json::list;
use super::*;
use crate::agents::fixtures::{FakeLead, model, slot_and_lead, stream};
use crate::protocol::TranscriptEntry;

const WIRES: [Wire; 3] = [Wire::Messages, Wire::Responses, Wire::Chat];

fn opening() -> Vec<TranscriptEntry> {
    let system =
        TranscriptEntry::System { text: "Be brief.".into(), tools: Vec::new(), memory: None };
    vec![system, TranscriptEntry::Prompt { text: "Go.".into() }]
}

async fn call_with(
    wire: Wire,
    responses: Vec<(u16, String)>,
) -> (Result<Reply, ModelError>, FakeLead) {
    let (slot, mut lead) = slot_and_lead([]);
    let model = model(wire);
    let history = opening();
    lead.responses = responses;
    (lead.serve(call_model(&ModelRequest::new(&model, &history), &slot.link)).await, lead)
}

async fn reply_to(wire: Wire, body: String) -> Reply {
    call_with(wire, vec![(200, body)]).await.0.unwrap()
}

/// The next request on `to`, after a reply on `from` has been stored, read again and answered.
fn next_request(reply: &Reply, from: Wire, to: Wire) -> Value {
    let stored = serde_json::to_string(&reply.to_entry(&model(from))).unwrap();
    let mut history = opening();
    history.push(serde_json::from_str(&stored).unwrap());
    for call in &reply.calls {
        history.push(TranscriptEntry::ToolResult {
            images: Vec::new(),
            id: call.id.clone(),
            text: "ok".into(),
            is_error: false,
        });
    }
    history.push(TranscriptEntry::Prompt { text: "More.".into() });
    let model = model(to);
    let request = ModelRequest::new(&model, &history);
    match to {
        Wire::Messages => messages::Messages::request_body(&request),
        Wire::Responses => responses::Responses::request_body(&request),
        Wire::Chat => chat::Chat::request_body(&request),
    }
}

fn names_and_arguments(reply: &Reply) -> Vec<(&str, &str)> {
    reply.calls.iter().map(|call| (&*call.name, &*call.arguments)).collect()
}

fn chat(deltas: impl IntoIterator<Item = Value>) -> String {
    let chunks = deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    format!(": processing\n\n{}data: [DONE]", stream(chunks))
}

#[tokio::test]
async fn messages_blocks_go_back_unchanged_and_in_order() {
    let start = |index, block| {
        let kind = "content_block_start";
        json!({"type": kind, "index": index, "content_block": block})
    };
    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let events = [
        start(0, json!({"type": "thinking", "thinking": ""})),
        delta(0, json!({"signature": "sig"})),
        start(1, json!({"type": "text", "text": ""})),
        start(2, json!({"type": "tool_use", "id": "a", "name": "read"})),
        delta(2, json!({"partial_json": "{\"path\":"})),
        json!({"type": "ping"}),
        delta(2, json!({"partial_json": "\"é\"}"})),
        start(3, json!({"type": "redacted_thinking", "data": "xyz"})),
        start(4, json!({"type": "tool_use", "id": "b", "name": "write", "input": {}})),
        delta(4, json!({"partial_json": "{\"pa"})),
        json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}),
    ];
    let reply = reply_to(Wire::Messages, stream(events)).await;
    assert_eq!(reply.stop_reason, StopReason::CutOff);

    let body = next_request(&reply, Wire::Messages, Wire::Messages);
    let mark = json!({"type": "ephemeral"});
    let result =
        |id| json!({"type": "tool_result", "tool_use_id": id, "content": "ok", "is_error": false});
    let expected = json!([
        {"role": "user", "content": [{"type": "text", "text": "Go.", "cache_control": mark}]},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "", "signature": "sig"},
            {"type": "tool_use", "id": "a", "name": "read", "input": {"path": "é"}},
            {"type": "redacted_thinking", "data": "xyz"},
            {"type": "tool_use", "id": "b", "name": "write", "input": {}},
        ]},
        {"role": "user", "content": [
            result("a"),
            result("b"),
            {"type": "text", "text": "More.", "cache_control": mark},
        ]},
    ]);
    assert_eq!(body["messages"], expected);
    assert_eq!((&body["system"][0]["cache_control"], &body["max_tokens"]), (&mark, &json!(8000)));

    for other in [Wire::Responses, Wire::Chat] {
        let body = next_request(&reply, Wire::Messages, other).to_string();
        assert!(body.contains("é") && !body.contains("thinking"), "{body}");
    }
}

#[tokio::test]
async fn responses_items_go_back_as_they_were_finished() {
    let items = [
        json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "xyz"}),
        json!({"type": "message", "phase": "commentary", "content": [{"text": "Hm."}]}),
        json!({"type": "function_call", "call_id": "a", "name": "read", "arguments": "{ }"}),
    ];
    let added = json!({"type": "response.output_item.added", "item": {"type": "reasoning"}});
    let done = items.iter().map(|item| json!({"type": "response.output_item.done", "item": item}));
    let end = json!({"type": "response.completed", "response": {"output": [], "error": null}});
    let (reply, lead) = call_with(
        Wire::Responses,
        vec![(200, stream([added].into_iter().chain(done).chain([end])))],
    )
    .await;
    let reply = reply.unwrap();
    assert_eq!((&*reply.text, names_and_arguments(&reply)), ("Hm.", vec![("read", "{ }")]));

    let body = next_request(&reply, Wire::Responses, Wire::Responses);
    assert_eq!(list(&body["input"])[1..4], items);
    assert_eq!(body["store"], false);
    assert_eq!(
        body["prompt_cache_key"].as_str().unwrap(),
        lead.requests[0].body["prompt_cache_key"]
    );
}

#[tokio::test]
async fn chat_reasoning_and_signatures_go_back() {
    let function = json!({"name": "read", "arguments": "{}"});
    let extra = json!({"google": {"thought_signature": "sig"}});
    let call = json!({"id": "a", "type": "function", "function": function, "extra_content": extra});
    let detail = |text, signature: Option<&str>| {
        let kind = "reasoning.text";
        json!([{"type": kind, "index": 0, "text": text, "signature": signature}])
    };
    let deltas = [
        json!({"reasoning_content": "", "reasoning_details": detail("H", None)}),
        json!({"reasoning_details": detail("m", Some("sig"))}),
        json!({"tool_calls": [call]}),
    ];
    let body = next_request(&reply_to(Wire::Chat, chat(deltas)).await, Wire::Chat, Wire::Chat);
    let expected = json!({
        "role": "assistant",
        "content": null,
        "reasoning_content": "",
        "reasoning_details": detail("Hm", Some("sig")),
        "tool_calls": [call],
    });
    assert_eq!(body["messages"][2], expected);
}

#[tokio::test]
async fn chat_calls_are_told_apart_with_or_without_ids_and_indexes() {
    let piece = |index: Option<u32>, id: Option<&str>, name: Option<&str>, arguments: Value| {
        let function = json!({"name": name, "arguments": arguments});
        json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
    };
    let (read, bash, open, close) = (Some("read"), Some("bash"), json!("{"), json!("}"));
    let dialects = [
        vec![
            piece(Some(0), Some("a"), read, open.clone()),
            piece(Some(1), Some("b"), bash, json!("{}")),
            piece(Some(0), None, None, close.clone()),
        ],
        vec![
            piece(Some(0), Some("a"), read, json!("{}")),
            piece(Some(0), Some("b"), bash, json!("{}")),
        ],
        vec![
            piece(Some(0), Some("a"), read, json!({})),
            piece(Some(1), Some("a"), bash, json!({})),
        ],
        vec![
            piece(None, Some(""), read, open),
            piece(None, None, read, close),
            piece(None, Some(""), bash, json!("{}")),
        ],
    ];
    for deltas in dialects {
        let reply = reply_to(Wire::Chat, chat(deltas)).await;
        assert_eq!(names_and_arguments(&reply), [("read", "{}"), ("bash", "{}")]);
        assert!(!reply.calls[0].id.is_empty() && reply.calls[0].id != reply.calls[1].id);
    }
}

fn whole_response(wire: Wire, text: &str) -> String {
    let answer = match wire {
        Wire::Messages => {
            json!({"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"})
        }
        Wire::Responses => json!({"output": [{"type": "message", "content": [{"text": text}]}]}),
        Wire::Chat => json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}),
    };
    format!("\n{answer:#}")
}

#[tokio::test]
async fn plain_json_is_a_reply_and_an_empty_one_is_never_sent_back_empty() {
    for wire in WIRES {
        assert_eq!(reply_to(wire, whole_response(wire, "Done.")).await.text, "Done.");
        let empty = reply_to(wire, whole_response(wire, "")).await;
        assert!(next_request(&empty, wire, wire).to_string().contains("(no reply)"));
    }
}

#[tokio::test(start_paused = true)]
async fn only_broken_streams_are_tried_again() {
    let error = json!({"type": "error", "error": {"message": "Overloaded"}});
    let cut = stream([json!({"type": "ping", "choices": [{"delta": {"content": "Hal"}}]})]);
    for wire in WIRES {
        let bodies =
            [cut.clone(), stream([error.clone()]), "<html>".into(), whole_response(wire, "Done.")];
        let (reply, _) = call_with(wire, bodies.map(|body| (200, body)).into()).await;
        assert_eq!(reply.unwrap().text, "Done.");

        for (status, tries) in [(200, 4), (400, 1), (529, 1)] {
            let (ending, lead) = call_with(wire, vec![(status, error.to_string())]).await;
            assert!(
                matches!(ending, Err(ModelError::Failed(why) | ModelError::Rejected(why)) if why.ends_with(": Overloaded"))
            );
            assert_eq!(lead.requests.len(), tries);
        }
        assert_eq!(
            call_with(wire, vec![(402, String::new())]).await.0.unwrap_err(),
            ModelError::Refused
        );
    }
}

#[test]
fn tries_that_were_lost_to_sleep_do_not_count() {
    let reset = || TryError::BrokenStream("reset".into());
    assert_eq!(decide_retry(reset(), MAX_TRIES - 1, true), RetryDecision::RetryUncounted);
    assert!(matches!(decide_retry(reset(), MAX_TRIES - 1, false), RetryDecision::Fail(_)));
}

#[tokio::test]
async fn an_overflow_is_recognised_in_each_servers_wording() {
    let error = |error: Value| json!({"error": error}).to_string();
    let saying = |message: &str| error(json!({"message": message}));
    let by_code =
        json!({"message": "Input tokens exceed the limit.", "code": "context_length_exceeded"});
    let by_router =
        json!({"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}});
    for answer in [
        (400, saying("prompt is too long: 210000 tokens > 200000 maximum")),
        (400, saying("This model's maximum context length is 32768 tokens.")),
        (400, saying("the request exceeds the available context size, try increasing it")),
        (
            400,
            format!(
                "[{}]",
                saying(
                    "The input token count (9) exceeds the maximum number of tokens allowed (8)."
                )
            ),
        ),
        (400, error(by_code.clone())),
        (400, error(by_router)),
        (413, "<html>".into()),
        (200, stream([json!({"type": "response.failed", "response": {"error": by_code}})])),
    ] {
        let (reply, _) = call_with(Wire::Responses, vec![answer.clone()]).await;
        assert!(matches!(reply, Err(ModelError::Overflow(_))), "{answer:?}");
    }
}

#[test]
fn no_shape_of_event_causes_a_panic() {
    const FIELDS: &str = "type index delta content_block item response output content choices \
        message tool_calls function name arguments id text reasoning_details finish_reason";
    const WORDS: &str = "content_block_start content_block_delta message_stop tool_use text stop \
        response.output_item.done response.completed function_call message reasoning.text";
    fn random_json(rng: &mut fastrand::Rng, depth: u32) -> Value {
        let word = |rng: &mut fastrand::Rng| json!(rng.choice(Vec::from_iter(WORDS.split(' '))));
        match rng.u32(..if depth == 0 { 3 } else { 7 }) {
            0 => Value::Null,
            1 => json!(0),
            2 => word(rng),
            3 => json!([random_json(rng, depth - 1)]),
            _ => {
                let fields = FIELDS.split(' ').filter_map(|field| match field {
                    "type" => Some((field, word(rng))),
                    _ => (rng.u32(..4) == 0).then(|| (field, random_json(rng, depth - 1))),
                });
                fields.collect()
            }
        }
    }
    fn feed_random_events<F: WireFormat>(wire: Wire, end: Value) {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let mut reply = F::default();
            reply.on_whole_response(random_json(&mut rng, 3));
            for _ in 0..8 {
                reply.on_event(random_json(&mut rng, 3));
                reply.on_event(json!({"choices": [{"delta": random_json(&mut rng, 3)}]}));
            }
            reply.on_event(end.clone());
            assert_eq!(next_request(&reply.into_reply().unwrap(), wire, wire)["model"], "small");
        }
    }
    feed_random_events::<messages::Messages>(Wire::Messages, json!({"type": "message_stop"}));
    feed_random_events::<responses::Responses>(
        Wire::Responses,
        json!({"type": "response.completed"}),
    );
    feed_random_events::<chat::Chat>(Wire::Chat, json!({"choices": [{"finish_reason": "stop"}]}));
}
