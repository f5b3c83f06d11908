//! All of a run's tasks, with the indexes that keep each decision cheap among 100,000 of them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;
use pleach_locks::{Claim, PathPattern};
use serde::{Deserialize, Serialize};

use super::{Phase, Reason, ReasonCode, Report, Step, Task, TaskId, TaskState};
use crate::plan::TaskSpec;

/// Tasks that were begun come first, then the longest chain, then the plan's order.
type Rank = (Reverse<bool>, Reverse<usize>, usize);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Board {
    tasks: IndexMap<TaskId, Task>,
    /// Waiting tasks whose prerequisites have landed.
    ready: BTreeSet<Rank>,
    /// Tasks that hold their locks: from their start until they land or stop.
    holding: BTreeSet<usize>,
    /// Tasks with a report that nothing has been decided on yet.
    reported: VecDeque<usize>,
    suspects: BTreeSet<usize>,
    /// Waiting tasks, each with a prerequisite that will never land.
    doomed: BTreeSet<(usize, usize)>,
    busy_slots: BTreeSet<usize>,
    pub(super) outside_locks: Vec<Claim>,
}

impl Board {
    pub fn get(&self, id: &str) -> Option<&Task> {
        self.tasks.get(id)
    }

    /// In the plan's order.
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = &Task> + Clone {
        self.tasks.values()
    }

    pub fn holds_locks(&self, id: &str) -> bool {
        self.tasks.get_index_of(id).is_some_and(|index| self.holding.contains(&index))
    }

    pub fn holding(&self) -> impl Iterator<Item = &Task> {
        self.holding.iter().map(|&index| &self.tasks[index])
    }

