//! Provider errors: which are retried, which halt, and which go to the client.

use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use pleach_meter::*;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpSocket};

use crate::harness::*;
use crate::wires::*;

fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("a time after 1970").as_millis() as u64
}

/// A port of our own on which nobody listens yet.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().expect("a socket");
    socket.set_reuseaddr(true).expect("an option");
    socket.bind(([127, 0, 0, 1], 0).into()).expect("a free port");
    let address = socket.local_addr().expect("an address").to_string();
    (socket, address)
}

#[tokio::test]
async fn transient_errors_are_retried_at_no_charge() {
    let errors: [fn() -> Reply; 6] = [
        || reply(429, &[("retry-after-ms", "10")], "slow down"),
        || reply(529, &[("retry-after", "0")], "overloaded"),
        || reply(502, &[("retry-after", "1e99")], "<html>"),
        || reply(400, &[("x-should-retry", "true")], ""),
        || json_reply(200, &json!({"error": {"code": 429, "message": "busy"}})),
        || {
            sse(": wait\n\n".to_owned()
                + &event(json!({"type": "error", "error": {"type": "overloaded_error"}})))
        },
    ];
    let cases = WIRES.into_iter().flat_map(|wire| errors.map(|error| (wire, error)));
    join_all(cases.map(async |(wire, error)| {
        let script = move |received: &ReceivedRequest| {
            if received.number == 0 { error() } else { answer(wire, received, tokens(10, 5)) }
        };
        let harness = Harness::new(wire, script).await;
        assert_eq!(
            harness.call("a", &with_limit(wire, 99)).await,
            (200, events(wire, tokens(10, 5)).concat())
        );
        assert_eq!(harness.settled()[0], Spend::default());
        assert_eq!(harness.total().tokens, tokens(10, 5));
        assert_eq!(harness.back_offs().len(), 1);
    }))
    .await;
}

#[tokio::test]
async fn a_known_reset_is_waited_for_by_every_account_with_nothing_reserved() {
    const HOUR_MS: u64 = 3_600_000;
    let errors: [fn() -> Reply; 4] = [
        || reply(429, &[("retry-after", "18000")], ""),
        || {
            let reset = SystemTime::now() + std::time::Duration::from_millis(5 * HOUR_MS);
            reply(429, &[("retry-after", &httpdate::fmt_http_date(reset))], "")
        },
        || {
            json_reply(
                429,
                &json!({"error": {"type": "usage_limit_reached", "resets_in_seconds": 18_000}}),
            )
        },
        || {
            reply(
                429,
                &[("x-ratelimit-reset", &(now_ms() + 5 * HOUR_MS).to_string())],
                "free-models-per-day",
            )
        },
    ];
    for error in errors {
        let harness = Harness::new(Wire::Chat, move |_| error()).await;
        let _first = harness.start("a", &with_limit(Wire::Chat, 99));
        harness.wait_until(|harness| !harness.settled().is_empty()).await;
        let second = harness.start("b", &with_limit(Wire::Chat, 99));
        tokio::task::yield_now().await;
        assert!((4 * HOUR_MS..6 * HOUR_MS).contains(&(harness.back_offs()[0] - now_ms())));
        assert_eq!(harness.reserved().len(), 1);
        assert_eq!(harness.total(), Spend::default());
        assert!(!second.is_finished());
    }
}

