//! No account and no run exceeds its cap, and none is stopped far short of it.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use pleach_meter::*;
use serde_json::json;

use crate::harness::*;
use crate::wires::*;

/// Starts a provider with a long chat template and a model that writes up to `max_written` tokens.
/// Also returns the total of the tokens that the provider has counted.
async fn counting_provider(wire: Wire, max_written: u64) -> (Harness, Arc<Mutex<Tokens>>) {
    let count = Arc::new(Mutex::new(Tokens::default()));
    let counted = count.clone();
    let harness = Harness::new(wire, move |received| {
        let used = tokens(600 + received.body.len() as u64 / 4, received.limit().min(max_written));
        *counted.lock().expect("a lock") += used;
        answer(wire, received, used)
    });
    (harness.await, count)
}

async fn talk_until_refused(harness: &Harness, account: &str) {
    let mut turns = vec![user(&"task ".repeat(600))];
    loop {
        let mut body = conversation(harness.provider.wire(), &turns);
        body["model"] = json!("claude-sonnet-4-6");
        let (status, _) = harness.call(account, &body).await;
        if status != 200 {
            assert_eq!(status, 402);
            return;
        }
        turns.push(json!({"role": "assistant", "content": "again"}));
        turns.push(user(&"log ".repeat(30)));
    }
}

