//! Finds processes in Linux's `/proc`, which also shows those that have left their process group.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::process::{Pid, getpid};

use super::kill::{ProcessSet, SignalTarget, Tags};

/// The members of the set that are still running, or `None` if there is no `/proc`.
///
/// A group whose leader has the tags is added to the set, because its other members may have
/// cleared their environment.
pub fn running_members(set: &mut ProcessSet) -> Option<Vec<SignalTarget>> {
    let own_pid = getpid();
    // `getpgrp` won't do here: in a container, our group's leader may be outside the namespace.
    let own_group = ProcessInfo::read(own_pid).and_then(|own| own.group);
    let candidates = if set.started_by_us { younger_processes()? } else { all_processes()? };

    let mut groups = Vec::new();
    let mut single_processes = Vec::new();
    for ProcessInfo { pid, group, .. } in candidates {
        let Some(group) = group else { continue };
        if pid == own_pid {
            continue;
        }
        if !set.groups.contains(&group) && has_tags(pid, &set.tags) {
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

pub fn own_children() -> Vec<Pid> {
    let own_pid = getpid();
    let processes = all_processes().unwrap_or_default();
    processes
        .iter()
        .filter(|process| process.parent == Some(own_pid))
        .map(|child| child.pid)
        .collect()
}

/// Whether any process has its working directory or an open file in this folder.
pub fn is_used_by_a_process(dir: &Path) -> bool {
    let dir = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    let points_into_dir =
        |link: &Path| fs::read_link(link).is_ok_and(|path| path.starts_with(&dir));
    list(Path::new("/proc")).iter().any(|process| {
        points_into_dir(&process.join("cwd"))
            || list(&process.join("fd")).iter().any(|file| points_into_dir(file))
    })
}

/// The paths in a folder of `/proc`. There are none if its process has exited or is another user's.
fn list(dir: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(dir) else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}

struct ProcessInfo {
    pid: Pid,
    parent: Option<Pid>,
    group: Option<Pid>,
    /// In clock ticks since the machine started.
    start_time: Option<u64>,
}

impl ProcessInfo {
    /// Returns `None` for a zombie too: in a container without an init process, zombies stay for ever.
    fn read(pid: Pid) -> Option<ProcessInfo> {
        // Positions in `/proc/PID/stat`, counted from the first field after the program's name.
        const STATE: usize = 0;
        const PARENT: usize = 1;
        const GROUP: usize = 2;
        const THREADS: usize = 17;
        const START_TIME: usize = 19;

        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The program's name is in parentheses, and may contain any byte.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
        let field = |position: usize| fields.get(position).copied();

        // A live process whose first thread has exited has a zombie's state, but also other threads.
        let has_other_threads = !matches!(field(THREADS), None | Some("0" | "1"));
        if matches!(field(STATE)?, "Z" | "X") && !has_other_threads {
            return None;
        }
        Some(ProcessInfo {
            pid,
            parent: parse_pid(field(PARENT)?),
            group: parse_pid(field(GROUP)?),
            start_time: field(START_TIME).and_then(|ticks| ticks.parse().ok()),
        })
    }
}

fn all_processes() -> Option<Vec<ProcessInfo>> {
    Some(process_folders()?.filter_map(|(pid, _)| ProcessInfo::read(pid)).collect())
}

/// The processes that did not start before this one.
fn younger_processes() -> Option<Vec<ProcessInfo>> {
    // This runs after every job, so older processes are remembered and not read again. Each id is
    // stored with its folder's inode, which changes when the id is reused.
    static OLDER: Mutex<BTreeMap<i32, u64>> = Mutex::new(BTreeMap::new());

    let mut older = OLDER.lock().unwrap_or_else(PoisonError::into_inner);
    let own_start_time = ProcessInfo::read(getpid()).and_then(|own| own.start_time);
    let mut younger = Vec::new();
    for (pid, inode) in process_folders()? {
        if older.get(&pid.as_raw_pid()) == Some(&inode) {
            continue;
        }
        let Some(process) = ProcessInfo::read(pid) else { continue };
        let is_older = match (process.start_time, own_start_time) {
            (Some(theirs), Some(ours)) => theirs < ours,
            _ => false,
        };
        if !is_older {
            younger.push(process);
        } else if inode > 1 {
            // Linux reports inode 1 when it could not make one, so that number identifies nothing.
            older.insert(pid.as_raw_pid(), inode);
        }
    }
    Some(younger)
}

/// The id of each process, with the inode of its folder in `/proc`.
fn process_folders() -> Option<impl Iterator<Item = (Pid, u64)>> {
    let entries = fs::read_dir("/proc").ok()?.flatten();
    Some(entries.filter_map(|entry| {
        let pid = parse_pid(entry.file_name().to_str()?)?;
        Some((pid, entry.ino()))
    }))
}

fn has_tags(pid: Pid, tags: &Tags) -> bool {
    // The read fails for another user's process, and for one that has just exited.
    let Ok(environ) = fs::read(format!("/proc/{pid}/environ")) else { return false };
    tags.variables().all(|(name, value)| {
        let tag = [name.as_bytes(), b"=", value.as_bytes()].concat();
        environ.split(|&byte| byte == 0).any(|variable| variable == tag)
    })
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().filter(|&number| number > 0).and_then(Pid::from_raw)
}
