//! Follows an agent's own log of a conversation, which reports usage sooner than its stdout does.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};

use super::Adapter;
use super::stream::LineBuffer;
use super::turn::Turn;

/// One poll reads at most this much, and leaves the rest for the next poll.
const MAX_BYTES_PER_POLL: u64 = 16 << 20;

pub struct UsageLog {
    folder: PathBuf,
    /// The conversation's log, once it has been found.
    file: Option<File>,
    lines: LineBuffer,
}

impl UsageLog {
    /// The log of an agent on its own login. Returns `None` if the agent keeps no such logs.
    pub fn of(adapter: &Adapter) -> Option<UsageLog> {
        let home = adapter.homes.first()?.user_folder()?;
        let folder = home.join(adapter.usage_log_folder?);
        Some(UsageLog { folder, file: None, lines: LineBuffer::new() })
    }

    /// Passes the lines that were written since the last call to `turn`.
    pub fn read_new_lines(&mut self, turn: &mut Turn<'_>) {
        if self.file.is_none()
            && let Some(session_id) = turn.session_id()
        {
            self.file = self.open(session_id);
        }
        let Some(file) = &self.file else { return };
        let mut bytes = Vec::new();
        if let Err(error) = file.take(MAX_BYTES_PER_POLL).read_to_end(&mut bytes) {
            tracing::debug!(%error, "could not read the agent's usage log");
        }
        self.lines.push(&bytes, |line| turn.on_usage_log_line(line));
    }

    fn open(&self, session_id: &str) -> Option<File> {
        let path = self.find(session_id)?;
        // Commands can write to this folder, so follow no link and never block on a pipe.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        match rustix::fs::open(&path, flags, Mode::empty()) {
            Ok(descriptor) => Some(File::from(descriptor)),
            Err(error) => {
                tracing::debug!(path = %path.display(), %error, "could not open a usage log");
                None
            }
        }
    }

    /// The path of the conversation's log, which the agent may not have created yet.
    fn find(&self, session_id: &str) -> Option<PathBuf> {
        let suffix = format!("{session_id}.jsonl");
        // Folders are named by date, so the reverse order of names visits the newest first.
        let newest_first = ignore::WalkBuilder::new(&self.folder)
            .standard_filters(false)
            .sort_by_file_name(|a, b| b.cmp(a))
            .build();
        newest_first
            .flatten()
            .find(|entry| entry.file_name().to_string_lossy().ends_with(&suffix))
            .map(ignore::DirEntry::into_path)
    }
}
