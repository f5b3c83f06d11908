//! No account and no run spends past its cap, and none is stopped far short of it.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use pleach_meter::*;
use serde_json::json;

use crate::rig::*;
use crate::wires::*;

/// A provider with a long chat template and a model that writes up to `appetite` tokens, and the provider's own count.
async fn counting(wire: Wire, appetite: u64) -> (Rig, Arc<Mutex<Tokens>>) {
    let count = Arc::new(Mutex::new(Tokens::default()));
    let counted = count.clone();
    let rig = Rig::new(wire, move |seen| {
        let used = tokens(600 + seen.body.len() as u64 / 4, seen.limit().min(appetite));
        *counted.lock().expect("a lock") += used;
        answer(wire, seen, used)
    });
    (rig.await, count)
}

async fn talk_until_refused(rig: &Rig, account: &str) {
    let mut turns = vec![user(&"task ".repeat(600))];
    loop {
        let mut body = conversation(rig.provider.wire(), &turns);
        body["model"] = json!("claude-sonnet-4-6");
        match rig.call(account, &body).await.0 {
            200 => turns.extend([
                json!({"role": "assistant", "content": "again"}),
                user(&"log ".repeat(30)),
            ]),
            status => return assert_eq!(status, 402),
        }
    }
}

#[tokio::test]
async fn a_model_that_never_stops_uses_most_of_its_cap_and_no_more() {
    for wire in WIRES {
        for (cap, appetite) in [(20_000, 30), (50_000, 30), (20_000, u64::MAX), (50_000, 3000)] {
            let (rig, count) = counting(wire, appetite).await;
            rig.meter.set_cap("a", token_cap(cap));
            talk_until_refused(&rig, "a").await;
            let count = *count.lock().unwrap();
            assert!(
                (cap * 8 / 10..=cap).contains(&count.total()),
                "{wire:?}: {count:?} under {cap}"
            );
            assert_eq!(
                (rig.total().tokens, rig.limits(), rig.halts()),
                (count, vec![Limit::WorkerTokens], vec![])
            );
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
            let (rig, count) = counting(wire, 5000).await;
            rig.meter.set_run_cap(cap);
            join_all(
                ["a", "b", "c", "d", "e", "f", "g", "h"]
                    .map(|account| talk_until_refused(&rig, account)),
            )
            .await;
            let count = *count.lock().unwrap();
            let share = match limit {
                Limit::RunTokens => count.total() as f64 / 100_000.0,
                _ => (count.input * 3 + count.output * 15) as f64 / 1e6,
            };
            assert!((0.9..=1.0).contains(&share), "{wire:?} {limit:?}: {share}");
            assert_eq!((rig.limits(), rig.reserved().len()), (vec![limit; 8], rig.settled().len()));
        }
    }
}

#[tokio::test]
async fn a_capped_call_gets_402_until_the_cap_is_raised() {
    let wire = Wire::Chat;
    let earlier = Spend { tokens: tokens(98_000, 0), nano_usd: None };
    let rig = Rig::using(wire, tokens(10, 5)).await.with_options(|options| {
        options.spent.insert("a".into(), earlier);
    });
    rig.meter.set_cap("a", token_cap(100_000));
    let response = rig.open("a", &limited(wire, 2000)).await;
    assert!(response.headers.contains(&("x-should-retry".into(), "false".into())));
    let (status, body) = read(response).await;
    assert_eq!(status, 402);
    assert!(body.starts_with(
        r#"{"type":"error","error":{"type":"budget_exhausted","code":"budget_exhausted""#
    ));
    assert!(rig.sent().is_empty());

    assert_eq!(
        rig.call("a", &limited(wire, 500)).await.0,
        200,
        "a small limit of the client's own fits"
    );
    rig.meter.set_cap("a", token_cap(200_000));
    assert_eq!(rig.call("a", &limited(wire, 2000)).await.0, 200);
    rig.meter.set_run_cap(token_cap(98_500));
    assert_eq!(rig.call("b", &limited(wire, 2000)).await.0, 402);
    assert_eq!(rig.limits(), [Limit::WorkerTokens, Limit::RunTokens]);
}

#[tokio::test]
async fn a_dollar_cap_needs_a_price_for_each_model_that_is_named() {
    let rig = Rig::using(Wire::Chat, tokens(10, 5)).await;
    rig.meter.set_cap("a", Cap { tokens: None, usd: Some(0.01) });
    let call = async |model| rig.call("a", &hello(Wire::Chat, json!({"model": model}))).await;
    let (status, body) = call("m").await;
    assert!(status == 400 && body.contains("[prices."));
    assert_eq!((call("gpt-6-luna").await.0, call("gpt-6.3-astra").await.0), (200, 402));
    assert_eq!(rig.limits(), [Limit::WorkerUsd]);
}

#[tokio::test]
async fn cache_reads_are_discounted_when_settled_but_not_when_reserved() {
    let wire = Wire::Messages;
    let used = Tokens { cache_read: 10_000, ..tokens(0, 0) };
    let rig = Rig::using(wire, Tokens { output: 1, ..used })
        .await
        .with_options(|options| options.cache_read_weight = 0.1);
    rig.meter.set_cap("a", token_cap(20_000));
    let body = conversation(wire, &[user(&"x".repeat(10_000))]);
    while rig.call("a", &body).await.0 == 200 {}
    // After nine calls 9,009 are spent, and a cache miss with 1,024 tokens of output no longer fits.
    assert_eq!(weighted(rig.total().tokens, 0.1), 9009);
}

#[tokio::test]
async fn calls_kept_out_by_open_reservations_wait_their_turn() {
    let wire = Wire::Chat;
    let [start, stop, rest] = events(wire, tokens(10, 5));
    let feed = Feed::starting_with(&start);
    let rig = Rig::fed(wire, &feed).await;
    rig.meter.set_run_cap(token_cap(20_000));
    let _open = rig.open("a", &limited(wire, 10_000)).await;
    let [gone, large, small] =
        [("b", 14_000), ("c", 15_000), ("d", 100)].map(|(a, n)| rig.start(a, &limited(wire, n)));
    tokio::task::yield_now().await;
    assert_eq!(rig.reserved().len(), 1, "the small call would fit, but came last");

    gone.abort();
    feed.write(&(stop + &rest));
    assert_eq!((large.await.unwrap().status, small.await.unwrap().status), (200, 200));
    let outputs: Vec<_> = rig.reserved().iter().map(|bound| bound.tokens.output).collect();
    assert_eq!((outputs, rig.limits()), (vec![10_000, 15_000, 100], vec![]));
}

#[tokio::test]
async fn a_wait_on_its_own_cap_holds_up_no_other_account_and_ends_when_that_is_raised() {
    let wire = Wire::Chat;
    let rig = Rig::fed(wire, &Feed::starting_with(&events(wire, tokens(10, 5))[0])).await;
    rig.meter.set_cap("a", token_cap(20_000));
    let _open = rig.open("a", &limited(wire, 10_000)).await;
    let second = rig.start("a", &limited(wire, 10_000));
    assert_eq!(rig.call("b", &limited(wire, 10_000)).await.0, 200);
    assert_eq!(rig.reserved().len(), 2);
    rig.meter.set_cap("a", token_cap(40_000));
    assert_eq!(second.await.unwrap().status, 200);
}
