//! A command in the background, whose output is gathered until it is asked for.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::protocol::Exit;
use crate::runner::{Capture, Process, within};

const MAX_UNREAD_BYTES: usize = 1 << 20;

/// Dropping a job stops it.
pub struct Job {
    state: Arc<Mutex<State>>,
    stop: DropGuard,
    ended: CancellationToken,
}

struct State {
    unread: Capture,
    /// `TimedOut` if it was stopped.
    exit: Option<Exit>,
}

impl Job {
    pub fn watch(mut process: Process) -> Job {
        let state =
            Arc::new(Mutex::new(State { unread: Capture::new(MAX_UNREAD_BYTES), exit: None }));
        let (stop, ended) = (CancellationToken::new(), CancellationToken::new());
        let job = Job {
            state: Arc::clone(&state),
            stop: stop.clone().drop_guard(),
            ended: ended.clone(),
        };
        tokio::spawn(async move {
            while let Some(Some(bytes)) = stop.run_until_cancelled(process.read()).await {
                lock(&state).unread.push(bytes);
            }
            let exit =
                process.follow(Duration::ZERO, |bytes| lock(&state).unread.push(bytes)).await;
            lock(&state).exit = Some(exit);
            ended.cancel();
        });
        job
    }

    /// Returns once it is gone, with all that it started.
    pub async fn stop(&self) {
        self.stop.token().cancel();
        self.ended.cancelled().await;
    }

    pub async fn wait(&self, at_most: Duration) {
        within(at_most, self.ended.cancelled()).await;
    }

    /// What it has printed since this was last asked, and how it ended if it has.
    pub fn news(&self) -> (String, Option<Exit>) {
        let mut state = lock(&self.state);
        let unread = std::mem::replace(&mut state.unread, Capture::new(MAX_UNREAD_BYTES));
        (unread.into_text(), state.exit.clone())
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
