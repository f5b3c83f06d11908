//! Ends a slot's processes, and no others: TERM, a short grace period, then KILL.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, kill_process, kill_process_group, test_kill_process, test_kill_process_group,
};
use tokio::task::JoinHandle;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The grace period is counted in polls, so that it does not pass while the machine sleeps.
const GRACE_POLLS: u32 = 50;

/// Environment variables that identify a command's descendants, even outside its process group.
#[derive(Clone)]
pub struct Tags(Vec<(&'static str, OsString)>);

impl Tags {
    pub fn for_slot(slot_dir: &Path) -> Tags {
        let slot_dir = slot_dir.canonicalize().unwrap_or_else(|_| slot_dir.to_owned());
        Tags(vec![("PLEACH_OWNER", slot_dir.into())])
    }

    pub fn with_command(&self, number: u64) -> Tags {
        let mut tags = self.clone();
        tags.0.push(("PLEACH_COMMAND", number.to_string().into()));
        tags
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0.iter().map(|(name, value)| (*name, value.as_os_str()))
    }
}

/// The members of some process groups, plus every process that has all of the tags.
#[derive(Clone)]
pub struct ProcessSet {
    pub groups: Vec<Pid>,
    pub tags: Tags,
    /// Whether this process started them all, so that older processes need not be examined.
    pub started_by_us: bool,
}

#[derive(Clone, Copy)]
pub enum SignalTarget {
    Group(Pid),
    Process(Pid),
}

impl ProcessSet {
    /// Blocks until the processes are gone, or have survived KILL for a second grace period.
    pub fn kill(mut self) {
        for poll in 0..2 * GRACE_POLLS {
            let signals: &[Signal] = match poll {
                // A stopped process acts on TERM only once it is continued.
                0 => &[Signal::TERM, Signal::CONT],
                1..GRACE_POLLS => &[],
                _ => &[Signal::KILL],
            };
            let running = self.running();
            if running.is_empty() {
                // A member that was forked while the list was read is not in it. Zombies don't mind.
                for &group in &self.groups {
                    SignalTarget::Group(group).send(Signal::KILL);
                }
                return;
            }
            for target in running {
                for &signal in signals {
                    target.send(signal);
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        tracing::warn!("some of a slot's processes survived KILL");
    }

    fn running(&mut self) -> Vec<SignalTarget> {
        self.groups.retain(|&group| has_members(group));
        if let Some(running) = super::process_list::running_members(self) {
            return running;
        }
        self.groups.iter().copied().map(SignalTarget::Group).collect()
    }
}

impl SignalTarget {
    fn send(self, signal: Signal) {
        let sent = match self {
            SignalTarget::Group(group) => kill_process_group(group, signal),
            SignalTarget::Process(pid) => kill_process(pid, signal),
        };
        // `SRCH` only means that the target has just exited by itself.
        if let Err(error) = sent
            && error != Errno::SRCH
        {
            tracing::debug!(%error, "could not signal a process");
        }
    }
}

/// Tracks the processes that a runner's commands have left, so that all can be ended with the job.
#[derive(Default)]
pub struct Cleanup {
    /// Groups that have outlived their leader.
    groups: Mutex<Vec<Pid>>,
    /// The background tasks that are ending processes now.
    kills: Mutex<Vec<JoinHandle<()>>>,
}

impl Cleanup {
    /// Remembers the group of a command that has exited, if anything is left in it.
    pub fn remember_group(&self, group: Pid) {
        let mut groups = lock(&self.groups);
        groups.push(group);
        groups.retain(|&group| is_still_ours(group));
    }

    pub fn kill_in_background(&self, processes: ProcessSet) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return processes.kill() };
        let mut kills = lock(&self.kills);
        kills.retain(|kill| !kill.is_finished());
        kills.push(runtime.spawn_blocking(|| processes.kill()));
    }

    /// Ends the remembered groups and every process with these tags, and waits until all are gone.
    pub async fn kill_all(&self, tags: Tags) {
        let groups = lock(&self.groups).drain(..).filter(|&group| is_still_ours(group)).collect();
        self.kill_in_background(ProcessSet { groups, tags, started_by_us: true });
        let kills = std::mem::take(&mut *lock(&self.kills));
        for kill in kills {
            if let Err(error) = kill.await {
                tracing::warn!(%error, "could not end a slot's processes");
            }
        }
    }
}

fn has_members(group: Pid) -> bool {
    test_kill_process_group(group).is_ok()
}

/// Whether a group whose leader has exited still has our processes in it.
/// If a process has the leader's id, the kernel has reused that id for someone else.
fn is_still_ours(group: Pid) -> bool {
    has_members(group) && test_kill_process(group).is_err()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
