//! The lower pane of the live view, which shows the end of a transcript, or a diff.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::screens::{patch_style, transcript};
use crate::terminal::{self, Row};

const MAX_READ_BYTES: u64 = 256 << 10;
const MAX_TRANSCRIPT_LINES: usize = 2000;

/// The end of its text at which a pane starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Anchor {
    Top,
    Bottom,
}

pub struct Pane {
    lines: Vec<(Style, String)>,
    anchor: Anchor,
    /// How many rows the pane is scrolled away from its anchor.
    scroll: usize,
    /// The offset in the transcript at which the last complete entry ends.
    read_offset: u64,
    /// The length of the transcript when it was last read.
    file_length: u64,
}

/// The rows of a pane that are on the screen.
pub struct VisiblePage {
    pub rows: Vec<Row>,
    pub has_more_below: bool,
}

impl Pane {
    pub fn new(anchor: Anchor) -> Pane {
        Pane { lines: Vec::new(), anchor, scroll: 0, read_offset: 0, file_length: 0 }
    }

    pub fn set_diff(&mut self, diff: &str) {
        let text = terminal::sanitize(diff);
        self.lines = text.lines().map(|line| (patch_style(line), line.to_owned())).collect();
    }

    /// Adds a transcript's new entries. If much has been written, it skips to the newest.
    pub fn read_new_entries(&mut self, path: &Path) -> io::Result<()> {
        let mut file = File::open(path)?;
        let length = file.metadata()?.len();
        if length == self.file_length {
            return Ok(());
        }
        self.file_length = length;
        self.read_offset = self.read_offset.max(length.saturating_sub(MAX_READ_BYTES));
        file.seek(SeekFrom::Start(self.read_offset))?;
        let mut bytes = Vec::new();
        file.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            // A line without its end is still being written, so leave it for the next read.
            if !line.ends_with(b"\n") {
                break;
            }
            self.read_offset += line.len() as u64;
            self.add_entry(line);
        }
        let excess = self.lines.len().saturating_sub(MAX_TRANSCRIPT_LINES);
        self.lines.drain(..excess);
        Ok(())
    }

    fn add_entry(&mut self, json: &[u8]) {
        // After a skip, the first line is only the end of an entry and does not parse.
        let Ok(entry) = serde_json::from_slice(json) else { return };
        let lines = transcript::lines(&entry);
        // A user who has scrolled back is reading, so keep the same text on the screen.
        if self.scroll > 0 {
            self.scroll += lines.len();
        }
        self.lines.extend(lines);
    }

    /// A negative number scrolls up.
    pub fn scroll_down(&mut self, rows: isize) {
        let away_from_anchor = match self.anchor {
            Anchor::Top => rows,
            Anchor::Bottom => -rows,
        };
        self.scroll = self.scroll.saturating_add_signed(away_from_anchor);
    }

    /// Returns the rows to draw, and keeps the scroll position within the text.
    pub fn visible_page(&mut self, width: usize, height: usize) -> VisiblePage {
        // Wrap only from the anchor to one row past the page, because a diff can be very long.
        let needed = self.scroll + height + 1;
        let all_rows = self.lines.iter().flat_map(|(style, text)| wrap_line(*style, text, width));
        let mut rows: Vec<_> = match self.anchor {
            Anchor::Top => all_rows.take(needed).collect(),
            Anchor::Bottom => all_rows.rev().take(needed).collect(),
        };
        self.scroll = self.scroll.min(rows.len().saturating_sub(height));
        rows.drain(..self.scroll);
        let has_more_below = match self.anchor {
            Anchor::Top => rows.len() > height,
            Anchor::Bottom => self.scroll > 0,
        };
        rows.truncate(height);
        if self.anchor == Anchor::Bottom {
            rows.reverse();
        }
        VisiblePage { rows, has_more_below }
    }
}

/// Breaks a line into rows. Unlike [`terminal::wrap`], it keeps every space, as code needs.
fn wrap_line(style: Style, text: &str, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut row = String::new();
    let mut row_width = 0;
    for character in text.replace('\t', "    ").chars() {
        let character_width = character.width().unwrap_or(0);
        if row_width + character_width > width {
            let rest = row.split_off(break_offset(&row));
            rows.push(Row::new(style, row));
            row = rest;
            row_width = row.width();
        }
        row.push(character);
        row_width += character_width;
    }
    rows.push(Row::new(style, row));
    rows
}

/// A full row breaks after the last space in its second half, or else at its end.
fn break_offset(row: &str) -> usize {
    match row.rfind(' ') {
        Some(space) if space >= row.len() / 2 => space + 1,
        _ => row.len(),
    }
}
