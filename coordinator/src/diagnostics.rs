//! The diagnostic log: `tracing` events of pleach's own crates, in a file of bounded size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

/// A full log replaces the previous full one, so a run keeps twice this much at most.
const MAX_FILE_BYTES: u64 = 2 << 20;

const MAX_LINE_BYTES: usize = 4000;

/// A shorter value is no real secret, and hiding it would garble ordinary words.
const MIN_SECRET_BYTES: usize = 8;

/// The log of the run that this process leads.
static LOG: Mutex<Option<LogFile>> = Mutex::new(None);

struct LogFile {
    path: PathBuf,
    max_bytes: u64,
    secrets: Vec<String>,
}

/// From now on, appends this process's events to the file, with every one of `secrets` hidden.
pub(crate) fn log_to(path: PathBuf, mut secrets: Vec<String>) {
    secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
    let log = LogFile { path, max_bytes: MAX_FILE_BYTES, secrets };
    *LOG.lock().unwrap_or_else(PoisonError::into_inner) = Some(log);

    // Other crates' events are left out, because an HTTP client's can hold headers.
    let own_crates = Targets::new().with_target("pleach", Level::DEBUG);
    let formatter = tracing_subscriber::fmt::layer().with_writer(|| EventWriter);
    let subscriber = tracing_subscriber::registry().with(own_crates).with(formatter);
    if tracing::subscriber::set_global_default(subscriber).is_err() {
        tracing::debug!("this process has a subscriber already, and keeps it");
    }
}

/// Gets each formatted event in a single write.
struct EventWriter;

impl Write for EventWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if let Some(log) = &*LOG.lock().unwrap_or_else(PoisonError::into_inner) {
            // A log that can't be written has nowhere to say so, and must not disturb the run.
            _ = log.append(&pleach_text::from_output(event));
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl LogFile {
    fn append(&self, event: &str) -> io::Result<()> {
        let mut line = event.trim_end().to_owned();
        for secret in &self.secrets {
            line = line.replace(secret, "[secret]");
        }
        // Control characters could forge a line, or command the terminal that shows the log.
        line = line.replace(char::is_control, " ");
        line.truncate(line.floor_char_boundary(MAX_LINE_BYTES));
        line.push('\n');

        let mut file = File::options().create(true).append(true).open(&self.path)?;
        file.write_all(line.as_bytes())?;
        if file.metadata()?.len() >= self.max_bytes {
            fs::rename(&self.path, self.path.with_extension("old.log"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_is_bounded_and_holds_no_secret_or_control_character() {
        let dir = tempfile::tempdir().unwrap();
        let secrets = vec!["sk-0123456789".to_owned()];
        let log = LogFile { path: dir.path().join("debug.log"), max_bytes: 1000, secrets };
        for number in 0..1000 {
            log.append(&format!("{number}: sk-0123456789 \x1b[2J\nforged\n")).unwrap();
        }

        let files = fs::read_dir(dir.path()).unwrap();
        let text: String =
            files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        assert!((1000..2100).contains(&text.len()), "{}", text.len());
        assert!(text.contains("999: [secret]  [2J forged\n"), "{text}");
        assert!(!text.contains("sk-"), "{text}");
    }
}
