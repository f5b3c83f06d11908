//! Screening: finds all the culprits of a red batch, by testing groups of its tasks independently.
//!
//! A probe merges one group onto the tip and tests it. It never lands. A red group is split until
//! single tasks are left. The other tasks then go through the gate together, with the whole suite.

use serde::{Deserialize, Serialize};

use super::{Setback, Verdict};
use crate::plan::TaskId;

/// Probes of a few tests are cheap, and a flaky test meets many of them. So each rerun is several.
const PICKED_PROBES_PER_RERUN: u32 = 3;

/// What a probe runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeKind {
    /// Only the tests that failed in the batch.
    FailingTests,
    WholeSuite,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Screening {
    pub kind: ProbeKind,
    /// The batch's own failure.
    pub failure: Setback,
    /// The ids of the failing tests, less those that have turned out to be flaky.
    pub tests: Vec<String>,
    /// The first is the whole batch. One with no tasks checks that the tests pass on the tip alone.
    groups: Vec<Group>,
    /// Into how many parts a red group is split.
    parts: usize,
    /// How often a single task must fail in order to be a culprit.
    failures_needed: u32,
    pub culprits: Vec<Culprit>,
    /// Tasks that pass alone and fail with earlier ones. They wait until those have landed.
    pub postponed: Vec<TaskId>,
    /// The failing tests fail on the tip too when they are run alone, so these probes show nothing.
    pub is_useless: bool,
    /// Whether any culprit or clash has been found.
    pub has_found_cause: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Culprit {
    pub task: TaskId,
    /// The probe that showed it.
    pub test: u64,
    pub failure: Setback,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Group {
    tasks: Vec<TaskId>,
    /// The index of the group that it is a part of.
    parent: Option<usize>,
    status: Status,
    failures: u32,
    /// The tests that failed in its last probe.
    failed_tests: Vec<String>,
    losses: u32,
    /// All of its parts have passed, so its next probe tells a clash from a flake.
    parts_passed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Status {
    Waiting,
    Probing { test: u64 },
    Green,
    Red,
}

impl Group {
    fn new(tasks: &[TaskId], parent: Option<usize>) -> Group {
        Group {
            tasks: tasks.to_vec(),
            parent,
            status: Status::Waiting,
            failures: 0,
            failed_tests: Vec::new(),
            losses: 0,
            parts_passed: false,
        }
    }
}

impl Screening {
    pub fn new(
        kind: ProbeKind,
        tasks: &[TaskId],
        failure: Setback,
        tests: Vec<String>,
        slots: usize,
        reruns: u32,
    ) -> Screening {
        let mut groups = vec![Group::new(tasks, None)];
        let mut failures_needed = 1 + reruns;
        if kind == ProbeKind::FailingTests {
            groups.push(Group::new(&[], None));
            failures_needed = 1 + reruns * PICKED_PROBES_PER_RERUN;
        }
        let mut screening = Screening {
            kind,
            failure,
            tests,
            groups,
            parts: slots.max(2),
            failures_needed,
            culprits: Vec::new(),
            postponed: Vec::new(),
            is_useless: false,
            has_found_cause: false,
        };
        screening.split(0);
        screening
    }

    pub fn tasks(&self) -> &[TaskId] {
        &self.groups[0].tasks
    }

    /// The tasks of the next group to probe.
    pub fn next_group(&self) -> Option<&[TaskId]> {
        let group = self.groups.iter().find(|group| group.status == Status::Waiting)?;
        Some(&group.tasks)
    }

    pub fn is_over(&self) -> bool {
        self.is_useless
            || self.groups.iter().all(|group| matches!(group.status, Status::Green | Status::Red))
    }

    pub fn probe_started(&mut self, test: u64) {
        if let Some(group) = self.groups.iter_mut().find(|group| group.status == Status::Waiting) {
            group.status = Status::Probing { test };
        }
    }

    /// How often a slot has failed while probing this test's group. `None` if it is no probe.
    pub fn losses_of(&self, test: u64) -> Option<u32> {
        Some(self.groups[self.group_under(test)?].losses)
    }

    pub fn probe_lost(&mut self, test: u64) {
        if let Some(index) = self.group_under(test) {
            self.groups[index].losses += 1;
        }
    }

    /// Returns the tests that have just turned out to be flaky, if any have.
    pub fn probe_ended(&mut self, test: u64, verdict: Option<&Verdict>) -> Option<Vec<String>> {
        let index = self.group_under(test)?;
        match verdict {
            None => self.groups[index].status = Status::Waiting,
            Some(Verdict::Pass(_)) => return self.passed(index),
            Some(Verdict::Fail(failure) | Verdict::CouldNotRun(failure)) => {
                self.failed(index, test, failure)
            }
        }
        None
    }

    /// Forgets the probes that a dead lead had under way.
    pub fn lead_died(&mut self) {
        for group in &mut self.groups {
            if matches!(group.status, Status::Probing { .. }) {
                group.status = Status::Waiting;
            }
        }
    }

    fn group_under(&self, test: u64) -> Option<usize> {
        self.groups.iter().position(|group| group.status == Status::Probing { test })
    }

    fn parts_of(&self, parent: usize) -> Vec<usize> {
        (0..self.groups.len()).filter(|&index| self.groups[index].parent == Some(parent)).collect()
    }

    fn split(&mut self, index: usize) {
        self.groups[index].status = Status::Red;
        let tasks = self.groups[index].tasks.clone();
        for part in tasks.chunks(tasks.len().div_ceil(self.parts).max(1)) {
            self.groups.push(Group::new(part, Some(index)));
        }
    }

    fn passed(&mut self, index: usize) -> Option<Vec<String>> {
        let group = &mut self.groups[index];
        group.status = Status::Green;
        let flaked = (group.failures > 0).then(|| group.failed_tests.clone());
        if let Some(parent) = group.parent {
            let mut open = self.parts_of(parent);
            open.retain(|&part| self.groups[part].status != Status::Green);
            match open[..] {
                [] => {
                    self.groups[parent].status = Status::Waiting;
                    self.groups[parent].parts_passed = true;
                }
                // The last part must hold the cause, so it is split without a probe.
                [last] if self.is_unprobed(last) && self.groups[last].tasks.len() > 1 => {
                    self.split(last)
                }
                _ => {}
            }
        }
        if let Some(flaky) = &flaked {
            self.tests.retain(|test| !flaky.contains(test));
        }
        flaked
    }

    fn is_unprobed(&self, index: usize) -> bool {
        self.groups[index].status == Status::Waiting && !self.groups[index].parts_passed
    }

    fn failed(&mut self, index: usize, test: u64, failure: &Setback) {
        let group = &mut self.groups[index];
        group.status = Status::Red;
        group.failures += 1;
        group.failed_tests = failure.names.clone();
        match group.tasks.as_slice() {
            [] => self.is_useless = true,
            [_] if group.failures < self.failures_needed => group.status = Status::Waiting,
            [task] => {
                self.culprits.push(Culprit { task: task.clone(), test, failure: failure.clone() });
                self.has_found_cause = true;
            }
            _ if group.parts_passed => {
                for part in self.parts_of(index).into_iter().skip(1) {
                    self.postponed.extend_from_slice(&self.groups[part].tasks);
                }
                self.has_found_cause = true;
            }
            _ => self.split(index),
        }
    }
}
