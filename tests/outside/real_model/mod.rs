//! The built-in agent with a real server, a real tokenizer and a real, if tiny, model.

mod llama;

use crate::support::{Project, write};
use crate::tools::tool;
use llama::Habit;

/// The chat template's examples hold no product, so only the model can supply one.
const PLAN: &str = r#"
[[task]]
id = "multiply"
prompt = "In multiply.py, write multiply(a, b), which returns the product of a and b."
check = "python3 -B -c 'from multiply import *; assert (multiply(6, 7), multiply(-3, 5)) == (42, -15)'"
"#;

/// Must cover the first call: its 6,300 bytes or so, a margin of 2,048 and 1,024 tokens of output.
const CAP: u64 = 11_000;

fn project() -> Project {
    let mut project = Project::simple();
    project.add_to_path(&tool("python/bin"));
    write(&project.outside("plan.toml"), PLAN);
    project
}

#[test]
fn a_function_that_the_model_wrote_lands() {
    let mut project = project();
    llama::run(&mut project, "chat", Habit::StopsWhenDone, &[]).exits(0);

    assert_eq!(project.landed(), ["multiply"]);
    assert_eq!(project.git("show main:multiply.py"), "def multiply(a, b):\n    return a * b");
    assert_eq!(project.status()["run"]["tokens"], llama::tokens(&project));
}

fn assert_the_cap_holds(provider: &str) {
    let mut project = project();
    let flags = ["--worker-tokens", &CAP.to_string()];
    llama::run(&mut project, provider, Habit::NeverStops, &flags).exits(3);

    let counted = llama::tokens(&project);
    println!("{provider}: the server counted {counted} under a cap of {CAP}");
    let total = counted["total"].as_u64().unwrap();
    // The meter keeps over 2,000 tokens in hand for a call, which is much of so small a cap.
    assert!((CAP / 2..=CAP).contains(&total), "{total} tokens under a cap of {CAP}");
    assert_ne!(counted["cache_read"], 0, "no cached tokens were put to the test");
    assert_eq!(project.task("multiply")["tokens"], counted);
    assert_eq!(project.states(), ["multiply capped worker_tokens"]);
    assert!(project.saved("multiply", "multiply.py").starts_with("def multiply("));
}

#[test]
fn the_cap_holds_on_chat_completions() {
    assert_the_cap_holds("chat");
}

#[test]
fn the_cap_holds_on_messages() {
    assert_the_cap_holds("anthropic");
}

#[test]
fn the_cap_holds_on_responses() {
    assert_the_cap_holds("openai");
}
