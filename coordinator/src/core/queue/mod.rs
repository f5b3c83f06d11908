//! The merge queue: a line of tasks, and a stack of batches that are each built on the one before.
//!
//! Only the first batch can land, and only on the tip that it was built on. A red batch is taken
//! apart. Its tasks are screened if that is cheap, and otherwise go through again in smaller batches
//! until the one at fault is left.

mod search;

use std::collections::{BTreeMap, VecDeque};

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use self::search::{CulpritSearch, Screened};
use super::batch::BatchStatus;
use super::screening::Screening;
use super::{Batch, Built, Reason, ReasonCode, Score, Setback, Verdict};
use crate::plan::TaskId;

/// The size limit of a batch, unless a red one is unlikely or cheap to take apart.
const USUAL_BATCH_SIZE: usize = 16;
const MAX_BATCH_SIZE: usize = 256;

/// Batches shrink once more than this many of the last 32 tasks were red.
const REDS_BEFORE_SHRINKING: u32 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queue {
    /// Where the target stands.
    pub tip: Oid,
    /// The tip's results. `None` until it has passed, and no task starts until then.
    pub score: Option<Score>,
    /// `score` is that of an earlier commit with the same tests, and the tip has not been tested.
    pub(super) is_tip_untested: bool,
    /// Why the first batch must wait, though it has passed.
    pub postponed: Option<Reason>,
    /// Why each try to land the first batch has failed.
    pub(super) landing_failures: Vec<Reason>,
    /// The latest commit of the target that passed.
    pub last_passed: Option<Oid>,
    /// The tasks that wait for a batch.
    pub line: VecDeque<TaskId>,
    /// The batches under way, oldest first. Each is built on the one before.
    pub stack: VecDeque<Batch>,
    /// Every test that occupies a gate slot, including those that have been cancelled.
    pub(super) running: BTreeMap<u64, RunningTest>,
    pub(super) search: Option<CulpritSearch>,
    /// While there is one, its tasks stay at the front of the line, and no batch is formed.
    #[serde(default)]
    pub(super) screening: Option<Screening>,
    #[serde(default)]
    pub(super) screened: Option<Screened>,
    /// How many tasks have landed since the last one was red.
    #[serde(default)]
    green_streak: usize,
    /// The test of the tip itself that is under way.
    pub(super) running_tip_test: Option<u64>,
    /// How often in a row the slot or worker that tested the tip has failed.
    tip_losses: u32,
    pub(super) tip_failures: Option<TipFailures>,
    /// The target has passed since every test up to this number started.
    pub(super) tip_passed_after_test: u64,
    /// Tests that failed and then passed on the same code, and are still to be recorded.
    pub(super) unrecorded_flakes: Option<Vec<String>>,
    /// The batch that git is building or landing. Git does one thing at a time.
    pub(super) git_busy_with: Option<u64>,
    pub(super) last_test_number: u64,
    pub(super) last_batch: u64,
    /// One bit for each of the last 32 tasks that left the queue, set if it was red.
    recent_reds: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RunningTest {
    pub slot: usize,
    /// Set once its slot or worker has failed, until the core has decided on that.
    pub loss: Option<Setback>,
}

/// The tip's latest failure, and how many it has had in a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TipFailures {
    pub latest: Setback,
    pub could_not_run: bool,
    pub count: u32,
}

impl Queue {
    pub(super) fn new(tip: Oid) -> Queue {
        Queue {
            tip,
            score: None,
            is_tip_untested: false,
            postponed: None,
            landing_failures: Vec::new(),
            last_passed: None,
            line: VecDeque::new(),
            stack: VecDeque::new(),
            running: BTreeMap::new(),
            search: None,
            screening: None,
            screened: None,
            green_streak: 0,
            running_tip_test: None,
            tip_losses: 0,
            tip_failures: None,
            tip_passed_after_test: 0,
            unrecorded_flakes: None,
            git_busy_with: None,
            last_test_number: 0,
            last_batch: 0,
            recent_reds: 0,
        }
    }

