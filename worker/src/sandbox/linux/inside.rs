//! `pleach confined`: starts commands for the worker on its stdin, and kills them when that goes.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{
    self, DumpableBehavior, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, WaitOptions,
};

use super::call::{self, Call, Request};
use super::landlock::{self, Rules};
use crate::runner::{self, Launch};

pub fn serve() -> io::Result<()> {
    let Some(Call { line, request: Request::Enter(rules), .. }) = call::take(io::stdin())? else {
        return Ok(());
    };
    if let Err(error) = enter(rules.as_ref()) {
        call::answer(&line, Err(error));
        return Ok(());
    }
    let (children, (births, news)) = (&Children::default(), mpsc::channel());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let nested = if rules.is_some() { landlock::nest() } else { Ok(()) };
            let is_ready = nested.is_ok();
            call::answer(&line, nested.map(|()| None));
            while is_ready && let Ok(Some(call)) = call::take(io::stdin()) {
                children.answer(call);
                _ = births.send(());
            }
            children.kill_all();
        });
        news.iter().for_each(|()| children.reap_all());
    });
    Ok(())
}

fn enter(rules: Option<&Rules>) -> io::Result<()> {
    // Commands can then neither trace this process nor take its socket.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // Files that the user's shell left open would lead commands past every rule.
    close_fds::set_fds_cloexec(3, &[]);
    // Every orphan becomes our child, so none gets away.
    process::set_child_subreaper(Some(process::getpid()))?;
    let Some(rules) = rules else { return Ok(()) };
    // Leaves the user's terminal behind, as bubblewrap does.
    process::setsid()?;
    rules.enforce()
}

/// Where each running command's status is to go. No child is reaped while this is locked.
#[derive(Default)]
struct Children(Mutex<HashMap<Pid, UnixStream>>);

impl Children {
    fn answer(&self, Call { line, request, files }: Call) {
        match request {
            Request::Start(launch) => self.start(&launch, files, line),
            Request::Listen { port } => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
                call::answer(&line, listener.map(|listener| Some(listener.into())));
            }
            Request::Enter(_) => call::answer(&line, Err(io::ErrorKind::InvalidInput.into())),
        }
    }

    fn start(&self, launch: &Launch, files: Vec<OwnedFd>, line: UnixStream) {
        let mut waiting = self.lock();
        let streams = files.try_into().map_err(|_| io::ErrorKind::InvalidInput.into());
        match streams.and_then(|streams| launch.command(streams).spawn()) {
            Ok(child) => {
                let pid = Pid::from_child(&child);
                call::answer(&line, Ok(process::pidfd_open(pid, PidfdFlags::empty()).ok()));
                waiting.insert(pid, line);
            }
            Err(error) => call::answer(&line, Err(error)),
        }
    }

    /// Returns when there is no child left.
    fn reap_all(&self) {
        while has_children(WaitIdOptions::empty()) {
            let mut waiting = self.lock();
            if let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG)
                && let Some(mut line) = waiting.remove(&pid)
            {
                _ = line.write_all(&status.as_raw().to_be_bytes());
            }
        }
    }

    fn kill_all(&self) {
        while has_children(WaitIdOptions::NOHANG) {
            let unreaped = self.lock();
            for child in runner::own_children() {
                _ = process::kill_process_group(child, Signal::KILL);
                _ = process::kill_process(child, Signal::KILL);
            }
            drop(unreaped);
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Pid, UnixStream>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reaps none. Without `NOHANG`, waits until one has exited.
fn has_children(options: WaitIdOptions) -> bool {
    let options = options | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    retry_on_intr(|| process::waitid(WaitId::All, options)).is_ok()
}
