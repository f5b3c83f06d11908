//! Reads one line of a checklist: its indentation, its bullet or box, and its text.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser};
use regex::Regex;

const TAB_WIDTH: usize = 4;

/// Bullets that word processors write. Unlike Markdown's, they need no space after them.
const ROUND_BULLETS: [char; 7] = ['•', '◦', '▪', '‣', '●', '○', '·'];

static BULLET: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:[-*+–—]|[0-9]{1,9}[.)])"));

/// Boxes that people write and Markdown does not know: `[]`, `[ x ]`, `☐`, `✅`, or any box with
/// no space after it.
static INFORMAL_BOX: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?:\[\s*\]|[☐□⬜]|(?<ticked>\[\s*[xX✓✔]\s*\]|[☑☒✅✓✔]\x{fe0f}?))"));

static AMBIGUOUS_BOX: LazyLock<Regex> = LazyLock::new(|| regex(r"^\[[-~/>?!*.]\]\s"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// How a line starts a list item.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Marker {
    Bullet,
    OpenBox,
    TickedBox,
    /// A bullet with no box, whose text is crossed out.
    CrossedOut,
}

pub(super) struct Line<'a> {
    /// Its place in the file, from 0.
    pub index: usize,
    pub indent: usize,
    pub marker: Option<Marker>,
    /// What follows the indentation, the bullet and the box.
    pub text: &'a str,
}

/// A box such as `[-]`, which may mean done or not done.
pub(super) struct AmbiguousBox<'a> {
    pub text: &'a str,
    /// The line as it reads if the box means begun.
    pub if_open: Line<'a>,
}

/// A box at the start of a text.
struct Checkbox {
    is_ticked: bool,
    /// The length of the box in bytes.
    len: usize,
}

impl<'a> Line<'a> {
    /// Takes a line as text, without looking for a bullet or a box.
    pub fn plain(source: &'a str) -> Line<'a> {
        let blanks = source.chars().take_while(|c| c.is_whitespace());
        let indent = blanks.map(|c| if c == '\t' { TAB_WIDTH } else { 1 }).sum();
        Line { index: 0, indent, marker: None, text: source.trim() }
    }

    pub fn parse(source: &'a str) -> Result<Line<'a>, AmbiguousBox<'a>> {
        let line = Line::plain(source);
        let (bullet, after_bullet) = split_bullet(line.text);
        let content = after_bullet.trim_start();
        if let Some(found) = AMBIGUOUS_BOX.find(content) {
            let if_open =
                Line::item(line.indent, Marker::OpenBox, content[found.end()..].trim_start());
            return Err(AmbiguousBox { text: found.as_str().trim_end(), if_open });
        }

        let Some(checkbox) = markdown_box(content).or_else(|| informal_box(content)) else {
            // A bullet needs a space after it, or `-1` and `*bold*` would start items.
            let is_spaced = after_bullet.chars().next().is_none_or(char::is_whitespace);
            if bullet.starts_with(ROUND_BULLETS) || (!bullet.is_empty() && is_spaced) {
                return Ok(Line::item(line.indent, Marker::Bullet, content));
            }
            return Ok(line);
        };

        let (box_text, text) = content.split_at(checkbox.len);
        // `[x](url)` is a link, not a box.
        if box_text.ends_with("x]") && text.starts_with('(') {
            if bullet.is_empty() {
                return Ok(line);
            }
            return Ok(Line::item(line.indent, Marker::Bullet, content));
        }
        let marker = if checkbox.is_ticked { Marker::TickedBox } else { Marker::OpenBox };
        Ok(Line::item(line.indent, marker, text.trim_start()))
    }

    /// The line that starts an item. Text that is crossed out counts as done, whatever the marker.
    fn item(indent: usize, marker: Marker, text: &'a str) -> Line<'a> {
        let Some(text) = crossed_out_text(text) else {
            return Line { index: 0, indent, marker: Some(marker), text };
        };
        let marker = if marker == Marker::Bullet { Marker::CrossedOut } else { Marker::TickedBox };
        Line { index: 0, indent, marker: Some(marker), text }
    }

    pub fn has_box(&self) -> bool {
        matches!(self.marker, Some(Marker::OpenBox | Marker::TickedBox))
    }

    pub fn has_open_box(&self) -> bool {
        self.marker == Some(Marker::OpenBox)
    }

    pub fn is_done(&self) -> bool {
        matches!(self.marker, Some(Marker::TickedBox | Marker::CrossedOut))
    }

    /// Whether this line belongs to an item that starts at `parent_indent`. A blank line always does.
    pub fn is_nested_under(&self, parent_indent: usize) -> bool {
        match self.marker {
            // One space does not nest an item, because people use it to line up `9.` with `10.`.
            Some(_) => self.indent > parent_indent + 1,
            None => self.text.is_empty() || self.indent > parent_indent,
        }
    }

    /// Writes the line as standard Markdown, indented by `indent` spaces.
    pub fn to_markdown(&self, indent: usize) -> String {
        let marker = match self.marker {
            None => "",
            Some(Marker::Bullet) => "- ",
            Some(Marker::OpenBox) => "- [ ] ",
            Some(Marker::TickedBox | Marker::CrossedOut) => "- [x] ",
        };
        format!("{}{marker}{}", " ".repeat(indent), self.text).trim_end().to_owned()
    }
}

/// Splits a text into its bullet, which may be empty, and the rest.
fn split_bullet(text: &str) -> (&str, &str) {
    let bullet_len = match text.strip_prefix(ROUND_BULLETS) {
        Some(rest) => text.len() - rest.len(),
        None => BULLET.find(text).map_or(0, |bullet| bullet.len()),
    };
    text.split_at(bullet_len)
}

/// Finds a standard task-list box at the start of an item's content.
///
/// The content is parsed as a list of its own, so that it is read alike whatever its bullet was and
/// however far it was indented.
fn markdown_box(content: &str) -> Option<Checkbox> {
    const LIST_START: &str = "- ";

    if !content.starts_with('[') {
        return None;
    }
    let list = format!("{LIST_START}{content}\n");
    for (event, range) in Parser::new_ext(&list, Options::ENABLE_TASKLISTS).into_offset_iter() {
        if let Event::TaskListMarker(is_ticked) = event
            && range.start == LIST_START.len()
        {
            return Some(Checkbox { is_ticked, len: range.len() });
        }
    }
    None
}

fn informal_box(content: &str) -> Option<Checkbox> {
    let found = INFORMAL_BOX.captures(content)?;
    Some(Checkbox { is_ticked: found.name("ticked").is_some(), len: found.get_match().len() })
}

/// The text inside `~~`, if one pair of them covers all of it.
fn crossed_out_text(text: &str) -> Option<&str> {
    let inside = text.strip_prefix("~~")?.strip_suffix("~~")?;
    if inside.contains("~~") { None } else { Some(inside) }
}
