//! The demo's script, as far as it can be judged without building the compiler.

use std::collections::BTreeMap;

use pleach_demo::{Server, Wire, compiler};
use serde_json::{Value, json};

use crate::client::Client;

type Files = BTreeMap<String, String>;

/// Carries out one attempt's tool calls on `files`.
async fn attempt(client: &mut Client, files: &mut Files) {
    loop {
        let content = client.send().await.json()["content"].take();
        client.history().push(json!({"role": "assistant", "content": content}));
        let blocks = content.as_array().expect("a list of blocks");
        let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
        let results: Vec<Value> = calls.map(|call| use_tool(call, files)).collect();
        if results.is_empty() {
            return;
        }
        client.history().push(json!({"role": "user", "content": results}));
    }
}

fn use_tool(call: &Value, files: &mut Files) -> Value {
    let argument = |name| call["input"][name].as_str().unwrap_or_default();
    let path = argument("path");
    let content = match call["name"].as_str() {
        Some("read") => files[path].clone(),
        Some("write") => argument("content").into(),
        Some("edit") => {
            assert_eq!(files[path].matches(argument("old")).count(), 1, "{call}");
            files[path].replace(argument("old"), argument("new"))
        }
        _ => String::new(),
    };
    files.insert(path.into(), content.clone());
    json!({"type": "tool_result", "tool_use_id": call["id"], "content": content})
}

async fn first_attempt(server: &Server, prompt: &str, files: &mut Files) -> Client {
    let mut client = Client::new(server, Wire::Messages, prompt);
    attempt(&mut client, files).await;
    client
}

fn skeleton() -> Files {
    compiler::skeleton().map(|(path, content)| (path.into(), content.into())).collect()
}

#[tokio::test]
async fn every_planned_task_is_scripted_and_the_parser_is_fixed() {
    let server = Server::start(compiler::script).unwrap();
    let mut files = skeleton();
    first_attempt(&server, "# Plan the work", &mut files).await;
    let plan: toml::Table = files["pleach-plan.toml"].parse().unwrap();
    assert_eq!(plan["goal"].as_str(), Some(compiler::GOAL));

    for task in plan["task"].as_array().unwrap() {
        let id = task["id"].as_str().unwrap();
        let before = files.clone();
        let mut client = first_attempt(&server, &format!("# Task `{id}`: x"), &mut files).await;
        assert_ne!(files, before, "{id} changed nothing");
        if id == "parser" {
            let fixed = include_str!("../../twig/work/parser.rs.in");
            assert_ne!(files["src/parser.rs"], fixed);
            client.say("The tests failed.");
            attempt(&mut client, &mut files).await;
            assert_eq!(files["src/parser.rs"], fixed);
        }
    }
    assert!(!files.values().any(|content| content.contains("Not written yet")));
}

#[tokio::test]
async fn the_conflict_is_resolved_alike_in_either_order() {
    let server = Server::start(compiler::script).unwrap();
    let mut base = skeleton();
    first_attempt(&server, "# Task `interfaces`: x", &mut base).await;
    let passes = |lines: &str| base["src/passes.rs"].replace("];\n", &format!("{lines}];\n"));
    let check = "    crate::checker::check,\n";
    let fold = "    crate::folder::fold,\n";

    for (task, ours, theirs) in [("folder", check, fold), ("checker", fold, check)] {
        let mut files = base.clone();
        let mut client = first_attempt(&server, &format!("# Task `{task}`: x"), &mut files).await;
        assert_eq!(files["src/passes.rs"], passes(theirs));

        let conflict = format!("<<<<<<< 1a2b\n{ours}=======\n{theirs}>>>>>>> 3c4d\n");
        files.insert("src/passes.rs".into(), passes(&conflict));
        client.say("There is a conflict.");
        attempt(&mut client, &mut files).await;
        assert_eq!(files["src/passes.rs"], passes(&format!("{check}{fold}")));
    }
}
