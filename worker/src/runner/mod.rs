//! The one place where a slot's commands start, and where all that they leave behind ends.

mod capture;
mod child;
mod clock;
mod command;
mod environment;
mod family;
mod process;
#[cfg(target_os = "linux")]
mod procfs;
#[cfg(test)]
mod tests;

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub use capture::Capture;
use child::Child;
pub use clock::within;
pub use command::{Command, Launch};
pub use environment::{Variables, is_secret};
use family::{Family, Leftovers, Marks};
pub use process::Process;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::net::unix::pipe;

#[cfg(target_os = "linux")]
pub use self::{environment::retain_paths, procfs::is_anyone_in, procfs::own_children};
use crate::protocol::{Exit, Policy, SlotSpec};
use crate::sandbox::Sandbox;

/// Only Linux shows where other processes are at work.
#[cfg(not(target_os = "linux"))]
pub fn is_anyone_in(_: &Path) -> bool {
    false
}

/// How many processes of this container were killed for memory. Only Linux's cgroup v1 is asked,
/// since v2 kills the whole container.
pub(crate) fn kills_for_memory() -> Option<u64> {
    let events = std::fs::read_to_string("/sys/fs/cgroup/memory/memory.oom_control").ok()?;
    events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// Starts commands in one worktree. Clones share what there is to end.
#[derive(Clone)]
pub struct Runner(Arc<Slot>);

struct Slot {
    tree: PathBuf,
    temp_dir: PathBuf,
    env: Vec<(String, String)>,
    policy: Policy,
    sandbox: Option<Arc<Sandbox>>,
    marks: Marks,
    commands_started: AtomicU64,
    leftovers: Arc<Leftovers>,
}

#[derive(Debug)]
pub struct Finished {
    pub exit: Exit,
    /// Stdout and stderr as they were interleaved, with the middle cut out of a huge one.
    pub output: String,
}

impl Runner {
    /// For one job in a slot whose checkout is done. Every command gets `env`.
    pub fn for_job(spec: &SlotSpec, tree: &Path, env: Vec<(String, String)>) -> io::Result<Runner> {
        let sandbox = spec.policy.confinement.map(|kind| Sandbox::new(kind, spec)).transpose()?;
        Ok(Runner(Arc::new(Slot {
            policy: spec.policy.clone(),
            sandbox: sandbox.map(Arc::new),
            ..Slot::unconfined(tree, &spec.dir, env)
        })))
    }

    /// `home` is the slot's private folder, whose `tmp` must exist.
    #[cfg(test)]
    pub fn new(tree: &Path, home: &Path, env: Vec<(String, String)>) -> Runner {
        Runner(Arc::new(Slot::unconfined(tree, home, env)))
    }

    pub fn tree(&self) -> &Path {
        &self.0.tree
    }

    pub fn temp_dir(&self) -> &Path {
        &self.0.temp_dir
    }

    /// The slot's private home, which outlasts its jobs. It is `HOME` only in the sandbox.
    pub fn home(&self) -> PathBuf {
        self.0.temp_dir.with_file_name("home")
    }

    /// Runs a command to its end. What it puts in the background lives until [`Runner::end_all`].
    pub async fn run(&self, command: Command, time_limit: Duration) -> Finished {
        let mut output = Capture::new(command.output_limit);
        let exit = match self.spawn(command).await {
            Ok(process) => process.follow(time_limit, |bytes| output.push(bytes)).await,
            Err(error) => Exit::NotStarted(error.to_string()),
        };
        Finished { exit, output: output.into_text() }
    }

    /// Starts a command whose output is wanted as it comes.
    pub async fn spawn(&self, mut command: Command) -> io::Result<Process> {
        let stdin: OwnedFd = match command.stdin.take() {
            Some(input) => {
                let (reader, writer) = io::pipe()?;
                let mut writer = pipe::Sender::from_owned_fd(writer.into())?;
                tokio::spawn(async move { writer.write_all(&input).await });
                reader.into()
            }
            None => std::fs::File::open("/dev/null")?.into(),
        };
        let (output, writer) = io::pipe()?;
        self.0.start(command, [stdin, writer.try_clone()?.into(), writer.into()], output)
    }

    /// Starts a command to converse with, and gives its stdin and stdout. The process reads stderr.
    pub async fn spawn_piped(
        &self,
        command: Command,
    ) -> io::Result<(Process, pipe::Sender, pipe::Receiver)> {
        let ((stdin, to), (from, stdout), (errors, stderr)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        let process =
            self.0.start(command, [stdin.into(), stdout.into(), stderr.into()], errors)?;
        Ok((
            process,
            pipe::Sender::from_owned_fd(to.into())?,
            pipe::Receiver::from_owned_fd(from.into())?,
        ))
    }

    /// A listener on the loopback that commands see.
    pub async fn listen(&self) -> io::Result<TcpListener> {
        match &self.0.sandbox {
            Some(sandbox) => TcpListener::from_std(sandbox.listen()?),
            None => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await,
        }
    }

    pub fn is_confined(&self) -> bool {
        self.0.sandbox.is_some()
    }

    /// Ends all that this slot's commands left running, and returns once it is gone.
    pub async fn end_all(&self) {
        if self.0.commands_started.load(Ordering::Relaxed) > 0 {
            self.0.leftovers.end(self.0.marks.clone()).await;
        }
        if let Some(sandbox) = &self.0.sandbox {
            sandbox.close().await;
        }
    }
}

impl Slot {
    fn unconfined(tree: &Path, home: &Path, env: Vec<(String, String)>) -> Slot {
        Slot {
            tree: tree.to_owned(),
            temp_dir: home.join("tmp"),
            env,
            policy: Policy::default(),
            sandbox: None,
            marks: Marks::of_slot(home),
            commands_started: AtomicU64::new(0),
            leftovers: Arc::default(),
        }
    }

    fn start(
        &self,
        command: Command,
        streams: [OwnedFd; 3],
        output: io::PipeReader,
    ) -> io::Result<Process> {
        let Command { program, args, dir, env: own_env, withheld, needs_network, .. } = command;
        let marks = self.marks.and_command(self.commands_started.fetch_add(1, Ordering::Relaxed));
        let mut env = environment::for_tree(&self.tree, &self.policy, std::env::vars_os());
        env.retain(|name, _| {
            !withheld.iter().any(|start| name.to_string_lossy().starts_with(start))
        });
        if let Some(sandbox) = &self.sandbox {
            sandbox.adapt(&mut env, needs_network);
        }
        env.insert("TMPDIR".into(), self.temp_dir.clone().into());
        env.extend(self.env.iter().map(|(name, value)| (name.into(), value.into())));
        env.extend(own_env);
        env.extend(marks.variables().map(|(name, value)| (name.into(), value.into())));

        let launch =
            Launch { program, args, dir: self.tree.join(dir).into(), env: Vec::from_iter(env) };
        let output = pipe::Receiver::from_owned_fd(output.into())?;
        let child = match &self.sandbox {
            Some(sandbox) => Child::confined(sandbox, launch, streams, needs_network)?,
            None => Child::free(&launch, streams)?,
        };
        Ok(Process::new(child, output, marks, Arc::clone(&self.leftovers)))
    }
}

/// Ends what a killed worker of this slot left running. Blocks, and finds nothing outside Linux.
pub fn end_strays(home: &Path) {
    Family { groups: Vec::new(), marks: Marks::of_slot(home), is_own: false }.end();
}
