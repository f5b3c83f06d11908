//! The server refuses what providers refuse.

use pleach_demo::{Options, Reply, Server, Wire};
use serde_json::{Value, json};

use crate::client::{Client, WIRES};

/// A conversation after one tool call, which the server accepts as it stands.
async fn after_a_call(wire: Wire, reply: Reply) -> (Server, Client) {
    let server = Server::start(move |_| reply.clone()).expect("a server");
    let mut client = Client::new(&server, wire, "Go");
    client.take_turn("result").await;
    assert_eq!(client.send().await.status, 200);
    (server, client)
}

/// A copy of the client whose conversation has been changed.
fn with_history(client: &Client, change: impl FnOnce(&mut Vec<Value>)) -> Client {
    let mut client = client.clone();
    change(client.history());
    client
}

fn remove(list: &mut Value, index: usize) {
    list.as_array_mut().expect("a list").remove(index);
}

#[tokio::test]
async fn calls_and_results_come_in_pairs() {
    for wire in WIRES {
        let (server, client) = after_a_call(wire, Reply::bash("ls")).await;
        with_history(&client, |history| history[2] = history[0].clone())
            .assert_refused("has no result")
            .await;
        with_history(&client, |history| history.insert(2, history[0].clone()))
            .assert_refused("has no result")
            .await;
        with_history(&client, |history| drop(history.remove(1)))
            .assert_refused("answers no call")
            .await;
        with_history(&client, |history| history.extend_from_within(1..))
            .assert_refused("unique")
            .await;
        with_history(&client, Vec::clear).assert_refused("At least one message").await;
        assert_eq!(server.refusals().len(), 5);
    }
}

#[tokio::test]
async fn messages_must_be_well_formed() {
    let (_server, client) = after_a_call(Wire::Messages, Reply::bash("ls")).await;
    let text = |text| json!({"type": "text", "text": text});
    let result = client.body["messages"][2]["content"][0].clone();
    let mark = json!({"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}});
    for (pointer, value, why) in [
        ("/messages/0/content", json!([]), "non-empty content"),
        ("/messages/0/content", json!([text("")]), "must be non-empty"),
        ("/messages/0/content", json!(vec![mark; 5]), "maximum of 4"),
        ("/messages/1/content/0/input", json!("ls"), "should be an object"),
        ("/messages/2/content", json!([text("Look"), result]), "must come first"),
        ("/max_tokens", Value::Null, "max_tokens: Field required"),
    ] {
        let mut client = client.clone();
        *client.body.pointer_mut(pointer).unwrap() = value;
        client.assert_refused(why).await;
    }
    client.clone().with("temperature", 0).assert_refused("temperature").await;
    let thinking = json!({"type": "enabled", "budget_tokens": 4000});
    client.clone().with("thinking", thinking).assert_refused("budget_tokens").await;
    let prefill = json!({"role": "assistant", "content": "Well"});
    with_history(&client, |history| history.push(prefill)).assert_refused("prefill").await;

    let mut client = client;
    client.headers.push(("x-api-key", "dummy"));
    client.assert_refused("not both").await;
    client.headers.clear();
    client.assert_refused("anthropic-version").await;
}

#[tokio::test]
async fn chat_history_must_be_well_formed() {
    let (_server, client) = after_a_call(Wire::Chat, Reply::bash("ls").thinking()).await;
    with_history(&client, |history| {
        history[1]["tool_calls"][0]["function"]["arguments"] = json!("{\"comm")
    })
    .assert_refused("not valid JSON")
    .await;
    with_history(&client, |history| history[1]["reasoning_content"] = Value::Null)
        .assert_refused("passed back")
        .await;
    with_history(&client, |history| history.push(json!({"role": "assistant"})))
        .assert_refused("needs content")
        .await;
}

#[tokio::test]
async fn thinking_must_come_back_as_it_was() {
    let (_server, client) = after_a_call(Wire::Messages, Reply::bash("ls").thinking()).await;
    with_history(&client, |history| history[1]["content"][0]["thinking"] = json!("Hm"))
        .assert_refused("modified")
        .await;
    for block in 0..3 {
        with_history(&client, |history| remove(&mut history[1]["content"], block))
            .assert_refused("dropped")
            .await;
    }
    let call = client.body["messages"][1]["content"][3].clone();
    with_history(&client, |history| history[1]["content"] = json!([call]))
        .assert_refused("dropped")
        .await;

    let (_server, client) = after_a_call(Wire::Responses, Reply::bash("ls").thinking()).await;
    with_history(&client, |history| history[1]["encrypted_content"] = Value::Null)
        .assert_refused("signature")
        .await;
    with_history(&client, |history| drop(history.remove(1)))
        .assert_refused("required 'reasoning' item")
        .await;
}

#[tokio::test]
async fn thinking_is_bound_to_all_that_came_before() {
    for (wire, system) in [(Wire::Messages, "system"), (Wire::Responses, "instructions")] {
        let (_server, client) = after_a_call(wire, Reply::bash("ls").thinking()).await;
        for client in [
            with_history(&client, |history| history[0]["content"] = json!("Stop")),
            client.clone().with(system, "Be brief"),
            client.clone().with("tools", json!([{"name": "bash"}])),
        ] {
            client.assert_refused("bound to a different conversation").await;
        }
    }
}

#[tokio::test]
async fn options_demand_a_key_and_bound_the_context() {
    let options =
        Options { key: Some("dummy".into()), context_window: Some(100), ..Options::default() };
    let server = Server::start_with(options, |_| Reply::text("Hi")).unwrap();
    let overflows = ["prompt is too long", "context_length_exceeded", "context_length_exceeded"];
    for (wire, overflow) in WIRES.into_iter().zip(overflows) {
        Client::new(&server, wire, &"word".repeat(100)).assert_refused(overflow).await;
        let mut client = Client::new(&server, wire, "Go");
        assert_eq!(client.send().await.status, 200);
        client.headers[1].1 = "Bearer other";
        assert_eq!(client.send().await.status, 401);
    }
}
