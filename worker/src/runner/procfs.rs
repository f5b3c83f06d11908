//! Finding a family in Linux's `/proc`, which also shows those who left their process group.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rustix::process::{Pid, getpid};

use super::family::{Family, Marks, Target};

/// Those of the family who still run, or `None` without `/proc`.
///
/// A group whose leader bears the marks joins the family, as its members may have cleared theirs.
pub fn living(family: &mut Family) -> Option<Vec<Target>> {
    let (mut groups, mut loners) = (Vec::new(), Vec::new());
    // In a container, the group's leader may be out of sight, and `getpgrp` then has no answer.
    let my_group = Running::read(getpid()).and_then(|me| me.group);
    let others = running(family.is_own)?.into_iter().filter(|process| process.pid != getpid());
    for Running { pid, group, .. } in others {
        let Some(group) = group else { continue };
        if !family.groups.contains(&group) && bears(pid, &family.marks) {
            if pid == group && Some(group) != my_group {
                family.groups.push(group);
            } else {
                loners.push(Target::Process(pid));
            }
        }
        if family.groups.contains(&group) && !groups.contains(&group) {
            groups.push(group);
        }
    }
    Some(groups.into_iter().map(Target::Group).chain(loners).collect())
}

pub fn own_children() -> Vec<Pid> {
    let all = running(false).into_iter().flatten();
    all.filter(|process| process.parent == Some(getpid())).map(|process| process.pid).collect()
}

/// Whether any process works in this folder, or has a file in it open.
pub fn is_anyone_in(dir: &Path) -> bool {
    let entries = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten().map(|e| e.path());
    let real = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    entries(Path::new("/proc"))
        .flat_map(|process| entries(&process.join("fd")).chain([process.join("cwd")]))
        .any(|link| fs::read_link(link).is_ok_and(|place| place.starts_with(&real)))
}

struct Running {
    pid: Pid,
    parent: Option<Pid>,
    group: Option<Pid>,
    /// In ticks since the machine started.
    born: Option<u64>,
}

impl Running {
    /// Zombies don't count: in a container without an init process they stay for ever.
    fn read(pid: Pid) -> Option<Running> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The fields follow the program's name, which is in brackets and may hold any byte.
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let mut fields = fields.split_whitespace();
        let (state, parent, group) = (fields.next()?, fields.next()?, fields.next()?);
        // A process whose first thread has exited looks like a zombie too.
        let is_dead =
            matches!(state, "Z" | "X") && matches!(fields.clone().nth(14), None | Some("0" | "1"));
        let born = fields.nth(16).and_then(|ticks| ticks.parse().ok());
        (!is_dead).then(|| Running {
            pid,
            parent: parse_pid(parent),
            group: parse_pid(group),
            born,
        })
    }
}

/// This runs after every job, so the processes that are older than this one are read only once.
fn running(only_younger: bool) -> Option<Vec<Running>> {
    // With their folders' inodes, since a new process under an old number gets a new one.
    static OLDER: Mutex<BTreeMap<i32, u64>> = Mutex::new(BTreeMap::new());

    let mut older = OLDER.lock().unwrap_or_else(PoisonError::into_inner);
    let my_birth = Running::read(getpid()).and_then(|me| me.born).filter(|_| only_younger);
    let read = |entry: fs::DirEntry| {
        let pid = parse_pid(entry.file_name().to_str()?)?;
        if only_younger && older.get(&pid.as_raw_pid()) == Some(&entry.ino()) {
            return None;
        }
        let process = Running::read(pid)?;
        if process.born.is_none() || process.born >= my_birth {
            return Some(process);
        }
        // Linux gives 1 where it could not make the inode.
        older.extend((entry.ino() > 1).then_some((pid.as_raw_pid(), entry.ino())));
        None
    };
    Some(fs::read_dir("/proc").ok()?.flatten().filter_map(read).collect())
}

fn bears(pid: Pid, marks: &Marks) -> bool {
    let environ = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    marks.variables().all(|(name, value)| {
        let mark = [name.as_bytes(), b"=", value.as_bytes()].concat();
        environ.split(|&byte| byte == 0).any(|variable| variable == mark)
    })
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().filter(|&number| number > 0).and_then(Pid::from_raw)
}
