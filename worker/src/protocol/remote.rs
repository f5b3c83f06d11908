//! What is agreed with a worker that shares no disk with its lead.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pleach_git::MirrorSeed;
use serde::{Deserialize, Serialize};

use super::{Confinement, SlotSpec};

/// How often the lead says that it lives. Each time, changed files come home.
pub const PULSE: Duration = Duration::from_secs(10);

/// After this long without a frame, each side takes the other for dead.
pub const SILENCE: Duration = Duration::from_secs(300);

/// The folder, among the files that are sent, of those that `.worktreeinclude` names.
pub const INCLUDED: &str = "included";

#[derive(Debug, Serialize, Deserialize)]
pub struct RemoteSpec {
    /// As it would be on the lead's machine. The worker chooses its own folders and sandbox.
    pub slot: SlotSpec,
    pub seed: MirrorSeed,
    /// The first that works is used. With none, commands are not confined.
    pub confinements: Vec<Confinement>,
}

/// The name under which a file with this path on the lead's machine is sent.
pub fn sent_as(path: &Path) -> PathBuf {
    Path::new("root").join(path.strip_prefix("/").unwrap_or(path))
}
