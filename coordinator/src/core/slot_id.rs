//! The name of a slot: a worktree that is reused from job to job.

/// Gates are numbered from here, which leaves room to add workers to a run.
const FIRST_GATE_NUMBER: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum SlotId {
    /// Runs agents, and their own checks.
    Worker(usize),
    /// Tests merged commits. It never runs an agent.
    Gate(usize),
}

impl SlotId {
    pub fn name(self) -> String {
        match self {
            SlotId::Worker(number) => format!("worker-{number}"),
            SlotId::Gate(number) => format!("gate-{number}"),
        }
    }

    /// A number that is unique among both workers and gates.
    pub fn number(self) -> usize {
        match self {
            SlotId::Worker(number) => number,
            SlotId::Gate(number) => FIRST_GATE_NUMBER + number,
        }
    }
}
