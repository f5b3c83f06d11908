//! Ticks and unticks the boxes in a checklist's text, and leaves all else in it as it is.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{markdown, outline};

static OPEN_BOX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[(?:\s*|[-~/])\]|[☐□⬜]").expect("a valid pattern"));
static TICKED_BOX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[\s*[xX✓✔]\s*\]|[☑☒✅]").expect("a valid pattern"));

/// The text with the open boxes of the item `id` ticked. `None` if it has no such boxes.
pub(crate) fn tick(text: &str, id: &str) -> Option<String> {
    let outline = outline::read(text.trim_start_matches('\u{feff}'), "").ok()?;
    let position = markdown::ids(&outline).iter().position(|other| **other == *id)?;
    let remaining = outline.items[position].remaining();
    let open: HashSet<usize> =
        remaining.lines.iter().filter(|line| line.has_open_box()).map(|line| line.index).collect();
    let mut ticked = String::new();
    for (index, line) in text.split_inclusive('\n').enumerate() {
        ticked += &if open.contains(&index) { OPEN_BOX.replace(line, "[x]") } else { line.into() };
    }
    (ticked != text).then_some(ticked)
}

/// `after`, with each box open again that is open in `before`.
pub(crate) fn without_new_ticks(before: &str, after: &str) -> String {
    let mut open_lines = Vec::new();
    let mut ticked_lines = Vec::new();
    for line in before.lines() {
        match OPEN_BOX.find(line) {
            Some(found) => open_lines.push((
                &line[..found.start()],
                found.as_str(),
                line[found.end()..].trim(),
            )),
            None => ticked_lines.push(line),
        }
    }
    let mut text = String::new();
    for line in after.split_inclusive('\n') {
        let was_ticked = ticked_lines.iter().position(|old| old.trim_end() == line.trim_end());
        if let Some(position) = was_ticked {
            ticked_lines.swap_remove(position);
        } else if let Some(found) = TICKED_BOX.find(line) {
            let (start, rest) = (&line[..found.start()], &line[found.end()..]);
            // An agent may add a remark after the item's words.
            let is_same =
                |old: &&(&str, &str, &str)| old.0 == start && rest.trim_start().starts_with(old.2);
            if let Some((_, open_box, _)) = open_lines.iter().find(is_same) {
                text += &format!("{start}{open_box}{rest}");
                continue;
            }
        }
        text += line;
    }
    text
}
