//! The gate: may this change land? Code decides, never a model.
//!
//! ```text
//! Candidate -> merge -> inspect -> test -> judge -> measure -> Passed -> land
//! ```
//!
//! A worker's own check is an early run of the same `inspect`, `test` and `judge`, on the candidate
//! alone. The gate knows nothing of agents, and retries nothing: the core decides what comes next.

mod baseline;
mod baseline_store;
mod candidate;
mod conflicts;
mod diff_checks;
mod diff_facts;
mod hook_files;
mod hooks;
mod insertions;
mod inspect;
mod judge;
mod land;
pub(crate) mod logs;
mod markers;
mod measure;
mod merge;
mod new_project;
mod originals;
mod own_check;
mod probe;
mod protection;
mod pull;
mod red_suite;
mod results;
mod shards;
mod test;
mod test_request;
mod ticks;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pleach_git::{Oid, Repo};
use tokio::sync::Semaphore;

pub(crate) use candidate::{Author, Candidate};
pub(crate) use conflicts::Relocked;
pub(crate) use inspect::allowed_test_edits;
pub(crate) use judge::failed_slot;
pub(crate) use land::{LandingOutcome, recover_landing};
pub(crate) use markers::first_conflicts;
pub(crate) use measure::Demand;
pub(crate) use merge::{MergeContext, commit, conflict, merge};
pub(crate) use new_project::is_new_project;
pub(crate) use own_check::{OwnCheck, OwnCheckOutcome};
pub(crate) use protection::changes_tests;
pub(crate) use pull::{PullOutcome, merge_heads, reduce_heads};
pub(crate) use test::TestOutcome;
pub(crate) use test_request::{Purpose, TestRequest};
pub(crate) use ticks::without_own_ticks;

use self::baseline_store::BaselineStore;
use self::judge::Passed;
use crate::home::RunFiles;
use crate::settings::{Quiet, Settings};
use crate::slots::Slots;

pub(crate) struct Gate {
    repo: Arc<Repo>,
    slots: Arc<Slots>,
    files: RunFiles,
    baselines: BaselineStore,
    /// The batches that have passed under this lead and not yet landed, by their commit.
    passes: Mutex<HashMap<Oid, Passed>>,
    /// Each test run holds one permit, which enforces `gate.at_once`.
    test_permits: Semaphore,
    /// How many of those a commit takes while it is scored: all of them, unless `score.quiet` is off.
    permits_for_scoring: u32,
    /// How long one test command or commit hook may take.
    time_limit: Duration,
    shards: usize,
    /// How many slots, numbered in a row, the shards of one test share.
    slots_per_test: usize,
}

impl Gate {
    pub fn new(repo: Arc<Repo>, slots: Arc<Slots>, files: RunFiles, settings: &Settings) -> Gate {
        Gate {
            repo,
            slots,
            baselines: BaselineStore::new(files.results()),
            files,
            passes: Mutex::default(),
            test_permits: Semaphore::new(settings.tests_at_once() as usize),
            permits_for_scoring: if settings.all.score.quiet == Some(Quiet::Nothing) {
                1
            } else {
                settings.tests_at_once()
            },
            time_limit: settings.test_time(),
            shards: settings.shards(),
            slots_per_test: settings.limits().slots_per_test,
        }
    }

    /// Takes the proof that this commit passed, which [`Gate::land`] needs.
    pub fn take_pass(&self, commit: &Oid) -> Option<Passed> {
        self.passes().remove(commit)
    }

    /// Forgets the results of all commits but these.
    pub fn keep_only(&self, commits: &[&Oid]) {
        self.passes().retain(|commit, _| commits.contains(&commit));
        self.baselines.keep_only(commits);
    }

    fn passes(&self) -> MutexGuard<'_, HashMap<Oid, Passed>> {
        self.passes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
