//! A line of text in several styles, which can be printed or drawn in the live view.

use std::fmt::{self, Display};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::paint;

/// A row does not sanitize its text: the caller must.
#[derive(Default)]
pub struct Row {
    pub spans: Vec<(Style, String)>,
}

impl Row {
    pub fn new(style: Style, text: impl Into<String>) -> Row {
        Row::default().with(style, text)
    }

    pub fn with(mut self, style: Style, text: impl Into<String>) -> Row {
        self.spans.push((style, text.into()));
        self
    }

    pub fn followed_by(mut self, rest: Row) -> Row {
        self.spans.extend(rest.spans);
        self
    }

    /// The text without its styles.
    pub fn text(&self) -> String {
        self.spans.iter().map(|(_, text)| text.as_str()).collect()
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|(_, text)| text.width()).sum()
    }
}

impl Display for Row {
    /// Writes the styled text, without trailing spaces.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(last) = self.spans.iter().rposition(|(_, text)| !text.trim().is_empty()) else {
            return Ok(());
        };
        for (style, text) in &self.spans[..last] {
            f.write_str(&paint(*style, text))?;
        }
        let (style, text) = &self.spans[last];
        f.write_str(&paint(*style, text.trim_end()))
    }
}
