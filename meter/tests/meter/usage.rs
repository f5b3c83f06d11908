//! Answers pass unchanged, and each call is settled once, with the counts that are final.

use std::sync::Arc;

use axum::body::Body;
use futures_util::{FutureExt, StreamExt, stream};
use pleach_meter::*;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::harness::*;
use crate::wires::*;

const USED: Tokens = Tokens { input: 100, cache_read: 200, cache_write: 300, output: 40 };

#[tokio::test]
async fn answers_pass_unchanged_and_are_charged_by_bucket() {
    for wire in WIRES {
        let harness = Harness::with_usage(wire, USED).await;
        for (stream, body) in
            [(true, events(wire, USED).concat()), (false, unstreamed_body(wire, USED).to_string())]
        {
            let request = hello(wire, json!({"model": "claude-sonnet-4-6", "stream": stream}));
            assert_eq!(harness.call("a", &request).await, (200, body));
        }
        let nano_usd = Some(100 * 3000 + 200 * 300 + 300 * 3750 + 40 * 15_000);
        assert_eq!(harness.settled(), [Spend { tokens: USED, nano_usd }; 2], "{wire:?}");
    }
}

#[tokio::test]
async fn a_stream_may_come_byte_by_byte_with_any_line_ends_and_the_key_in_it() {
    for (wire, line_end) in WIRES.into_iter().zip(["\n", "\r\n", "\r"]) {
        let text = format!(": {KEY}\n\n{}", events(wire, USED).concat()).replace('\n', line_end);
        let bytes: Vec<_> = text.bytes().map(|byte| vec![byte]).collect();
        let body = move || Body::from_stream(stream::iter(bytes.clone()).map(std::io::Result::Ok));
        let harness = Harness::new(wire, move |_| sse(body())).await;
        assert_eq!(
            harness.call("a", &with_limit(wire, 99)).await,
            (200, text.replace(KEY, "[key]"))
        );
        assert_eq!(harness.total().tokens, USED);
    }
}

