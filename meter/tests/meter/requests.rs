//! What reaches the provider, and what never does.

use pleach_meter::*;
use serde_json::json;

use crate::harness::*;
use crate::wires::*;

#[tokio::test]
async fn the_real_key_replaces_the_clients() {
    for wire in WIRES {
        let harness = Harness::with_usage(wire, tokens(10, 5)).await;
        let mut request = post(wire, with_limit(wire, 100).to_string());
        let uri = format!("{}?beta=true", request.path);
        request.path = uri.replace("/v1", "");
        let headers = ["Authorization", "X-Api-Key", "cookie", "accept-encoding", "Anthropic-Beta"];
        request.headers = headers.map(|name| (name.into(), "mine".into())).into();
        assert_eq!(harness.send(request).await.0, 200);

        let received = &harness.sent()[0];
        let holding = |text| -> Vec<_> {
            let headers = received
                .headers
                .iter()
                .filter(|(_, value)| value.to_str().unwrap().ends_with(text));
            headers.map(|(name, _)| name.as_str()).collect()
        };
        assert_eq!(received.uri, uri);
        assert_eq!(holding("mine"), ["anthropic-beta"]);
        assert_eq!(
            holding(KEY),
            [if wire == Wire::Messages { "x-api-key" } else { "authorization" }]
        );
        assert_eq!(holding("2023-06-01").len(), usize::from(wire == Wire::Messages));
    }
}

