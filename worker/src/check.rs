//! Runs a check's commands and gathers their raw results.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use globset::GlobBuilder;
use rustix::fs::OFlags;

use crate::link::Link;
use crate::protocol::{CheckJob, Ran};
use crate::runner::{Command, Runner};

/// For all of one command's results files together.
const MAX_REPORT_BYTES: u64 = 64 << 20;

pub(crate) async fn run(job: &CheckJob, runner: &Runner, link: &Link) -> io::Result<Vec<Ran>> {
    let reports = || job.results.iter().flat_map(|glob| matching_files(runner.tree(), glob));
    // What runs in the background could swap in a link, and a `Dir` follows none out of the tree.
    let tree = Dir::open_ambient_dir(runner.tree(), cap_std::ambient_authority())?;
    let mut results = Vec::new();
    for command in &job.commands {
        link.activity(format!("check: {command}"));
        // Only what this very command writes may speak for it.
        let stale: Vec<_> = reports().filter(|path| tree.remove_file(path).is_err()).collect();
        let shell = Command::sh(command).env("PYTEST_ADDOPTS", pytest_options());
        let finished = runner.run(shell, job.time_limit).await;
        let reports = read_all(&tree, reports().filter(|path| !stale.contains(path)));
        results.push(Ran {
            command: command.clone(),
            exit: finished.exit,
            output: finished.output,
            reports,
        });
    }
    Ok(results)
}

/// The user's own options, and those with which even a quiet pytest names each test that it ran.
fn pytest_options() -> String {
    std::env::var("PYTEST_ADDOPTS").unwrap_or_default() + " -rpfExX"
}

/// Copies a folder's files into the tree, in place of any that a task has put at their paths.
pub(crate) fn lay_over(folder: &Path, tree: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (from, to) = (entry.path(), tree.join(entry.file_name()));
        if entry.file_name() == ".git" {
            continue;
        }
        // A link that a task planted must not lead the copy out of the tree.
        match to.symlink_metadata() {
            Ok(found) if !found.is_dir() => fs::remove_file(&to)?,
            Ok(_) if !from.is_dir() => fs::remove_dir_all(&to)?,
            _ => {}
        }
        if from.is_dir() {
            fs::create_dir_all(&to).and_then(|()| lay_over(&from, &to))?;
        } else {
            fs::copy(&from, &to)?;
        }
    }
    Ok(())
}

/// A file past the limit arrives empty, and so counts as unreadable.
fn read_all(tree: &Dir, paths: impl Iterator<Item = PathBuf>) -> Vec<String> {
    let mut room = MAX_REPORT_BYTES;
    // Opening a named pipe would otherwise wait for ever.
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
    let read = |path| {
        let (file, mut bytes) = (tree.open_with(path, &options).ok()?, Vec::new());
        if file.metadata().ok()?.len() <= room {
            room -= file.take(room).read_to_end(&mut bytes).ok()? as u64;
        }
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    paths.filter_map(read).collect()
}

/// The plain files that match, relative to `tree`. Links are not followed, since this runs unconfined.
fn matching_files(tree: &Path, glob: &str) -> Vec<PathBuf> {
    let glob = glob.trim_start_matches("./");
    let Ok(matcher) = GlobBuilder::new(glob).literal_separator(true).build() else {
        return Vec::new();
    };
    let (matcher, top) = (matcher.compile_matcher(), tree.to_owned());
    let fixed: PathBuf =
        glob.split('/').take_while(|name| !name.contains(['*', '?', '[', '{'])).collect();
    let on_the_way = move |entry: &ignore::DirEntry| {
        entry
            .path()
            .strip_prefix(&top)
            .is_ok_and(|path| path.starts_with(&fixed) || fixed.starts_with(path))
    };
    let mut walk = ignore::WalkBuilder::new(tree);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp).filter_entry(on_the_way);
    let files =
        walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let paths = files.filter_map(|file| Some(file.path().strip_prefix(tree).ok()?.to_owned()));
    paths.filter(|path| matcher.is_match(path)).collect()
}
