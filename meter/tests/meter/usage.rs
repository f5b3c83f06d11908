//! Answers pass unchanged, and each call settles once at what is certain.

use std::sync::Arc;

use axum::body::Body;
use futures_util::{FutureExt, StreamExt, stream};
use pleach_meter::*;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::rig::*;
use crate::wires::*;

const USED: Tokens = Tokens { input: 100, cache_read: 200, cache_write: 300, output: 40 };

#[tokio::test]
async fn answers_pass_unchanged_and_are_charged_by_bucket() {
    for wire in WIRES {
        let rig = Rig::using(wire, USED).await;
        for (stream, body) in
            [(true, events(wire, USED).concat()), (false, whole(wire, USED).to_string())]
        {
            let request = hello(wire, json!({"model": "claude-sonnet-4-6", "stream": stream}));
            assert_eq!(rig.call("a", &request).await, (200, body));
        }
        let nano_usd = Some(100 * 3000 + 200 * 300 + 300 * 3750 + 40 * 15_000);
        assert_eq!(rig.settled(), [Spend { tokens: USED, nano_usd }; 2], "{wire:?}");
    }
}

#[tokio::test]
async fn a_stream_may_come_byte_by_byte_with_any_line_ends_and_the_key_in_it() {
    for (wire, line_end) in WIRES.into_iter().zip(["\n", "\r\n", "\r"]) {
        let text = format!(": {KEY}\n\n{}", events(wire, USED).concat()).replace('\n', line_end);
        let bytes: Vec<_> = text.bytes().map(|byte| vec![byte]).collect();
        let body = move || Body::from_stream(stream::iter(bytes.clone()).map(std::io::Result::Ok));
        let rig = Rig::new(wire, move |_| sse(body())).await;
        assert_eq!(rig.call("a", &limited(wire, 99)).await, (200, text.replace(KEY, "[key]")));
        assert_eq!(rig.total().tokens, USED);
    }
}

#[tokio::test]
async fn a_call_is_settled_by_the_time_its_client_sees_the_model_stop() {
    for wire in WIRES {
        let [start, stop, rest] = events(wire, USED);
        let feed = Feed::starting_with(&start);
        let rig = Rig::fed(wire, &feed).await;
        let mut response = rig.open("a", &limited(wire, 99)).await;
        read_to(&mut response, "héllo").await;
        feed.write(&stop);
        // A whole other call gives the meter time to pass that event on too early.
        rig.call("b", &limited(wire, 99)).await;
        let seen_early = read_to(&mut response, "stop").now_or_never().is_some();
        if !seen_early {
            feed.write(&rest);
            read_to(&mut response, "stop").await;
        }
        assert_eq!(rig.total().tokens, USED + tokens(10, 5), "{wire:?}");
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_dropped_or_silent_keeps_its_reservation() {
    for wire in WIRES {
        let case = async |end: &str| {
            let feed = Feed::starting_with(&events(wire, USED)[0]);
            let idle_seconds = if end == "silent" { 1 } else { 300 };
            let rig = Rig::fed(wire, &feed).await.with_setting("idle_seconds", json!(idle_seconds));
            let mut response = rig.open("a", &limited(wire, 99)).await;
            read_to(&mut response, "héllo").await;
            if end == "dropped" {
                drop(response);
                rig.until(|rig| !rig.settled().is_empty()).await;
            } else {
                (end == "cut").then(|| feed.cut());
                assert!(read(response).await.1.ends_with("<cut>"));
            }
            let certain = if wire == Wire::Messages {
                Tokens { output: 99, ..USED }
            } else {
                rig.reserved()[0].tokens
            };
            assert_eq!(
                rig.settled(),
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
        let rig = Rig::new(wire, move |seen| match seen.number {
            0 | 1 => answer(wire, seen, Tokens::default()),
            2 => json_reply(200, &json!({"usage": {"input_tokens": -1, "prompt_tokens": "many"}})),
            _ => reply(200, &[], "<html>"),
        })
        .await;
        for stream in [true, false, true, false] {
            assert_eq!(
                rig.call("a", &hello(wire, json!({"stream": stream, "model": "gpt-6-luna"})))
                    .await
                    .0,
                200
            );
        }
        assert_eq!((rig.settled().len(), rig.settled()), (4, rig.reserved()));
    }
}

#[tokio::test]
async fn reasoning_that_shows_only_in_the_total_is_output() {
    let usage = json!({"prompt_tokens": 50, "prompt_cache_hit_tokens": 20, "completion_tokens": 5, "total_tokens": 90});
    let rig = Rig::new(Wire::Chat, move |_| json_reply(200, &json!({"usage": usage}))).await;
    rig.call("a", &limited(Wire::Chat, 99)).await;
    assert_eq!(rig.total().tokens, Tokens { cache_read: 20, ..tokens(30, 40) });
}

#[tokio::test]
async fn usage_above_the_reservation_is_charged_and_halts() {
    for (wire, used) in
        WIRES.into_iter().zip([tokens(u64::MAX, u64::MAX), tokens(9000, 1), tokens(1, 9000)])
    {
        let rig = Rig::using(wire, used).await;
        assert_eq!(rig.call("a", &limited(wire, 99)).await.0, 200);
        assert_eq!((rig.total().tokens, rig.halts()), (used, vec![Halt::Overspent]));
        assert_eq!(rig.call("b", &limited(wire, 99)).await.0, 402);
    }
}

#[tokio::test]
async fn a_call_dropped_after_sending_is_charged_in_full() {
    let rig = Rig::fed(Wire::Chat, &Feed::starting_with("")).await;
    let call = rig.start("a", &limited(Wire::Chat, 99));
    rig.until(|rig| !rig.sent().is_empty()).await;
    call.abort();
    assert!(call.await.is_err());
    assert_eq!(rig.settled(), rig.reserved());
}

#[tokio::test]
async fn nothing_happens_ahead_of_the_journal() {
    let (journal, mut entries) = mpsc::unbounded_channel();
    let rig = Rig::using(Wire::Chat, USED).await.with_options(|options| {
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
    let call = rig.start("a", &body);
    assert!(matches!(next().await.0, Fact::Reserved { call: 7, .. }));
    assert!(is_free(next().await.0));
    assert_eq!(call.await.unwrap().status, 503);

    // The caller leaves while the journal is busy.
    let call = rig.start("a", &body);
    let _busy = next().await;
    call.abort();
    assert!(is_free(next().await.0));
    assert!(rig.sent().is_empty());

    let call = rig.start("a", &body);
    next().await.1.send(()).unwrap();
    let (_, settled) = next().await;
    assert!(!call.is_finished());
    settled.send(()).unwrap();
    assert_eq!(call.await.unwrap().status, 200);

    rig.meter.set_cap("a", token_cap(1));
    let call = rig.start("a", &body);
    let (_, capped) = next().await;
    assert!(!call.is_finished());
    capped.send(()).unwrap();
    assert_eq!(call.await.unwrap().status, 402);
}