#[tokio::test]
async fn permanent_errors_halt_once_and_never_show_the_key() {
    let error = |error: Value| json!({"type": "error", "error": error});
    let saying = |message: &str| error(json!({"message": message}));
    for (status, body, halt) in [
        (401, saying(&format!("Incorrect API key provided:\n{KEY}")), Halt::BadKey),
        (400, json!([saying("API key not valid")]), Halt::BadKey),
        (402, error(json!({"type": "billing_error"})), Halt::NoCredit),
        (400, saying("Your credit balance is too low"), Halt::NoCredit),
        (400, saying("You have reached your specified API usage limits"), Halt::NoCredit),
        (
            429,
            error(
                json!({"message": "", "details": {"error_code": "enforced_spend_limit_reached"}}),
            ),
            Halt::NoCredit,
        ),
        (
            429,
            error(json!({"message": "You exceeded your quota", "type": "insufficient_quota"})),
            Halt::NoCredit,
        ),
        (200, error(json!({"code": 402, "message": KEY})), Halt::NoCredit),
        (429, saying("5-hour usage limit reached"), Halt::Quota),
        (404, error(json!({"type": "not_found_error", "message": "model: m"})), Halt::UnknownModel),
        (400, saying("m is not a valid model ID"), Halt::UnknownModel),
        (404, json!({"detail": "Not Found"}), Halt::Unreachable),
    ] {
        for wire in WIRES {
            let body = body.clone();
            let harness = Harness::new(wire, move |_| json_reply(status, &body)).await;
            let request = with_limit(wire, 99);
            let (first, second) =
                tokio::join!(harness.call("a", &request), harness.call("b", &request));
            let sent = harness.sent().len();
            assert_eq!(first.0, 402);
            assert_eq!(&second, &first);
            assert_eq!(&harness.call("c", &request).await, &first);
            assert_eq!(harness.halts(), vec![halt]);
            assert_eq!(harness.sent().len(), sent);
            assert_eq!(harness.total(), Spend::default());
            let told = format!("{first:?} {:?}", harness.facts.borrow());
            assert!(!told.contains(KEY) && !told.contains("\\n"), "{told}");
        }
    }
}

#[tokio::test]
async fn an_error_in_the_middle_of_a_stream_is_passed_on_and_can_halt() {
    let text = events(Wire::Chat, tokens(10, 5))[0].clone()
        + &event(json!({"error": {"code": 402, "message": KEY}}));
    let scrubbed = text.replace(KEY, "[key]");
    let harness = Harness::new(Wire::Chat, move |_| sse(text.clone())).await;
    assert_eq!(harness.call("a", &with_limit(Wire::Chat, 99)).await, (200, scrubbed));
    assert_eq!(harness.halts(), vec![Halt::NoCredit]);
    assert_eq!(harness.settled(), harness.reserved());
}

