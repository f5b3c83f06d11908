//! The live view: `status --watch`, which `run` and `resume` also show on a terminal.
//!
//! It reads the journal and steers through it as any other process would, even inside the lead.

mod draw;
mod pane;
mod screen;
#[cfg(test)]
mod tests;
mod view;

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use notify::{RecursiveMode, Watcher};
use pleach_coordinator::home::{Home, RunFiles};
use pleach_coordinator::journal::{self, Journal};
use pleach_coordinator::{Problem, Result};
use pleach_git::Repo;
use ratatui::crossterm::event::Event;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::sight::Sight;
use crate::terminal;
use screen::Screen;
pub use screen::is_possible;
use view::{Outcome, View};

/// Clocks move on, and a lead may die, without a word in the journal.
const TICK: Duration = Duration::from_secs(1);

/// A write is seen before it is committed, and a busy run writes all the time.
const SETTLING: Duration = Duration::from_millis(80);

enum Wake {
    Written,
    Input(Event),
    Close,
}

/// `pleach status --watch`
pub fn watch(sight: Sight) -> Result<u8> {
    if !is_possible() {
        return Err(Problem::new(
            "the live view needs a terminal",
            "Use `pleach status`, or `pleach status --json`.",
        ));
    }
    screen::restore_on(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM]);
    let (waker, wakes) = mpsc::channel();
    show(sight, false, &waker, &wakes).map(|()| 0)
}

/// The view in the lead's own process. It closes when this is dropped, unless a key closed it before.
pub struct Beside {
    waker: Sender<Wake>,
    thread: Option<JoinHandle<()>>,
}

impl Beside {
    pub fn open(repo: &Repo, files: RunFiles) -> Beside {
        // The lead answers the other signals by ending in good order.
        screen::restore_on(&[SIGQUIT]);
        let (waker, wakes) = mpsc::channel();
        let (repo, own_waker) = (Repo::at(repo.common_dir().to_owned()), waker.clone());
        let thread = thread::spawn(move || {
            let shown = Journal::open(&files.journal())
                .and_then(|journal| Sight::of(repo, files, journal.into_state(), true))
                .and_then(|sight| show(sight, true, &own_waker, &wakes));
            shown.unwrap_or_else(|problem| terminal::complain(&problem));
        });
        Beside { waker, thread: Some(thread) }
    }

    pub fn was_left(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl Drop for Beside {
    fn drop(&mut self) {
        _ = self.waker.send(Wake::Close);
        self.thread.take().map(JoinHandle::join);
    }
}

fn show(mut sight: Sight, leads: bool, waker: &Sender<Wake>, wakes: &Receiver<Wake>) -> Result<()> {
    let failed = |error| Problem::plain(format!("the live view failed: {error}"));
    let _watcher = on_write(&sight.files, waker.clone());
    let mut journal = Journal::open(&sight.files.journal())?;
    sight.state = journal.state().clone();
    sight.lead_is_alive = true;
    let (mut screen, mut view) = (Screen::open(waker.clone()).map_err(failed)?, View::new(leads));
    loop {
        catch_up(&mut sight, &mut journal, leads)?;
        view.follow(&sight);
        screen.draw(|frame| draw::draw(frame, &sight, &mut view)).map_err(failed)?;
        let first = wakes.recv_timeout(TICK).ok();
        if let Some(Wake::Written) = first {
            thread::sleep(SETTLING);
        }
        for wake in first.into_iter().chain(wakes.try_iter()) {
            match wake {
                Wake::Written => {}
                Wake::Close => return Ok(()),
                Wake::Input(event) => match view.input(&event, &sight) {
                    Outcome::Stay => {}
                    Outcome::Leave => return Ok(()),
                    // A raw terminal sends no signals of its own.
                    Outcome::Interrupt => _ = signal_hook::low_level::raise(SIGINT),
                },
            }
        }
    }
}

fn catch_up(sight: &mut Sight, journal: &mut Journal, leads: bool) -> Result<()> {
    let is_alive =
        leads || Home::of(&sight.repo).live_run()?.is_some_and(|run| run == sight.files.dir());
    let mut has_changed = is_alive != sight.lead_is_alive;
    journal.catch_up(|_, _| has_changed = true)?;
    if has_changed {
        sight.state = journal.state().clone();
        if !is_alive {
            sight.state.lose_lead();
        }
    }
    (sight.lead_is_alive, sight.now) = (is_alive, journal::now());
    Ok(())
}

/// Watches the journal and the transcripts. Where that can't be done, the tick is enough.
fn on_write(files: &RunFiles, waker: Sender<Wake>) -> Option<impl Watcher + use<>> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| event.kind.is_modify()) {
            _ = waker.send(Wake::Written);
        }
    })
    .ok()?;
    for dir in [files.dir(), files.transcript("any").parent()?] {
        watcher.watch(dir, RecursiveMode::NonRecursive).ok()?;
    }
    Some(watcher)
}
