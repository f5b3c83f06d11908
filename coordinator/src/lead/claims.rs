//! The lock files that the lead holds for its tasks, and those that others hold against them.

use std::collections::HashMap;

use pleach_locks::{Claim, Held, Locks, PathPattern, PatternError};
use pleach_worker::protocol::Holder;

use super::context::{ClaimRequest, Inbox, Input};
use crate::core::{Event, State, Task, TaskId};
use crate::{Problem, Result};

pub(super) struct Claims {
    locks: Locks,
    held: HashMap<TaskId, Held>,
    inbox: Inbox,
    /// Kept only while a task may be waiting for someone outside.
    watch: Option<Box<dyn Send>>,
}

impl Claims {
    pub fn new(locks: Locks, inbox: Inbox) -> Claims {
        Claims { locks, held: HashMap::new(), inbox, watch: None }
    }

    /// Takes back the locks of work that an earlier lead left in the queue.
    pub fn retake(&mut self, state: &State) -> Result<()> {
        state.board.holding().try_for_each(|task| self.take(task).map(drop))
    }

    /// A task starts only with its locks. If someone outside got there first, that is the event instead.
    pub fn admit(&mut self, decision: Event, state: &State) -> Result<Event> {
        let Event::Started { task, .. } = &decision else { return Ok(decision) };
        let Some(task) = state.board.get(task) else { return Ok(decision) };
        let mut outside = self.take(task)?;
        if outside.is_empty() || state.board.holds_locks(&task.spec.id) {
            return Ok(decision);
        }
        let inbox = self.inbox.clone();
        self.watch = self
            .watch
            .take()
            .or_else(|| Some(Box::new(self.locks.watch(move || inbox.send(Input::Wake))?)));
        // The holder may have let go before the watch began.
        self.inbox.send(Input::Wake);
        outside.extend_from_slice(state.board.outside_locks());
        Ok(Event::LocksSeen { outside })
    }

    /// Notices that someone outside has let go.
    pub fn look_outside(&mut self, state: &State) -> Result<Option<Event>> {
        let known = state.board.outside_locks();
        if known.is_empty() {
            self.watch = None;
            return Ok(None);
        }
        let live = self.locks.list().map_err(failed)?;
        let outside: Vec<_> = known.iter().filter(|claim| live.contains(claim)).cloned().collect();
        Ok((outside != known).then_some(Event::LocksSeen { outside }))
    }

    /// Answers a worker at once: no running worker ever waits for a lock.
    pub fn answer(&mut self, request: ClaimRequest) -> Result<Option<Event>> {
        let ClaimRequest { task, paths, take, answer } = request;
        let mut claimed = None;
        let in_the_way = match self.held.get_mut(&task).filter(|_| take) {
            Some(held) => match paths
                .iter()
                .map(|path| path.parse())
                .collect::<std::result::Result<Vec<_>, PatternError>>()
            {
                Ok(paths) => {
                    let refusal = self.locks.extend(held, &paths).map_err(failed)?.err();
                    let paths = held.claim().paths.clone();
                    claimed = refusal.is_none().then_some(Event::Claimed { task, paths });
                    Ok(refusal.unwrap_or_default())
                }
                Err(error) => Err(error.to_string()),
            },
            None => {
                let covers = |pattern: &PathPattern| paths.iter().any(|path| pattern.covers(path));
                let mut others = self.locks.list().map_err(failed)?;
                others.retain(|claim| {
                    !(claim.task && *claim.holder == *task) && claim.paths.iter().any(covers)
                });
                Ok(others)
            }
        };
        _ = answer.send(in_the_way.map(|claims| claims.into_iter().map(holder).collect()));
        Ok(claimed)
    }

    /// Frees the locks of tasks that have landed or stopped, and names them.
    pub fn release_ended(&mut self, state: &State) -> Vec<TaskId> {
        self.held
            .extract_if(|task, _| !state.board.holds_locks(task))
            .map(|(task, _)| task)
            .collect()
    }

    /// Returns the claims that are in the way.
    fn take(&mut self, task: &Task) -> Result<Vec<Claim>> {
        let id = &task.spec.id;
        if self.held.contains_key(id) {
            return Ok(Vec::new());
        }
        let taken = self.locks.try_take(Claim::for_task(id, task.paths.clone())).map_err(failed)?;
        Ok(taken.map(|held| self.held.insert(id.clone(), held)).err().unwrap_or_default())
    }
}

fn holder(claim: Claim) -> Holder {
    Holder { name: claim.holder, paths: claim.paths.iter().map(PathPattern::to_string).collect() }
}

fn failed(error: std::io::Error) -> Problem {
    Problem::new(
        format!("the lock files can't be used: {error}"),
        "Put that right, then run `pleach resume`.",
    )
}
