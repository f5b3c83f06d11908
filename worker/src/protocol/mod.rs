//! What a lead and a worker say to each other, on the worker's stdin and stdout.
//!
//! The lead opens the slot, then sends one job at a time. While a job runs, the worker's model calls
//! and questions share the stream, each under a number of its own. Nothing here assumes a shared
//! network, so the same stream serves a worker in a sandbox or on another machine.

mod frame;
mod job;
mod kit;
mod outside;
mod sandbox;
mod transcript;

use serde::{Deserialize, Serialize};

pub use frame::{Reader, Writer};
pub use job::*;
pub use kit::*;
pub use outside::{Billing, Outside, Session, Usage};
pub use sandbox::{Confinement, Policy};
pub use transcript::{Entry, Memory, ToolCall, ToolSpec};

/// Raised on any change that an older peer could misread. The first frame each way carries it.
pub const VERSION: u32 = 1;

pub type Headers = Vec<(String, String)>;

/// The first frame in each direction. Its shape never changes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub pleach_protocol: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToWorker {
    Open(SlotSpec),
    Job(Box<Job>),
    /// Ends the running job early. Its work is saved, and it still answers with `Done`.
    Cancel,
    /// Words for the agent, to be passed on between two of its steps.
    Notice(String),
    /// The head of the answer to a `Request`.
    Response {
        call: u64,
        status: u16,
        headers: Headers,
    },
    /// The frame's payload is the next part of the answer's body.
    Chunk {
        call: u64,
    },
    End {
        call: u64,
        error: Option<String>,
    },
    /// The answer to a `Claim` or `WhoHolds`.
    Holders {
        call: u64,
        holders: Result<Vec<Holder>, String>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToLead {
    /// What the worker is doing now, in a few words.
    Activity(String),
    Transcript(Entry),
    /// From an agent on its own login, whose calls pass no meter.
    Used(Usage),
    /// The agent had a question, and decided it by itself.
    Assumption(String),
    /// A model call for the meter. The frame's payload is its body.
    Request {
        call: u64,
        method: String,
        path: String,
        headers: Headers,
    },
    /// Nobody is waiting for the rest of this answer.
    Abandon {
        call: u64,
    },
    /// Adds paths to the task's lock, unless others hold any of them.
    Claim {
        call: u64,
        paths: Vec<String>,
    },
    WhoHolds {
        call: u64,
        paths: Vec<String>,
    },
    Done(Outcome),
}

/// Another task or program, and the paths that it has locked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub name: String,
    pub paths: Vec<String>,
}
