//! Switches the terminal to full screen, and restores it on every way out, even a panic or a
//! signal.

use std::ffi::c_int;
use std::io::{self, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{panic, thread};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::terminal::{self as tty, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};
use signal_hook::iterator::Signals;

use super::Wakeup;
use crate::terminal;

/// How often the thread that reads keys checks whether its screen has closed.
const INPUT_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Whether the terminal is in raw mode and on the alternate screen.
static IS_FULL_SCREEN: AtomicBool = AtomicBool::new(false);

/// Whether there is a terminal that can be drawn on, with this process in its foreground.
pub fn is_available() -> bool {
    io::stdout().is_terminal()
        && io::stderr().is_terminal()
        && std::env::var_os("TERM").is_some_and(|name| name != "dumb")
        && rustix::termios::tcgetpgrp(io::stdin())
            .is_ok_and(|group| group == rustix::process::getpgrp())
}

pub struct Screen {
    /// This is never dropped, because ratatui's `Drop` panics if the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    is_open: Arc<AtomicBool>,
}

impl Screen {
    pub fn open(waker: Sender<Wakeup>) -> io::Result<Screen> {
        let terminal = ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?);
        let screen = Screen { terminal, is_open: Arc::new(AtomicBool::new(true)) };
        // The screen exists by now, so dropping it undoes the steps below if one of them fails.
        IS_FULL_SCREEN.store(true, Ordering::SeqCst);
        terminal::defer_progress();
        tty::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
        let is_open = screen.is_open.clone();
        // This thread is never joined: a read from a terminal that has hung up may never return.
        thread::spawn(move || {
            if let Err(error) = read_input(&is_open, &waker) {
                tracing::debug!(%error, "could not read from the terminal");
                // The receiver has gone if the view is closed already.
                _ = waker.send(Wakeup::Close);
            }
        });
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        // Lock stdout, so that no frame is drawn after another thread has restored the terminal.
        let _stdout = io::stdout().lock();
        if !IS_FULL_SCREEN.load(Ordering::SeqCst) {
            return Err(io::Error::other("the terminal was given back"));
        }
        self.terminal.draw(draw)?;
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.is_open.store(false, Ordering::SeqCst);
        restore();
    }
}

fn read_input(is_open: &AtomicBool, waker: &Sender<Wakeup>) -> io::Result<()> {
    while is_open.load(Ordering::SeqCst) {
        if event::poll(INPUT_POLL_INTERVAL)? {
            // The receiver has gone if the view is closed already.
            _ = waker.send(Wakeup::Input(event::read()?));
        }
    }
    Ok(())
}

/// From now on, a panic or one of these signals restores the terminal before it takes effect.
pub fn restore_on_panic_or(signals: &[c_int]) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        restore_on_panic();
        if let Err(error) = restore_on_signals(signals) {
            tracing::warn!(%error, "could not handle signals for the live view");
        }
    });
}

fn restore_on_panic() {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        restore();
        previous_hook(info);
    }));
}

fn restore_on_signals(signals: &[c_int]) -> io::Result<()> {
    let mut signals = Signals::new(signals)?;
    thread::spawn(move || {
        for signal in signals.forever() {
            // Keep stdout locked until the process ends, so that nothing more is drawn.
            let _stdout = io::stdout().lock();
            restore();
            if let Err(error) = signal_hook::low_level::emulate_default_handler(signal) {
                tracing::warn!(signal, %error, "could not run a signal's default action");
            }
        }
    });
    Ok(())
}

fn restore() {
    let mut stdout = io::stdout().lock();
    if !IS_FULL_SCREEN.swap(false, Ordering::SeqCst) {
        return;
    }
    if let Err(error) = tty::disable_raw_mode() {
        tracing::debug!(%error, "could not leave raw mode");
    }
    if let Err(error) = execute!(stdout, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show)
    {
        tracing::debug!(%error, "could not leave the alternate screen");
    }
    terminal::resume_progress();
}
