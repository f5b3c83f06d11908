//! All of a run's tasks, with the indexes that keep each decision cheap among 100,000 of them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;
use pleach_locks::{Claim, PathPattern};
use serde::{Deserialize, Serialize};

use super::{Phase, Reason, ReasonCode, Report, Step, Task, TaskState};
use crate::plan::{TaskId, TaskSpec};

/// The order in which ready tasks start: those already begun, then the longest chain, then the
/// plan's order. The last part is the task's index.
type Rank = (Reverse<bool>, Reverse<usize>, usize);

/// Every `usize` that stands for a task is an index into `tasks`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Board {
    tasks: IndexMap<TaskId, Task>,
    /// Waiting tasks whose prerequisites have landed.
    ready: BTreeSet<Rank>,
    /// Tasks that hold their locks, which they do from their start until they land or stop.
    holding: BTreeSet<usize>,
    /// Tasks with a report that the core has not yet decided on.
    reported: VecDeque<usize>,
    /// Tasks in [`Phase::Suspected`].
    suspects: BTreeSet<usize>,
    /// Waiting tasks that must be skipped, each with a prerequisite that will never land.
    to_skip: BTreeSet<(usize, usize)>,
    busy_slots: BTreeSet<usize>,
    pub(super) outside_locks: Vec<Claim>,
}

impl Board {
    pub fn get(&self, id: &str) -> Option<&Task> {
        self.tasks.get(id)
    }

    /// All tasks, in the plan's order.
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = &Task> + Clone {
        self.tasks.values()
    }

    pub fn holds_locks(&self, id: &str) -> bool {
        self.tasks.get_index_of(id).is_some_and(|index| self.holding.contains(&index))
    }

    /// The tasks that hold their locks.
    pub fn holding(&self) -> impl Iterator<Item = &Task> {
        self.holding.iter().map(|&index| &self.tasks[index])
    }

