//! The merge queue: a line of tasks, and a stack of batches that are each built on the one before.
//!
//! Only the first batch can land, and only on the tip that it was built on. A red batch is taken
//! apart, and its tasks go through again in smaller batches until one task is left.

use std::collections::{BTreeMap, VecDeque};

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use super::{Built, Score, Setback, TaskId, Verdict};

const LARGEST_BATCH: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queue {
    pub tip: Oid,
    /// How the tip did. `None` until it has met the rule; until then nothing starts from it.
    pub score: Option<Score>,
    /// The latest commit of the target that met the rule.
    pub last_passed: Option<Oid>,
    pub line: VecDeque<TaskId>,
    pub stack: VecDeque<Batch>,
    /// The slot of every test under way, wanted or not.
    pub(super) running: BTreeMap<u64, usize>,
    pub(super) search: Option<Search>,
    /// The test of the tip itself that is under way.
    pub(super) tip_test: Option<u64>,
    /// The tip's latest failure, and how many it has had in a row.
    pub(super) tip_failure: Option<(Verdict, u32)>,
    /// The target was seen to pass after every test up to this one had begun.
    pub(super) tip_passed_at: u64,
    /// Tests that failed and then passed on the same code, still to be recorded.
    pub(super) flaked: Option<Vec<String>>,
    /// The batch that git is building or landing. It does one thing at a time.
    pub(super) git_has: Option<u64>,
    pub(super) last_test: u64,
    pub(super) last_batch: u64,
    /// One bit for each of the last 32 tasks that left the queue, set if it was red.
    recent_reds: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub number: u64,
    pub parent: Oid,
    pub tasks: Vec<TaskId>,
    /// `None` while it is being built.
    pub commit: Option<Oid>,
    pub(super) task_commits: Vec<Oid>,
    deferred: Vec<TaskId>,
    pub(super) test: Option<u64>,
    pub(super) verdict: Option<Verdict>,
    ended_at: u64,
}

/// The first `tasks` tasks of the queue, on the tip, are known to be red.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Search {
    pub tasks: usize,
    /// How often that has been seen.
    pub reds: u32,
    pub test: u64,
    pub failure: Setback,
}

impl Queue {
    pub(super) fn new(tip: Oid) -> Queue {
        Queue {
            tip,
            score: None,
            last_passed: None,
            line: VecDeque::new(),
            stack: VecDeque::new(),
            running: BTreeMap::new(),
            search: None,
            tip_test: None,
            tip_failure: None,
            tip_passed_at: 0,
            flaked: None,
            git_has: None,
            last_test: 0,
            last_batch: 0,
            recent_reds: 0,
        }
    }

    pub fn batch(&self, number: u64) -> Option<&Batch> {
        self.stack.iter().find(|batch| batch.number == number)
    }

    /// Whether the test command passed on the tip, the last time that it ran there.
    pub fn is_green(&self) -> bool {
        self.tip_failure.is_none() && self.score.as_ref().is_some_and(|score| score.green)
    }

    pub fn tip_failure(&self) -> Option<&Setback> {
        match &self.tip_failure.as_ref()?.0 {
            Verdict::Fail(failure) | Verdict::CouldNotRun(failure) => Some(failure),
            Verdict::Pass(_) => None,
        }
    }

    /// The batch that may have reached the target without the journal knowing.
    pub fn landing(&self) -> Option<&Batch> {
        self.stack
            .front()
            .filter(|batch| self.git_has == Some(batch.number) && batch.commit.is_some())
    }

    /// Whether a test's verdict could still matter.
    pub(super) fn awaits(&self, test: u64) -> bool {
        self.tip_test == Some(test) || self.stack.iter().any(|batch| batch.test == Some(test))
    }

    /// Large batches pay only while most of them are green.
    pub(super) fn batch_limit(&self) -> usize {
        match self.recent_reds.count_ones() {
            0..=3 => LARGEST_BATCH,
            reds => (u32::BITS / reds) as usize,
        }
    }

    pub(super) fn form(&mut self, number: u64, tasks: &[TaskId]) {
        self.line.drain(..tasks.len().min(self.line.len()));
        let top = self.stack.back().and_then(|batch| batch.commit.clone());
        self.stack.push_back(Batch {
            number,
            parent: top.unwrap_or_else(|| self.tip.clone()),
            tasks: tasks.to_vec(),
            commit: None,
            task_commits: Vec::new(),
            deferred: Vec::new(),
            test: None,
            verdict: None,
            ended_at: 0,
        });
        (self.last_batch, self.git_has) = (number, Some(number));
    }

    /// Returns whether the batch was still wanted.
    pub(super) fn built(&mut self, number: u64, built: &Built) -> bool {
        self.git_has = None;
        let Some(mut batch) = self.stack.pop_back_if(|batch| batch.number == number) else {
            return false;
        };
        if built.tasks.len() != batch.tasks.len() {
            self.search = None;
        }
        (batch.tasks, batch.task_commits) = built.tasks.iter().cloned().unzip();
        batch.commit.clone_from(&built.commit);
        self.stack.extend(batch.commit.is_some().then_some(batch));
        match self.stack.back_mut() {
            Some(batch) => batch.deferred.extend(built.deferred.iter().cloned()),
            None => self.put_first(built.deferred.clone()),
        }
        true
    }

