//! `pleach confined`, the helper in the sandbox: starts the worker's commands, and kills them when
//! the worker disconnects.
//!
//! This process has no log, so each error that it drops has a comment instead.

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

use super::ipc::{self, Call, HelperRequest};
use super::landlock::{self, LandlockRules};
use crate::runner::{self, Launch};

/// Answers calls on stdin, which is the control socket, until the worker closes it.
pub fn serve() -> io::Result<()> {
    let Some(first) = ipc::next_call(io::stdin())? else { return Ok(()) };
    let HelperRequest::Enter(rules) = first.request else { return Ok(()) };
    if let Err(error) = confine_self(rules.as_ref()) {
        ipc::answer(&first.socket, Err(error));
        return Ok(());
    }

    let children = ChildTable::default();
    let (wake_reaper, wake_ups) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            answer_calls(&first.socket, rules.is_some(), &children, &wake_reaper);
            children.kill_all();
            drop(wake_reaper);
        });
        // `reap_all` returns when there is no child, so it runs again after each call.
        for () in wake_ups {
            children.reap_all();
        }
    });
    Ok(())
}

/// Answers the first call once this thread is ready to start commands, and then all later calls.
fn answer_calls(
    first_call: &UnixStream,
    uses_landlock: bool,
    children: &ChildTable,
    wake_reaper: &mpsc::Sender<()>,
) {
    if uses_landlock && let Err(error) = landlock::enter_nested_domain() {
        ipc::answer(first_call, Err(io::Error::other(error)));
        return;
    }
    ipc::answer(first_call, Ok(None));
    while let Ok(Some(call)) = ipc::next_call(io::stdin()) {
        children.answer(call);
        // The reaper outlives this thread, so the send can't fail.
        _ = wake_reaper.send(());
    }
}

fn confine_self(rules: Option<&LandlockRules>) -> io::Result<()> {
    // Commands can then neither trace this process nor take its socket.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // Files that the user's shell left open would let commands bypass every rule.
    close_fds::set_fds_cloexec(3, &[]);
    // Every orphan becomes this process's child, so that `kill_all` finds it.
    process::set_child_subreaper(Some(process::getpid()))?;
    let Some(rules) = rules else { return Ok(()) };
    // Detach from the user's terminal, as bubblewrap does.
    process::setsid()?;
    rules.enforce()
}

/// The socket to which each running command's status goes. No child is reaped while this is locked.
#[derive(Default)]
struct ChildTable(Mutex<HashMap<Pid, UnixStream>>);

impl ChildTable {
    fn answer(&self, Call { socket, request, files }: Call) {
        match request {
            HelperRequest::Start(launch) => self.start(&launch, files, socket),
            HelperRequest::Listen { port } => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
                ipc::answer(&socket, listener.map(|listener| Some(listener.into())));
            }
            HelperRequest::Enter(_) => {
                ipc::answer(&socket, Err(io::ErrorKind::InvalidInput.into()))
            }
        }
    }

    fn start(&self, launch: &Launch, files: Vec<OwnedFd>, socket: UnixStream) {
        let mut waiting = self.lock();
        let Ok(streams) = files.try_into() else {
            ipc::answer(&socket, Err(io::ErrorKind::InvalidInput.into()));
            return;
        };
        match launch.command(streams).spawn() {
            Ok(child) => {
                let pid = Pid::from_child(&child);
                // Without a pidfd, the worker still finds the command by its tags.
                let pidfd = process::pidfd_open(pid, PidfdFlags::empty()).ok();
                ipc::answer(&socket, Ok(pidfd));
                waiting.insert(pid, socket);
            }
            Err(error) => ipc::answer(&socket, Err(error)),
        }
    }

    /// Reaps children and reports their statuses until there is no child left.
    fn reap_all(&self) {
        while has_children(WaitIdOptions::empty()) {
            let mut waiting = self.lock();
            if let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG)
                && let Some(mut socket) = waiting.remove(&pid)
            {
                // The write fails if the worker no longer waits for this command.
                _ = socket.write_all(&status.as_raw().to_be_bytes());
            }
        }
    }

    fn kill_all(&self) {
        while has_children(WaitIdOptions::NOHANG) {
            // Holding the lock stops reaping, so that no id is reused before it is signalled.
            let no_reaping = self.lock();
            for child in runner::own_children() {
                // A child may lead no group, or may have exited. The loop retries any that remain.
                _ = process::kill_process_group(child, Signal::KILL);
                _ = process::kill_process(child, Signal::KILL);
            }
            drop(no_reaping);
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Pid, UnixStream>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether this process has children. It reaps none. Without `NOHANG`, it waits until one has exited.
fn has_children(options: WaitIdOptions) -> bool {
    let options = options | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    retry_on_intr(|| process::waitid(WaitId::All, options)).is_ok()
}