    pub fn batch(&self, number: u64) -> Option<&Batch> {
        self.stack.iter().find(|batch| batch.number == number)
    }

    /// Whether the test command exited 0 on the tip, the last time that it ran there.
    pub fn is_green(&self) -> bool {
        self.tip_failures.is_none() && self.score.as_ref().is_some_and(|score| score.green)
    }

    pub fn tip_failure(&self) -> Option<&Setback> {
        self.tip_failures.as_ref().map(|failures| &failures.latest)
    }

    /// The batch that git is landing. It may have reached the target without the journal knowing.
    pub fn landing(&self) -> Option<&Batch> {
        let first = self.stack.front()?;
        let is_landing = self.git_busy_with == Some(first.number) && first.commit.is_some();
        is_landing.then_some(first)
    }

    /// Whether git is building or landing a batch.
    pub(crate) fn is_git_busy(&self) -> bool {
        self.git_busy_with.is_some()
    }

    /// The tests that failed when the tasks up to and including this batch were last tested together.
    pub(crate) fn earlier_failures(&self, batch: u64) -> &[String] {
        let Some(search) = &self.search else { return &[] };
        let up_to_batch = self.stack.iter().filter(|other| other.number <= batch);
        let is_same_code =
            up_to_batch.map(|other| other.tasks.len()).sum::<usize>() == search.red_prefix;
        // A test that is known to be new and flaky shows which part of a batch is at fault.
        if is_same_code || search.failure.code == ReasonCode::FlakyTest {
            return &search.failure.names;
        }
        &[]
    }

    /// Whether a running test's verdict could still matter.
    pub(super) fn awaits(&self, test: u64) -> bool {
        self.running_tip_test == Some(test)
            || self.screening.as_ref().is_some_and(|it| it.losses_of(test).is_some())
            || self.stack.iter().any(|batch| batch.is_under_test(test))
    }

    /// How often a slot has failed while testing what this test is testing.
    pub(super) fn losses_of(&self, test: u64) -> u32 {
        match self.stack.iter().find(|batch| batch.is_under_test(test)) {
            Some(batch) => batch.losses,
            None => {
                self.screening.as_ref().and_then(|it| it.losses_of(test)).unwrap_or(self.tip_losses)
            }
        }
    }

    /// The size limit for a new batch. Unless failing tests can be run alone, large batches save
    /// time only while most of them are green.
    pub(super) fn batch_limit(&self, can_pick_tests: bool) -> usize {
        let reds = self.recent_reds.count_ones();
        if can_pick_tests {
            MAX_BATCH_SIZE
        } else if reds <= REDS_BEFORE_SHRINKING {
            (self.green_streak / 4).clamp(USUAL_BATCH_SIZE, MAX_BATCH_SIZE)
        } else {
            (u32::BITS / reds) as usize
        }
    }

    /// Moves these tasks from the front of the line into a new batch.
    pub(super) fn batch_formed(&mut self, number: u64, tasks: &[TaskId]) {
        self.line.drain(..tasks.len().min(self.line.len()));
        let previous = self.stack.back().and_then(|batch| batch.commit.clone());
        let parent = previous.unwrap_or_else(|| self.tip.clone());
        self.stack.push_back(Batch::new(number, parent, tasks.to_vec()));
        self.last_batch = number;
        if let Some(screened) = &mut self.screened {
            screened.cleared = 0;
        }
        self.git_busy_with = Some(number);
    }

    /// Returns whether the batch was still wanted.
    pub(super) fn batch_built(&mut self, number: u64, built: &Built) -> bool {
        self.git_busy_with = None;
        let Some(mut batch) = self.stack.pop_back_if(|batch| batch.number == number) else {
            return false;
        };
        // A search is about the tasks in their order, so it ends when one of them drops out.
        if built.tasks.len() != batch.tasks.len() {
            self.search = None;
            if self.stack.is_empty() {
                self.screened = None;
            }
        }
        if built.commit.is_some() {
            (batch.tasks, batch.task_commits) = built.tasks.iter().cloned().unzip();
            batch.commit = built.commit.clone();
            batch.status = BatchStatus::Untested;
            self.stack.push_back(batch);
        }
        match self.stack.back_mut() {
            Some(batch) => batch.deferred.extend(built.deferred.iter().cloned()),
            None => self.put_first_in_line(built.deferred.clone()),
        }
        true
    }

