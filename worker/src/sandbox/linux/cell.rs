//! A confined process that starts commands, as the worker sees it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use rustix::process::Pid;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::call::{self, Request};
use super::landlock::Rules;
use super::layout::Layout;
use super::{Network, bubblewrap};
use crate::protocol::Confinement;
use crate::runner::Launch;
use crate::sandbox::Started;

const POLL: Duration = Duration::from_millis(2);
const POLLS_TO_EXIT: u32 = 5000;

/// Dropping it kills all that runs inside, and waits for that.
pub struct Cell {
    process: Child,
    control: UnixStream,
    forwards: JoinSet<()>,
}

impl Cell {
    pub fn open(confinement: Confinement, layout: &Layout, network: Network) -> io::Result<Cell> {
        let pleach = super::machine::own_program()?;
        let (mut command, rules) = match confinement {
            Confinement::Bubblewrap => (bubblewrap::command(layout, network, &pleach)?, None),
            Confinement::Landlock => (Command::new(pleach), Some(Rules::new(layout))),
        };
        let (control, far_end) = UnixStream::pair()?;
        command.arg("confined").env_clear().current_dir("/");
        command.stdin(OwnedFd::from(far_end)).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn()?;
        // It holds the far end, which would hide the process's death.
        drop(command);
        let complaints = process.stderr.take();
        let cell = Cell { process, control, forwards: JoinSet::new() };
        let Err(error) = call::make(&cell.control, &Request::Enter(rules), &[]) else {
            return Ok(cell);
        };
        drop(cell);
        let said = complaints.and_then(|pipe| io::read_to_string(pipe).ok()).unwrap_or_default();
        Err(said.lines().next().map_or(error, io::Error::other))
    }

    pub fn is_alive(&self) -> bool {
        recv(&self.control, &mut [0; 1], RecvFlags::DONTWAIT).err() == Some(Errno::AGAIN)
    }

    pub fn start(&self, launch: Launch, streams: &[OwnedFd]) -> io::Result<Started> {
        let (status, pidfd) = call::make(&self.control, &Request::Start(launch), streams)?;
        Ok(Started { pid: pidfd.as_ref().and_then(pid_of), status })
    }

    pub fn listen(&self, port: u16) -> io::Result<TcpListener> {
        let (_, listener) = call::make(&self.control, &Request::Listen { port }, &[])?;
        let listener = TcpListener::from(listener.ok_or(io::ErrorKind::InvalidData)?);
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    /// Makes these ports of the cell's loopback lead to the same ones on the host's.
    pub fn forward(&mut self, ports: &[u16]) -> io::Result<()> {
        for &port in ports.iter().collect::<std::collections::BTreeSet<_>>() {
            let listener = self.listen(port).map_err(|error| {
                io::Error::other(format!("port {port} of `sandbox.ports` can't be let in: {error}"))
            })?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            self.forwards.spawn(async move {
                while let Ok((inner, _)) = listener.accept().await {
                    tokio::spawn(join_to_host(inner, port));
                }
            });
        }
        Ok(())
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        _ = self.control.shutdown(Shutdown::Both);
        for _ in 0..POLLS_TO_EXIT {
            if !matches!(self.process.try_wait(), Ok(None)) {
                return;
            }
            std::thread::sleep(POLL);
        }
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

async fn join_to_host(mut inner: TcpStream, port: u16) -> io::Result<()> {
    let hosts: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let mut outer = TcpStream::connect(&hosts.map(|host| SocketAddr::new(host, port))[..]).await?;
    inner.set_nodelay(true)?;
    outer.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut inner, &mut outer).await.map(drop)
}

/// Bubblewrap numbers processes anew. A pidfd tells each reader the number that holds for it.
fn pid_of(pidfd: &OwnedFd) -> Option<Pid> {
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?;
    let number = info.lines().find_map(|line| line.strip_prefix("Pid:"))?;
    number.trim().parse().ok().filter(|&number| number > 1).and_then(Pid::from_raw)
}
