//! Finding a family in Linux's `/proc`, which also shows those who left their process group.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::process::{Pid, getpid};

use super::family::{Family, Marks, Target};

/// Those of the family who still run, or `None` without `/proc`.
///
/// A group whose leader bears the marks joins the family, as its members may have cleared theirs.
pub fn living(family: &mut Family) -> Option<Vec<Target>> {
    let (mut groups, mut loners) = (Vec::new(), Vec::new());
    let (me, others): (Vec<_>, Vec<_>) = running()?.partition(|process| process.pid == getpid());
    // In a container, the group's leader may be out of sight, and `getpgrp` then has no answer.
    let my_group = me.first().and_then(|me| me.group);
    let born_since =
        me.first().filter(|me| family.is_own && me.born < u64::MAX).map_or(0, |me| me.born);
    for Running { pid, group, born, .. } in others {
        let Some(group) = group else { continue };
        if !family.groups.contains(&group) && born >= born_since && bears(pid, &family.marks) {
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
    let all = running().into_iter().flatten();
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
    born: u64,
}

/// Zombies don't count: in a container without an init process they stay for ever.
fn running() -> Option<impl Iterator<Item = Running>> {
    Some(fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| {
        let pid = parse_pid(entry.file_name().to_str()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The fields follow the program's name, which is in brackets and may hold any byte.
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let mut fields = fields.split_whitespace();
        let (state, parent, group) = (fields.next()?, fields.next()?, fields.next()?);
        // A process whose first thread has exited looks like a zombie too.
        let is_dead =
            matches!(state, "Z" | "X") && matches!(fields.clone().nth(14), None | Some("0" | "1"));
        let born = fields.nth(16).and_then(|ticks| ticks.parse().ok()).unwrap_or(u64::MAX);
        (!is_dead).then(|| Running {
            pid,
            parent: parse_pid(parent),
            group: parse_pid(group),
            born,
        })
    }))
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
