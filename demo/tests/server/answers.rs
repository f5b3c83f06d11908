//! What the script sees, and how its replies reach the client.

use std::sync::{Mutex, mpsc};

use pleach_demo::{Reply, Server, Wire};
use serde_json::{Value, json};

use crate::client::{Client, WIRES};

fn long_write() -> Reply {
    Reply::write("a.txt", "żółw ".repeat(100))
}

#[tokio::test]
async fn a_conversation_looks_the_same_on_every_wire() {
    for wire in WIRES {
        let server = Server::start(|_| Reply::bash("ls").saying("Looking.").thinking()).unwrap();
        let mut client = Client::new(&server, wire, "Hello\n# Task `lexer`: Lex");
        client.take_turn("one").await;
        client.take_turn("two").await;
        client.say("It failed.");
        client.take_turn("three").await;
        client.send().await;

        let exchanges = server.exchanges();
        let seen: Vec<_> = exchanges
            .iter()
            .map(|exchange| &exchange.request)
            .map(|request| (request.prompts(), request.step(), request.last_result()))
            .collect();
        let expected =
            [(1, 0, None), (1, 1, Some("one")), (2, 0, Some("two")), (2, 1, Some("three"))];
        assert_eq!(seen, expected, "{wire:?}");
        let last = &exchanges[3].request;
        assert_eq!((last.task(), last.last_prompt()), (Some("lexer"), "It failed."));
        assert_eq!(server.refusals(), Vec::<String>::new());
    }
}

#[tokio::test]
async fn arguments_arrive_in_pieces() {
    let server = Server::start(|_| long_write()).unwrap();
    for wire in WIRES {
        let received = Client::new(&server, wire, "Go").streamed().send().await;
        let deltas = received.argument_deltas();
        let arguments: Value = serde_json::from_str(&deltas.concat()).unwrap();
        assert_eq!(arguments["content"], "żółw ".repeat(100));
        assert!(deltas.len() > 2 && received.complete && !received.hit_limit());
    }
}

#[tokio::test]
async fn the_output_limit_cuts_the_reply() {
    for wire in WIRES {
        let server = Server::start(|_| long_write()).unwrap();
        let received = Client::new(&server, wire, "Go").limited(20).streamed().send().await;
        assert!(received.hit_limit());
        assert!((70..80).contains(&received.argument_deltas().concat().len()));
        assert_eq!(server.usage().output, 20);
    }
}

#[tokio::test]
async fn a_cut_call_ends_inside_a_string_with_either_finish_reason() {
    for honest in [true, false] {
        let server = Server::start(move |_| long_write().cut_call(honest)).unwrap();
        for wire in WIRES {
            let received = Client::new(&server, wire, "Go").streamed().send().await;
            let error = serde_json::from_str::<Value>(&received.argument_deltas().concat());
            assert!(error.unwrap_err().to_string().starts_with("EOF while parsing a string"));
            assert_eq!(received.hit_limit(), honest);
        }
    }
}

#[tokio::test]
async fn a_broken_stream_starts_well_and_is_billed() {
    for wire in WIRES {
        for (reply, complete) in
            [(long_write().cut_stream(), false), (long_write().stream_error(), true)]
        {
            let server = Server::start(move |_| reply.clone()).unwrap();
            let received = Client::new(&server, wire, "Go").streamed().send().await;
            assert_eq!((received.status, received.complete), (200, complete));
            assert_eq!(received.text.contains("verloaded"), complete);
            assert!(received.text.contains("write") && server.usage().output > 200);
        }
    }
}

#[tokio::test]
async fn a_scripted_error_is_free_and_no_refusal() {
    let server =
        Server::start(|_| Reply::error(429, json!("slow")).header("retry-after", "7")).unwrap();
    let received = Client::new(&server, Wire::Chat, "Go").streamed().send().await;
    assert_eq!((received.status, received.json()), (429, json!("slow")));
    assert_eq!(received.headers["retry-after"], "7");
    assert_eq!((server.usage().total(), server.refusals().len()), (0, 0));
}

#[tokio::test]
async fn a_blocked_script_holds_up_neither_other_calls_nor_the_drop() {
    let (_release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let (entered, mut has_entered) = tokio::sync::mpsc::unbounded_channel();
    let server = Server::start(move |request| {
        if request.last_prompt() == "Wait" {
            entered.send(()).unwrap();
            let _ = released.lock().unwrap().recv();
        }
        Reply::text("Done.")
    })
    .unwrap();
    let client = Client::new(&server, Wire::Chat, "Wait");
    let waiting = tokio::spawn(async move { client.try_send().await });
    has_entered.recv().await;

    assert_eq!(Client::new(&server, Wire::Chat, "Go").send().await.status, 200);
    drop(server);
    assert!(!waiting.await.unwrap().is_ok_and(|received| received.status == 200));
}
