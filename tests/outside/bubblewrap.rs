//! The sandbox's cases under bubblewrap, and those of the network, which only it can shut.

#[path = "../e2e/sandbox.rs"]
mod cases;
#[path = "../e2e/like_home.rs"]
mod like_home;

use std::net::TcpListener;

use cases::{confine, greet_once, records, start};

use crate::support::{Project, assert_has};

pub mod sandboxed {
    pub const MODE: &str = "bubblewrap";

    pub fn prepare(project: &mut crate::support::Project) {
        project.add_to_path(&crate::tools::tool("bubblewrap/bin"));
    }
}

/// A project whose `$TO` is the port of a server outside the sandbox.
fn beside_a_server(settings: impl Fn(u16) -> String) -> Project {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        loop {
            greet_once(&listener);
        }
    });
    let mut project = Project::simple();
    project.set_variable("TO", &port.to_string());
    confine(&mut project, sandboxed::MODE, &settings(port));
    project
}

const CALL: &str = "$PEER < /dev/null > answer";

#[test]
fn only_set_up_reaches_a_server_outside() {
    let project = beside_a_server(|_| String::new());
    project.set_user_settings("worktree.setup = '$PEER > ~/fetched'");
    let script = format!("cp ~/fetched .; {CALL}");
    start(&project, &script, &[]).finish().exits(1);
    assert_has(&records(&project, "[Sandbox"), &["ports = ["]);
    assert_has(&project.saved("a", "fetched"), &["hello from the server"]);
}

#[test]
fn a_port_or_the_whole_network_can_be_let_in() {
    let with_port = beside_a_server(|port| format!("ports = [{port}]"));
    let with_network = beside_a_server(|_| String::new());
    for (project, flags) in [(with_port, &[][..]), (with_network, &["--network"])] {
        start(&project, CALL, flags).finish().exits(0);
        assert_has(&project.read("answer"), &["hello from the server"]);
    }
}
