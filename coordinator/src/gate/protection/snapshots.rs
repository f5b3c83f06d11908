//! Decides whether a file of many snapshots has only gained new ones.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::files::extension;

/// A `.snap` file is a script, so an entry must be one assignment of plain text, with no escape that
/// could spell another entry's name.
static PLAIN_ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let text = r"(?:[^`\\$]|\\[`\\]|\\\$\{|\$+[^{`\\$])*\$*";
    Regex::new(&format!(r"^{text}`\] = `{text}`;\s*$")).expect("a valid pattern")
});

/// Whether each earlier snapshot is unchanged, in a file of Jest, Vitest, bun or syrupy.
pub(super) fn only_adds_snapshots(path: &str, before: &[u8], after: &[u8]) -> bool {
    let entry_start = match extension(path) {
        "snap" => "\nexports[`",
        "ambr" => "\n# name: ",
        _ => return false,
    };
    let (Some(before), Some(after)) = (entries(before, entry_start), entries(after, entry_start))
    else {
        return false;
    };
    before.len() > 1 && before.iter().all(|(name, text)| after.get(name) == Some(text))
}

/// The text of each entry by its name, and the file's header. `None` if a name is there twice,
/// since the later entry would replace the earlier.
fn entries<'a>(content: &'a [u8], entry_start: &str) -> Option<BTreeMap<&'a str, &'a str>> {
    let mut entries = BTreeMap::new();
    for entry in str::from_utf8(content).ok()?.split(entry_start) {
        let name = entry.lines().next().unwrap_or_default().split("`] = ").next()?;
        let is_header = entries.is_empty();
        if entry_start.ends_with('`') && !is_header && !PLAIN_ASSIGNMENT.is_match(entry) {
            return None;
        }
        if entries.insert(name.trim(), entry.trim_end()).is_some() {
            return None;
        }
    }
    Some(entries)
}
