//! The lower pane: the end of a transcript, or a diff.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use anstyle::Style;
use pleach_coordinator::Result;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::screens::{patch_style, transcript};
use crate::terminal::{self, Row};

const MOST_BYTES_READ: u64 = 256 << 10;
const MOST_LINES_KEPT: usize = 2000;

#[derive(Default)]
pub struct Pane {
    lines: Vec<(Style, String)>,
    /// A transcript is shown from its end, and grows there.
    is_tail: bool,
    /// Where the transcript's last whole entry ends, and how long the file was when last read.
    read: u64,
    length: u64,
    /// How many rows it is scrolled away from where it starts.
    scrolled: usize,
}

impl Pane {
    pub fn tail() -> Pane {
        Pane { is_tail: true, ..Pane::default() }
    }

    pub fn set_diff(&mut self, diff: Result<String>) {
        let text = terminal::lines(&diff.unwrap_or_else(|problem| problem.cause));
        self.lines = text.lines().map(|line| (patch_style(line), line.to_owned())).collect();
    }

    /// Takes in what has been added to a transcript, or only the end if that is much.
    pub fn read_on(&mut self, path: &Path) -> io::Result<()> {
        let mut file = File::open(path)?;
        let length = file.metadata()?.len();
        if std::mem::replace(&mut self.length, length) == length {
            return Ok(());
        }
        self.read =
            file.seek(SeekFrom::Start(self.read.max(length.saturating_sub(MOST_BYTES_READ))))?;
        let mut bytes = Vec::new();
        file.take(MOST_BYTES_READ).read_to_end(&mut bytes)?;
        for line in
            bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"))
        {
            self.read += line.len() as u64;
            let lines = serde_json::from_slice(line).map(|entry| transcript::lines(&entry));
            let lines = lines.unwrap_or_default();
            // One who has scrolled back is reading, so the text stays put.
            self.scrolled += if self.scrolled > 0 { lines.len() } else { 0 };
            self.lines.extend(lines);
        }
        self.lines.drain(..self.lines.len().saturating_sub(MOST_LINES_KEPT));
        Ok(())
    }

    pub fn scroll_down(&mut self, rows: isize) {
        let rows = if self.is_tail { -rows } else { rows };
        self.scrolled = self.scrolled.saturating_add_signed(rows);
    }

    /// The rows in sight, and whether there are more below them.
    pub fn rows(&mut self, width: usize, height: usize) -> (Vec<Row>, bool) {
        let wanted = self.scrolled + height + 1;
        let folded = self.lines.iter().map(|(style, text)| fold(*style, text, width));
        let mut rows: Vec<_> = if self.is_tail {
            folded.flatten().rev().take(wanted).collect()
        } else {
            folded.flatten().take(wanted).collect()
        };
        self.scrolled = self.scrolled.min(rows.len().saturating_sub(height));
        rows.drain(..self.scrolled);
        let has_more = if self.is_tail { self.scrolled > 0 } else { rows.len() > height };
        rows.truncate(height);
        if self.is_tail {
            rows.reverse();
        }
        (rows, has_more)
    }
}

/// Breaks a line after the last space that fits, or else at the edge. Code keeps its spaces.
fn fold(style: Style, text: &str, width: usize) -> Vec<Row> {
    let (mut rows, mut row, mut used) = (Vec::new(), String::new(), 0);
    for character in text.replace('\t', "    ").chars() {
        let columns = character.width().unwrap_or(0);
        if used + columns > width {
            let space = row.rfind(' ').filter(|space| *space >= row.len() / 2);
            let rest = row.split_off(space.map_or(row.len(), |space| space + 1));
            used = rest.width();
            rows.push(Row::of(style, std::mem::replace(&mut row, rest)));
        }
        row.push(character);
        used += columns;
    }
    rows.push(Row::of(style, row));
    rows
}
