//! What real providers and company gateways do.

mod answers;
mod company;
mod doctor;
mod errors;
mod images;
mod tight_cap;

use pleach_demo::{Options, Reply, Request, Server};
use serde_json::{Value, json};

use crate::model::serve;
use crate::support::{KEY, Project};

/// Like [`serve`], with more demands on the client.
fn serve_with(
    project: &mut Project,
    options: Options,
    script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Server {
    serve(project, |_| Reply::text("unused"));
    Server::start_with(Options { key: Some(KEY.into()), ..options }, script).unwrap()
}

/// An error's body, which names its kind where each wire looks for that.
fn error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}})
}

fn booked(project: &Project) -> u64 {
    project.status()["run"]["tokens"]["total"].as_u64().unwrap()
}