    /// Whether any waiting task has all its prerequisites.
    pub fn has_ready_tasks(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Whether no task is under way or could start.
    pub(super) fn is_idle(&self) -> bool {
        self.holding.is_empty() && self.ready.is_empty()
    }

    /// The tasks that follow this one in the plan.
    pub(crate) fn tasks_after(&self, id: &str) -> impl Iterator<Item = &Task> {
        let next = self.tasks.get_index_of(id).map_or(self.tasks.len(), |index| index + 1);
        self.tasks[next..].values()
    }

    /// The tasks that come straight after this one.
    pub(crate) fn dependents(&self, task: &Task) -> impl Iterator<Item = &Task> {
        task.dependents.iter().map(|&index| &self.tasks[index])
    }

    /// Every task that comes after this one, directly or through others, in the plan's order.
    pub fn built_on(&self, task: &Task) -> Vec<&Task> {
        let mut found = BTreeSet::new();
        let mut to_visit = task.dependents.clone();
        while let Some(index) = to_visit.pop() {
            if found.insert(index) {
                to_visit.extend(&self.tasks[index].dependents);
            }
        }
        found.into_iter().map(|index| &self.tasks[index]).collect()
    }

    /// The locks that people and other programs hold, and that a task waits for.
    pub fn outside_locks(&self) -> &[Claim] {
        &self.outside_locks
    }

    /// Why a waiting task has not started.
    pub fn why_waiting(&self, task: &Task) -> Reason {
        let mut unlanded = Vec::new();
        for id in &task.spec.after {
            if self.get(id).is_some_and(|other| other.state() != TaskState::Landed) {
                unlanded.push(&**id);
            }
        }
        if !unlanded.is_empty() {
            Reason::new(ReasonCode::WaitsForTask, format!("waits for {}", unlanded.join(", ")))
        } else if let Some(holder) = self.blocker_of(task) {
            Reason::new(ReasonCode::WaitsForLock, format!("waits for paths that {holder} holds"))
        } else {
            Reason::new(ReasonCode::WaitsForSlot, "waits for a worker")
        }
    }

    pub(super) fn get_mut(&mut self, id: &str) -> Option<&mut Task> {
        self.tasks.get_mut(id)
    }

    /// The waiting tasks whose prerequisites have landed, in the order in which they start.
    pub(crate) fn ready(&self) -> impl Iterator<Item = &Task> {
        self.ready.iter().map(|&(_, _, index)| &self.tasks[index])
    }

    pub(super) fn suspects(&self) -> impl Iterator<Item = &Task> {
        self.suspects.iter().map(|&index| &self.tasks[index])
    }

    /// The oldest report that the core has not yet decided on.
    pub(super) fn first_report(&self) -> Option<(&Task, &Report)> {
        let task = &self.tasks[*self.reported.front()?];
        Some((task, task.report.as_ref()?))
    }

    /// A task to skip, and the prerequisite that it is skipped for.
    pub(super) fn first_to_skip(&self) -> Option<(&Task, &Task)> {
        let &(task, prerequisite) = self.to_skip.first()?;
        Some((&self.tasks[task], &self.tasks[prerequisite]))
    }

    /// The name of the task, person or program whose lock keeps this task from starting.
    pub(super) fn blocker_of(&self, task: &Task) -> Option<&str> {
        if self.holds_locks(&task.spec.id) {
            return self.resolver_of_same_conflict(task);
        }
        if !task.paths.is_empty() {
            for other in self.holding() {
                if PathPattern::any_overlap(&task.paths, &other.paths) {
                    return Some(&other.spec.id);
                }
            }
        }
        self.outside_blocker_of(task)
    }

    /// The name of the person or program whose lock keeps this task from starting.
    pub(super) fn outside_blocker_of(&self, task: &Task) -> Option<&str> {
        for claim in &self.outside_locks {
            let is_same_task = claim.task && *claim.holder == *task.spec.id;
            if (is_same_task || claim.overlaps(&task.paths)) && !self.holds_locks(&task.spec.id) {
                return Some(&claim.holder);
            }
        }
        None
    }

    /// Two tasks that resolve conflicts in one file side by side would only conflict again.
    fn resolver_of_same_conflict(&self, task: &Task) -> Option<&str> {
        let files = task.conflicted_files();
        if files.is_empty() {
            return None;
        }
        for other in self.holding() {
            let shares_a_file = files.iter().any(|file| other.conflicted_files().contains(file));
            if shares_a_file && other.phase != Phase::Waiting {
                return Some(&other.spec.id);
            }
        }
        None
    }

    /// A free worker slot: `preferred` if that is free, or else the lowest. Slots count from 1.
    pub(super) fn free_slot(&self, workers: usize, preferred: Option<usize>) -> Option<usize> {
        if self.busy_slots.len() >= workers {
            return None;
        }
        if let Some(slot) = preferred
            && slot <= workers
            && !self.busy_slots.contains(&slot)
        {
            return Some(slot);
        }
        let mut lowest = 1;
        for &busy in &self.busy_slots {
            if busy != lowest {
                break;
            }
            lowest += 1;
        }
        Some(lowest)
    }

    pub(super) fn busy_slots(&self) -> usize {
        self.busy_slots.len()
    }

    pub(super) fn occupy_slot(&mut self, slot: usize) {
        self.busy_slots.insert(slot);
    }

    pub(super) fn vacate_slot(&mut self, slot: usize) {
        self.busy_slots.remove(&slot);
    }

    /// Adds a plan's tasks, which are known to have no cycle.
    pub(super) fn add(&mut self, specs: &[Arc<TaskSpec>]) {
        let first_new = self.tasks.len();
        for spec in specs {
            let task = Task { spec: spec.clone(), paths: spec.paths.clone(), ..Task::default() };
            self.tasks.entry(spec.id.clone()).or_insert(task);
        }
        for index in first_new..self.tasks.len() {
            for prerequisite in self.prerequisites(index) {
                self.tasks[prerequisite].dependents.push(index);
                if self.tasks[prerequisite].state() != TaskState::Landed {
                    self.tasks[index].unlanded_prerequisites += 1;
                }
            }
            self.skip_if_a_prerequisite_failed(index);
        }
        // New tasks can lengthen the chains of old ones, so every rank is worked out again.
        self.measure_chains();
        let ready = (0..self.tasks.len()).filter(|&index| self.is_ready(index));
        self.ready = ready.map(|index| self.rank(index)).collect();
    }

    /// Keeps a task's report until the core decides on it.
    pub(super) fn add_report(&mut self, id: &str, report: Report) {
        let Some((index, _, task)) = self.tasks.get_full_mut(id) else { return };
        if task.report.is_none() {
            self.reported.push_back(index);
        }
        task.report = Some(report);
    }

    /// The only way in which a task's phase changes, so that the indexes always agree with it.
    pub(super) fn set_phase(&mut self, id: &str, phase: Phase) {
        let Some(index) = self.tasks.get_index_of(id) else { return };
        self.ready.remove(&self.rank(index));
        self.suspects.remove(&index);
        let task = &mut self.tasks[index];
        if task.report.take().is_some() {
            self.reported.retain(|&reported| reported != index);
        }
        if let Phase::Working { slot } = task.phase {
            self.busy_slots.remove(&slot);
        }

        let had_landed = task.state() == TaskState::Landed;
        task.phase = phase.clone();
        if had_landed {
            self.make_dependents_wait(index);
        }
        match phase {
            // Its locks could keep the prerequisite from landing again.
            Phase::Waiting if self.tasks[index].unlanded_prerequisites > 0 => {
                self.holding.remove(&index);
            }
            Phase::Waiting => self.mark_if_ready(index),
            Phase::Working { slot } => {
                self.tasks[index].last_slot = Some(slot);
                self.busy_slots.insert(slot);
                self.holding.insert(index);
            }
            Phase::Queued => {
                self.holding.insert(index);
            }
            Phase::Suspected { .. } => {
                self.holding.insert(index);
                self.suspects.insert(index);
            }
            Phase::Landed { .. } | Phase::Stopped(_) => self.task_ended(index),
        }
    }

    /// Lets the tasks that were skipped for this one wait again, now that it has another chance.
    pub(super) fn unskip_dependents(&mut self, id: &str) {
        let Some(first) = self.tasks.get_index_of(id) else { return };
        let mut unskipped = vec![first];
        let mut to_visit = vec![first];
        while let Some(index) = to_visit.pop() {
            for dependent in self.tasks[index].dependents.clone() {
                self.to_skip.remove(&(dependent, index));
                if self.tasks[dependent].state() == TaskState::Skipped {
                    let id = self.tasks[dependent].spec.id.clone();
                    self.set_phase(&id, Phase::Waiting);
                    unskipped.push(dependent);
                    to_visit.push(dependent);
                }
            }
        }
        // Some of them may have a second prerequisite that has also failed.
        for index in unskipped {
            self.skip_if_a_prerequisite_failed(index);
        }
    }

    /// Frees the slots and locks of a dead lead. Returns the tasks that were in mid-step.
    pub(super) fn lead_died(&mut self) -> Vec<TaskId> {
        self.busy_slots.clear();
        self.outside_locks.clear();
        let mut in_mid_step = Vec::new();
        for index in std::mem::take(&mut self.holding) {
            let task = &self.tasks[index];
            // Finished work keeps its locks, which the next lead takes again.
            if task.next == Step::Gate || task.report.is_some() || self.suspects.contains(&index) {
                self.holding.insert(index);
            }
            if matches!(task.phase, Phase::Working { .. }) && task.report.is_none() {
                in_mid_step.push(task.spec.id.clone());
            }
        }
        in_mid_step
    }

    /// Frees the locks of a task that landed or stopped, and updates the tasks that wait for it.
    fn task_ended(&mut self, index: usize) {
        self.holding.remove(&index);
        while let Some(&pair) = self.to_skip.range((index, 0)..(index + 1, 0)).next() {
            self.to_skip.remove(&pair);
        }
        let has_landed = self.tasks[index].state() == TaskState::Landed;
        for dependent in self.tasks[index].dependents.clone() {
            if has_landed {
                self.tasks[dependent].unlanded_prerequisites -= 1;
            } else if self.will_never_land(index) && self.tasks[dependent].phase == Phase::Waiting {
                self.to_skip.insert((dependent, index));
            }
            self.mark_if_ready(dependent);
        }
    }

    /// Undoes what the landing of this task did for those that come after it.
    fn make_dependents_wait(&mut self, index: usize) {
        for dependent in self.tasks[index].dependents.clone() {
            self.ready.remove(&self.rank(dependent));
            self.tasks[dependent].unlanded_prerequisites += 1;
            if self.tasks[dependent].phase == Phase::Waiting {
                self.holding.remove(&dependent);
            }
        }
    }

    fn skip_if_a_prerequisite_failed(&mut self, index: usize) {
        if self.tasks[index].state() == TaskState::Landed {
            return;
        }
        for prerequisite in self.prerequisites(index) {
            if self.will_never_land(prerequisite) {
                self.to_skip.insert((index, prerequisite));
                return;
            }
        }
    }

    fn will_never_land(&self, index: usize) -> bool {
        matches!(
            self.tasks[index].state(),
            TaskState::Failed | TaskState::Skipped | TaskState::Dropped
        )
    }

    fn mark_if_ready(&mut self, index: usize) {
        if self.is_ready(index) {
            self.ready.insert(self.rank(index));
        }
    }

    fn is_ready(&self, index: usize) -> bool {
        let task = &self.tasks[index];
        task.phase == Phase::Waiting && task.unlanded_prerequisites == 0
    }

    fn rank(&self, index: usize) -> Rank {
        let task = &self.tasks[index];
        (Reverse(task.attempts > 0), Reverse(task.chain_length), index)
    }

    fn prerequisites(&self, index: usize) -> BTreeSet<usize> {
        self.tasks[index].spec.after.iter().filter_map(|id| self.tasks.get_index_of(id)).collect()
    }

    /// Sets every `chain_length`. A task is measured once all of its dependents have been.
    fn measure_chains(&mut self) {
        let mut unmeasured: Vec<usize> = self.tasks().map(|task| task.dependents.len()).collect();
        let mut measurable: Vec<usize> =
            (0..unmeasured.len()).filter(|&index| unmeasured[index] == 0).collect();
        while let Some(index) = measurable.pop() {
            let dependents = self.tasks[index].dependents.iter();
            let longest = dependents.map(|&other| self.tasks[other].chain_length).max();
            self.tasks[index].chain_length = 1 + longest.unwrap_or(0);
            for prerequisite in self.prerequisites(index) {
                unmeasured[prerequisite] -= 1;
                if unmeasured[prerequisite] == 0 {
                    measurable.push(prerequisite);
                }
            }
        }
    }
}
