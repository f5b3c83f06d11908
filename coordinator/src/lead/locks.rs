//! The lock files that the lead holds for its tasks, and those that others hold against them.

use std::collections::HashMap;

use pleach_locks::{Claim, ClaimGuard, Locks, PathPattern};
use pleach_worker::protocol::Holder;

use crate::core::{Event, RunState, Task};
use crate::journal::{Inbox, Input, LockAction, LockRequest};
use crate::plan::TaskId;
use crate::{Problem, Result};

pub(super) struct TaskLocks {
    locks: Locks,
    held: HashMap<TaskId, ClaimGuard>,
    inbox: Inbox,
    /// Watches the lock files while a task waits for someone else's lock.
    watcher: Option<Box<dyn Send>>,
}

impl TaskLocks {
    pub fn new(locks: Locks, inbox: Inbox) -> TaskLocks {
        TaskLocks { locks, held: HashMap::new(), inbox, watcher: None }
    }

    /// Takes the locks of work that an earlier lead or a steering command has put in the queue.
    pub fn take_for_work_under_way(&mut self, state: &RunState) -> Result<()> {
        // A submission locks no path, and would only wait for a namesake in another run.
        for task in state.board.holding().filter(|task| !task.has_no_agent) {
            self.try_take(task)?;
        }
        Ok(())
    }

    /// Whether this decision starts a task that does not have its locks yet.
    pub fn must_take_locks_for(&self, decision: &Event) -> bool {
        matches!(decision, Event::Started { task, .. } if !self.held.contains_key(task))
    }

    /// Takes the locks of a task that is to start, and returns the decision. If someone else got
    /// them first, it returns the event that says so instead.
    pub fn take_for_decision(&mut self, decision: Event, state: &RunState) -> Result<Event> {
        let Event::Started { task, .. } = &decision else { return Ok(decision) };
        let Some(task) = state.board.get(task) else { return Ok(decision) };
        let mut outside = self.try_take(task)?;
        // A task that is already under way never waits for a lock.
        if outside.is_empty() || state.board.holds_locks(&task.spec.id) {
            return Ok(decision);
        }
        self.watch_lock_files();
        outside.extend_from_slice(state.board.outside_locks());
        Ok(Event::LocksSeen { outside })
    }

    /// Returns an event if someone has released a lock that a task waits for.
    pub fn check_outside_locks(&mut self, state: &RunState) -> Result<Option<Event>> {
        let known = state.board.outside_locks();
        if known.is_empty() {
            self.watcher = None;
            return Ok(None);
        }
        let live = self.locks.list().map_err(unusable)?;
        let outside: Vec<_> = known.iter().filter(|claim| live.contains(claim)).cloned().collect();
        if outside.len() == known.len() {
            return Ok(None);
        }
        Ok(Some(Event::LocksSeen { outside }))
    }

    /// Answers an agent at once, since a running worker never waits for a lock. Returns an event
    /// if its task now holds more paths.
    pub fn answer(&mut self, request: LockRequest) -> Result<Option<Event>> {
        let LockRequest { task, paths, action, answer } = request;
        let mut event = None;
        let holders = match (action, self.held.get_mut(&task)) {
            (LockAction::Take, Some(held)) => match parse_patterns(&paths) {
                Ok(patterns) => match self.locks.extend(held, &patterns).map_err(unusable)? {
                    Ok(()) => {
                        event = Some(Event::Claimed { task, paths: held.claim().paths.clone() });
                        Ok(Vec::new())
                    }
                    Err(in_the_way) => Ok(as_holders(in_the_way)),
                },
                Err(why_invalid) => Err(why_invalid),
            },
            _ => Ok(as_holders(self.others_holding(&task, &paths)?)),
        };
        if answer.send(holders).is_err() {
            tracing::debug!("a job ended before its question about locks was answered");
        }
        Ok(event)
    }

    /// Frees the locks of the tasks that have landed or stopped, and returns those tasks.
    pub fn release_ended(&mut self, state: &RunState) -> Vec<TaskId> {
        let ended = self.held.extract_if(|task, _| !state.board.holds_locks(task));
        ended.map(|(task, _)| task).collect()
    }

    /// Returns the claims that are in the way. There are none if the task now has its locks.
    fn try_take(&mut self, task: &Task) -> Result<Vec<Claim>> {
        let id = &task.spec.id;
        if self.held.contains_key(id) {
            return Ok(Vec::new());
        }
        match self.locks.try_take(Claim::for_task(id, task.paths.clone())).map_err(unusable)? {
            Ok(held) => {
                self.held.insert(id.clone(), held);
                Ok(Vec::new())
            }
            Err(in_the_way) => Ok(in_the_way),
        }
    }

    fn others_holding(&self, task: &str, paths: &[String]) -> Result<Vec<Claim>> {
        let covers_a_path = |pattern: &PathPattern| paths.iter().any(|path| pattern.covers(path));
        let mut claims = self.locks.list().map_err(unusable)?;
        claims.retain(|claim| {
            let is_own = claim.task && claim.holder == task;
            !is_own && claim.paths.iter().any(covers_a_path)
        });
        Ok(claims)
    }

    fn watch_lock_files(&mut self) {
        let inbox = self.inbox.clone();
        if self.watcher.is_none()
            && let Some(watcher) = self.locks.watch(move || inbox.send(Input::Wake))
        {
            self.watcher = Some(Box::new(watcher));
        }
        // The holder may have let go before the watch began.
        self.inbox.send(Input::Wake);
    }
}

fn parse_patterns(paths: &[String]) -> std::result::Result<Vec<PathPattern>, String> {
    paths.iter().map(|path| path.parse().map_err(|error| format!("{error}"))).collect()
}

fn as_holders(claims: Vec<Claim>) -> Vec<Holder> {
    let mut holders = Vec::new();
    for claim in claims {
        let paths = claim.paths.iter().map(PathPattern::to_string).collect();
        holders.push(Holder { name: claim.holder, paths });
    }
    holders
}

fn unusable(error: std::io::Error) -> Problem {
    Problem::new(
        format!("the lock files can't be used: {error}"),
        "Put that right, then run `pleach resume`.",
    )
}
