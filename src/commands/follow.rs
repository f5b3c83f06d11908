//! Reading a run's records, once or as they grow.

use std::sync::mpsc;
use std::time::Duration;

use notify::{RecursiveMode, Watcher};
use pleach_coordinator::Result;
use pleach_coordinator::home::{Home, RunFiles};
use pleach_coordinator::journal::Journal;

use crate::sight::open_run;
use crate::terminal::Pipe;

/// A lead that is killed and a reader that leaves change no file, so they must be looked for.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

pub struct Reader {
    home: Home,
    files: RunFiles,
    pub journal: Journal,
    pub pipe: Pipe,
}

impl Reader {
    pub fn open(run: Option<u64>) -> Result<Reader> {
        let home = Home::of(&crate::current_repo()?);
        let (files, journal) = open_run(&home, run)?;
        Ok(Reader { home, files, journal, pipe: Pipe::open() })
    }

    /// Has `show` print what is new and say whether more may come. To follow, does so at each change.
    pub fn read(
        &mut self,
        follow: bool,
        mut show: impl FnMut(&RunFiles, &Journal, &mut Pipe) -> Result<bool>,
    ) -> Result<()> {
        let (bell, rung) = mpsc::sync_channel(1);
        // Without a watcher, as when the system has no more to give, the sleep still ends.
        let _watcher = follow.then(|| watch(&self.files, bell.clone()));
        loop {
            // Asking first means that the last look comes after the lead's last word.
            let is_live = follow && self.home.live_run()?.as_deref() == Some(self.files.dir());
            self.journal.catch_up(|_, _| {})?;
            let may_go_on = show(&self.files, &self.journal, &mut self.pipe)?;
            if self.pipe.flush().is_break() || !is_live || !may_go_on {
                return Ok(());
            }
            _ = rung.recv_timeout(LONGEST_SLEEP);
        }
    }
}

fn watch(files: &RunFiles, bell: mpsc::SyncSender<()>) -> notify::Result<impl Watcher + use<>> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        // Our own reading must not wake us.
        if !event.is_ok_and(|event| event.kind.is_access()) {
            _ = bell.try_send(());
        }
    })?;
    watcher.watch(files.dir(), RecursiveMode::Recursive)?;
    Ok(watcher)
}