    pub(super) fn test_started(&mut self, test: u64, slot: usize, batch: Option<u64>) {
        self.last_test_number = test;
        self.running.insert(test, RunningTest { slot, loss: None });
        match self.stack.iter_mut().find(|other| Some(other.number) == batch) {
            Some(batch) => batch.status = BatchStatus::Testing { test },
            None => self.running_tip_test = Some(test),
        }
    }

    pub(super) fn test_lost(&mut self, test: u64, failure: &Setback) {
        if let Some(running) = self.running.get_mut(&test) {
            running.loss = Some(failure.clone());
        }
        if let Some(batch) = self.stack.iter_mut().find(|batch| batch.is_under_test(test)) {
            batch.losses += 1;
        } else if self.running_tip_test == Some(test) {
            self.tip_losses += 1;
        } else if let Some(screening) = &mut self.screening {
            screening.probe_lost(test);
        }
    }

    pub(super) fn test_ended(&mut self, test: u64, verdict: Option<&Verdict>) {
        self.running.remove(&test);
        if let Some(batch) = self.stack.iter_mut().find(|batch| batch.is_under_test(test)) {
            batch.status = match verdict.cloned() {
                None => BatchStatus::Untested,
                Some(Verdict::Pass(score)) => {
                    BatchStatus::Passed { score, newest_test: self.last_test_number }
                }
                Some(Verdict::Fail(failure) | Verdict::CouldNotRun(failure)) => {
                    BatchStatus::Failed { test, failure }
                }
            };
        } else if self.running_tip_test == Some(test) {
            self.running_tip_test = None;
            match verdict.cloned() {
                None => {}
                Some(Verdict::Pass(score)) => self.tip_passed(score, self.last_test_number),
                Some(Verdict::Fail(failure)) => self.tip_failed(failure, false),
                Some(Verdict::CouldNotRun(failure)) => self.tip_failed(failure, true),
            }
        } else if let Some(screening) = &mut self.screening
            && let Some(flaky) = screening.probe_ended(test, verdict)
        {
            self.unrecorded_flakes.get_or_insert_default().extend(flaky);
        }
    }

    /// Takes the first batch off the stack, now that the target stands on it.
    pub(super) fn first_batch_landed(&mut self) -> Option<Batch> {
        self.git_busy_with = None;
        self.landing_failures.clear();
        let mut batch = self.stack.pop_front()?;
        self.tip = batch.commit.clone()?;
        self.running_tip_test = None;
        self.tip_failures = None;
        if let BatchStatus::Passed { score, newest_test } = &batch.status {
            self.tip_passed(score.clone(), *newest_test);
        }
        self.recent_reds = self.recent_reds.unbounded_shl(batch.tasks.len() as u32);
        self.green_streak += batch.tasks.len();
        if let Some(Screened { in_vain: Some((_, tests)), .. }) = self.screened.take()
            && self.search.is_none()
        {
            // The same tasks have now passed together, so the failure was a flake.
            self.unrecorded_flakes = Some(tests);
        }

        let mut red_prefix_left = 0;
        if let Some(mut search) = self.search.take() {
            red_prefix_left = search.red_prefix.saturating_sub(batch.tasks.len());
            if red_prefix_left == 0 {
                // Every task of the red prefix has now passed, so the failure was a flake.
                self.unrecorded_flakes = Some(search.failure.names);
            } else {
                search.red_prefix = red_prefix_left;
                search.is_new = false;
                self.search = Some(search);
            }
        }
        // Deferred tasks go behind the red prefix, because the search depends on its order.
        let place = red_prefix_left.min(self.line.len());
        for task in batch.deferred.drain(..).rev() {
            self.line.insert(place, task);
        }
        Some(batch)
    }

    /// The failure of the first batch, if it has failed.
    pub(super) fn first_failure(&self) -> Option<&Setback> {
        match &self.stack.front()?.status {
            BatchStatus::Failed { failure, .. } => Some(failure),
            _ => None,
        }
    }

