//! The messages between a lead and a worker, on the worker's stdin and stdout.
//!
//! The lead opens the slot, then sends one job at a time. While a job runs, the worker's model calls
//! and questions share the stream, each under a number of its own. Nothing here assumes a shared
//! network, so the same stream serves a worker in a sandbox or on another machine. If the worker
//! shares no disk with the lead, the stream also carries git packs and files.

mod extensions;
mod frame;
mod job;
mod outside;
mod remote;
mod sandbox;
mod transcript;

use std::path::PathBuf;

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

pub use extensions::*;
pub use frame::{Reader, Writer, split_payload};
pub use job::*;
pub use outside::{Billing, Outside, Session, Usage};
pub use remote::{HEARTBEAT_INTERVAL, INCLUDED_FOLDER, MAX_SILENCE, RemoteSpec, transfer_path};
pub use sandbox::{Confinement, Policy};
pub use transcript::{Image, Memory, ToolCall, ToolSpec, TranscriptEntry};

pub use crate::compat::protocol::*;

/// Raise this on any change that an older peer could misread.
const VERSION: u32 = 2;

/// Starts each line of a worker's stderr that belongs in the run's diagnostic log.
pub const LOG_PREFIX: &str = "pleach-log: ";

pub type Headers = Vec<(String, String)>;

/// The first frame in each direction. Its shape never changes. Both sides must send the same one.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub pleach_protocol: u32,
    #[serde(default)]
    pub release: String,
}

impl Hello {
    pub fn ours() -> Hello {
        Hello { pleach_protocol: VERSION, release: env!("CARGO_PKG_VERSION").to_owned() }
    }
}

impl std::fmt::Display for Hello {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "pleach {} (protocol {})", self.release, self.pleach_protocol)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToWorker {
    Open(Box<SlotSpec>),
    /// Opens a slot that shares no disk with the lead. It is answered with `Ready`.
    OpenRemote(Box<RemoteSpec>),
    /// The frame's payload is the next part of the pack that the next job needs.
    Pack,
    /// The `File`s that follow replace all that were sent before.
    NewFiles,
    /// The frame's payload is the next part of a file that is in no commit.
    File {
        path: PathBuf,
        is_program: bool,
    },
    /// A heartbeat. The worker answers with its own.
    Pulse,
    Job(Box<Job>),
    /// Ends the running job early. Its work is saved, and it still answers with `Done`.
    Cancel,
    /// A message for the agent, to be passed on between two of its steps.
    Notice(String),
    /// A landing has changed these files on the target.
    Landed {
        files: Vec<String>,
    },
    /// The status and headers of the answer to a `Request`.
    Response {
        call: u64,
        status: u16,
        headers: Headers,
    },
    /// The frame's payload is the next part of the answer's body.
    Chunk {
        call: u64,
    },
    /// The answer's body is complete, or was cut off by `error`.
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
    /// The answer to `OpenRemote`: a description of the slot's sandbox, or why it can't be opened.
    Ready(Result<String, String>),
    /// The frame's payload is the next part of the pack that the next `Files` needs.
    Pack,
    /// What a remote slot holds now. The lead makes the commit.
    Files {
        tree: Oid,
    },
    /// The answer to the lead's heartbeat.
    Pulse,
    /// What the worker is doing now, in a few words.
    Activity(String),
    Transcript(TranscriptEntry),
    /// The tokens used by an agent on its own login, whose calls don't go through the meter.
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
    /// Asks who else has locked any of these paths.
    WhoHolds {
        call: u64,
        paths: Vec<String>,
    },
    /// The job has ended.
    Done(Outcome),
}

/// Another task or program, and the paths that it has locked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub name: String,
    pub paths: Vec<String>,
}
