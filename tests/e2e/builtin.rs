//! Tests of the built-in agent, against a server that refuses what providers refuse.

mod context;
mod landings;
mod mistakes;
mod tools;

use std::sync::Mutex;

use pleach_demo::{Reply, Request, Server, Turn};

use crate::model::serve;
use crate::support::Project;

/// A model that gives these replies in turn, and then says that it is done.
fn in_turn(replies: impl IntoIterator<Item = Reply>) -> impl Fn(&Request) -> Reply + Send + Sync {
    let replies = Mutex::new(Vec::from_iter(replies).into_iter());
    move |_| replies.lock().unwrap().next().unwrap_or(Reply::text("Done."))
}

/// A simple project with these settings of the user's, and a model for it.
fn project_with(
    settings: &str,
    script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> (Project, Server) {
    let mut project = Project::simple();
    project.set_user_settings(settings);
    let server = serve(&mut project, script);
    (project, server)
}

fn last_request(server: &Server) -> Request {
    server.exchanges().pop().unwrap().request
}

fn results(request: &Request) -> Vec<String> {
    let results = request.turns.iter().filter_map(|turn| match turn {
        Turn::ToolResult { text, .. } => Some(text.clone()),
        _ => None,
    });
    results.collect()
}

#[track_caller]
fn assert_none_refused(server: &Server) {
    assert_eq!(server.refusals(), [""; 0]);
}
