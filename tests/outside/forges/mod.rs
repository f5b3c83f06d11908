//! Pull requests and issues: on a real Gitea, and on a mock that is held to GitHub's API description.

mod gitea;
mod github;
mod on_gitea;
mod on_github;
mod tutorial;

use std::time::{Duration, Instant};

use reqwest::blocking::Client;
use serde_json::Value;

/// An agent that does as its prompt says: it runs each line that starts with `RUN `.
const AGENT: &str = r#"tee -a "$OUTSIDE/$PLEACH_TASK.prompts" | sed -n 's/^RUN //p' | sh -e"#;

/// Sends a request, and returns the status and the JSON of the answer.
fn call(method: &str, url: &str, user: &str, body: &Value) -> (u16, Value) {
    #[allow(deprecated, reason = "pleach itself uses ring")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = client.request(method.parse().unwrap(), url).bearer_auth(user);
    let response =
        request.header("content-type", "application/json").body(body.to_string()).send().unwrap();
    let status = response.status().as_u16();
    (status, serde_json::from_slice(&response.bytes().unwrap()).unwrap_or_default())
}

/// A forge tells nobody when it has caught up, so it must be asked.
#[track_caller]
fn ask_until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(400), "it never happened");
        std::thread::sleep(Duration::from_millis(100));
    }
}
