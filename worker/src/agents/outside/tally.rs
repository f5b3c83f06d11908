//! Follows the log that an agent keeps of a conversation, for the usage that its output tells too late.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};

use super::Adapter;
use super::stream::Lines;
use super::turn::Turn;

/// What is left is read the next time.
const MAX_BYTES_AT_ONCE: u64 = 16 << 20;

pub struct Tally {
    folder: PathBuf,
    log: Option<File>,
    lines: Lines,
}

impl Tally {
    /// For an agent on its own login, if it keeps such logs.
    pub fn of(adapter: &Adapter) -> Option<Tally> {
        let folder = adapter.homes.first()?.users()?.join(adapter.logs?);
        Some(Tally { folder, log: None, lines: Lines::new() })
    }

    pub fn catch_up(&mut self, turn: &mut Turn<'_>) {
        self.log = self.log.take().or_else(|| self.open(turn.session_id()?));
        let Some(log) = &self.log else { return };
        let mut news = Vec::new();
        _ = log.take(MAX_BYTES_AT_ONCE).read_to_end(&mut news);
        self.lines.push(&news, |line| turn.count(line));
    }

    fn open(&self, session: &str) -> Option<File> {
        let ending = format!("{session}.jsonl");
        // Folders are named by date, so the newest come first.
        let mut walk = ignore::WalkBuilder::new(&self.folder);
        let mut entries =
            walk.standard_filters(false).sort_by_file_name(|a, b| b.cmp(a)).build().flatten();
        let log = entries.find(|entry| entry.file_name().to_string_lossy().ends_with(&ending))?;
        // Commands can write there, and could leave a link or a pipe.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        rustix::fs::open(log.path(), flags, Mode::empty()).ok().map(File::from)
    }
}
