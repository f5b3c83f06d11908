//! Ending processes: TERM, a short grace, then KILL, and never a stranger.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{
    Pid, Signal, kill_process, kill_process_group, test_kill_process, test_kill_process_group,
};
use tokio::task::JoinHandle;

const POLL: Duration = Duration::from_millis(20);
/// The grace is counted in polls, so that it does not pass while the machine sleeps.
const POLLS_OF_GRACE: u32 = 50;

/// Variables that a command's descendants inherit, even those that leave its process group.
#[derive(Clone)]
pub struct Marks(Vec<(&'static str, OsString)>);

impl Marks {
    pub fn of_slot(home: &Path) -> Marks {
        let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
        Marks(vec![("PLEACH_OWNER", home.into())])
    }

    pub fn and_command(&self, number: u64) -> Marks {
        let mut marks = self.clone();
        marks.0.push(("PLEACH_COMMAND", number.to_string().into()));
        marks
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0.iter().map(|(name, value)| (*name, value.as_os_str()))
    }
}

/// The members of some process groups, and every process that bears all of some marks.
#[derive(Clone)]
pub struct Family {
    pub groups: Vec<Pid>,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub marks: Marks,
    /// This process started them, so none is older than it is.
    pub is_own: bool,
}

#[derive(Clone, Copy)]
pub enum Target {
    Group(Pid),
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Process(Pid),
}

impl Family {
    /// Blocks until the family is gone, or has outlasted KILL for as long as its grace.
    pub fn end(mut self) {
        for poll in 0..2 * POLLS_OF_GRACE {
            let signals: &[Signal] = match poll {
                // A stopped process acts on TERM only once it is continued.
                0 => &[Signal::TERM, Signal::CONT],
                1..POLLS_OF_GRACE => &[],
                _ => &[Signal::KILL],
            };
            let living = self.living();
            if living.is_empty() {
                return;
            }
            for target in living {
                signals.iter().for_each(|&signal| target.send(signal));
            }
            std::thread::sleep(POLL);
        }
    }

    fn living(&mut self) -> Vec<Target> {
        self.groups.retain(|&group| has_members(group));
        #[cfg(target_os = "linux")]
        if let Some(living) = super::procfs::living(self) {
            return living;
        }
        self.groups.iter().copied().map(Target::Group).collect()
    }
}

impl Target {
    fn send(self, signal: Signal) {
        // It may have just exited by itself.
        _ = match self {
            Target::Group(group) => kill_process_group(group, signal),
            Target::Process(pid) => kill_process(pid, signal),
        };
    }
}

/// What a runner's commands have left behind so far.
#[derive(Default)]
pub struct Leftovers {
    /// Groups that have outlived their leader.
    groups: Mutex<Vec<Pid>>,
    endings: Mutex<Vec<JoinHandle<()>>>,
}

impl Leftovers {
    /// Remembers the group of a command that has exited, if anything is left in it.
    pub fn adopt(&self, group: Pid) {
        let mut groups = lock(&self.groups);
        groups.push(group);
        groups.retain(|&group| is_still_ours(group));
    }

    pub fn start_ending(&self, family: Family) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return family.end() };
        let mut endings = lock(&self.endings);
        endings.retain(|ending| !ending.is_finished());
        endings.push(runtime.spawn_blocking(|| family.end()));
    }

    pub async fn end(&self, marks: Marks) {
        let groups = lock(&self.groups).drain(..).filter(|&group| is_still_ours(group)).collect();
        self.start_ending(Family { groups, marks, is_own: true });
        let endings = std::mem::take(&mut *lock(&self.endings));
        for ending in endings {
            _ = ending.await;
        }
    }
}

fn has_members(group: Pid) -> bool {
    test_kill_process_group(group).is_ok()
}

/// Our leader is gone, so a process with its number means that the number was given out again.
fn is_still_ours(group: Pid) -> bool {
    has_members(group) && test_kill_process(group).is_err()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
