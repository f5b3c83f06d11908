//! Pointing a project at a scripted model.

use pleach_demo::{Options, Reply, Request, Server};

use crate::support::{Ended, KEY, Live, Project, write};

/// One model on each of the three wires.
pub const MODELS: [&str; 3] = ["anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol", "chat/local"];

/// A server that demands the dummy key, which the project is given.
pub fn serve(
    project: &mut Project,
    script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Server {
    for variable in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "PLEACH_API_KEY"] {
        project.set_variable(variable, KEY);
    }
    Server::start_with(Options { key: Some(KEY.into()), ..Options::default() }, script).unwrap()
}

/// An agent that writes `ID.txt`, and is done.
pub fn write_own_file(request: &Request) -> Reply {
    match request.step() {
        0 => Reply::write(format!("{}.txt", request.task().unwrap()), "done\n"),
        _ => Reply::text("Done."),
    }
}

/// Starts the built-in agent on tasks with these ids.
pub fn start(
    project: &Project,
    server: &Server,
    model: &str,
    ids: &[&str],
    flags: &[&str],
) -> Live {
    let plan: String =
        ids.iter().map(|id| format!("[[task]]\nid = \"{id}\"\nprompt = \"Do {id}.\"\n")).collect();
    write(&project.dir.with_file_name("plan.toml"), plan);
    project.start(
        &[&["run", "--plan", "../plan.toml", "--model", model, "--base-url", &server.url()], flags]
            .concat(),
    )
}

pub fn run(project: &Project, server: &Server, model: &str, ids: &[&str], flags: &[&str]) -> Ended {
    start(project, server, model, ids, flags).finish()
}

/// The requests that one task made.
pub fn requests(server: &Server, task: &str) -> Vec<Request> {
    server
        .exchanges()
        .into_iter()
        .map(|exchange| exchange.request)
        .filter(|request| request.task() == Some(task))
        .collect()
}
