//! The name of a slot: a worktree that is reused from job to job.

use serde::{Deserialize, Serialize};

/// Each lead's slots are numbered from this much further on, so that they have other ports.
const NUMBERS_PER_LEAD: usize = 250;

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
    fn number(self) -> usize {
        match self {
            SlotId::Worker(number) => number,
            SlotId::Gate(number) => FIRST_GATE_NUMBER + number,
        }
    }
}

/// Tells apart the leads that are alive in one repository, from 0. Each has slots of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeadNumber(usize);

impl LeadNumber {
    pub(crate) fn all() -> impl Iterator<Item = LeadNumber> {
        (0..FIRST_GATE_NUMBER / NUMBERS_PER_LEAD).map(LeadNumber)
    }

    pub(super) fn is_first(&self) -> bool {
        self.0 == 0
    }

    /// The lead whose slot has this name.
    pub(crate) fn of_slot(name: &str) -> LeadNumber {
        let mut others = LeadNumber::all().skip(1);
        others.find(|lead| name.ends_with(&lead.suffix())).unwrap_or_default()
    }

    /// What ends the names of its lock and its slots. The first lead's have nothing.
    pub(crate) fn suffix(self) -> String {
        if self.0 == 0 { String::new() } else { format!("-of-{}", self.0 + 1) }
    }

    pub(crate) fn slot_name(self, slot: SlotId) -> String {
        slot.name() + &self.suffix()
    }

    pub(crate) fn slot_number(self, slot: SlotId) -> usize {
        slot.number() + self.0 * NUMBERS_PER_LEAD
    }
}
