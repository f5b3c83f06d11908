//! The `grep` and `glob` tools: one walk that follows no link, and is bounded in time and output.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;
use pleach_prompts::agent::{Note, ToolError};
use regex::Regex;

use super::{Answer, Effect, Files, Toolbox};

const MAX_MATCHES: usize = 200;
const MAX_LINE_BYTES: usize = 300;
/// How much of a long line is shown before its match.
const LEAD_BYTES: usize = 100;
const TIME_LIMIT: Duration = Duration::from_secs(30);

struct Search {
    files: Arc<Files>,
    start: PathBuf,
    glob: Option<GlobMatcher>,
    regex: Option<Regex>,
    max_bytes: usize,
}

/// Finds the files beneath `path` that match `glob`, or with a `regex` the matching lines in them.
pub async fn run(
    tools: &Toolbox<'_>,
    path: Option<String>,
    glob: Option<String>,
    regex: Option<String>,
) -> Result<Answer, ToolError> {
    let (files, path) = (Arc::clone(&tools.files), path.unwrap_or_default());
    let glob = glob.filter(|glob| !glob.is_empty()).map(|glob| files.pattern_from_root(&glob));
    let search = Search {
        start: files.to_walk(&files.locate(&path)?)?,
        glob: glob.as_deref().map(matcher).transpose()?,
        regex: regex.as_deref().map(Regex::new).transpose().map_err(bad_pattern)?,
        max_bytes: tools.result_bytes(),
        files,
    };
    let found = tokio::task::spawn_blocking(move || search.answer()).await;
    found.map_err(|error| ToolError::Io { path, why: error.to_string() })
}

impl Search {
    fn answer(&self) -> Answer {
        let (mut answer, mut matches) = (Answer::new("", Effect::Looked), 0);
        let began = Instant::now();
        for path in self.walk() {
            if began.elapsed() > TIME_LIMIT {
                answer.note(Note::MoreMatches);
                return answer;
            }
            for line in self.matches_in(&path).unwrap_or_default() {
                matches += 1;
                if matches > MAX_MATCHES || answer.text.len() + line.len() > self.max_bytes {
                    answer.note(Note::MoreMatches);
                    return answer;
                }
                answer.note(line);
            }
        }
        if matches == 0 {
            answer.note(Note::NoMatches);
        }
        answer
    }

    fn walk(&self) -> impl Iterator<Item = PathBuf> {
        let mut walk = WalkBuilder::new(&self.start);
        // Only the tree's own `.gitignore` files count.
        walk.hidden(false).ignore(false).git_global(false).git_exclude(false);
        walk.filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp);
        let entries = walk.build().flatten();
        entries
            .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
            .map(|entry| entry.into_path())
    }

    fn matches_in(&self, path: &Path) -> Option<Vec<String>> {
        let name = self.files.name_of(path)?;
        let spellings = [Path::new(&name), path.strip_prefix(&self.start).ok()?];
        if self.glob.as_ref().is_some_and(|glob| !spellings.iter().any(|path| glob.is_match(path)))
        {
            return None;
        }
        let Some(regex) = &self.regex else { return Some(vec![name]) };
        let text = self.files.read(&self.files.locate(&name).ok()?).ok()?.content;
        let lines = text.lines().zip(1_usize..).filter_map(|(line, number)| {
            Some(format!("{name}:{number}:{}", around(line, regex.find(line)?.start())))
        });
        Some(lines.take(MAX_MATCHES + 1).collect())
    }
}

/// As in `.gitignore`, a glob without a slash matches at any depth.
fn matcher(glob: &str) -> Result<GlobMatcher, ToolError> {
    let depth = if glob.contains('/') { "" } else { "**/" };
    let glob = format!("{depth}{}", glob.trim_start_matches("./"));
    Ok(GlobBuilder::new(&glob)
        .literal_separator(true)
        .build()
        .map_err(bad_pattern)?
        .compile_matcher())
}

/// A line, or of a long one the part in which byte `at` lies.
fn around(line: &str, at: usize) -> String {
    if line.len() <= MAX_LINE_BYTES {
        return line.to_owned();
    }
    let (before, rest) = line.split_at(line.floor_char_boundary(at.saturating_sub(LEAD_BYTES)));
    let (shown, after) = rest.split_at(rest.floor_char_boundary(MAX_LINE_BYTES));
    let dots = |cut: &str| if cut.is_empty() { "" } else { "…" };
    [dots(before), shown, dots(after)].concat()
}

fn bad_pattern(error: impl ToString) -> ToolError {
    ToolError::BadPattern { why: error.to_string() }
}
