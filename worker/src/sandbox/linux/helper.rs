//! The worker's handle on a helper: the confined process that starts commands in the sandbox.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use rustix::process::Pid;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::ipc::{self, HelperRequest};
use super::landlock::LandlockRules;
use super::layout::Layout;
use super::{Network, bubblewrap};
use crate::protocol::Confinement;
use crate::runner::Launch;
use crate::sandbox::StartedCommand;

const POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_POLLS_FOR_EXIT: u32 = 5000;

/// Dropping a helper kills every process in its sandbox, and waits until they are gone.
pub struct Helper {
    process: Child,
    control: UnixStream,
    forwards: JoinSet<()>,
}

impl Helper {
    pub fn spawn(
        confinement: Confinement,
        layout: &Layout,
        network: Network,
    ) -> io::Result<Helper> {
        let pleach = super::host::own_program()?;
        let (mut command, rules) = match confinement {
            Confinement::Bubblewrap => (bubblewrap::command(layout, network, &pleach)?, None),
            Confinement::Landlock => (Command::new(pleach), Some(LandlockRules::new(layout))),
        };
        let (control, helper_end) = UnixStream::pair()?;
        command.arg("confined").env_clear().current_dir("/");
        command.stdin(OwnedFd::from(helper_end)).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn()?;
        // `command` holds a copy of the helper's socket, which would hide the helper's death.
        drop(command);
        let stderr = process.stderr.take();
        let helper = Helper { process, control, forwards: JoinSet::new() };
        match ipc::call(&helper.control, &HelperRequest::Enter(rules), &[]) {
            Ok(_) => Ok(helper),
            Err(error) => {
                // The helper must exit before its stderr can be read to the end.
                drop(helper);
                // What bubblewrap printed explains the failure better than a closed socket does.
                match stderr.and_then(first_line) {
                    Some(line) => Err(io::Error::other(line)),
                    None => Err(error),
                }
            }
        }
    }

    pub fn is_alive(&self) -> bool {
        // The helper never writes to this socket, so a read would block for as long as it lives.
        recv(&self.control, &mut [0; 1], RecvFlags::DONTWAIT).err() == Some(Errno::AGAIN)
    }

    pub fn start(&self, launch: Launch, streams: &[OwnedFd]) -> io::Result<StartedCommand> {
        let (status_socket, pidfd) =
            ipc::call(&self.control, &HelperRequest::Start(launch), streams)?;
        Ok(StartedCommand { pid: pidfd.as_ref().and_then(pid_of), status_socket })
    }

    pub fn listen(&self, port: u16) -> io::Result<TcpListener> {
        let (_, listener) = ipc::call(&self.control, &HelperRequest::Listen { port }, &[])?;
        let listener = TcpListener::from(listener.ok_or(io::ErrorKind::InvalidData)?);
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    /// Forwards these ports on the sandbox's loopback to the same ports on the host's.
    pub fn forward_ports(&mut self, ports: &[u16]) -> io::Result<()> {
        let distinct_ports: BTreeSet<u16> = ports.iter().copied().collect();
        for port in distinct_ports {
            let listener = self.listen(port).map_err(|error| {
                io::Error::other(format!("port {port} of `sandbox.ports` can't be let in: {error}"))
            })?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            self.forwards.spawn(forward_connections(listener, port));
        }
        Ok(())
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // Closing the control socket tells the helper to kill its children and exit.
        if let Err(error) = self.control.shutdown(Shutdown::Both) {
            tracing::debug!(%error, "could not close the sandbox's control socket");
        }
        for _ in 0..MAX_POLLS_FOR_EXIT {
            let is_running = matches!(self.process.try_wait(), Ok(None));
            if !is_running {
                return;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        tracing::warn!("the sandbox's helper did not exit, and is being killed");
        if let Err(error) = self.process.kill() {
            tracing::warn!(%error, "could not kill the sandbox's helper");
        }
        if let Err(error) = self.process.wait() {
            tracing::warn!(%error, "could not wait for the sandbox's helper");
        }
    }
}

fn first_line(stderr: ChildStderr) -> Option<String> {
    let text = io::read_to_string(stderr)
        .inspect_err(|error| tracing::debug!(%error, "could not read the helper's stderr"))
        .ok()?;
    text.lines().next().map(str::to_owned)
}

async fn forward_connections(listener: tokio::net::TcpListener, port: u16) {
    loop {
        let connection = match listener.accept().await {
            Ok((connection, _)) => connection,
            Err(error) => {
                tracing::warn!(port, %error, "stopped forwarding a port");
                return;
            }
        };
        tokio::spawn(async move {
            if let Err(error) = relay_to_host(connection, port).await {
                tracing::debug!(port, %error, "a forwarded connection failed");
            }
        });
    }
}

async fn relay_to_host(mut inner: TcpStream, port: u16) -> io::Result<()> {
    let hosts: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let mut outer = TcpStream::connect(&hosts.map(|host| SocketAddr::new(host, port))[..]).await?;
    inner.set_nodelay(true)?;
    outer.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut inner, &mut outer).await.map(drop)
}

/// A command's process id outside the sandbox. Bubblewrap gives it another id inside, but the
/// `fdinfo` of a pidfd shows the id in the reader's own namespace.
fn pid_of(pidfd: &OwnedFd) -> Option<Pid> {
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?;
    let number = info.lines().find_map(|line| line.strip_prefix("Pid:"))?;
    number.trim().parse().ok().filter(|&number| number > 1).and_then(Pid::from_raw)
}