    /// Takes a task out of the queue. Returns false if git is landing it at this moment.
    pub(super) fn remove(&mut self, task: &TaskId) -> bool {
        if self.landing().is_some_and(|batch| batch.tasks.contains(task)) {
            return false;
        }
        if let Some(position) = self.stack.iter().position(|batch| batch.tasks.contains(task)) {
            self.return_batches_to_line(position);
            self.end_search();
        } else if self.line.contains(task) {
            self.end_search();
        }
        for batch in &mut self.stack {
            batch.deferred.retain(|other| other != task);
        }
        self.line.retain(|other| other != task);
        true
    }

    /// Starts again from a tip that has not been tested.
    pub(super) fn restart_from(&mut self, tip: Oid) {
        self.discard_batches();
        self.tip = tip;
        self.score = None;
        self.is_tip_untested = false;
        self.running_tip_test = None;
        self.tip_losses = 0;
        self.tip_failures = None;
    }

    /// Goes on from a new tip with the old one's results, so that a batch need not wait for a test of it.
    pub(super) fn go_on_from_untested(&mut self, tip: Oid) {
        let score = self.score.take();
        self.restart_from(tip);
        self.score = score;
        self.is_tip_untested = true;
    }

    pub(super) fn landing_postponed(&mut self, reason: &Reason) {
        self.git_busy_with = None;
        self.postponed = Some(reason.clone());
    }

    pub(super) fn landing_failed(&mut self, reason: &Reason) {
        self.git_busy_with = None;
        self.landing_failures.push(reason.clone());
    }

    /// Has the tip tested again if these were its results. Other commits can wait until they land.
    pub(super) fn baseline_lost(&mut self, commit: &Oid) {
        if *commit == self.tip && self.landing().is_none() {
            self.restart_from(commit.clone());
        }
    }

    /// Returns all batches to the line, when git's build or landing has ended with no result.
    pub(super) fn abandon_batches(&mut self) {
        self.git_busy_with = None;
        self.discard_batches();
    }

    /// Forgets the tests and git commands of a dead lead. Batches that have a verdict are kept.
    pub(super) fn lead_died(&mut self) {
        let judged = self.stack.iter().take_while(|batch| batch.has_verdict()).count();
        self.return_batches_to_line(judged);
        self.running.clear();
        if let Some(screening) = &mut self.screening {
            screening.lead_died();
        }
        self.postponed = None;
        self.landing_failures.clear();
        self.git_busy_with = None;
        self.running_tip_test = None;
    }

    fn tip_passed(&mut self, score: Score, newest_test: u64) {
        if let Some(failures) = self.tip_failures.take()
            && !failures.could_not_run
        {
            self.unrecorded_flakes = Some(failures.latest.names);
        }
        self.score = Some(score);
        self.is_tip_untested = false;
        self.last_passed = Some(self.tip.clone());
        self.tip_losses = 0;
        self.tip_passed_after_test = self.tip_passed_after_test.max(newest_test);
    }

    fn tip_failed(&mut self, latest: Setback, could_not_run: bool) {
        let earlier = self.tip_failures.as_ref().map_or(0, |failures| failures.count);
        self.tip_failures = Some(TipFailures { latest, could_not_run, count: earlier + 1 });
        self.tip_losses = 0;
    }

    fn discard_batches(&mut self) {
        self.return_batches_to_line(0);
        self.end_search();
    }

    /// Returns the tasks of the batch at `position`, and of all later ones, to the line.
    fn return_batches_to_line(&mut self, position: usize) {
        if position == 0 {
            self.postponed = None;
            self.landing_failures.clear();
        }
        for batch in self.stack.split_off(position).into_iter().rev() {
            self.put_first_in_line(batch.deferred);
            self.put_first_in_line(batch.tasks);
        }
    }

    fn put_first_in_line(&mut self, tasks: Vec<TaskId>) {
        for task in tasks.into_iter().rev() {
            self.line.push_front(task);
        }
    }
}
