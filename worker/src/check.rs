//! Runs a check's commands and gathers their raw results.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use globset::GlobBuilder;
use rustix::fs::OFlags;

use crate::link::Link;
use crate::protocol::{CheckJob, CommandResult};
use crate::runner::{Command, Runner};

/// The limit for all of one command's JUnit reports together.
const MAX_REPORT_BYTES: u64 = 64 << 20;

pub(crate) async fn run(
    job: &CheckJob,
    runner: &Runner,
    link: &Link,
) -> io::Result<Vec<CommandResult>> {
    let find_reports = || match &job.results {
        Some(glob) => matching_files(runner.tree(), glob),
        None => Vec::new(),
    };
    // A background process could swap a file for a link, and a `Dir` follows no link out of the tree.
    let tree = Dir::open_ambient_dir(runner.tree(), cap_std::ambient_authority())?;
    let mut command_results = Vec::new();
    let tests_file = runner.temp_dir().join("picked-tests");
    if let Some(tests) = &job.picked_tests {
        let lines: String = tests.iter().map(|test| format!("{test}\n")).collect();
        // The file must be new, because an existing one could be a link that set-up has planted.
        File::create_new(&tests_file)?.write_all(lines.as_bytes())?;
    }
    for (index, command) in job.commands.iter().enumerate() {
        link.report_activity(format!("check: {command}"));
        // Only the reports that this command writes count, so older ones are removed or skipped.
        let mut stale = Vec::new();
        for path in find_reports() {
            if let Err(error) = tree.remove_file(&path) {
                tracing::warn!(path = %path.display(), %error, "could not remove an old report");
                stale.push(path);
            }
        }

        let shell = Command::sh(command).ignoring_users_shell();
        // Without `CI`, some runners watch the files and never end.
        let mut shell = shell.env("CI", "1").env("PYTEST_ADDOPTS", pytest_options());
        if job.picked_tests.is_some() {
            shell = shell.env("PLEACH_TESTS", &tests_file);
        }
        if let (0, Some((shard, shards))) = (index, job.shard) {
            shell = shell
                .env("PLEACH_SHARD", shard.to_string())
                .env("PLEACH_SHARDS", shards.to_string());
        }
        let finished = runner.run_tests(shell, job.time_limit, &job.result_lines).await;

        let mut reports = find_reports();
        reports.retain(|path| !stale.contains(path));
        let report_paths = reports.iter().map(|path| path.display().to_string()).collect();
        let result = finished.into_result(command, read_reports(&tree, &reports));
        command_results.push(CommandResult { report_paths, ..result });
    }
    Ok(command_results)
}

/// The user's own pytest options, plus those that make even a quiet run name each of its tests.
fn pytest_options() -> String {
    std::env::var("PYTEST_ADDOPTS").unwrap_or_default() + " -rpfExX"
}

/// Copies a folder's files into the tree, replacing whatever a task has put at their paths.
pub(crate) fn copy_over(folder: &Path, tree: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name() == ".git" {
            continue;
        }
        let source = entry.path();
        let destination = tree.join(entry.file_name());
        // Remove what is in the way, so that a planted link can't lead the copy out of the tree.
        if let Ok(existing) = destination.symlink_metadata() {
            if !existing.is_dir() {
                fs::remove_file(&destination)?;
            } else if !source.is_dir() {
                fs::remove_dir_all(&destination)?;
            }
        }
        if source.is_dir() {
            fs::create_dir_all(&destination)?;
            copy_over(&source, &destination)?;
        } else {
            fs::copy(&source, &destination)?;
        }
    }
    Ok(())
}

fn read_reports(tree: &Dir, paths: &[PathBuf]) -> Vec<String> {
    let mut bytes_left = MAX_REPORT_BYTES;
    let mut reports = Vec::new();
    for path in paths {
        match read_report(tree, path, bytes_left) {
            Ok(bytes) => {
                bytes_left -= bytes.len() as u64;
                reports.push(pleach_text::from_output(&bytes));
            }
            Err(error) => reports.push(format!("It can't be read: {error}")),
        }
    }
    reports
}

fn read_report(tree: &Dir, path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    // Without `NONBLOCK`, opening a named pipe would wait for ever.
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
    let file = tree.open_with(path, &options)?;
    let mut bytes = Vec::new();
    // A file that is too large is returned empty, which the lead counts as cut short.
    if file.metadata()?.len() <= max_bytes {
        file.take(max_bytes).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// The plain files that match `glob`, relative to `tree`.
/// Links are not followed, because this runs outside the sandbox.
fn matching_files(tree: &Path, glob: &str) -> Vec<PathBuf> {
    let glob = glob.trim_start_matches("./");
    let matcher = match GlobBuilder::new(glob).literal_separator(true).build() {
        Ok(glob) => glob.compile_matcher(),
        Err(error) => {
            tracing::warn!(%error, "the glob for JUnit reports is invalid");
            return Vec::new();
        }
    };
    // Walk only the folder that the glob names before its first wildcard, and those above it.
    let literal_start: PathBuf =
        glob.split('/').take_while(|name| !name.contains(['*', '?', '[', '{'])).collect();
    let root = tree.to_owned();
    let walk = ignore::WalkBuilder::new(tree)
        .standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| {
            let Ok(path) = entry.path().strip_prefix(&root) else { return false };
            path.starts_with(&literal_start) || literal_start.starts_with(path)
        })
        .build();

    let mut files = Vec::new();
    for entry in walk {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                tracing::debug!(%error, "skipped a path while looking for reports");
                continue;
            }
        };
        if entry.file_type().is_some_and(|kind| kind.is_file())
            && let Ok(path) = entry.path().strip_prefix(tree)
            && matcher.is_match(path)
        {
            files.push(path.to_owned());
        }
    }
    files
}
