//! Merges two versions of a file whose only clashes are lines that both inserted at the same place.
//!
//! Git's union driver can't do this. It keeps only one copy of the lines that both insertions
//! share, such as the closing brace of two new functions.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// After this long the diff is less exact, which can only leave a conflict unsettled.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// In these formats a key that comes twice can silently replace the first.
const DATA_ENDINGS: [&str; 8] =
    [".json", ".jsonc", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".properties"];

/// One side's replacement of a range of the base's lines.
#[derive(PartialEq)]
struct Hunk<'a> {
    old: Range<usize>,
    new: &'a [&'a str],
}

/// The merged text, with `first`'s insertion before `second`'s. `None` if they clash in any other way.
pub(super) fn merge(path: &str, base: &str, first: &str, second: &str) -> Option<String> {
    let is_data = DATA_ENDINGS.iter().any(|ending| path.ends_with(ending));
    let [base, first, second] =
        [base, first, second].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut hunks = hunks_between(&base, &first);
    hunks.extend(hunks_between(&base, &second));
    // The sort is stable, so of two insertions at one place the first side's stays first.
    hunks.sort_by_key(|hunk| (hunk.old.start, hunk.old.end));
    hunks.dedup();

    let mut merged = String::new();
    let mut previous: Option<&Hunk> = None;
    for hunk in &hunks {
        let done = previous.map_or(0, |previous| previous.old.end);
        // As for git, changes that only touch each other are a conflict too.
        if let Some(previous) = previous
            && hunk.old.start <= done
            && (!can_keep_both(previous, hunk)
                || (is_data && !keys(previous).is_disjoint(&keys(hunk))))
        {
            return None;
        }
        merged.extend(base[done..hunk.old.start].iter().chain(hunk.new).copied());
        previous = Some(hunk);
    }
    merged.extend(base[previous.map_or(0, |previous| previous.old.end)..].iter().copied());
    Some(merged)
}

fn can_keep_both(first: &Hunk, second: &Hunk) -> bool {
    let are_insertions = first.old.is_empty() && second.old.is_empty();
    let ends_its_line = first.new.last().is_some_and(|line| line.ends_with('\n'));
    are_insertions && ends_its_line && !repeats(first, second) && !repeats(second, first)
}

/// Whether `part` says nothing that `whole` does not. Keeping both would then double it.
fn repeats(part: &Hunk, whole: &Hunk) -> bool {
    let whole: HashSet<&str> = whole.new.iter().copied().collect();
    let mut lines = part.new.iter().filter(|line| line.contains(char::is_alphanumeric)).peekable();
    lines.peek().is_some() && lines.all(|line| whole.contains(line))
}

/// The keys and headings that an insertion adds at its outermost level. Entries of a list have none.
fn keys<'a>(hunk: &Hunk<'a>) -> HashSet<&'a str> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines = hunk.new.iter().filter(|line| line.contains(char::is_alphanumeric));
    let outermost = lines.clone().map(|line| indent(line)).min();
    let mut keys = HashSet::new();
    for line in lines.filter(|line| Some(indent(line)) == outermost) {
        let line = line.trim();
        if line.starts_with('[') {
            // The keys below a heading are its own.
            keys.extend(Some(line).filter(|heading| !heading.starts_with("[[")));
            break;
        }
        if !line.starts_with(['-', '{', '#']) {
            let end = line.find("\":").or(line.find([':', '=']));
            keys.extend(end.map(|end| line[..end].trim()));
        }
    }
    keys
}

fn hunks_between<'a>(base: &[&'a str], side: &'a [&'a str]) -> Vec<Hunk<'a>> {
    let deadline = Some(Instant::now() + DIFF_TIME);
    let mut hunks = Vec::new();
    for operation in capture_diff_slices_deadline(Algorithm::Myers, base, side, deadline) {
        if operation.tag() != DiffTag::Equal {
            hunks.push(Hunk { old: operation.old_range(), new: &side[operation.new_range()] });
        }
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_insertions_stay_whole_even_where_they_end_alike() {
        let function = |name| format!("\nfn {name}() {{\n    true\n}}\n");
        let base = function("a");
        let merged = merge(
            "a.rs",
            &base,
            &(base.clone() + &function("b")),
            &(base.clone() + &function("c")),
        );
        assert_eq!(merged.unwrap(), ["a", "b", "c"].map(function).concat());
        assert_eq!(
            merge("a.rs", "a\nb\nc\n", "1\na\nb\nC\n", "2\na\nb\nC\n").unwrap(),
            "1\n2\na\nb\nC\n"
        );
    }

    #[test]
    fn no_other_clash_is_settled() {
        for (first, second) in [
            ("a\nB\n", "a\nb2\n"),
            ("a\nB\n", "a\nb\nc\n"),
            ("a\n", "a\nb\nc\n"),
            ("a\nb\nc", "a\nb\nd"),
            ("a\nb\nc\n", "a\nb\nd\nc\n"),
        ] {
            assert_eq!(merge("a.rs", "a\nb\n", first, second), None, "{first:?} and {second:?}");
        }
    }

    #[test]
    fn a_key_that_both_sides_add_to_a_data_file_is_not_settled() {
        for (path, first, second, is_settled) in [
            (
                "package.json",
                "  \"deps\": {\n    \"a\": 1\n  },\n",
                "  \"deps\": {\n    \"b\": 1\n  },\n",
                false,
            ),
            ("package.json", "  \"test:a\": 1,\n", "  \"test:b\": 1,\n", true),
            ("ci.yml", "env:\n  A: 1\n", "env:\n  B: 1\n", false),
            ("ci.yml", "- run: a\n  if: x\n", "- run: b\n  if: y\n", true),
            ("Cargo.toml", "[[bin]]\nname = 'a'\n", "[[bin]]\nname = 'b'\n", true),
            ("Cargo.toml", "a = 1\n", "a = 2\n", false),
        ] {
            assert_eq!(merge(path, "", first, second).is_some(), is_settled, "{first}");
        }
    }

    #[test]
    fn random_insertions_lose_no_line_and_double_none() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut lines = |count: Range<usize>| -> Vec<&str> {
                (0..rng.usize(count)).map(|_| ["}\n", "\n", "x\n", "y\n"][rng.usize(..4)]).collect()
            };
            let (before, after, one, other) = (lines(0..5), lines(0..5), lines(1..5), lines(1..5));
            let text = |middle: &[&str]| [&before[..], middle, &after[..]].concat().concat();
            let (one, other) =
                ([&one[..], &["one\n"]].concat(), [&other[..], &["other\n"]].concat());
            let merged = merge("a.rs", &text(&[]), &text(&one), &text(&other)).unwrap();
            let sorted = |text: String| {
                let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
                lines.sort();
                lines
            };
            assert_eq!(sorted(merged), sorted(text(&[one, other].concat())));
        }
    }
}
