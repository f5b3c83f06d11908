//! One item of a checklist: its id, and what is left to do of it.

use unicode_normalization::UnicodeNormalization;

use super::line::Line;
use crate::plan::{TaskId, slug};
use crate::text::{clip, fingerprint};

const MAX_HEADING_CHARS: usize = 200;

/// An item of the outermost list, with all the lines that are nested under it.
pub(super) struct Item<'a> {
    pub heading: Option<&'a str>,
    /// The index of its section in the outline.
    pub section: usize,
    pub indent: usize,
    pub lines: Vec<Line<'a>>,
    /// The text and code that follow it without being nested under it. They are no part of its id.
    pub text_after: Vec<&'a str>,
}

/// The part of an item that is still to do.
pub(super) struct Remaining<'a> {
    /// The lines that are neither done nor nested under one that is.
    pub lines: Vec<&'a Line<'a>>,
    /// How many open boxes were left out because they are nested under a line that is done.
    pub open_under_ticked: usize,
}

impl Item<'_> {
    pub fn has_box(&self) -> bool {
        self.lines.iter().any(Line::has_box)
    }

    /// The item's words, which stay the same when it is moved, renumbered, rewrapped or partly ticked.
    pub fn words(&self) -> String {
        let words: Vec<&str> =
            self.lines.iter().flat_map(|line| line.text.split_whitespace()).collect();
        words.join(" ").nfc().collect()
    }

    pub fn remaining(&self) -> Remaining<'_> {
        let mut remaining = Remaining { lines: Vec::new(), open_under_ticked: 0 };
        // The indentation of the finished line whose nested lines are being skipped.
        let mut done_indent = None;
        for line in &self.lines {
            if done_indent.is_some_and(|indent| line.is_nested_under(indent)) {
                if line.has_open_box() {
                    remaining.open_under_ticked += 1;
                }
            } else if line.is_done() {
                done_indent = Some(line.indent);
            } else {
                done_indent = None;
                remaining.lines.push(line);
            }
        }
        remaining
    }

    /// The item's first words, and a hash of all its words and of the heading that tells it apart.
    ///
    /// This must never change between releases, because landed items are recognised by their ids.
    pub fn id(&self, heading: Option<&str>) -> TaskId {
        let words = self.words();
        let hash = match heading {
            Some(heading) => {
                fingerprint(format!("{words}\n{}", clip(heading, MAX_HEADING_CHARS)).as_bytes())
            }
            None => fingerprint(words.as_bytes()),
        };
        format!("{}-{:08x}", slug(&words), hash as u32).into()
    }
}

impl Remaining<'_> {
    pub fn has_open_box(&self) -> bool {
        self.lines.iter().any(|line| line.has_open_box())
    }

    /// The first line's text, then the other lines as Markdown. `None` if no line has any text.
    pub fn to_prompt(&self) -> Option<String> {
        if self.lines.iter().all(|line| line.text.is_empty()) {
            return None;
        }
        let (first, nested) = self.lines.split_first()?;
        let with_text = nested.iter().filter(|line| !line.text.is_empty());
        let common_indent = with_text.map(|line| line.indent).min().unwrap_or(0);

        let mut prompt = first.text.to_owned();
        for line in nested {
            prompt.push('\n');
            prompt.push_str(&line.to_markdown(line.indent.saturating_sub(common_indent)));
        }
        Some(prompt.trim().to_owned())
    }
}
