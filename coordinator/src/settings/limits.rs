//! The limits of a run: how many workers and attempts it has, and what it may spend.

use std::collections::BTreeMap;

use pleach_meter::Cap;
use serde::{Deserialize, Serialize};

use super::layer::AtUsageLimit;
use super::{Quiet, Settings};
use crate::amount::Span;

const DEFAULT_WORKERS: usize = 4;
const DEFAULT_WORKER_TOKENS: u64 = 25_000_000;
const DEFAULT_ATTEMPTS: u32 = 3;
const DEFAULT_KEPT_CHECKS: usize = 16;
const DEFAULT_ROUNDS_WITHOUT_GAIN: u32 = 3;

/// These are stored in the journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub workers: usize,
    /// How many commits the gate can test at one time.
    pub gate_slots: usize,
    /// How many slots each of those tests has for its shards. 0 stands for 1.
    #[serde(skip_serializing_if = "is_one_slot")]
    pub slots_per_test: usize,
    /// Attempts for each task, and for the planner in each round.
    pub attempts: u32,
    /// How often failed tests are run again before a task is blamed.
    pub reruns: u32,
    /// How many checks of landed tasks go on guarding.
    pub kept_checks: usize,
    pub rounds_without_gain: u32,
    /// Counted from the start of the current lead.
    pub deadline: Option<Span>,
    pub worker_cap: Cap,
    /// The caps that roles have in place of `worker_cap`.
    pub role_caps: BTreeMap<String, Cap>,
    pub run_cap: Cap,
    pub cache_read_weight: f64,
    /// A provider's usage limit ends the run. Otherwise the run waits for the limit to reset.
    pub stops_at_usage_limit: bool,
    /// The score at which the run has done its job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score_target: Option<f64>,
    /// No agent works while a commit is at the gate, so that its score is not disturbed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub scores_without_agents: bool,
}

fn is_one_slot(slots: &usize) -> bool {
    *slots <= 1
}

impl Limits {
    /// How many slots the gate has in all.
    pub fn all_gate_slots(&self) -> usize {
        self.gate_slots * self.slots_per_test.max(1)
    }
}

impl Settings {
    pub(crate) fn shards(&self) -> usize {
        self.all.gate.shards.map_or(1, |shards| shards.get().into())
    }

    pub fn limits(&self) -> Limits {
        let caps = &self.all.caps;
        let gate = &self.all.gate;
        let slots = gate.slots.map_or(self.shards(), |slots| slots.get().into());
        let slots_per_test = self.shards().min(slots);
        Limits {
            workers: self.all.workers.map_or(DEFAULT_WORKERS, |workers| workers.get().into()),
            gate_slots: slots / slots_per_test,
            slots_per_test,
            attempts: caps.attempts.map_or(DEFAULT_ATTEMPTS, u32::from),
            reruns: gate.reruns.map_or(1, u32::from),
            kept_checks: gate.kept_checks.map_or(DEFAULT_KEPT_CHECKS, usize::from),
            rounds_without_gain: caps
                .rounds_without_gain
                .map_or(DEFAULT_ROUNDS_WITHOUT_GAIN, u32::from),
            deadline: caps.deadline,
            worker_cap: Cap {
                tokens: Some(caps.worker_tokens.map_or(DEFAULT_WORKER_TOKENS, |cap| cap.0)),
                usd: caps.worker_usd.map(|cap| cap.0),
            },
            role_caps: self.role_caps(),
            run_cap: Cap {
                tokens: caps.run_tokens.map(|cap| cap.0),
                usd: caps.run_usd.map(|cap| cap.0),
            },
            cache_read_weight: caps.cache_read_weight.unwrap_or(1.0),
            stops_at_usage_limit: caps.at_usage_limit == Some(AtUsageLimit::Stop),
            score_target: self.all.score.target.filter(|target| target.is_finite()),
            scores_without_agents: self.all.score.quiet == Some(Quiet::All),
        }
    }
}
