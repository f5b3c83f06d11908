//! Finds each runner's stretch of a command's output.
//!
//! A stretch is read by its own runner's reader alone, so what a test prints in the format of some
//! other runner is never taken for results.

use std::borrow::Cow;

use pleach_worker::protocol::Ran;

use super::{Results, cargo, go, jest, nextest, node, pytest, tap, unittest};
use crate::core::Tally;

const FORMATS: [Format; 9] = [
    cargo::FORMAT,
    nextest::FORMAT,
    pytest::FORMAT,
    unittest::FORMAT,
    go::TEXT,
    go::JSON,
    jest::FORMAT,
    node::FORMAT,
    tap::FORMAT,
];

pub(super) struct Format {
    /// The format is tried only if one of these is in the command or its output.
    pub marks: &'static [&'static str],
    /// Whether a stretch begins at the next line. It looks at a few lines at most.
    pub begins: fn(&Lines) -> bool,
    /// Takes the lines of the stretch.
    pub read: fn(&mut Lines) -> Told,
}

pub(super) enum Told {
    /// The lines only looked like a runner's.
    Nothing,
    /// Tests ran, and the runner does not say how many.
    Uncounted,
    Counted(Results),
}

/// The lines of an output, and a place in them.
pub(super) struct Lines<'a> {
    all: &'a [&'a str],
    taken: usize,
    formats: &'a [&'a Format],
}

impl<'a> Lines<'a> {
    /// Lines that hold one runner's output and nothing else.
    pub fn of_one_runner(all: &'a [&'a str]) -> Lines<'a> {
        Lines { all, taken: 0, formats: &[] }
    }

    pub fn peek(&self) -> Option<&'a str> {
        self.ahead().first().copied()
    }

    pub fn ahead(&self) -> &'a [&'a str] {
        self.all.get(self.taken..).unwrap_or_default()
    }

    /// The lines already taken, the latest first.
    pub fn behind(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.all.get(..self.taken).unwrap_or_default().iter().rev().copied()
    }

    /// Takes lines for as long as they are wanted.
    pub fn take_all(&mut self, wanted: impl Fn(&str) -> bool) -> Vec<&'a str> {
        let taken: Vec<_> = self.ahead().iter().copied().take_while(|line| wanted(line)).collect();
        self.taken += taken.len();
        taken
    }

    /// Whether the next line begins the stretch of any runner.
    pub fn at_a_beginning(&self) -> bool {
        self.formats.iter().any(|format| (format.begins)(self))
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        self.peek().inspect(|_| self.taken += 1)
    }
}

pub(super) fn read(ran: &Ran) -> Option<Results> {
    if is_cut(&ran.output) {
        return None;
    }
    let text = without_colours(&ran.output);
    let is_marked = |mark: &&str| text.contains(mark) || ran.command.contains(mark);
    let formats: Vec<_> = FORMATS.iter().filter(|it| it.marks.iter().any(is_marked)).collect();
    let all: Vec<_> = text.lines().map(|line| line.trim_end_matches('\r')).collect();
    let mut lines = Lines { all: &all, taken: 0, formats: &formats };

    let (mut counted, mut has_uncounted) = (Vec::new(), false);
    while lines.peek().is_some() {
        let start = lines.taken;
        let format = formats.iter().find(|format| (format.begins)(&lines));
        match format.map_or(Told::Nothing, |format| (format.read)(&mut lines)) {
            Told::Nothing => {}
            Told::Uncounted => has_uncounted = true,
            Told::Counted(results) => counted.push(results),
        }
        lines.taken = lines.taken.max(start + 1);
    }
    let mut results = counted.into_iter().reduce(Results::and)?;
    results.names_all &= !has_uncounted;
    (!has_uncounted || results.tally != Tally::default()).then_some(results)
}

/// Whether the middle was left out for its size, and with it an unknown number of tests.
pub(super) fn is_cut(output: &str) -> bool {
    output.len() > 1 << 20 && output.contains(" bytes left out ...]\n")
}

pub(super) fn without_colours(text: &str) -> Cow<'_, str> {
    if !text.contains('\x1b') {
        return Cow::Borrowed(text);
    }
    pattern!(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\(B|\x0f").replace_all(text, "")
}