#[tokio::test]
async fn errors_of_the_request_pass_unchanged_at_no_charge() {
    for (status, header, body) in [
        (
            400,
            "x-none",
            r#"{"error": {"type": "exceed_context_size_error", "message": "too long for this model"}}"#,
        ),
        (413, "x-none", "too large"),
        (500, "x-should-retry", "broken"),
    ] {
        let harness =
            Harness::new(Wire::Chat, move |_| reply(status, &[(header, "false")], body)).await;
        assert_eq!(harness.call("a", &with_limit(Wire::Chat, 99)).await, (status, body.into()));
        assert_eq!(harness.settled(), vec![Spend::default()]);
        assert_eq!(harness.halts(), vec![]);
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let harness = Harness::new(Wire::Chat, |_| reply(307, &[("location", "/elsewhere")], "")).await;
    assert_eq!(harness.call("a", &with_limit(Wire::Chat, 99)).await.0, 402);
    assert_eq!(harness.sent().len(), 1);
    assert_eq!(harness.halts(), vec![Halt::Unreachable]);
}

#[tokio::test]
async fn a_provider_that_never_answered_halts_after_three_tries() {
    let (_socket, address) = closed_port();
    let harness = Harness::at_address(Wire::Chat, &address);
    let (status, body) = harness.call("a", &with_limit(Wire::Chat, 99)).await;
    assert!(status == 402 && body.contains(&address), "{body}");
    assert_eq!(harness.halts(), vec![Halt::Unreachable]);
    assert_eq!(harness.settled(), vec![Spend::default(); 3]);
}

#[tokio::test]
async fn a_provider_that_answered_before_is_waited_for() {
    let wire = Wire::Chat;
    let (socket, address) = closed_port();
    let harness = Harness::at_address(wire, &address);
    let listener = socket.listen(1).unwrap();
    let answer_once = async move {
        let (mut connection, _) = listener.accept().await.unwrap();
        connection.read_u8().await.unwrap();
        connection
            .try_write(b"HTTP/1.1 400 No\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
            .unwrap();
        connection
    };
    let request = with_limit(wire, 99);
    let (_connection, _) = tokio::join!(answer_once, harness.call("a", &request));

    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address.parse().unwrap()).unwrap();
    let call = harness.start("a", &request);
    harness.wait_until(|harness| harness.settled().len() == 4).await;
    harness.serve(socket.listen(1).unwrap(), move |received| answer(wire, received, tokens(10, 5)));
    assert_eq!(read(call.await.unwrap()).await.0, 200);
    assert_eq!(harness.total().tokens, tokens(10, 5));
}

#[tokio::test]
async fn a_provider_that_keeps_failing_halts_after_its_retry_time() {
    join_all([(503, Halt::Unreachable), (429, Halt::Quota)].map(async |(status, halt)| {
        let harness = Harness::new(Wire::Chat, move |_| reply(status, &[], ""))
            .await
            .with_setting("retry_seconds", json!(1));
        assert_eq!(harness.call("a", &with_limit(Wire::Chat, 99)).await.0, 402);
        assert_eq!(harness.halts(), vec![halt]);
        assert_eq!(harness.sent().len(), 3);
        assert_eq!(harness.total(), Spend::default());
    }))
    .await;
}

#[tokio::test]
async fn a_request_that_alone_breaks_the_server_gets_its_error() {
    let wire = Wire::Chat;
    let harness = Harness::new(wire, move |received| match received.limit() {
        13 => reply(500, &[("retry-after", "0")], "can't parse"),
        _ => answer(wire, received, tokens(10, 5)),
    })
    .await;
    let bad = with_limit(wire, 13);
    let good = with_limit(wire, 99);
    let bad = harness.start("a", &bad);
    harness.wait_until(|harness| !harness.settled().is_empty()).await;
    let good = harness.call("b", &good).await;
    let bad = read(bad.await.unwrap()).await;
    assert_eq!(bad, (500, "can't parse".into()));
    assert_eq!(good.0, 200);
    assert_eq!(harness.halts(), vec![]);
}

#[tokio::test]
async fn a_call_whose_answer_is_lost_is_charged_in_full_and_tried_three_times() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let harness = Harness::at_address(Wire::Chat, &listener.local_addr().unwrap().to_string());
    tokio::spawn(async move {
        while let Ok((mut connection, _)) = listener.accept().await {
            _ = connection.read_u8().await;
        }
    });
    assert_eq!(harness.call("a", &with_limit(Wire::Chat, 99)).await.0, 402);
    assert_eq!(harness.settled().len(), 3);
    assert_eq!(harness.settled(), harness.reserved());
}

#[tokio::test]
async fn a_delay_in_the_message_of_a_streams_error_is_waited_for() {
    let error = json!({"code": "rate_limit_exceeded", "message": "Please try again in 1m4.2s. See the docs."});
    let text = event(json!({"type": "response.created", "response": {}}))
        + &event(json!({"type": "response.failed", "response": {"error": error}}));
    let harness = Harness::new(Wire::Responses, move |_| sse(text.clone())).await;
    let _call = harness.start("a", &with_limit(Wire::Responses, 99));
    harness.wait_until(|harness| !harness.settled().is_empty()).await;
    assert!((50_000..65_000).contains(&(harness.back_offs()[0] - now_ms())));
    assert_eq!(harness.total(), Spend::default());
}

#[tokio::test]
async fn after_a_charged_failure_one_call_at_a_time_tries_the_provider() {
    let wire = Wire::Chat;
    let start = events(wire, tokens(10, 5))[0].clone();
    let harness = Harness::new(wire, move |_| sse(start.clone())).await;
    harness.call("a", &with_limit(wire, 99)).await;
    let request = with_limit(wire, 99);
    join_all(["b", "c"].map(|account| harness.call(account, &request))).await;
    // Calls that fail together would share one back-off.
    assert_eq!(harness.back_offs().len(), 3);
}