    /// Whether any waiting task has all its prerequisites.
    pub fn has_ready_tasks(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn outside_locks(&self) -> &[Claim] {
        &self.outside_locks
    }

    /// Why a waiting task has not started.
    pub fn why_waiting(&self, task: &Task) -> Reason {
        let unlanded =
            |id: &&TaskId| self.get(id).is_some_and(|task| task.state() != TaskState::Landed);
        let prerequisites: Vec<_> =
            task.spec.after.iter().filter(unlanded).map(|id| &**id).collect();
        if !prerequisites.is_empty() {
            Reason::new(ReasonCode::WaitsForTask, format!("waits for {}", prerequisites.join(", ")))
        } else if let Some(holder) = self.lock_in_the_way(task) {
            Reason::new(ReasonCode::WaitsForLock, format!("waits for paths that {holder} holds"))
        } else {
            Reason::new(ReasonCode::WaitsForSlot, "waits for a worker")
        }
    }

    pub(super) fn get_mut(&mut self, id: &str) -> Option<&mut Task> {
        self.tasks.get_mut(id)
    }

    pub(super) fn ready(&self) -> impl Iterator<Item = &Task> {
        self.ready.iter().map(|&(_, _, index)| &self.tasks[index])
    }

    pub(super) fn suspects(&self) -> impl Iterator<Item = &Task> {
        self.suspects.iter().map(|&index| &self.tasks[index])
    }

    pub(super) fn first_report(&self) -> Option<(&Task, &Report)> {
        let task = &self.tasks[*self.reported.front()?];
        Some((task, task.report.as_ref()?))
    }

    /// A task to skip, and the prerequisite that it is skipped for.
    pub(super) fn first_doomed(&self) -> Option<(&Task, &Task)> {
        self.doomed.first().map(|&(task, cause)| (&self.tasks[task], &self.tasks[cause]))
    }

    /// Who keeps a task from starting.
    pub(super) fn lock_in_the_way<'a>(&'a self, task: &Task) -> Option<&'a str> {
        let has_its_locks = self.holds_locks(&task.spec.id);
        let is_in_the_way = |other: &&Task| match has_its_locks {
            false => PathPattern::any_overlap(&task.paths, &other.paths),
            // Mending the same file side by side would only end in the next conflict.
            true => {
                other.phase != Phase::Waiting
                    && task.contested().iter().any(|file| other.contested().contains(file))
            }
        };
        let may_clash = !task.paths.is_empty() || !task.contested().is_empty();
        let holder = may_clash.then(|| self.holding().find(is_in_the_way)).flatten();
        holder.map(|other| &*other.spec.id).or_else(|| self.outsider_in_the_way(task))
    }

    pub(super) fn outsider_in_the_way(&self, task: &Task) -> Option<&str> {
        let excludes = |claim: &&Claim| {
            claim.overlaps(&task.paths) || (claim.task && *claim.holder == *task.spec.id)
        };
        let claim =
            self.outside_locks.iter().find(excludes).filter(|_| !self.holds_locks(&task.spec.id));
        claim.map(|claim| claim.holder.as_str())
    }

    /// A free slot among the first `workers`: `preferred` if it is one.
    pub(super) fn free_slot(&self, workers: usize, preferred: Option<usize>) -> Option<usize> {
        if self.busy_slots.len() >= workers {
            return None;
        }
        let preferred =
            preferred.filter(|slot| *slot <= workers && !self.busy_slots.contains(slot));
        let first_gap =
            || (1..).zip(&self.busy_slots).take_while(|(slot, busy)| slot == *busy).count() + 1;
        Some(preferred.unwrap_or_else(first_gap))
    }

    pub(super) fn busy_slots(&self) -> usize {
        self.busy_slots.len()
    }

    pub(super) fn set_slot_busy(&mut self, slot: usize, busy: bool) {
        set(&mut self.busy_slots, slot, busy);
    }

    /// Adds a plan's tasks, which are known to have no cycle.
    pub(super) fn add(&mut self, specs: &[Arc<TaskSpec>]) {
        let first = self.tasks.len();
        for spec in specs {
            let task = Task { spec: spec.clone(), paths: spec.paths.clone(), ..Task::default() };
            self.tasks.entry(spec.id.clone()).or_insert(task);
        }
        for index in first..self.tasks.len() {
            for prerequisite in self.prerequisites(index) {
                self.tasks[prerequisite].dependents.push(index);
                let state = self.tasks[prerequisite].state();
                self.tasks[index].unlanded_prerequisites += usize::from(state != TaskState::Landed);
            }
            self.doom_if_hopeless(index);
        }
        self.measure_chains();
        let ready = (0..self.tasks.len()).filter(|&index| self.is_ready(index));
        self.ready = ready.map(|index| self.rank(index)).collect();
    }

    pub(super) fn report(&mut self, id: &str, report: Report) {
        if let Some((index, _, task)) = self.tasks.get_full_mut(id)
            && task.report.replace(report).is_none()
        {
            self.reported.push_back(index);
        }
    }

    /// The only way in which a task's phase changes, so that the indexes always agree with it.
    pub(super) fn set_phase(&mut self, id: &str, phase: Phase) {
        let Some(index) = self.tasks.get_index_of(id) else { return };
        self.ready.remove(&self.rank(index));
        let task = &mut self.tasks[index];
        if task.report.take().is_some() {
            self.reported.retain(|&reported| reported != index);
        }
        if let Phase::Working { slot } = std::mem::replace(&mut task.phase, phase.clone()) {
            self.busy_slots.remove(&slot);
        }
        set(&mut self.suspects, index, matches!(phase, Phase::Suspected { .. }));
        match phase {
            Phase::Waiting => set(
                &mut self.ready,
                self.tasks[index].rank(index),
                self.tasks[index].unlanded_prerequisites == 0,
            ),
            Phase::Working { slot } => {
                self.busy_slots.insert(slot);
                self.holding.insert(index);
                self.tasks[index].last_slot = Some(slot);
            }
            Phase::Queued | Phase::Suspected { .. } => _ = self.holding.insert(index),
            Phase::Landed { .. } | Phase::Stopped(_) => self.let_go(index),
        }
    }

    /// Lets the tasks that were skipped for this one wait again, now that it has another chance.
    pub(super) fn unskip_after(&mut self, id: &str) {
        let mut revived: Vec<_> = self.tasks.get_index_of(id).into_iter().collect();
        for next in 0.. {
            let Some(&index) = revived.get(next) else { break };
            for dependent in self.tasks[index].dependents.clone() {
                self.doomed.remove(&(dependent, index));
                if self.tasks[dependent].state() == TaskState::Skipped {
                    self.set_phase(&self.tasks[dependent].spec.id.clone(), Phase::Waiting);
                    revived.push(dependent);
                }
            }
        }
        revived.into_iter().for_each(|index| self.doom_if_hopeless(index));
    }

    fn doom_if_hopeless(&mut self, index: usize) {
        let has_failed = |other: &usize| {
            matches!(self.tasks[*other].state(), TaskState::Failed | TaskState::Skipped)
        };
        let cause = self.prerequisites(index).into_iter().find(has_failed);
        self.doomed.extend(cause.map(|cause| (index, cause)));
    }

    /// With their lead, tasks lost their slots and locks. Returns those that were under way.
    pub(super) fn lose_lead(&mut self) -> Vec<TaskId> {
        self.busy_slots.clear();
        self.outside_locks.clear();
        let mut under_way = Vec::new();
        for index in std::mem::take(&mut self.holding) {
            let task = &self.tasks[index];
            if task.next == Step::Gate || task.report.is_some() || self.suspects.contains(&index) {
                self.holding.insert(index);
            }
            if matches!(task.phase, Phase::Working { .. }) && task.report.is_none() {
                under_way.push(task.spec.id.clone());
            }
        }
        under_way
    }

    /// Frees the locks of a task that landed or stopped, and tells the tasks that wait for it.
    fn let_go(&mut self, index: usize) {
        self.holding.remove(&index);
        while let Some(&entry) = self.doomed.range((index, 0)..(index + 1, 0)).next() {
            self.doomed.remove(&entry);
        }
        let state = self.tasks[index].state();
        for dependent in self.tasks[index].dependents.clone() {
            match state {
                TaskState::Landed => self.tasks[dependent].unlanded_prerequisites -= 1,
                TaskState::Failed | TaskState::Skipped
                    if self.tasks[dependent].phase == Phase::Waiting =>
                {
                    self.doomed.insert((dependent, index));
                }
                _ => {}
            }
            if self.is_ready(dependent) {
                self.ready.insert(self.rank(dependent));
            }
        }
    }

    fn is_ready(&self, index: usize) -> bool {
        self.tasks[index].phase == Phase::Waiting && self.tasks[index].unlanded_prerequisites == 0
    }

    fn rank(&self, index: usize) -> Rank {
        self.tasks[index].rank(index)
    }

    fn prerequisites(&self, index: usize) -> BTreeSet<usize> {
        self.tasks[index].spec.after.iter().filter_map(|id| self.tasks.get_index_of(id)).collect()
    }

    /// Works from the tasks that nothing waits for, back to the first.
    fn measure_chains(&mut self) {
        let mut unmeasured: Vec<_> = self.tasks().map(|task| task.dependents.len()).collect();
        let mut next: Vec<_> =
            (0..unmeasured.len()).filter(|&index| unmeasured[index] == 0).collect();
        while let Some(index) = next.pop() {
            let heights =
                self.tasks[index].dependents.iter().map(|&dependent| self.tasks[dependent].height);
            self.tasks[index].height = 1 + heights.max().unwrap_or(0);
            for prerequisite in self.prerequisites(index) {
                unmeasured[prerequisite] -= 1;
                next.extend((unmeasured[prerequisite] == 0).then_some(prerequisite));
            }
        }
    }
}

impl Task {
    fn rank(&self, index: usize) -> Rank {
        (Reverse(self.attempts > 0), Reverse(self.height), index)
    }
}

fn set<T: Ord>(members: &mut BTreeSet<T>, value: T, is_member: bool) {
    if is_member {
        members.insert(value);
    } else {
        members.remove(&value);
    }
}
