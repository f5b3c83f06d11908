//! Token counts, caching, and how each wire reports them.

use pleach_demo::{Reply, Server, Usage, Wire};
use serde_json::{Value, json};

use crate::client::{Client, WIRES};

fn server_that_calls_ls() -> Server {
    Server::start(|_| Reply::bash("ls")).expect("a server")
}

fn with_cache_mark(client: Client) -> Client {
    client.with("cache_control", json!({"type": "ephemeral"}))
}

async fn send_and_get_bill(server: &Server, client: &Client) -> Usage {
    assert_eq!(client.send().await.status, 200);
    server.exchanges().last().expect("an exchange").usage
}

#[tokio::test]
async fn each_wire_reports_usage_in_its_own_fields() {
    let usage = Usage { input: 1, cache_read: 20, cache_write: 300, output: 4000 };
    let server = Server::start(move |_| Reply::text("Hi").usage(usage)).unwrap();
    let messages =
        [("/input_tokens", 1), ("/cache_read_input_tokens", 20), ("/output_tokens", 4000)];
    let responses = [
        ("/input_tokens", 321),
        ("/input_tokens_details/cached_tokens", 20),
        ("/output_tokens", 4000),
    ];
    let chat = [
        ("/prompt_tokens", 321),
        ("/prompt_tokens_details/cached_tokens", 20),
        ("/completion_tokens", 4000),
    ];
    for (wire, fields) in WIRES.into_iter().zip([messages, responses, chat]) {
        let client = Client::new(&server, wire, "# Task `a`: A");
        let whole = client.send().await.json();
        let stream = client.streamed().send().await;
        let reports = stream.streamed(&["/usage", "/message/usage", "/response/usage"]);
        for (field, tokens) in fields {
            assert_eq!(whole["usage"].pointer(field), Some(&json!(tokens)));
            assert_eq!(reports.iter().rev().find_map(|r| r.pointer(field)), Some(&json!(tokens)));
        }
    }
    assert_eq!((server.usage_of("a").total(), server.usage_of("b").total()), (6 * 4321, 0));
}

#[tokio::test]
async fn usage_that_goes_unreported_is_still_billed() {
    let silent = Server::start(|_| Reply::text("Hi").without_usage()).unwrap();
    let unasked = server_that_calls_ls();
    let clients = WIRES.map(|wire| Client::new(&silent, wire, "Go").streamed());
    for client in
        clients.iter().chain([&Client::new(&unasked, Wire::Chat, "Go").with("stream", true)])
    {
        let received = client.send().await;
        assert!(received.streamed(&["/usage", "/message/usage", "/response/usage"]).is_empty());
    }
    assert_eq!(silent.usage().output, 3);
    assert!(unasked.usage().output > 0);
}

#[tokio::test]
async fn hidden_output_is_billed_up_to_the_limit() {
    let server = Server::start(|_| Reply::bash("ls").output_tokens(900)).unwrap();
    for wire in WIRES {
        let client = Client::new(&server, wire, "Go");
        assert_eq!(send_and_get_bill(&server, &client).await.output, 900);
        assert_eq!(send_and_get_bill(&server, &client.limited(500)).await.output, 500);
    }
}

#[tokio::test]
async fn counting_agrees_with_billing_and_ignores_marks() {
    let server = server_that_calls_ls();
    let mut client = Client::new(&server, Wire::Messages, &"word".repeat(2000));
    let billed = send_and_get_bill(&server, &client).await.prompt();
    assert!((2000..2020).contains(&billed));

    let block = json!({"cache_control": {"type": "ephemeral"}, "text": "word".repeat(2000), "type": "text"});
    client.history()[0]["content"] = json!([block]);
    client.url += "/count_tokens";
    assert_eq!(client.send().await.json()["input_tokens"], billed);
}

#[tokio::test]
async fn a_growing_conversation_reads_its_earlier_prompt_from_the_cache() {
    for wire in WIRES {
        for (words, cached) in [(2000, true), (900, false)] {
            let server = server_that_calls_ls();
            let mut client = with_cache_mark(Client::new(&server, wire, &"word".repeat(words)));
            client.take_turn("result").await;
            let first = server.usage();
            let second = send_and_get_bill(&server, &client).await;
            assert_eq!(first.cache_read, 0);
            assert_eq!(second.cache_read, if cached { first.prompt() - 3 } else { 0 }, "{wire:?}");
            assert_eq!(second.cache_write > 0, cached && wire != Wire::Chat);
            assert_eq!(
                send_and_get_bill(&server, &client.with("model", "other")).await.cache_read,
                0
            );
        }
    }
}

#[tokio::test]
async fn messages_are_cached_only_at_marks_and_found_twenty_blocks_back() {
    let server = server_that_calls_ls();
    let plain = Client::new(&server, Wire::Messages, &"word".repeat(2000));
    send_and_get_bill(&server, &plain).await;
    assert_eq!(send_and_get_bill(&server, &with_cache_mark(plain.clone())).await.cache_read, 0);
    assert_eq!(send_and_get_bill(&server, &plain).await.cache_read, 0);

    for (blocks, found) in [(21, false), (20, true)] {
        let mut client = with_cache_mark(plain.clone());
        let more: Value = (0..blocks).map(|_| json!({"type": "text", "text": "more"})).collect();
        client.history().push(json!({"role": "user", "content": more}));
        assert_eq!(send_and_get_bill(&server, &client).await.cache_read > 0, found);
    }
}
