//! Test fixtures: a slot in a temporary folder, and a fake lead that gives canned responses.

use std::path::PathBuf;
use std::pin::pin;

use bytes::Bytes;
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::link::Link;
use crate::protocol::{Headers, Holder, Model, ToLead, ToWorker, TranscriptEntry, Wire};
use crate::runner::Runner;

/// The one file that another task holds.
pub const HELD_FILE: &str = "src/lexer.rs";

pub struct TestSlot {
    pub home: TempDir,
    pub runner: Runner,
    pub link: Link,
}

pub struct FakeLead {
    /// The status and body for each model call in turn. The last one repeats.
    pub responses: Vec<(u16, String)>,
    pub requests: Vec<SentRequest>,
    pub transcript: Vec<TranscriptEntry>,
    pub activity: Vec<String>,
    link: Link,
    inbox: UnboundedReceiver<(ToLead, Bytes)>,
}

pub struct SentRequest {
    pub path: String,
    pub headers: Headers,
    pub body: Value,
}

/// Makes an empty slot, and a lead that answers model calls with these bodies in turn.
pub fn slot_and_lead(bodies: impl IntoIterator<Item = String>) -> (TestSlot, FakeLead) {
    let home = tempfile::tempdir().unwrap();
    for folder in ["tree", "tmp"] {
        std::fs::create_dir(home.path().join(folder)).unwrap();
    }
    let runner = Runner::new(&home.path().join("tree"), home.path(), Vec::new());
    let (link, inbox) = Link::new();
    let lead = FakeLead {
        responses: bodies.into_iter().map(|body| (200, body)).collect(),
        requests: Vec::new(),
        transcript: Vec::new(),
        activity: Vec::new(),
        link: link.clone(),
        inbox,
    };
    (TestSlot { home, runner, link }, lead)
}

pub fn model(wire: Wire) -> Model {
    Model {
        output_limit: None,
        name: "small".into(),
        wire,
        context_window: None,
        max_output: Some(8000),
        effort: None,
    }
}

/// Formats events as a body of server-sent events.
pub fn stream(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

impl TestSlot {
    pub fn path(&self, path: &str) -> PathBuf {
        self.runner.tree().join(path)
    }
}

impl FakeLead {
    /// Runs `work`, and meanwhile handles the messages that it sends to the lead.
    pub async fn serve<T>(&mut self, work: impl Future<Output = T>) -> T {
        let result = {
            let mut work = pin!(work);
            loop {
                tokio::select! {
                    result = &mut work => break result,
                    Some((message, payload)) = self.inbox.recv() => self.handle(message, &payload),
                }
            }
        };
        while let Ok((message, payload)) = self.inbox.try_recv() {
            self.handle(message, &payload);
        }
        result
    }

    fn handle(&mut self, message: ToLead, payload: &[u8]) {
        match message {
            ToLead::Request { call, path, headers, .. } => {
                let body = serde_json::from_slice(payload).unwrap();
                self.respond(call);
                self.requests.push(SentRequest { path, headers, body });
            }
            ToLead::Claim { call, paths } | ToLead::WhoHolds { call, paths } => {
                let mut holders = Vec::new();
                if paths.contains(&HELD_FILE.into()) {
                    holders.push(Holder { name: "lexer".into(), paths: vec![HELD_FILE.into()] });
                }
                self.link.deliver(ToWorker::Holders { call, holders: Ok(holders) }, Bytes::new());
            }
            ToLead::Transcript(entry) => self.transcript.push(entry),
            ToLead::Activity(text) => self.activity.push(text),
            _ => {}
        }
    }

    /// Sends the next response in small chunks, which split its lines and characters.
    fn respond(&self, call: u64) {
        let index = self.requests.len().min(self.responses.len() - 1);
        let (status, body) = self.responses[index].clone();
        self.link.deliver(ToWorker::Response { call, status, headers: Vec::new() }, Bytes::new());
        for chunk in body.as_bytes().chunks(7) {
            self.link.deliver(ToWorker::Chunk { call }, Bytes::copy_from_slice(chunk));
        }
        self.link.deliver(ToWorker::End { call, error: None }, Bytes::new());
    }
}
