//! Transcripts: one file of JSON Lines for each worker, appended to as things happen.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use pleach_worker::protocol::Entry;

pub(crate) struct Transcript {
    file: File,
    /// No worker is given the key, but it may find a copy in the repository.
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

    pub fn append(&mut self, entry: &Entry) -> io::Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        self.file.write_all(
            self.key.iter().fold(line, |line, key| line.replace(key, "[key]")).as_bytes(),
        )
    }
}

/// Every entry that was written whole.
pub fn entries(path: &Path) -> impl Iterator<Item = Entry> + use<> {
    let lines = File::open(path)
        .into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    lines.filter_map(|line| serde_json::from_slice(&line).ok())
}

/// The conversation that is under way: the entries since the last restart.
pub(crate) fn conversation(path: &Path) -> Vec<Entry> {
    entries(path).fold(Vec::new(), |mut conversation, entry| {
        match entry {
            Entry::Restart => conversation.clear(),
            entry => conversation.push(entry),
        }
        conversation
    })
}
