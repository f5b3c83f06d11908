//! Takes the terminal over, and gives it back whatever happens.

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

use super::Wake;
use crate::terminal;

/// How long the reader of keys may outlive its screen.
const READER_PATIENCE: Duration = Duration::from_millis(250);

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Whether there is a terminal that can be drawn on, with this process in its foreground.
pub fn is_possible() -> bool {
    io::stdout().is_terminal()
        && io::stderr().is_terminal()
        && std::env::var_os("TERM").is_some_and(|name| name != "dumb")
        && rustix::termios::tcgetpgrp(io::stdin())
            .is_ok_and(|group| group == rustix::process::getpgrp())
}

pub struct Screen {
    /// Its own drop would panic on a terminal that has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    is_open: Arc<AtomicBool>,
}

impl Screen {
    pub fn open(waker: Sender<Wake>) -> io::Result<Screen> {
        let terminal = ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?);
        let screen = Screen { terminal, is_open: Arc::new(true.into()) };
        IS_TAKEN.store(true, Ordering::SeqCst);
        terminal::hold_progress();
        tty::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
        let is_open = screen.is_open.clone();
        // No one waits for this thread, as it may never return from a terminal that has hung up.
        thread::spawn(move || {
            if read_input(&is_open, &waker).is_err() {
                _ = waker.send(Wake::Close);
            }
        });
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        // The lock keeps a frame from following another thread's `restore`.
        let _stdout = io::stdout().lock();
        if !IS_TAKEN.load(Ordering::SeqCst) {
            return Err(io::Error::other("the terminal was given back"));
        }
        self.terminal.draw(draw).map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.is_open.store(false, Ordering::SeqCst);
        restore();
    }
}

fn read_input(is_open: &AtomicBool, waker: &Sender<Wake>) -> io::Result<()> {
    while is_open.load(Ordering::SeqCst) {
        if event::poll(READER_PATIENCE)? {
            _ = waker.send(Wake::Input(event::read()?));
        }
    }
    Ok(())
}

/// From now on, a panic or one of these signals first gives the terminal back.
pub fn restore_on(signals: &[c_int]) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
        let Ok(mut signals) = Signals::new(signals) else { return };
        thread::spawn(move || {
            for signal in signals.forever() {
                let _stdout = io::stdout().lock();
                restore();
                _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    });
}

fn restore() {
    let mut stdout = io::stdout().lock();
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        _ = tty::disable_raw_mode();
        _ = execute!(stdout, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
        terminal::release_progress();
    }
}
