//! What every effect shares.

use std::sync::Arc;

use crossbeam::channel::Sender;
use pleach_git::{Oid, Repo};
use pleach_meter::Meter;
use pleach_worker::protocol::Harness;

use super::Confirm;
use crate::gate::Gate;
use crate::home::RunFiles;
use crate::journal::Inbox;
use crate::settings::{Crew, Settings};
use crate::slots::Slots;

pub(super) struct Context {
    pub repo: Arc<Repo>,
    pub files: RunFiles,
    pub settings: Settings,
    pub crew: Crew,
    /// The built-in agent's settings and extensions.
    pub harness: Harness,
    /// The first commit of a new project. Set-up is skipped there, as it has nothing to work with.
    pub blank_commit: Option<Oid>,
    pub signs_commits: bool,
    pub confirm: Option<Confirm>,
    pub meter: Meter,
    pub slots: Arc<Slots>,
    pub gate: Gate,
    pub inbox: Inbox,
    /// Wakes the thread that follows the forge, if the run has one.
    pub forge_bell: Sender<()>,
}

impl Context {
    pub fn wake_forge(&self) {
        // A full channel already holds a wake-up, and a closed one means that there is no such thread.
        _ = self.forge_bell.try_send(());
    }
}
