//! The `grep` and `glob` tools: a walk that follows no link, and is limited in time and output.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, Walk, WalkBuilder};
use pleach_prompts::agent::{Note, ToolError};
use regex::Regex;

use super::{Effect, Files, ToolOutput, Toolbox};

const MAX_MATCHES: usize = 200;
const MAX_LINE_BYTES: usize = 300;
/// How much of a long line is shown before its match.
const CONTEXT_BYTES: usize = 100;
const TIME_LIMIT: Duration = Duration::from_secs(30);

struct Search {
    files: Arc<Files>,
    start: PathBuf,
    glob: Option<GlobMatcher>,
    /// With a regex the search lists matching lines, and without one it lists files.
    regex: Option<Regex>,
    max_bytes: usize,
}

/// Lists the files beneath `path` that match `glob`, or the lines in them that match `regex`.
pub async fn run(
    tools: &Toolbox<'_>,
    path: Option<String>,
    glob: Option<String>,
    regex: Option<String>,
) -> Result<ToolOutput, ToolError> {
    let files = Arc::clone(&tools.files);
    let path = path.unwrap_or_default();
    let start = files.absolute_path(&files.resolve(&path)?)?;
    let glob = match glob.as_deref() {
        None | Some("") => None,
        Some(glob) => Some(compile_glob(&files.relative_glob(glob))?),
    };
    let regex = match regex {
        None => None,
        Some(regex) => Some(Regex::new(&regex).map_err(bad_pattern)?),
    };
    let search = Search { files, start, glob, regex, max_bytes: tools.max_result_bytes() };
    let output = tokio::task::spawn_blocking(move || search.run()).await;
    output.map_err(|error| ToolError::Io { path, why: error.to_string() })
}

impl Search {
    fn run(&self) -> ToolOutput {
        let started = Instant::now();
        let mut output = ToolOutput::new("", Effect::Unchanged);
        let mut match_count = 0;
        for path in self.walk().filter_map(path_unless_folder) {
            if started.elapsed() > TIME_LIMIT {
                output.add_line(Note::MoreMatches);
                return output;
            }
            for line in self.matches_in(&path) {
                match_count += 1;
                if match_count > MAX_MATCHES || output.text.len() + line.len() > self.max_bytes {
                    output.add_line(Note::MoreMatches);
                    return output;
                }
                output.add_line(line);
            }
        }
        if match_count == 0 {
            output.add_line(Note::NoMatches);
        }
        output
    }

    /// Walks all but `.git` and what the worktree's own `.gitignore` files name.
    fn walk(&self) -> Walk {
        WalkBuilder::new(&self.start)
            .hidden(false)
            .ignore(false)
            .git_global(false)
            .git_exclude(false)
            .filter_entry(|entry| entry.file_name() != ".git")
            .sort_by_file_name(Ord::cmp)
            .build()
    }

    /// The lines of output for one file.
    fn matches_in(&self, path: &Path) -> Vec<String> {
        let Some(name) = self.files.name_for_model(path) else { return Vec::new() };
        if !self.matches_glob(&name, path) {
            return Vec::new();
        }
        let Some(regex) = &self.regex else { return vec![name] };
        match self.files.resolve(&name).and_then(|file| self.files.read_text(&file)) {
            Ok(text) => matching_lines(regex, &name, &text),
            Err(error) => {
                tracing::debug!(%error, "grep skipped a file");
                Vec::new()
            }
        }
    }

    /// A glob may be relative to the worktree's root, or to the folder that is searched.
    fn matches_glob(&self, name: &str, path: &Path) -> bool {
        let Some(glob) = &self.glob else { return true };
        glob.is_match(name)
            || path.strip_prefix(&self.start).is_ok_and(|relative| glob.is_match(relative))
    }
}

fn path_unless_folder(entry: Result<DirEntry, ignore::Error>) -> Option<PathBuf> {
    let entry = match entry {
        Ok(entry) => entry,
        Err(error) => {
            tracing::debug!(%error, "a search skipped a path");
            return None;
        }
    };
    if entry.file_type()?.is_dir() { None } else { Some(entry.into_path()) }
}

fn matching_lines(regex: &Regex, file_name: &str, text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let Some(found) = regex.find(line) else { continue };
        lines.push(format!("{file_name}:{}:{}", index + 1, excerpt(line, found.start())));
        // One match over the limit is enough to show that there are more.
        if lines.len() > MAX_MATCHES {
            break;
        }
    }
    lines
}

/// The whole of a short line, or the part of a long line around its match.
fn excerpt(line: &str, match_start: usize) -> String {
    if line.len() <= MAX_LINE_BYTES {
        return line.to_owned();
    }
    let start = line.floor_char_boundary(match_start.saturating_sub(CONTEXT_BYTES));
    let end = line.floor_char_boundary(start + MAX_LINE_BYTES);
    let before = if start > 0 { "…" } else { "" };
    let after = if end < line.len() { "…" } else { "" };
    format!("{before}{}{after}", &line[start..end])
}

fn compile_glob(pattern: &str) -> Result<GlobMatcher, ToolError> {
    // As in `.gitignore`, a glob without a slash matches at any depth.
    let pattern = if pattern.contains('/') {
        pattern.trim_start_matches("./").to_owned()
    } else {
        format!("**/{pattern}")
    };
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build().map_err(bad_pattern)?;
    Ok(glob.compile_matcher())
}

fn bad_pattern(error: impl ToString) -> ToolError {
    ToolError::BadPattern { why: error.to_string() }
}