#[tokio::test]
async fn a_call_is_settled_by_the_time_its_client_sees_the_model_stop() {
    for wire in WIRES {
        let [start, stop, rest] = events(wire, USED);
        let upstream = ManualStream::starting_with(&start);
        let harness = Harness::with_first_stream(wire, &upstream).await;
        let mut response = harness.open("a", &with_limit(wire, 99)).await;
        read_until(&mut response, "héllo").await;
        upstream.write(&stop);
        // A whole other call gives the meter time to pass that event on too early.
        harness.call("b", &with_limit(wire, 99)).await;
        let seen_early = read_until(&mut response, "stop").now_or_never().is_some();
        if !seen_early {
            upstream.write(&rest);
            read_until(&mut response, "stop").await;
        }
        assert_eq!(harness.total().tokens, USED + tokens(10, 5), "{wire:?}");
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_dropped_or_silent_keeps_its_reservation() {
    for wire in WIRES {
        let case = async |end: &str| {
            let upstream = ManualStream::starting_with(&events(wire, USED)[0]);
            let idle_seconds = if end == "silent" { 1 } else { 300 };
            let harness = Harness::with_first_stream(wire, &upstream)
                .await
                .with_setting("idle_seconds", json!(idle_seconds));
            let mut response = harness.open("a", &with_limit(wire, 99)).await;
            read_until(&mut response, "héllo").await;
            if end == "dropped" {
                drop(response);
                harness.wait_until(|harness| !harness.settled().is_empty()).await;
            } else {
                if end == "cut" {
                    upstream.cut();
                }
                assert!(read(response).await.1.ends_with("<cut>"));
            }
            let certain = if wire == Wire::Messages {
                Tokens { output: 99, ..USED }
            } else {
                harness.reserved()[0].tokens
            };
            assert_eq!(
                harness.settled(),
                [Spend { tokens: certain, nano_usd: None }],
                "{wire:?} {end}"
            );
        };
        tokio::join!(case("cut"), case("dropped"), case("silent"));
    }
}

#[tokio::test]
async fn missing_or_zero_usage_is_charged_in_full() {
    for wire in WIRES {
        let harness = Harness::new(wire, move |received| match received.number {
            0 | 1 => answer(wire, received, Tokens::default()),
            2 => json_reply(200, &json!({"usage": {"input_tokens": -1, "prompt_tokens": "many"}})),
            _ => reply(200, &[], "<html>"),
        })
        .await;
        for stream in [true, false, true, false] {
            assert_eq!(
                harness
                    .call("a", &hello(wire, json!({"stream": stream, "model": "gpt-6-luna"})))
                    .await
                    .0,
                200
            );
        }
        assert_eq!(harness.settled().len(), 4);
        assert_eq!(harness.settled(), harness.reserved());
    }
}

#[tokio::test]
async fn reasoning_that_shows_only_in_the_total_is_output() {
    let usage = json!({"prompt_tokens": 50, "prompt_cache_hit_tokens": 20, "completion_tokens": 5, "total_tokens": 90});
    let harness =
        Harness::new(Wire::Chat, move |_| json_reply(200, &json!({"usage": usage}))).await;
    harness.call("a", &with_limit(Wire::Chat, 99)).await;
    assert_eq!(harness.total().tokens, Tokens { cache_read: 20, ..tokens(30, 40) });
}

#[tokio::test]
async fn usage_above_the_reservation_is_charged_and_halts() {
    for (wire, used) in
        WIRES.into_iter().zip([tokens(u64::MAX, u64::MAX), tokens(9000, 1), tokens(1, 9000)])
    {
        let harness = Harness::with_usage(wire, used).await;
        assert_eq!(harness.call("a", &with_limit(wire, 99)).await.0, 200);
        assert_eq!(harness.total().tokens, used);
        assert_eq!(harness.halts(), vec![Halt::Overspent]);
        assert_eq!(harness.call("b", &with_limit(wire, 99)).await.0, 402);
    }
}

#[tokio::test]
async fn a_call_dropped_after_sending_is_charged_in_full() {
    let harness = Harness::with_first_stream(Wire::Chat, &ManualStream::starting_with("")).await;
    let call = harness.start("a", &with_limit(Wire::Chat, 99));
    harness.wait_until(|harness| !harness.sent().is_empty()).await;
    call.abort();
    assert!(call.await.is_err());
    assert_eq!(harness.settled(), harness.reserved());
}

#[tokio::test]
async fn nothing_happens_ahead_of_the_journal() {
    let (journal, mut entries) = mpsc::unbounded_channel();
    let harness = Harness::with_usage(Wire::Chat, USED).await.with_options(|options| {
        options.first_call = 7;
        options.book = Arc::new(move |fact| {
            let (stored, receiver) = oneshot::channel();
            _ = journal.send((fact, stored));
            receiver
        });
    });
    let mut next = async || entries.recv().await.unwrap();
    let is_free = |fact| matches!(fact, Fact::Settled { spend, .. } if spend == Spend::default());
    let body = hello(Wire::Chat, json!({"stream": false}));

    // The journal fails.
    let call = harness.start("a", &body);
    assert!(matches!(next().await.0, Fact::Reserved { call: 7, .. }));
    assert!(is_free(next().await.0));
    assert_eq!(call.await.unwrap().status, 503);

    // The caller leaves while the journal is busy.
    let call = harness.start("a", &body);
    let _busy = next().await;
    call.abort();
    assert!(is_free(next().await.0));
    assert!(harness.sent().is_empty());

    let call = harness.start("a", &body);
    next().await.1.send(()).unwrap();
    let (_, settled) = next().await;
    assert!(!call.is_finished());
    settled.send(()).unwrap();
    assert_eq!(call.await.unwrap().status, 200);

    harness.meter.set_cap("a", token_cap(1));
    let call = harness.start("a", &body);
    let (_, capped) = next().await;
    assert!(!call.is_finished());
    capped.send(()).unwrap();
    assert_eq!(call.await.unwrap().status, 402);
}
