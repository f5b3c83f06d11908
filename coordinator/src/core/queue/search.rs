//! Finds the task at fault in a red batch: by screening, or by smaller and smaller batches.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Queue, RunningTest};
use crate::core::batch::BatchStatus;
use crate::core::screening::{Culprit, Screening};
use crate::core::{ProbeKind, Setback};
use crate::plan::TaskId;
use crate::settings::Limits;

/// What the last screening has left. It is forgotten at the next landing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::core) struct Screened {
    /// How many tasks at the front of the line it has cleared, until they are in a batch.
    pub cleared: usize,
    /// If it found no cause: how it probed, and which tests had failed.
    pub in_vain: Option<(ProbeKind, Vec<String>)>,
}

/// The search for the task that turns the queue red.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::core) struct CulpritSearch {
    /// This many tasks at the front of the queue are known to be red together.
    pub red_prefix: usize,
    /// How often that has been seen.
    pub times_red: u32,
    /// The test that last showed it.
    pub test: u64,
    pub failure: Setback,
    /// It has not been narrowed yet, so a screening may take its place.
    #[serde(default)]
    pub is_new: bool,
}

impl Queue {
    pub fn is_screening(&self) -> bool {
        self.screening.is_some()
    }

    /// The tests that a probe runs, unless it runs the whole suite.
    pub fn probed_tests(&self) -> Option<&[String]> {
        let screening = self.screening.as_ref()?;
        (screening.kind == ProbeKind::FailingTests).then_some(&screening.tests)
    }

    pub(in crate::core) fn screening_started(
        &mut self,
        kind: ProbeKind,
        flakes: &BTreeSet<String>,
        limits: &Limits,
    ) {
        let Some(search) = self.search.take() else { return };
        let tasks: Vec<TaskId> = self.line.iter().take(search.red_prefix).cloned().collect();
        let mut tests = search.failure.names.clone();
        tests.retain(|test| !flakes.contains(test));
        self.screening = Some(Screening::new(
            kind,
            &tasks,
            search.failure,
            tests,
            limits.gate_slots,
            limits.reruns,
        ));
    }

    pub(in crate::core) fn probe_started(&mut self, test: u64, slot: usize) {
        self.last_test_number = test;
        self.running.insert(test, RunningTest { slot, loss: None });
        if let Some(screening) = &mut self.screening {
            screening.probe_started(test);
        }
    }

    /// Leaves the cleared tasks at the front of the line, and those that clash with them behind.
    pub(in crate::core) fn screening_ended(&mut self) {
        let Some(screening) = self.screening.take() else { return };
        let count = self.line.iter().take_while(|task| screening.tasks().contains(task)).count();
        let has_found_cause = screening.has_found_cause && !screening.is_useless;
        let in_vain = (!has_found_cause).then(|| (screening.kind, screening.failure.names.clone()));
        if screening.is_useless {
            let (test, failure) = (self.last_test_number, screening.failure);
            self.search = Some(CulpritSearch {
                red_prefix: count,
                times_red: 1,
                test,
                failure,
                is_new: true,
            });
            self.screened = Some(Screened { cleared: 0, in_vain });
            return;
        }
        let (postponed, cleared): (Vec<_>, Vec<_>) =
            self.line.drain(..count).partition(|task| screening.postponed.contains(task));
        self.screened = Some(Screened { cleared: cleared.len(), in_vain });
        self.put_first_in_line([cleared, postponed].concat());
    }

    /// Returns all batches to the line, and narrows the search to the first batch's tasks.
    pub(in crate::core) fn first_batch_failed(&mut self) {
        let Some(first) = self.stack.front() else { return };
        let BatchStatus::Failed { test, failure } = first.status.clone() else { return };
        if self.is_tip_untested {
            // The fault may lie with the commits that someone else added.
            return self.restart_from(self.tip.clone());
        }
        let red_prefix = first.tasks.len();
        let times_red = match &self.search {
            Some(search) if search.red_prefix == red_prefix => search.times_red + 1,
            _ => 1,
        };
        self.return_batches_to_line(0);
        let is_new = self.search.is_none();
        self.search = Some(CulpritSearch { red_prefix, times_red, test, failure, is_new });
    }

    /// Takes the task out of the line, if a screening or a search has found it at fault.
    pub(in crate::core) fn take_culprit(&mut self, task: &str) -> Option<Culprit> {
        let culprit = match &mut self.screening {
            Some(screening) => {
                let position = screening.culprits.iter().position(|it| *it.task == *task)?;
                self.line.retain(|other| **other != *task);
                let mut culprit = screening.culprits.remove(position);
                // The same tests have just passed on the tip, so there is no later test to wait for.
                if screening.kind == ProbeKind::FailingTests {
                    culprit.test = 0;
                }
                culprit
            }
            None => {
                let task = self.line.pop_front_if(|first| **first == *task)?;
                let CulpritSearch { test, failure, .. } = self.search.take()?;
                self.screened = None;
                Culprit { task, test, failure }
            }
        };
        self.recent_reds = (self.recent_reds << 1) | 1;
        self.green_streak = 0;
        Some(culprit)
    }

    pub(super) fn end_search(&mut self) {
        self.search = None;
        self.screening = None;
        self.screened = None;
    }
}
