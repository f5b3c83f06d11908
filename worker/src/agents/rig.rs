//! For tests: a slot in a temporary folder, and a lead that gives canned answers.

use std::path::PathBuf;
use std::pin::pin;

use bytes::Bytes;
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::link::Link;
use crate::protocol::{Entry, Headers, Holder, Model, ToLead, ToWorker, Wire};
use crate::runner::Runner;

/// The one file that another task holds.
pub const HELD: &str = "src/lexer.rs";

pub struct Slot {
    pub home: TempDir,
    pub runner: Runner,
    pub link: Link,
}

pub struct Lead {
    /// The status and body for each model call in turn. The last one repeats.
    pub answers: Vec<(u16, String)>,
    pub requests: Vec<Sent>,
    pub transcript: Vec<Entry>,
    pub activity: Vec<String>,
    link: Link,
    inbox: UnboundedReceiver<(ToLead, Bytes)>,
}

pub struct Sent {
    pub path: String,
    pub headers: Headers,
    pub body: Value,
}

pub fn rig(bodies: impl IntoIterator<Item = String>) -> (Slot, Lead) {
    let home = tempfile::tempdir().unwrap();
    for folder in ["tree", "tmp"] {
        std::fs::create_dir(home.path().join(folder)).unwrap();
    }
    let runner = Runner::new(&home.path().join("tree"), home.path(), Vec::new());
    let (link, inbox) = Link::new();
    let lead = Lead {
        answers: bodies.into_iter().map(|body| (200, body)).collect(),
        requests: Vec::new(),
        transcript: Vec::new(),
        activity: Vec::new(),
        link: link.clone(),
        inbox,
    };
    (Slot { home, runner, link }, lead)
}

pub fn model(wire: Wire) -> Model {
    Model { name: "small".into(), wire, context_window: None, max_output: Some(8000), effort: None }
}

pub fn stream(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

impl Slot {
    pub fn path(&self, path: &str) -> PathBuf {
        self.runner.tree().join(path)
    }
}

impl Lead {
    pub async fn serve<T>(&mut self, work: impl Future<Output = T>) -> T {
        let result = {
            let mut work = pin!(work);
            loop {
                tokio::select! {
                    result = &mut work => break result,
                    Some((message, payload)) = self.inbox.recv() => self.take(message, &payload),
                }
            }
        };
        while let Ok((message, payload)) = self.inbox.try_recv() {
            self.take(message, &payload);
        }
        result
    }

    fn take(&mut self, message: ToLead, payload: &[u8]) {
        match message {
            ToLead::Request { call, path, headers, .. } => {
                let (status, body) =
                    self.answers[self.requests.len().min(self.answers.len() - 1)].clone();
                self.requests.push(Sent {
                    path,
                    headers,
                    body: serde_json::from_slice(payload).unwrap(),
                });
                self.link.deliver(
                    ToWorker::Response { call, status, headers: Vec::new() },
                    Bytes::new(),
                );
                for chunk in body.as_bytes().chunks(7) {
                    self.link.deliver(ToWorker::Chunk { call }, Bytes::copy_from_slice(chunk));
                }
                self.link.deliver(ToWorker::End { call, error: None }, Bytes::new());
            }
            ToLead::Claim { call, paths } | ToLead::WhoHolds { call, paths } => {
                let holder = Holder { name: "lexer".into(), paths: vec![HELD.into()] };
                let holders = Vec::from_iter(paths.contains(&HELD.into()).then_some(holder));
                self.link.deliver(ToWorker::Holders { call, holders: Ok(holders) }, Bytes::new());
            }
            ToLead::Transcript(entry) => self.transcript.push(entry),
            ToLead::Activity(text) => self.activity.push(text),
            _ => {}
        }
    }
}
