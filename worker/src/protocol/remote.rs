//! The part of the protocol that is only for a worker that shares no disk with its lead.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pleach_git::MirrorSeed;
use serde::{Deserialize, Serialize};

use super::{Confinement, SlotSpec};

/// How often the lead sends a heartbeat. The worker sends back its changed files with the answer.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// After this long without a frame, each side assumes that the other has died.
pub const MAX_SILENCE: Duration = Duration::from_secs(300);

/// The folder under which the lead sends the files that `.worktreeinclude` names.
pub const INCLUDED_FOLDER: &str = "included";

#[derive(Debug, Serialize, Deserialize)]
pub struct RemoteSpec {
    /// The slot as it would be on the lead's machine. The worker chooses its own folders and sandbox.
    pub slot: SlotSpec,
    pub seed: MirrorSeed,
    /// The sandboxes to try, in order. If the list is empty, commands are not confined.
    pub confinements: Vec<Confinement>,
}

/// The name under which a file with this path on the lead's machine is sent.
pub fn transfer_path(path: &Path) -> PathBuf {
    Path::new("root").join(path.strip_prefix("/").unwrap_or(path))
}
