//! Transcripts: one file of JSON Lines for each worker, appended to as things happen.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use pleach_worker::protocol::Entry;

/// The name of the transcript that a task's reviewer leaves.
pub fn of_review(task: &str) -> String {
    format!("{task}.review")
}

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

/// A place in a transcript that may still be growing.
#[derive(Default)]
pub struct Bookmark(u64);

impl Bookmark {
    /// The entries after this place, which moves past each. Half a line is left for the next time.
    pub fn read_on(&mut self, path: &Path) -> impl Iterator<Item = Entry> + use<'_> {
        let mut file = File::open(path).ok().map(BufReader::new);
        file.take_if(|file| file.seek(SeekFrom::Start(self.0)).is_err());
        let whole_lines = std::iter::from_fn(move || {
            let mut line = Vec::new();
            file.as_mut()?.read_until(b'\n', &mut line).ok().filter(|_| line.ends_with(b"\n"))?;
            self.0 += line.len() as u64;
            Some(line)
        });
        whole_lines.fuse().filter_map(|line| serde_json::from_slice(&line).ok())
    }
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
