//! The bound on a call's input: never too low, and tight for a conversation that goes on.

use pleach_meter::*;
use serde_json::{Value, json};

use crate::harness::*;
use crate::wires::*;

/// The input that is reserved for this request.
async fn reserved_input(harness: &Harness, body: &Value) -> u64 {
    assert_eq!(harness.call("a", body).await.0, 200);
    harness.reserved().last().expect("a reservation").tokens.input
}

fn long(topic: &str) -> String {
    topic.repeat(20_000)
}

#[tokio::test]
async fn a_prefix_is_known_through_cache_marks_spelling_and_other_conversations() {
    let wire = Wire::Messages;
    let harness = Harness::with_usage(wire, tokens(50, 5)).await;
    let marked = json!({"content": [{"type": "text", "text": long("a"), "cache_control": {}}], "role": "user"});
    assert!(reserved_input(&harness, &conversation(wire, &[marked])).await > 21_000);
    let mut subagent = vec![user("look around")];
    for _ in 0..40 {
        reserved_input(&harness, &conversation(wire, &subagent)).await;
        subagent.push(user("more"));
    }
    let next = conversation(wire, &[user(&long("a")), user("go on")]);
    assert!((85..200).contains(&reserved_input(&harness, &next).await));

    harness.meter.forget("a");
    assert!(reserved_input(&harness, &next).await > 21_000);
}

#[tokio::test]
async fn what_changed_is_bounded_by_its_size() {
    let wire = Wire::Chat;
    let first = || conversation(wire, &[user(&long("a")), user("go on")]);
    for (field, value, range) in [
        ("model", json!("other"), 21_000..22_000),
        ("messages", json!([user(&long("b")), user("go on")]), 21_000..22_000),
        (
            "tools",
            json!([{"type": "function", "function": {"name": "t".repeat(3000)}}]),
            4000..5000,
        ),
        ("max_tokens", json!(5000), 50..200),
    ] {
        let harness = Harness::with_usage(wire, tokens(50, 5)).await;
        reserved_input(&harness, &first()).await;
        let mut second = first();
        second[field] = value;
        assert!(range.contains(&reserved_input(&harness, &second).await), "{field}");
    }
}

#[tokio::test]
async fn replayed_reasoning_may_cost_as_much_as_was_written() {
    for (wire, reply) in WIRES.into_iter().zip([
        json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "s"}]}),
        json!({"type": "reasoning", "encrypted_content": "e"}),
        json!({"role": "assistant", "reasoning_details": [{"data": "e"}]}),
    ]) {
        let harness = Harness::with_usage(wire, tokens(50, 9000)).await;
        reserved_input(&harness, &conversation(wire, &[user("think")])).await;
        let next = conversation(wire, &[user("think"), reply, user("go on")]);
        assert!((9050..9400).contains(&reserved_input(&harness, &next).await), "{wire:?}");
        harness.meter.forget("a");
        assert!(reserved_input(&harness, &next).await > 18_000);
    }
}

#[tokio::test]
async fn images_and_files_get_allowances_whatever_their_size() {
    let wire = Wire::Messages;
    let harness = Harness::with_usage(wire, tokens(50, 5)).await;
    for (block, allowance) in [
        (json!({"type": "image", "source": {"type": "url"}}), 36_000),
        (json!({"type": "image", "source": {"type": "base64", "data": long("png")}}), 36_000),
        (json!({"type": "document", "source": {"type": "base64", "data": "pdf"}}), 200_000),
    ] {
        let body =
            hello(wire, json!({"model": "claude-haiku-4-5", "messages": [{"content": [block]}]}));
        assert!((allowance..allowance + 1200).contains(&reserved_input(&harness, &body).await));
    }
}

#[tokio::test]
async fn dollars_are_reserved_at_the_worst_rate_and_settled_at_the_true_one() {
    let wire = Wire::Responses;
    let used = Tokens { cache_write: 100, ..tokens(0, 10) };
    for (fields, reserved_rates, cost) in [
        (json!({}), (1250, 5000), 100 * 1250 + 10 * 5000),
        (json!({"prompt_cache_options": {"ttl": "12h"}}), (2500, 5000), 100 * 2500 + 10 * 5000),
        (json!({"input": "x".repeat(272_000)}), (2500, 7500), 100 * 1250 + 10 * 5000),
    ] {
        let harness = Harness::with_usage(wire, used).await;
        let mut body = hello(wire, fields);
        body["model"] = json!("gpt-6.1-terra");
        let input = reserved_input(&harness, &body).await;
        assert_eq!(
            harness.reserved()[0].nano_usd,
            Some(2 * (input * reserved_rates.0 + 32_000 * reserved_rates.1)),
            "the project may be set to the priority tier"
        );
        assert_eq!(harness.total().nano_usd, Some(cost));
    }
}
