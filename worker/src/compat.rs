//! The old paths of public items that have moved or been renamed since release 0.1.0.
//!
//! Each module here is re-exported from the module of the same name. pleach itself uses none of them.

use crate::protocol::Usage;

pub(crate) mod root {
    pub use crate::remote::{SUPERVISOR_SOCKET_VARIABLE as KEEPER_SOCKET, supervise_pod as keep};
    pub use crate::save::work_in_progress as glimpse_slot;
}

pub(crate) mod protocol {
    pub use crate::protocol::{
        CommandResult as Ran, Extensions as Kit, HEARTBEAT_INTERVAL as PULSE,
        INCLUDED_FOLDER as INCLUDED, MAX_SILENCE as SILENCE, TranscriptEntry as Entry,
        split_payload as parts, transfer_path as sent_as,
    };
}

impl Usage {
    /// The old name of [`Self::saturating_sub`].
    pub fn beyond(self, other: Usage) -> Usage {
        self.saturating_sub(other)
    }
}
