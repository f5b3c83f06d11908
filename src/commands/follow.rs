//! Prints a run's records, either once or as they grow.

use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use pleach_coordinator::Result;
use pleach_coordinator::home::{Home, RunFiles};
use pleach_coordinator::journal::Journal;

use crate::terminal::BufferedOutput;

/// No file changes when a lead is killed or stdout is closed, so those two must be polled for.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Prints one kind of record of a run.
pub trait RecordPrinter {
    /// Prints the records that were added since the last call.
    fn print_new(
        &mut self,
        files: &RunFiles,
        journal: &Journal,
        output: &mut BufferedOutput,
    ) -> Result<()>;

    /// Whether more records may come, provided that the lead stays alive.
    fn expects_more(&self, journal: &Journal) -> bool;
}

pub struct RunReader {
    home: Home,
    files: RunFiles,
    pub journal: Journal,
    pub output: BufferedOutput,
}

impl RunReader {
    pub fn open(run: Option<u64>) -> Result<RunReader> {
        let home = Home::of(&crate::current_repo()?);
        let (files, journal) = home.open_run(run)?;
        Ok(RunReader { home, files, journal, output: BufferedOutput::open() })
    }

    /// Prints the records so far. With `follow`, also prints new ones until no more can come.
    pub fn print(&mut self, printer: &mut impl RecordPrinter, follow: bool) -> Result<()> {
        if !follow {
            return self.print_new(printer);
        }
        let (change_sender, changes) = mpsc::sync_channel(1);
        // Polling still works without a watcher, as when the system has run out of them.
        let watcher = watch_run(&self.files, change_sender.clone());
        if let Err(error) = &watcher {
            tracing::debug!(%error, "could not watch the run's folder");
        }
        loop {
            // Check the lead before reading, so that the last read follows the lead's last write.
            let lead_was_alive = self.home.has_live_lead(&self.files)?;
            self.print_new(printer)?;
            if !lead_was_alive || self.output.is_closed() || !printer.expects_more(&self.journal) {
                return Ok(());
            }
            // A change and a timeout both mean that it is time to read again.
            _ = changes.recv_timeout(POLL_INTERVAL);
        }
    }

    fn print_new(&mut self, printer: &mut impl RecordPrinter) -> Result<()> {
        self.journal.catch_up(|_, _| {})?;
        printer.print_new(&self.files, &self.journal, &mut self.output)?;
        self.output.flush();
        Ok(())
    }
}

fn watch_run(files: &RunFiles, changes: SyncSender<()>) -> notify::Result<RecommendedWatcher> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        // Ignore reads, or this process would wake itself.
        let is_read = event.is_ok_and(|event| event.kind.is_access());
        if !is_read {
            // A full channel already holds a wake-up.
            _ = changes.try_send(());
        }
    })?;
    watcher.watch(files.dir(), RecursiveMode::Recursive)?;
    Ok(watcher)
}
