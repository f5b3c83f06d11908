//! Any program as the agent.

use std::io::{Read, Write};
use std::net::TcpStream;

use pleach_demo::Reply;

use crate::model::{MODELS, serve};
use crate::support::{KEY, Project, assert_has, task};

#[test]
fn it_gets_the_prompt_and_its_variables_but_no_key() {
    let mut project = Project::simple();
    project.set_variable("ANTHROPIC_API_KEY", KEY);
    project.run_tasks(&[task("a", "env > env.txt")], &[]).exits(0).says(&["not metered"]);

    let variables = project.read("env.txt");
    assert_has(&variables, &["PLEACH_TASK=a\n", "PLEACH_ATTEMPT=1\n", "PLEACH_SLOT=1\n"]);
    assert!(!variables.contains("ANTHROPIC"), "{variables}");
    assert_has(&project.prompts("a"), &["Do a.", "sh check.sh"]);
}

#[test]
fn one_that_fails_is_tried_again_from_its_saved_work() {
    let project = Project::simple();
    project
        .run_tasks(&[task("a", "echo $PLEACH_ATTEMPT >> tries; echo 'out of ideas'; exit 9")], &[])
        .exits(1)
        .says(&["out of ideas"]);
    assert_eq!(project.states(), ["a failed agent_failed"]);
    assert_eq!(project.saved("a", "tries"), "1\n2\n3");
}

/// The test makes the program's calls for it, with the variables that it was given.
#[test]
fn with_a_model_it_is_metered_and_capped_whatever_its_exit_code() {
    let mut project = Project::simple();
    let server = serve(&mut project, |_| Reply::text("Hello.").output_tokens(4000));
    let latch = project.latch("calling");
    let script = "printf '%s\\n' $OPENAI_BASE_URL $OPENAI_API_KEY > $OUTSIDE/pair; touch half-done; cat $OUTSIDE/calling";
    let flags = ["--model", MODELS[2], "--base-url", &server.url(), "--worker-tokens", "20k"];
    let run = project.start_tasks(&[task("a", script)], &flags);

    let held = latch.reached();
    let pair = project.lines("pair");
    assert_ne!(pair[1], KEY);
    assert_eq!(post(&pair[0], "not-the-key"), 401);
    let statuses: Vec<_> = std::iter::repeat_with(|| post(&pair[0], &pair[1]))
        .take_while(|status| *status != 402)
        .take(9)
        .collect();
    assert_eq!(statuses, [200; 5][..statuses.len().clamp(4, 5)]);
    drop(held);

    run.finish().exits(3);
    assert_eq!(project.states(), ["a capped worker_tokens"]);
    assert!(server.usage().total() <= 20_000);
    assert_eq!(project.task("a")["tokens"]["total"], server.usage().total());
    assert_eq!(project.saved("a", "half-done"), "");
}

fn post(base_url: &str, key: &str) -> u16 {
    let (host, path) = base_url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let body = r#"{"model": "local", "messages": [{"role": "user", "content": "Hi."}]}"#;
    let mut stream = TcpStream::connect(host).unwrap();
    let head = format!(
        "Host: {host}\r\nAuthorization: Bearer {key}\r\nConnection: close\r\nContent-Length: {}",
        body.len()
    );
    write!(stream, "POST /{path}/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    let mut response = Vec::new();
    _ = stream.read_to_end(&mut response);
    String::from_utf8_lossy(&response).split(' ').nth(1).unwrap().parse().unwrap()
}