#[tokio::test]
async fn the_body_changes_only_in_its_limit_and_usage_option() {
    let harness = Harness::with_usage(Wire::Chat, tokens(10, 5)).await;
    let turns = r#"[ {"role":"user", "content":"\u00e9\/", "x":1.50} ]"#;
    let fits = format!(r#"{{ "model": "m", "max_tokens": 9, "messages": {turns} }}"#);
    let other = format!(
        r#"{{"stream":true,"stream_options":{{"x":1}},"n_predict":-1,"messages":{turns},"model":"m"}}"#
    );
    harness.send(post(Wire::Chat, fits.clone())).await;
    harness.send(post(Wire::Chat, other)).await;
    let options = r#""stream_options":{"x":1,"include_usage":true}"#;
    assert_eq!(harness.sent()[0].body, fits);
    assert_eq!(
        harness.sent()[1].body,
        format!(r#"{{"stream":true,{options},"messages":{turns},"model":"m","max_tokens":32000}}"#)
    );
}

#[tokio::test]
async fn a_chat_limit_goes_by_the_name_that_the_server_reads() {
    for (given, read) in
        [("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens")]
    {
        let harness = Harness::with_usage(Wire::Chat, tokens(10, 5))
            .await
            .with_setting("limit_field", json!(read));
        harness.call("a", &hello(Wire::Chat, json!({given: 77}))).await;
        let sent = harness.sent()[0].json();
        assert_eq!(&sent[read], &json!(77));
        assert_eq!(sent.get(given), None);
    }
}

#[tokio::test]
async fn the_limit_and_the_thinking_budget_are_lowered_together() {
    let harness = Harness::with_usage(Wire::Messages, tokens(10, 5)).await;
    let thinking = json!({"type": "enabled", "budget_tokens": 99_999});
    let body = hello(
        Wire::Messages,
        json!({"model": "claude-haiku-4-5", "max_tokens": 100_000, "thinking": thinking}),
    );
    harness.meter.set_cap("poor", token_cap(5000));
    harness.call("rich", &body).await;
    harness.call("poor", &body).await;
    assert_eq!(harness.sent()[0].limit(), 64_000);
    assert_eq!(harness.reserved()[1].tokens.total(), 5000);
    for (received, bound) in harness.sent().iter().zip(harness.reserved()) {
        assert_eq!(received.limit(), bound.tokens.output);
        assert_eq!(
            received.json()["thinking"],
            json!({"type": "enabled", "budget_tokens": received.limit() - 1})
        );
    }
}

#[tokio::test]
async fn what_size_cannot_bound_is_refused() {
    let holding =
        |block| json!([{"role": "user", "content": [{"type": "tool_result", "content": [block]}]}]);
    let nested = (0..20).fold(json!("x"), |inner, _| json!([{"content": inner}]));
    for (wire, fields) in [
        (Wire::Messages, json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]})),
        (Wire::Messages, json!({"mcp_servers": [{}]})),
        (Wire::Messages, json!({"speed": "fast"})),
        (Wire::Messages, json!({"context_management": {"edits": [{"type": "compact_20260112"}]}})),
        (
            Wire::Messages,
            json!({"messages": holding(json!({"type": "document", "source": {"type": "file"}}))}),
        ),
        (Wire::Messages, json!({"messages": nested})),
        (Wire::Messages, json!({"max_tokens": "many"})),
        (Wire::Responses, json!({"previous_response_id": "r"})),
        (Wire::Responses, json!({"conversation": "c"})),
        (Wire::Responses, json!({"input": [{"type": "item_reference", "id": "i"}]})),
        (
            Wire::Responses,
            json!({"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
        ),
        (Wire::Responses, json!({"service_tier": "priority"})),
        (Wire::Messages, json!({"thread": {"id": "t"}})),
        (Wire::Messages, json!({"compaction": {}})),
        (Wire::Messages, json!({"resumption": {"token": "t"}})),
        (Wire::Messages, json!({"messages": holding(json!({"type": "tool_addition"}))})),
        (Wire::Responses, json!({"multi_agent": {"enabled": true}})),
        (Wire::Responses, json!({"reasoning": {"mode": "pro"}})),
        (Wire::Responses, json!({"input": [{"id": "msg_1"}]})),
        (Wire::Chat, json!({"n": 2})),
        (Wire::Chat, json!({"model": "m:online"})),
        (Wire::Chat, json!({"model": null})),
    ] {
        let harness = Harness::with_usage(wire, tokens(10, 5)).await;
        assert_eq!(harness.call("a", &hello(wire, fields.clone())).await.0, 400, "{fields}");
        assert!(harness.sent().is_empty() && harness.reserved().is_empty());
    }
}

#[tokio::test]
async fn lookalikes_of_what_is_refused_pass() {
    let harness = Harness::with_usage(Wire::Messages, tokens(10, 5)).await;
    let call =
        json!({"type": "tool_use", "input": {"type": "file", "tools": [{"type": "web_search"}]}});
    let fields = json!({"n": 1, "service_tier": "auto", "container": null,
        "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
        "tools": [{"name": "web_search", "input_schema": {"type": "object"}}, {"type": "bash_20250124"}],
        "messages": [{"role": "assistant", "content": [call]}]});
    assert_eq!(harness.call("a", &hello(Wire::Messages, fields)).await.0, 200);
}

#[tokio::test]
async fn malformed_requests_and_other_routes_are_refused() {
    let harness = Harness::with_usage(Wire::Chat, tokens(10, 5)).await;
    let with = |body: &'static [u8]| post(Wire::Chat, body);
    for (request, status) in [
        (with(b""), 400),
        (with(b"[]"), 400),
        (with(b"{\"model\":\"\xff\"}"), 400),
        (with(br#"{"model":"m","max_tokens":1,"max_\u0074okens":99999}"#), 400),
        (post(Wire::Chat, vec![b' '; (32 << 20) + 1]), 413),
        (ModelRequest { method: "GET".into(), ..with(b"{}") }, 404),
        (ModelRequest { path: "/v1/messages/batches".into(), ..with(b"{}") }, 404),
        (ModelRequest { path: "/v1/messages/../files".into(), ..with(b"{}") }, 404),
    ] {
        let (got, body) = harness.send(request).await;
        assert_eq!(got, status, "{body}");
        assert!(
            serde_json::from_str::<serde_json::Value>(&body).unwrap()["error"]["message"]
                .is_string()
        );
    }
    assert!(harness.sent().is_empty());
}

#[tokio::test]
async fn counting_tokens_is_free_and_never_halts() {
    let harness = Harness::new(Wire::Messages, |received| {
        json_reply([200, 404][received.number], &json!({"input_tokens": 3}))
    })
    .await;
    harness.meter.set_run_cap(token_cap(0));
    for (path, status) in [("/v1/messages/count_tokens", 200), ("/v1/responses/input_tokens", 404)]
    {
        let request = ModelRequest { path: path.into(), ..post(Wire::Messages, "{}") };
        assert_eq!(harness.send(request).await, (status, r#"{"input_tokens":3}"#.into()));
    }
    assert!(harness.facts.borrow().is_empty());
}

#[tokio::test]
async fn an_unknown_field_is_named_and_can_be_allowed() {
    let harness = Harness::with_usage(Wire::Chat, tokens(10, 5)).await;
    let request = hello(Wire::Chat, json!({"mirostat": 2}));
    let (status, body) = harness.call("a", &request).await;
    assert!(
        status == 400 && body.contains("`mirostat`") && body.contains("allow_fields"),
        "{body}"
    );
    let harness = harness.with_setting("allow_fields", json!(["mirostat"]));
    assert_eq!(harness.call("a", &request).await.0, 200);
}

/// The fields and headers of the versions that `tests/outside/tools` installs, with their prompts left out.
#[tokio::test]
async fn what_the_supported_agents_send_is_forwarded() {
    let claude = json!({"system": [], "tools": [], "metadata": {"user_id": "u"}, "max_tokens": 128_000,
        "thinking": {"type": "adaptive", "display": "updates"}, "output_config": {"effort": "medium"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}});
    let codex = json!({"tool_choice": "auto", "parallel_tool_calls": false, "store": false,
        "reasoning": {"effort": "low", "context": "all_turns", "summary": "auto"},
        "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k",
        "text": {"verbosity": "low"}, "client_metadata": {"thread_id": "t"},
        "input": [{"type": "additional_tools", "id": "i", "role": "developer", "tools": []}]});
    let opencode = json!({"max_tokens": 32_000, "tools": [], "tool_choice": "auto",
        "stream_options": {"include_usage": true}});
    let codex_headers =
        ["originator", "session-id", "thread-id", "x-openai-internal-codex-responses-lite"];
    for (wire, fields, headers) in [
        (Wire::Messages, claude, &["anthropic-beta", "anthropic-workspace-id"][..]),
        (Wire::Responses, codex, &codex_headers),
        (Wire::Chat, opencode, &[]),
    ] {
        let harness = Harness::with_usage(wire, tokens(10, 5)).await;
        let mut request = post(wire, hello(wire, fields).to_string());
        request.headers = headers.iter().map(|name| (name.to_string(), "x".into())).collect();
        assert_eq!(harness.send(request).await.0, 200, "{wire:?}");
        assert!(headers.iter().all(|name| harness.sent()[0].headers.contains_key(*name)));
    }
}