#[tokio::test]
async fn a_model_that_never_stops_uses_most_of_its_cap_and_no_more() {
    for wire in WIRES {
        for (cap, max_written) in [(20_000, 30), (50_000, 30), (20_000, u64::MAX), (50_000, 3000)] {
            let (harness, count) = counting_provider(wire, max_written).await;
            harness.meter.set_cap("a", token_cap(cap));
            talk_until_refused(&harness, "a").await;
            let count = *count.lock().unwrap();
            assert!(
                (cap * 8 / 10..=cap).contains(&count.total()),
                "{wire:?}: {count:?} under {cap}"
            );
            assert_eq!(harness.total().tokens, count);
            assert_eq!(harness.capped_limits(), vec![Limit::WorkerTokens]);
            assert_eq!(harness.halts(), vec![]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_accounts_racing_near_the_run_cap_stay_under_it() {
    for wire in WIRES {
        for (cap, limit) in [
            (token_cap(100_000), Limit::RunTokens),
            (Cap { tokens: None, usd: Some(1.0) }, Limit::RunUsd),
        ] {
            let (harness, count) = counting_provider(wire, 5000).await;
            harness.meter.set_run_cap(cap);
            join_all(
                ["a", "b", "c", "d", "e", "f", "g", "h"]
                    .map(|account| talk_until_refused(&harness, account)),
            )
            .await;
            let count = *count.lock().unwrap();
            let share = match limit {
                Limit::RunTokens => count.total() as f64 / 100_000.0,
                _ => (count.input * 3 + count.output * 15) as f64 / 1e6,
            };
            assert!((0.9..=1.0).contains(&share), "{wire:?} {limit:?}: {share}");
            assert_eq!(harness.capped_limits(), vec![limit; 8]);
            assert_eq!(harness.reserved().len(), harness.settled().len());
        }
    }
}

#[tokio::test]
async fn a_capped_call_gets_402_until_the_cap_is_raised() {
    let wire = Wire::Chat;
    let earlier = Spend { tokens: tokens(98_000, 0), nano_usd: None };
    let harness = Harness::with_usage(wire, tokens(10, 5)).await.with_options(|options| {
        options.spent.insert("a".into(), earlier);
    });
    harness.meter.set_cap("a", token_cap(100_000));
    let response = harness.open("a", &with_limit(wire, 2000)).await;
    assert!(response.headers.contains(&("x-should-retry".into(), "false".into())));
    let (status, body) = read(response).await;
    assert_eq!(status, 402);
    assert!(body.starts_with(
        r#"{"type":"error","error":{"type":"budget_exhausted","code":"budget_exhausted""#
    ));
    assert!(harness.sent().is_empty());

    assert_eq!(
        harness.call("a", &with_limit(wire, 500)).await.0,
        200,
        "a small limit of the client's own fits"
    );
    harness.meter.set_cap("a", token_cap(200_000));
    assert_eq!(harness.call("a", &with_limit(wire, 2000)).await.0, 200);
    harness.meter.set_run_cap(token_cap(98_500));
    assert_eq!(harness.call("b", &with_limit(wire, 2000)).await.0, 402);
    assert_eq!(harness.capped_limits(), [Limit::WorkerTokens, Limit::RunTokens]);
}

#[tokio::test]
async fn a_dollar_cap_needs_a_price_for_each_model_that_is_named() {
    let harness = Harness::with_usage(Wire::Chat, tokens(10, 5)).await;
    harness.meter.set_cap("a", Cap { tokens: None, usd: Some(0.01) });
    let call = async |model| harness.call("a", &hello(Wire::Chat, json!({"model": model}))).await;
    let (status, body) = call("m").await;
    assert!(status == 400 && body.contains("[prices."));
    assert_eq!(call("gpt-6-luna").await.0, 200);
    assert_eq!(call("gpt-6.3-astra").await.0, 402);
    assert_eq!(harness.capped_limits(), [Limit::WorkerUsd]);
}

#[tokio::test]
async fn cache_reads_are_discounted_when_settled_but_not_when_reserved() {
    let wire = Wire::Messages;
    let used = Tokens { cache_read: 10_000, ..tokens(0, 0) };
    let harness = Harness::with_usage(wire, Tokens { output: 1, ..used })
        .await
        .with_options(|options| options.cache_read_weight = 0.1);
    harness.meter.set_cap("a", token_cap(20_000));
    let body = conversation(wire, &[user(&"x".repeat(10_000))]);
    while harness.call("a", &body).await.0 == 200 {}
    // After nine calls 9,009 are spent, and a cache miss with 1,024 tokens of output no longer fits.
    assert_eq!(weighted(harness.total().tokens, 0.1), 9009);
}

#[tokio::test]
async fn calls_kept_out_by_open_reservations_wait_their_turn() {
    let wire = Wire::Chat;
    let [start, stop, rest] = events(wire, tokens(10, 5));
    let upstream = ManualStream::starting_with(&start);
    let harness = Harness::with_first_stream(wire, &upstream).await;
    harness.meter.set_run_cap(token_cap(20_000));
    let _open = harness.open("a", &with_limit(wire, 10_000)).await;
    let [gone, large, small] = [("b", 14_000), ("c", 15_000), ("d", 100)]
        .map(|(account, limit)| harness.start(account, &with_limit(wire, limit)));
    tokio::task::yield_now().await;
    assert_eq!(harness.reserved().len(), 1, "the small call would fit, but came last");

    gone.abort();
    upstream.write(&(stop + &rest));
    assert_eq!(large.await.unwrap().status, 200);
    assert_eq!(small.await.unwrap().status, 200);
    let outputs: Vec<_> = harness.reserved().iter().map(|bound| bound.tokens.output).collect();
    assert_eq!(outputs, vec![10_000, 15_000, 100]);
    assert_eq!(harness.capped_limits(), vec![]);
}

#[tokio::test]
async fn a_wait_on_its_own_cap_holds_up_no_other_account_and_ends_when_that_is_raised() {
    let wire = Wire::Chat;
    let harness = Harness::with_first_stream(
        wire,
        &ManualStream::starting_with(&events(wire, tokens(10, 5))[0]),
    )
    .await;
    harness.meter.set_cap("a", token_cap(20_000));
    let _open = harness.open("a", &with_limit(wire, 10_000)).await;
    let second = harness.start("a", &with_limit(wire, 10_000));
    assert_eq!(harness.call("b", &with_limit(wire, 10_000)).await.0, 200);
    assert_eq!(harness.reserved().len(), 2);
    harness.meter.set_cap("a", token_cap(40_000));
    assert_eq!(second.await.unwrap().status, 200);
}
