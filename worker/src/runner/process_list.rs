//! Finds processes in the system's list, which also shows those that have left their process group.

use std::ffi::OsString;
use std::path::Path;

use rustix::process::Pid;
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::kill::{ProcessSet, SignalTarget, Tags};

/// The members of the set that are still running, or `None` if processes can't be listed.
///
/// A group whose leader has the tags is added to the set, because its other members may have
/// cleared their environment.
pub fn running_members(set: &mut ProcessSet) -> Option<Vec<SignalTarget>> {
    let mut system = list_processes(names_only())?;
    let own = system.process(own_id())?;
    let own_group = group_of(own);

    // This runs after every job, so only the processes that could be ours are read in full.
    let mut candidates = Vec::new();
    for process in system.processes().values() {
        let is_too_old = set.started_by_us && process.start_time() < own.start_time();
        if !is_too_old && process.pid() != own.pid() {
            candidates.push(process.pid());
        }
    }
    let details = ProcessRefreshKind::nothing().with_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&candidates), true, details);

    let mut groups = Vec::new();
    let mut single_processes = Vec::new();
    for process in candidates.iter().filter_map(|id| system.process(*id)) {
        let (Some(pid), Some(group)) = (pid_of(process), group_of(process)) else { continue };
        if has_exited(process) {
            continue;
        }
        if !set.groups.contains(&group) && has_tags(process, &set.tags) {
            if pid == group && Some(group) != own_group {
                set.groups.push(group);
            } else {
                single_processes.push(SignalTarget::Process(pid));
            }
        }
        if set.groups.contains(&group) && !groups.contains(&group) {
            groups.push(group);
        }
    }
    Some(groups.into_iter().map(SignalTarget::Group).chain(single_processes).collect())
}

/// Only the sandbox needs this.
#[cfg(target_os = "linux")]
pub fn own_children() -> Vec<Pid> {
    let Some(system) = list_processes(names_only()) else { return Vec::new() };
    let children = system.processes().values().filter(|it| it.parent() == Some(own_id()));
    children.filter_map(pid_of).collect()
}

/// Whether any process has its working directory in this folder, or on Linux an open file.
pub fn is_used_by_a_process(dir: &Path) -> bool {
    let dir = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    let Some(system) = list_processes(names_only().with_cwd(UpdateKind::Always)) else {
        return false;
    };
    system.processes().values().any(|process| {
        process.cwd().is_some_and(|cwd| cwd.starts_with(&dir)) || has_open_file_in(process, &dir)
    })
}

/// Only Linux lists a process's open files in this way.
fn has_open_file_in(process: &Process, dir: &Path) -> bool {
    let Ok(files) = std::fs::read_dir(format!("/proc/{}/fd", process.pid())) else { return false };
    files.flatten().any(|file| file.path().read_link().is_ok_and(|path| path.starts_with(dir)))
}

fn names_only() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().without_tasks()
}

fn list_processes(details: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new()
        .inspect_err(|error| tracing::warn!(%error, "could not list processes"))
        .ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    Some(system)
}

/// Zombies count as gone: in a container without an init process, they stay for ever. A live process
/// whose first thread has exited has a zombie's status too, but also other threads.
fn has_exited(process: &Process) -> bool {
    let has_other_threads =
        process.tasks().is_some_and(|ids| ids.iter().any(|id| *id != process.pid()));
    process.status() == ProcessStatus::Zombie && !has_other_threads
}

/// The environment is empty for another user's process, and for one that has just exited.
fn has_tags(process: &Process, tags: &Tags) -> bool {
    tags.variables().all(|(name, value)| {
        let mut tag = OsString::from(format!("{name}="));
        tag.push(value);
        process.environ().contains(&tag)
    })
}

fn own_id() -> sysinfo::Pid {
    sysinfo::Pid::from_u32(std::process::id())
}

fn pid_of(process: &Process) -> Option<Pid> {
    Pid::from_raw(process.pid().as_u32().try_into().ok()?)
}

/// The kernel answers 0 for a group whose leader is outside our container, which rustix can't return.
fn group_of(process: &Process) -> Option<Pid> {
    let pid = nix::unistd::Pid::from_raw(pid_of(process)?.as_raw_pid());
    Pid::from_raw(nix::unistd::getpgid(Some(pid)).ok()?.as_raw())
}
