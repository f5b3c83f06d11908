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
#[error("`{pattern}` is not a usable path: {why}")]
pub struct PatternError {
    pattern: String,
    why: String,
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
        // Brackets are also plain characters in file names, as in `app/[id]/page.tsx`.
        if path.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
            return true;
        }
        if !self.0.contains(WILDCARDS) {
            return false;
        }
        let Ok(glob) = glob(&self.0).map(|glob| glob.compile_matcher()) else { return false };
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        folders.chain([path]).any(|name| glob.is_match(name))
    }

    /// Whether some file could be covered by both. In doubt the answer is yes.
    pub fn may_overlap(&self, other: &PathPattern) -> bool {
        // Each start asks this of every held path, and most differ before any wildcard.
        let is_plain = |byte: &u8| !WILDCARDS.contains(&char::from(*byte));
        let mut starts =
            self.0.bytes().take_while(is_plain).zip(other.0.bytes().take_while(is_plain));
        if starts.any(|(ours, theirs)| ours != theirs) {
            return false;
        }
        let (mut ours, mut theirs) = (self.0.split('/'), other.0.split('/'));
        while let (Some(one), Some(another)) = (ours.next(), theirs.next()) {
            if spans_folders(one) || spans_folders(another) {
                return self.endings_agree(other);
            }
            if !names_may_match(one, another) {
                return false;
            }
        }
        true
    }

    pub fn any_overlap(ours: &[PathPattern], theirs: &[PathPattern]) -> bool {
        ours.iter().any(|one| theirs.iter().any(|other| one.may_overlap(other)))
    }

    /// Keeps `**/*.md` apart from `src/main.rs`. A name with an extension is taken for a file's.
    fn endings_agree(&self, other: &PathPattern) -> bool {
        match (self.file_name(), other.file_name()) {
            (Some(one), Some(another)) => names_may_match(one, another),
            _ => true,
        }
    }

    fn file_name(&self) -> Option<&str> {
        let name = self.0.rsplit('/').next()?;
        let (stem, extension) = name.rsplit_once('.')?;
        let is_plain = !extension.is_empty() && extension.chars().all(char::is_alphabetic);
        (is_plain && !stem.is_empty() && !name.contains('}')).then_some(name)
    }
}

fn spans_folders(name: &str) -> bool {
    name == "**" || name.matches('{').count() != name.matches('}').count()
}

/// Compares the plain text before the first wildcard and after the last.
fn names_may_match(one: &str, other: &str) -> bool {
    let ends =
        |name| Some((str::split_once(name, WILDCARDS)?.0, str::rsplit_once(name, WILDCARDS)?.1));
    match (ends(one), ends(other)) {
        (None, None) => one == other,
        (Some((start, end)), None) => other.starts_with(start) && other.ends_with(end),
        (None, Some((start, end))) => one.starts_with(start) && one.ends_with(end),
        (Some((start, end)), Some((other_start, other_end))) => {
            (start.starts_with(other_start) || other_start.starts_with(start))
                && (end.ends_with(other_end) || other_end.ends_with(end))
        }
    }
}

fn glob(pattern: &str) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

impl FromStr for PathPattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<PathPattern, PatternError> {
        let refuse =
            |why: &str| Err(PatternError { pattern: text.to_owned(), why: why.to_owned() });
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
        match pattern.contains(WILDCARDS).then(|| glob(&pattern)) {
            Some(Err(error)) => refuse(&error.kind().to_string()),
            _ => Ok(PathPattern(pattern)),
        }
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
        let (one, other): (PathPattern, PathPattern) =
            (one.parse().unwrap(), other.parse().unwrap());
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
        for (one, other) in patterns.iter().flat_map(|one| patterns.map(|other| (one, other))) {
            let covers = |pattern: &str, file| pattern.parse::<PathPattern>().unwrap().covers(file);
            if let Some(file) = files.iter().find(|file| covers(one, file) && covers(other, file)) {
                assert!(overlap(one, other), "{one} and {other} both cover {file}");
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