    pub(super) fn test_started(&mut self, test: u64, slot: usize, batch: Option<u64>) {
        self.last_test = test;
        self.running.insert(test, slot);
        match self.stack.iter_mut().find(|found| Some(found.number) == batch) {
            Some(batch) => batch.test = Some(test),
            None => self.tip_test = Some(test),
        }
    }

    pub(super) fn test_ended(&mut self, test: u64, verdict: Option<&Verdict>) {
        self.running.remove(&test);
        if let Some(batch) = self.stack.iter_mut().find(|batch| batch.test == Some(test)) {
            (batch.verdict, batch.ended_at) = (verdict.cloned(), self.last_test);
            batch.test = verdict.map(|_| test);
        } else if self.tip_test.take_if(|tip_test| *tip_test == test).is_some() {
            match verdict {
                Some(Verdict::Pass(score)) => self.tip_passed(score.clone(), self.last_test),
                Some(failure) => {
                    let earlier = self.tip_failure.as_ref().map_or(0, |(_, count)| *count);
                    self.tip_failure = Some((failure.clone(), earlier + 1));
                }
                None => {}
            }
        }
    }

    pub(super) fn first_batch_failed(&mut self) {
        let Some(Batch {
            verdict: Some(Verdict::Fail(failure) | Verdict::CouldNotRun(failure)),
            tasks,
            test,
            ..
        }) = self.stack.front().cloned()
        else {
            return;
        };
        let earlier = self.search.as_ref().filter(|search| search.tasks == tasks.len());
        let reds = earlier.map_or(0, |search| search.reds) + 1;
        self.unstack(0);
        self.search = Some(Search { tasks: tasks.len(), reds, test: test.unwrap_or(0), failure });
    }

    /// Takes the first batch off the stack, now that the target stands on it.
    pub(super) fn first_batch_landed(&mut self) -> Option<Batch> {
        self.git_has = None;
        let mut batch = self.stack.pop_front()?;
        self.tip = batch.commit.clone()?;
        (self.tip_test, self.tip_failure) = (None, None);
        if let Some(Verdict::Pass(score)) = batch.verdict.take() {
            self.tip_passed(score, batch.ended_at);
        }
        self.recent_reds = self.recent_reds.unbounded_shl(batch.tasks.len() as u32);
        if let Some(search) = &mut self.search {
            search.tasks = search.tasks.saturating_sub(batch.tasks.len());
        }
        if let Some(search) = self.search.take_if(|search| search.tasks == 0) {
            self.flaked = Some(search.failure.names);
        }
        // Behind the tasks under search, whose order is what the red verdict is about.
        let place = self.search.as_ref().map_or(0, |search| search.tasks.min(self.line.len()));
        for task in batch.deferred.drain(..).rev() {
            self.line.insert(place, task);
        }
        Some(batch)
    }

    /// Takes the one task that the search has come down to out of the line.
    pub(super) fn take_culprit(&mut self, task: &str) -> Option<Search> {
        self.line.pop_front_if(|first| **first == *task)?;
        self.recent_reds = self.recent_reds << 1 | 1;
        self.search.take()
    }

    /// Starts again from a tip of which nothing is known.
    pub(super) fn restart_from(&mut self, tip: Oid) {
        self.start_over();
        (self.tip, self.score, self.tip_test, self.tip_failure) = (tip, None, None, None);
    }

    /// Takes a task out of the queue, unless git is landing it at this moment.
    pub(super) fn remove(&mut self, task: &TaskId) -> bool {
        if self.landing().is_some_and(|batch| batch.tasks.contains(task)) {
            return false;
        }
        let first_spoilt = self.stack.iter().position(|batch| batch.tasks.contains(task));
        self.search.take_if(|_| first_spoilt.is_some() || self.line.contains(task));
        self.unstack(first_spoilt.unwrap_or(self.stack.len()));
        self.stack.iter_mut().for_each(|batch| batch.deferred.retain(|other| other != task));
        self.line.retain(|other| other != task);
        true
    }

    /// Git has come back without building or landing its batch.
    pub(super) fn git_gave_up(&mut self) {
        self.git_has = None;
        self.start_over();
    }

    /// Returns every batch's tasks to the line.
    fn start_over(&mut self) {
        self.unstack(0);
        self.search = None;
    }

    /// The tests and git's work died with their lead. Verdicts already given stand.
    pub(super) fn lose_lead(&mut self) {
        self.unstack(self.stack.iter().take_while(|batch| batch.verdict.is_some()).count());
        self.running.clear();
        (self.git_has, self.tip_test) = (None, None);
    }

    fn tip_passed(&mut self, score: Score, at: u64) {
        if let Some((Verdict::Fail(failure), _)) = self.tip_failure.take() {
            self.flaked = Some(failure.names);
        }
        (self.score, self.last_passed) = (Some(score), Some(self.tip.clone()));
        self.tip_passed_at = self.tip_passed_at.max(at);
    }

    /// Returns the tasks of all but the first `keep` batches to the line, in their order.
    fn unstack(&mut self, keep: usize) {
        for batch in self.stack.split_off(keep).into_iter().rev() {
            self.put_first([batch.tasks, batch.deferred].concat());
        }
    }

    fn put_first(&mut self, tasks: Vec<TaskId>) {
        tasks.into_iter().rev().for_each(|task| self.line.push_front(task));
    }
}
