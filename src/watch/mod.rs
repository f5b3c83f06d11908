//! The live view: `status --watch`, which `run` and `resume` also show on a terminal.
//!
//! Even inside the lead, it reads and changes the run only through the journal, like any process.

mod draw;
mod pane;
mod screen;
#[cfg(test)]
mod tests;
mod view;

use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use pleach_coordinator::home::{Home, RunFiles};
use pleach_coordinator::journal::{self, Journal};
use pleach_coordinator::on_target;
use pleach_coordinator::{Problem, Result};
use pleach_git::Repo;
use ratatui::crossterm::event::Event;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::run_status::RunStatus;
use crate::{exit_code, terminal};
use screen::Screen;
pub use screen::is_available;
use view::{InputOutcome, View};

/// Redraw at least this often: times advance and a lead can die with no write to the journal.
const REDRAW_INTERVAL: Duration = Duration::from_secs(1);

/// Wait this long after a write: it may not be committed yet, and a busy run writes all the time.
const WRITE_DEBOUNCE: Duration = Duration::from_millis(80);

/// A reason for the view's loop to wake up.
enum Wakeup {
    FileWritten,
    Input(Event),
    Close,
}

/// Runs `pleach status --watch`.
pub fn run(status: RunStatus) -> Result<u8> {
    if !is_available() {
        return Err(Problem::new(
            "the live view needs a terminal",
            "Use `pleach status`, or `pleach status --json`.",
        ));
    }
    screen::restore_on_panic_or(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM]);
    let (waker, wakeups) = mpsc::channel();
    event_loop(status, View::new(false), &waker, &wakeups)?;
    Ok(exit_code::SUCCESS)
}

/// The live view, on a thread of the lead's own process. Dropping this closes the view.
pub struct ViewThread {
    waker: Sender<Wakeup>,
    thread: Option<JoinHandle<()>>,
}

impl ViewThread {
    pub fn spawn(repo: &Repo, files: RunFiles) -> ViewThread {
        // The lead handles the other signals by shutting down, which drops the view.
        screen::restore_on_panic_or(&[SIGQUIT]);
        let repo = Repo::at(repo.common_dir().to_owned());
        let (waker, wakeups) = mpsc::channel();
        let thread_waker = waker.clone();
        let thread = thread::spawn(move || {
            if let Err(problem) = run_in_lead(repo, files, &thread_waker, &wakeups) {
                terminal::print_error(&problem);
            }
        });
        ViewThread { waker, thread: Some(thread) }
    }

    /// Returns false once the user has left the view, or it has failed.
    pub fn is_open(&self) -> bool {
        self.thread.as_ref().is_some_and(|thread| !thread.is_finished())
    }
}

impl Drop for ViewThread {
    fn drop(&mut self) {
        // The receiver has gone if the view is closed already.
        _ = self.waker.send(Wakeup::Close);
        if let Some(thread) = self.thread.take()
            && thread.join().is_err()
        {
            tracing::warn!("the live view's thread panicked");
        }
    }
}

fn run_in_lead(
    repo: Repo,
    files: RunFiles,
    waker: &Sender<Wakeup>,
    wakeups: &Receiver<Wakeup>,
) -> Result<()> {
    let state = Journal::open(&files.journal())?.into_state();
    let status = RunStatus::new(repo, files, state, true)?;
    event_loop(status, View::new(true), waker, wakeups)
}

fn event_loop(
    mut status: RunStatus,
    mut view: View,
    waker: &Sender<Wakeup>,
    wakeups: &Receiver<Wakeup>,
) -> Result<()> {
    let view_failed = |error| Problem::plain(format!("the live view failed: {error}"));
    // Without a watcher, the view is still redrawn at every interval.
    let watcher = watch_files(&status.files, waker.clone());
    if let Err(error) = &watcher {
        tracing::debug!(%error, "could not watch the run's files");
    }
    // Start from the journal's own state. The first refresh accounts for a dead lead.
    let mut journal = Journal::open(&status.files.journal())?;
    status.state = journal.state().clone();
    status.lead_is_alive = true;
    let mut screen = Screen::open(waker.clone()).map_err(view_failed)?;
    loop {
        refresh_status(&mut status, &mut journal, view.is_in_lead)?;
        view.refresh(&status);
        screen.draw(|frame| draw::draw(frame, &status, &mut view)).map_err(view_failed)?;
        for wakeup in wait_for_wakeups(wakeups) {
            if handle_wakeup(wakeup, &mut view, &status).is_break() {
                return Ok(());
            }
        }
    }
}

/// Returns all pending wake-ups, or none if the redraw interval passes first.
fn wait_for_wakeups(wakeups: &Receiver<Wakeup>) -> Vec<Wakeup> {
    let Ok(first) = wakeups.recv_timeout(REDRAW_INTERVAL) else { return Vec::new() };
    if matches!(first, Wakeup::FileWritten) {
        thread::sleep(WRITE_DEBOUNCE);
    }
    let mut pending = vec![first];
    pending.extend(wakeups.try_iter());
    pending
}

/// Breaks if the view should close.
fn handle_wakeup(wakeup: Wakeup, view: &mut View, status: &RunStatus) -> ControlFlow<()> {
    let outcome = match wakeup {
        Wakeup::FileWritten => InputOutcome::Stay,
        Wakeup::Close => InputOutcome::Leave,
        Wakeup::Input(event) => view.handle_input(&event, status),
    };
    match outcome {
        InputOutcome::Stay => {}
        InputOutcome::Leave => return ControlFlow::Break(()),
        InputOutcome::InterruptRun => {
            // Raise the signal here, because a terminal in raw mode sends none for Ctrl-C.
            if let Err(error) = signal_hook::low_level::raise(SIGINT) {
                tracing::warn!(%error, "could not interrupt the lead");
            }
        }
    }
    ControlFlow::Continue(())
}

fn refresh_status(status: &mut RunStatus, journal: &mut Journal, is_in_lead: bool) -> Result<()> {
    let lead_is_alive = is_in_lead || Home::of(&status.repo).has_live_lead(&status.files)?;
    let mut has_new_events = false;
    journal.catch_up(|_, _| has_new_events = true)?;
    if has_new_events || lead_is_alive != status.lead_is_alive {
        let state = journal.state().clone();
        status.state = if lead_is_alive {
            state
        } else {
            on_target::as_in_git(&status.repo, state.without_lead())?
        };
    }
    status.lead_is_alive = lead_is_alive;
    status.now = journal::now();
    Ok(())
}

/// Wakes the view whenever the journal or a transcript is written.
fn watch_files(files: &RunFiles, waker: Sender<Wakeup>) -> notify::Result<RecommendedWatcher> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| event.kind.is_modify()) {
            // The receiver has gone if the view is closed already.
            _ = waker.send(Wakeup::FileWritten);
        }
    })?;
    watcher.watch(files.dir(), RecursiveMode::NonRecursive)?;
    if let Some(transcripts_dir) = files.transcript("any").parent() {
        watcher.watch(transcripts_dir, RecursiveMode::NonRecursive)?;
    }
    Ok(watcher)
}
