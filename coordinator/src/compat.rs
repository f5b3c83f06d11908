//! The old names and paths of public items that have changed since release 0.1.0.
//!
//! Each module here is re-exported from the module of the same name. pleach itself uses none of this.

pub(crate) mod root {
    pub use crate::plan::{checklist, split};
    pub use crate::slots::kubernetes;
}

pub(crate) mod core {
    pub use crate::core::RunState as State;
    pub use crate::plan::TaskId;
    pub use crate::settings::{Limits, Rule};

    impl State {
        /// The in-place form of [`State::without_lead`].
        pub fn lose_lead(&mut self) {
            self.lead_died();
        }
    }
}

impl crate::home::Home {
    /// The first of [`Self::live_runs`].
    pub fn live_run(&self) -> crate::Result<Option<std::path::PathBuf>> {
        Ok(self.live_runs()?.into_iter().next())
    }

    /// [`Self::worker_slot_of`] the first lead.
    pub fn worker_slot(&self, number: usize) -> crate::Result<std::path::PathBuf> {
        self.worker_slot_of(crate::core::LeadNumber::default(), number)
    }
}

pub(crate) mod lead {
    pub use crate::lead::{RunMode as Order, RunRequest as Request, doctor as examine};

    impl crate::lead::Lead {
        /// The old name of [`Self::prepare`].
        pub fn take_on(request: Request) -> crate::Result<Self> {
            Self::prepare(request)
        }
    }
}

pub(crate) mod settings {
    pub use crate::plan::AgentKind;
}
