//! Divides a command's output into sections, one for each run of a test runner.
//!
//! A section is read by its own runner's reader alone, so what a test prints in the format of some
//! other runner is never taken for results.

use std::borrow::Cow;

use super::{Results, bun, cargo, go, jest, nextest, node, pytest, ruby, tap, unittest};
use crate::core::Tally;

const ESCAPE: char = '\x1b';

const FORMATS: [Format; 13] = [
    cargo::FORMAT,
    nextest::FORMAT,
    pytest::FORMAT,
    unittest::FORMAT,
    go::TEXT_FORMAT,
    go::JSON_FORMAT,
    jest::FORMAT,
    node::FORMAT,
    bun::FORMAT,
    ruby::MINITEST_FORMAT,
    ruby::TEST_UNIT_FORMAT,
    ruby::RSPEC_FORMAT,
    tap::FORMAT,
];

/// How to recognise and read the output of one runner.
pub(super) struct Format {
    /// The format is tried only if one of these is in the command or its output.
    pub markers: &'static [&'static str],
    /// Whether a section starts at the next line. This is asked at every line, so it must look
    /// at only a few.
    pub starts_section: fn(&Lines) -> bool,
    /// Consumes the lines of the section.
    pub read_section: fn(&mut Lines) -> Section,
}

/// What a section says about tests.
pub(super) enum Section {
    /// The lines only looked like a runner's.
    NotResults,
    /// Tests ran, and the runner does not say how many.
    Uncounted,
    Counted(Results),
}

/// A cursor over the lines of an output.
pub(super) struct Lines<'a> {
    all: &'a [&'a str],
    /// The index of the next line.
    position: usize,
    /// The formats that may occur in this output.
    formats: &'a [&'a Format],
}

impl<'a> Lines<'a> {
    /// Lines that hold one runner's output and nothing else.
    pub fn of_one_runner(all: &'a [&'a str]) -> Lines<'a> {
        Lines { all, position: 0, formats: &[] }
    }

    pub fn peek(&self) -> Option<&'a str> {
        self.remaining().first().copied()
    }

    pub fn remaining(&self) -> &'a [&'a str] {
        &self.all[self.position..]
    }

    /// The lines that were already consumed, the latest first.
    pub fn previous(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.all[..self.position].iter().rev().copied()
    }

    /// Consumes lines up to the first one that is not wanted, and returns them.
    pub fn consume_while(&mut self, is_wanted: impl Fn(&str) -> bool) -> &'a [&'a str] {
        let remaining = self.remaining();
        let count = remaining.iter().take_while(|line| is_wanted(line)).count();
        self.position += count;
        &remaining[..count]
    }

    /// Whether the next line starts a section of any runner.
    pub fn at_section_start(&self) -> bool {
        self.next_format().is_some()
    }

    /// The format whose section starts at the next line.
    fn next_format(&self) -> Option<&'a Format> {
        self.formats.iter().copied().find(|format| (format.starts_section)(self))
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let line = self.peek()?;
        self.position += 1;
        Some(line)
    }
}

/// Reads and merges all the sections of a command's output.
pub(super) fn read(command: &str, output: &str) -> Option<Results> {
    if is_truncated(output) {
        return None;
    }
    let text = without_colours(output);
    let is_present = |marker: &&str| text.contains(marker) || command.contains(marker);
    let formats: Vec<&Format> =
        FORMATS.iter().filter(|format| format.markers.iter().any(is_present)).collect();
    let all: Vec<&str> = text.lines().map(|line| line.trim_end_matches('\r')).collect();
    let mut lines = Lines { all: &all, position: 0, formats: &formats };

    let mut counted = Vec::new();
    let mut has_uncounted = false;
    while lines.peek().is_some() {
        let start = lines.position;
        if let Some(format) = lines.next_format() {
            match (format.read_section)(&mut lines) {
                Section::NotResults => {}
                Section::Uncounted => has_uncounted = true,
                Section::Counted(results) => counted.push(results),
            }
        }
        if lines.position == start {
            lines.next();
        }
    }

    let mut results = counted.into_iter().reduce(Results::merge)?;
    if has_uncounted {
        // An empty tally would claim that no test ran.
        if results.tally == Tally::default() {
            return None;
        }
        results.lists_every_test = false;
    }
    Some(results)
}

/// Whether the middle of an output was left out for its size, and with it an unknown number of tests.
pub(super) fn is_truncated(output: &str) -> bool {
    output.len() > 1 << 20 && output.contains(" bytes left out ...]\n")
}

/// Strips terminal escapes line by line, so that one that is never closed can't hide later results.
pub(super) fn without_colours(text: &str) -> Cow<'_, str> {
    if !text.contains(ESCAPE) {
        return Cow::Borrowed(text);
    }
    let mut plain = String::with_capacity(text.len());
    for (index, line) in text.split('\n').enumerate() {
        if index > 0 {
            plain.push('\n');
        }
        if line.contains(ESCAPE) {
            plain.push_str(&pleach_text::strip_ansi(line));
        } else {
            plain.push_str(line);
        }
    }
    Cow::Owned(plain)
}
