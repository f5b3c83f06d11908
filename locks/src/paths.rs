//! Path patterns, and whether two of them may name the same file.

use std::fmt;
use std::str::FromStr;

use globset::GlobBuilder;
use serde::{Deserialize, Serialize};

/// A file, folder or glob, relative to the top of the repository. It covers all that lies below
/// whatever it names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PathPattern(String);

#[derive(Debug, thiserror::Error)]
#[error("`{pattern}` is not a usable path: {reason}")]
pub struct PatternError {
    pattern: String,
    reason: String,
}

const WILDCARDS: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

impl PathPattern {
    pub fn everything() -> PathPattern {
        PathPattern("**".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the file at `path` is covered.
    pub fn covers(&self, path: &str) -> bool {
        // Try the pattern as plain text first: file names can have brackets, as in `app/[id]/page.tsx`.
        if let Some(rest) = path.strip_prefix(&self.0)
            && (rest.is_empty() || rest.starts_with('/'))
        {
            return true;
        }
        if !self.0.contains(WILDCARDS) {
            return false;
        }
        let Ok(glob) = parse_glob(&self.0) else { return false };
        let matcher = glob.compile_matcher();
        let mut parent_folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        matcher.is_match(path) || parent_folders.any(|folder| matcher.is_match(folder))
    }

    /// Whether some file could be covered by both patterns. In doubt the answer is yes.
    pub fn may_overlap(&self, other: &PathPattern) -> bool {
        // Make the cheap check first. Starting a task compares its paths with every held path, and
        // most pairs differ early.
        if differ_before_wildcards(&self.0, &other.0) {
            return false;
        }
        for (our_name, their_name) in self.0.split('/').zip(other.0.split('/')) {
            if may_span_folders(our_name) || may_span_folders(their_name) {
                // The components no longer line up, so only the last ones can be compared.
                return self.file_names_may_match(other);
            }
            if !names_may_match(our_name, their_name) {
                return false;
            }
        }
        true
    }

    pub fn any_overlap(ours: &[PathPattern], theirs: &[PathPattern]) -> bool {
        ours.iter().any(|one| theirs.iter().any(|other| one.may_overlap(other)))
    }

    /// Compares the patterns' file names, which tells `**/*.md` apart from `src/main.rs`.
    fn file_names_may_match(&self, other: &PathPattern) -> bool {
        match (self.file_name(), other.file_name()) {
            (Some(ours), Some(theirs)) => names_may_match(ours, theirs),
            _ => true,
        }
    }

    /// The last component, if it has an extension. Any other could be the name of a folder.
    fn file_name(&self) -> Option<&str> {
        let name = self.0.rsplit('/').next()?;
        let (stem, extension) = name.rsplit_once('.')?;
        let has_extension =
            !stem.is_empty() && !extension.is_empty() && extension.chars().all(char::is_alphabetic);
        if has_extension && !name.contains('}') { Some(name) } else { None }
    }
}

/// Whether two patterns differ at a byte that comes before the first wildcard of either.
fn differ_before_wildcards(one: &str, other: &str) -> bool {
    let is_wildcard = |byte: u8| WILDCARDS.contains(&char::from(byte));
    for (left, right) in one.bytes().zip(other.bytes()) {
        if is_wildcard(left) || is_wildcard(right) {
            return false;
        }
        if left != right {
            return true;
        }
    }
    false
}

/// Whether a component is `**`, or is part of a `{...}` that has a slash in it.
fn may_span_folders(name: &str) -> bool {
    name == "**" || name.matches('{').count() != name.matches('}').count()
}

/// Whether two components could match the same name, to judge by the plain text at their ends.
fn names_may_match(one: &str, other: &str) -> bool {
    match (plain_ends(one), plain_ends(other)) {
        (None, None) => one == other,
        (Some((start, end)), None) => other.starts_with(start) && other.ends_with(end),
        (None, Some((start, end))) => one.starts_with(start) && one.ends_with(end),
        (Some((start, end)), Some((other_start, other_end))) => {
            let starts_agree = start.starts_with(other_start) || other_start.starts_with(start);
            let ends_agree = end.ends_with(other_end) || other_end.ends_with(end);
            starts_agree && ends_agree
        }
    }
}

/// The text before the first wildcard and the text after the last, if there is a wildcard.
fn plain_ends(name: &str) -> Option<(&str, &str)> {
    let (start, _) = name.split_once(WILDCARDS)?;
    let (_, end) = name.rsplit_once(WILDCARDS)?;
    Some((start, end))
}

fn parse_glob(pattern: &str) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

impl FromStr for PathPattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<PathPattern, PatternError> {
        let refuse = |reason: &str| {
            Err(PatternError { pattern: text.to_owned(), reason: reason.to_owned() })
        };
        let names: Vec<_> = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if text.trim().is_empty() {
            return refuse("it is empty");
        }
        if text.starts_with('/') || names.contains(&"..") {
            return refuse("give it relative to the top of the repository, without `..`");
        }
        if names.is_empty() {
            return Ok(PathPattern::everything());
        }
        let pattern = names.join("/");
        if pattern.contains(WILDCARDS)
            && let Err(error) = parse_glob(&pattern)
        {
            return refuse(&error.kind().to_string());
        }
        Ok(PathPattern(pattern))
    }
}

impl TryFrom<String> for PathPattern {
    type Error = PatternError;

    fn try_from(text: String) -> Result<PathPattern, PatternError> {
        text.parse()
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlap(one: &str, other: &str) -> bool {
        let one: PathPattern = one.parse().unwrap();
        let other: PathPattern = other.parse().unwrap();
        assert_eq!(one.may_overlap(&other), other.may_overlap(&one));
        one.may_overlap(&other)
    }

    #[test]
    fn patterns_that_share_a_file_overlap() {
        let patterns = [
            "src",
            "src/",
            "./src/**",
            "src/*.rs",
            "src/a*.rs",
            "**/*.rs",
            "**/a.rs",
            "src/a.rs",
            "*/a.rs",
            "src/{a,b}.rs",
            "{src/x,docs}/**",
            "src/[ab].rs",
            "src/x",
            "src/**/x/*",
            ".",
            "docs/*.md",
            "**/*.md",
            "app/[id]/page.tsx",
            "app/**",
        ];
        let files =
            ["src/a.rs", "src/b.rs", "src/x/a.rs", "docs/a.md", "src/x/b.md", "app/[id]/page.tsx"];
        let covers = |pattern: &str, file| pattern.parse::<PathPattern>().unwrap().covers(file);
        for one in patterns {
            for other in patterns {
                for file in files {
                    if covers(one, file) && covers(other, file) {
                        assert!(overlap(one, other), "{one} and {other} both cover {file}");
                    }
                }
            }
        }
    }

    #[test]
    fn separate_work_does_not_overlap() {
        assert!(!overlap("src/parse/**", "src/parser.rs"));
        assert!(!overlap("src/parse", "src/parse2/**"));
        assert!(!overlap("src/*.rs", "src/*.toml"));
        assert!(!overlap("tests/lex_*.rs", "tests/parse_*.rs"));
        assert!(!overlap("**/*.md", "src/main.rs"));
    }

    #[test]
    fn paths_outside_the_repository_are_refused() {
        for bad in ["", "/etc/passwd", "../other", "src/[oops"] {
            assert!(bad.parse::<PathPattern>().is_err(), "{bad}");
        }
    }
}
