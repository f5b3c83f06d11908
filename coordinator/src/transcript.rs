//! Transcripts: one file of JSON Lines for each worker, appended to as things happen.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use pleach_worker::protocol::TranscriptEntry;

/// The name of the transcript that a task's reviewer leaves.
pub fn of_review(task: &str) -> String {
    format!("{task}.review")
}

pub(crate) struct Transcript {
    file: File,
    /// The provider's key, which is hidden. A worker is not given it, but may find it in a file.
    key: Option<String>,
}

impl Transcript {
    pub fn open(path: &Path, key: Option<String>) -> io::Result<Transcript> {
        let mut file = File::options().create(true).read(true).append(true).open(path)?;
        // A crash can leave half a line, which must not swallow the next one.
        let mut last = [b'\n'];
        if let Some(end) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, end)?;
        }
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        Ok(Transcript { file, key })
    }

    pub fn append(&mut self, entry: &TranscriptEntry) -> io::Result<()> {
        let mut line = serde_json::to_string(entry)? + "\n";
        if let Some(key) = &self.key {
            line = line.replace(key, "[key]");
        }
        self.file.write_all(line.as_bytes())
    }
}

/// Every entry that was written whole. There are none if the file does not exist.
pub fn entries(path: &Path) -> impl Iterator<Item = TranscriptEntry> + use<> {
    let mut reader = open_at(path, 0);
    let mut offset = 0;
    std::iter::from_fn(move || next_entry(reader.as_mut()?, &mut offset)).fuse()
}

/// A place in a transcript that may still be growing.
#[derive(Default)]
pub struct Bookmark(u64);

impl Bookmark {
    /// The entries after this place, which moves past each. Half a line is left for the next time.
    pub fn read_on(&mut self, path: &Path) -> impl Iterator<Item = TranscriptEntry> + use<'_> {
        let mut reader = open_at(path, self.0);
        std::iter::from_fn(move || next_entry(reader.as_mut()?, &mut self.0)).fuse()
    }
}

/// The conversation that is under way: the entries since the last restart.
pub(crate) fn conversation(path: &Path) -> Vec<TranscriptEntry> {
    let mut conversation = Vec::new();
    for entry in entries(path) {
        match entry {
            TranscriptEntry::Restart => conversation.clear(),
            entry => conversation.push(entry),
        }
    }
    conversation
}

fn open_at(path: &Path, offset: u64) -> Option<BufReader<File>> {
    let open = || -> io::Result<File> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    };
    match open() {
        Ok(file) => Some(BufReader::new(file)),
        Err(error) => {
            tracing::debug!(path = %path.display(), %error, "could not open a transcript");
            None
        }
    }
}

/// Reads the next whole line that is an entry, and moves `offset` past it.
fn next_entry(reader: &mut BufReader<File>, offset: &mut u64) -> Option<TranscriptEntry> {
    loop {
        let mut line = Vec::new();
        if let Err(error) = reader.read_until(b'\n', &mut line) {
            tracing::warn!(%error, "could not read a transcript");
            return None;
        }
        if !line.ends_with(b"\n") {
            return None;
        }
        *offset += line.len() as u64;
        match serde_json::from_slice(&line) {
            Ok(entry) => return Some(entry),
            Err(error) => tracing::debug!(%error, "skipped a transcript line that a crash cut off"),
        }
    }
}
