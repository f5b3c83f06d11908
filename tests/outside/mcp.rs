//! The protocol's own reference server answers the built-in agent, over stdio and over HTTP.

use std::net::TcpListener;

use pleach_demo::{Options, Reply, Request, Server, Turn};
use serde_json::{Value, json};

use crate::support::{Live, Project, assert_has, write};
use crate::tools::tool;

const PROGRAM: &str = "mcp-server-everything";

/// The server has no setting for its address, and would listen on all of them.
const LOOPBACK_ONLY: &str = "
const { Server } = require('node:net');
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ready) { return listen.call(this, port, '127.0.0.1', ready); };
";

fn project() -> Project {
    let mut project = Project::simple();
    project.add_to_path(&tool("node/bin"));
    project.add_to_path(&tool("mcp/bin"));
    project
}

fn results(request: &Request) -> usize {
    request.turns.iter().filter(|turn| matches!(turn, Turn::ToolResult { .. })).count()
}

/// Runs an agent that has the server add two numbers, gives it bad arguments, and gets an image.
fn assert_serves(project: &Project, entry: Value) {
    project.commit(&[(".mcp.json", &json!({"mcpServers": {"all": entry}}).to_string())]);
    let model = Server::start_with(Options::default(), |request| match results(request) {
        0 => Reply::call("mcp__all__get-sum", json!({"a": 1200, "b": 34})),
        1 => Reply::write("sum.txt", request.last_result().unwrap()),
        2 => Reply::call("mcp__all__get-sum", json!({"a": "many"})),
        3 => Reply::write("error.txt", request.last_result().unwrap()),
        4 => Reply::call("mcp__all__get-tiny-image", json!({})),
        _ => Reply::text("Done."),
    })
    .unwrap();
    write(&project.outside("plan.toml"), "[[task]]\nid = 'a'\nprompt = 'Add.'\n");
    let run = ["run", "--plan", "../plan.toml", "--trust", "--model", "chat/local", "--base-url"];
    project.pleach(&[&run[..], &[&model.url()]].concat()).exits(0);

    let transcript = project.read(".git/pleach/runs/1/transcripts/a.jsonl");
    assert!(project.read("sum.txt").contains("1234"), "{transcript}");
    assert_has(&project.read("error.txt"), &["expected number"]);
    assert_eq!(model.exchanges().pop().unwrap().request.images().len(), 1);
}

#[test]
fn a_real_server_serves_a_call_over_stdio() {
    assert_serves(&project(), json!({"command": PROGRAM, "args": ["stdio"]}));
}

#[test]
fn a_real_server_serves_a_call_over_http() {
    let mut project = project();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    project.set_variable("PORT", &port.to_string());
    let preload = project.outside("loopback.cjs");
    write(&preload, LOOPBACK_ONLY);
    let mut command = project.command("node");
    command.arg("--require").arg(preload).arg(tool("mcp/bin").join(PROGRAM)).arg("streamableHttp");
    let mut server = Live::start(&mut command);
    server.wait_for("listening on port");

    assert_serves(&project, json!({"type": "http", "url": "http://127.0.0.1:${PORT}/mcp"}));
}
