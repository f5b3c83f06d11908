//! The one place where a slot's commands start, and where the processes that they leave are ended.

mod capture;
mod checkout_paths;
mod child;
mod clock;
mod command;
mod environment;
mod kill;
mod process;
mod process_list;
mod result_lines;
#[cfg(test)]
mod tests;

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub use capture::OutputCapture;
use child::Child;
pub use clock::timeout_awake;
pub use command::{Command, Launch};
pub use environment::{Variables, is_secret};
use kill::{Cleanup, ProcessSet, Tags};
pub use process::Process;
pub use process_list::is_used_by_a_process;
use result_lines::ResultLines;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::net::unix::pipe;

#[cfg(target_os = "linux")]
pub use self::{environment::retain_paths, process_list::own_children};
use crate::protocol::{CommandResult, Exit, Policy, SlotSpec};
use crate::sandbox::Sandbox;

/// How many processes of this container were killed for memory. This reads only cgroup v1,
/// because v2 kills the whole container.
pub(crate) fn oom_kill_count() -> Option<u64> {
    let events = std::fs::read_to_string("/sys/fs/cgroup/memory/memory.oom_control").ok()?;
    events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// Starts commands in one worktree. Its clones share one list of processes to end.
#[derive(Clone)]
pub struct Runner(Arc<Shared>);

struct Shared {
    tree: PathBuf,
    home: PathBuf,
    /// The user's checkout, to which no variable may lead a command.
    checkout: Option<PathBuf>,
    temp_dir: PathBuf,
    env: Vec<(String, String)>,
    policy: Policy,
    sandbox: Option<Arc<Sandbox>>,
    tags: Tags,
    commands_started: AtomicU64,
    cleanup: Arc<Cleanup>,
}

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Finished {
    pub exit: Exit,
    /// Stdout and stderr as they were interleaved, with the middle cut out of a huge one.
    pub output: String,
}

impl Finished {
    /// The result for the lead, with the command's name and the results files that it wrote.
    pub fn into_result(self, command: &str, reports: Vec<String>) -> CommandResult {
        CommandResult {
            command: command.to_owned(),
            exit: self.exit,
            output: self.output,
            reports,
            report_paths: Vec::new(),
        }
    }
}

impl Runner {
    /// A runner for one job in a slot that is checked out. Every command gets `env`.
    pub fn for_job(spec: &SlotSpec, tree: &Path, env: Vec<(String, String)>) -> io::Result<Runner> {
        let mut shared = Shared::unconfined(tree, &spec.dir, env);
        shared.policy = spec.policy.clone();
        shared.checkout = spec.checkout.clone();
        if let Some(confinement) = spec.policy.confinement {
            shared.sandbox = Some(Arc::new(Sandbox::new(confinement, spec)?));
        }
        Ok(Runner(Arc::new(shared)))
    }

    /// A runner without a sandbox. The folder `tmp` must exist in `slot_dir`.
    #[cfg(test)]
    pub fn new(tree: &Path, slot_dir: &Path, env: Vec<(String, String)>) -> Runner {
        Runner(Arc::new(Shared::unconfined(tree, slot_dir, env)))
    }

    pub fn tree(&self) -> &Path {
        &self.0.tree
    }

    pub fn temp_dir(&self) -> &Path {
        &self.0.temp_dir
    }

    /// The slot's private home, which outlasts its jobs. It is `HOME` only in the sandbox.
    pub fn home(&self) -> PathBuf {
        self.0.home.clone()
    }

    /// Runs a command to its end. Its background processes live until [`Runner::kill_all`].
    pub async fn run(&self, command: Command, time_limit: Duration) -> Finished {
        let mut output = OutputCapture::new(command.output_limit);
        let exit = self.run_streaming(command, time_limit, |bytes| output.push(bytes)).await;
        Finished { exit, output: output.into_text() }
    }

    /// Like [`Runner::run`], but of a huge output it keeps the lines that match, and those near them.
    pub async fn run_tests(
        &self,
        command: Command,
        time_limit: Duration,
        pattern: &str,
    ) -> Finished {
        let mut output = ResultLines::new(pattern);
        let exit = self.run_streaming(command, time_limit, |bytes| output.push(bytes)).await;
        Finished { exit, output: output.into_text() }
    }

    async fn run_streaming(
        &self,
        command: Command,
        time_limit: Duration,
        on_output: impl FnMut(&[u8]),
    ) -> Exit {
        match self.spawn(command).await {
            Ok(process) => process.wait_with_output(time_limit, on_output).await,
            Err(error) => Exit::NotStarted(error.to_string()),
        }
    }

    /// Starts a command whose output can be read as it comes.
    pub async fn spawn(&self, mut command: Command) -> io::Result<Process> {
        let stdin = match command.stdin.take() {
            Some(input) => pipe_with_input(input)?,
            None => std::fs::File::open("/dev/null")?.into(),
        };
        let (output, writer) = io::pipe()?;
        self.0.start(command, [stdin, writer.try_clone()?.into(), writer.into()], output)
    }

    /// Starts a command, and returns pipes to its stdin and from its stdout.
    /// [`Process::read`] then gives only its stderr.
    pub async fn spawn_piped(
        &self,
        command: Command,
    ) -> io::Result<(Process, pipe::Sender, pipe::Receiver)> {
        let (stdin_reader, stdin_writer) = io::pipe()?;
        let (stdout_reader, stdout_writer) = io::pipe()?;
        let (stderr_reader, stderr_writer) = io::pipe()?;
        let streams = [stdin_reader.into(), stdout_writer.into(), stderr_writer.into()];
        let process = self.0.start(command, streams, stderr_reader)?;
        let stdin = pipe::Sender::from_owned_fd(stdin_writer.into())?;
        let stdout = pipe::Receiver::from_owned_fd(stdout_reader.into())?;
        Ok((process, stdin, stdout))
    }

    /// Listens on the loopback interface that commands see, which may be the sandbox's own.
    pub async fn listen(&self) -> io::Result<TcpListener> {
        match &self.0.sandbox {
            Some(sandbox) => TcpListener::from_std(sandbox.listen()?),
            None => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await,
        }
    }

    pub fn is_confined(&self) -> bool {
        self.0.sandbox.is_some()
    }

    /// Ends every process that this slot's commands left running, and returns once they are gone.
    pub async fn kill_all(&self) {
        if self.0.commands_started.load(Ordering::Relaxed) > 0 {
            self.0.cleanup.kill_all(self.0.tags.clone()).await;
        }
        if let Some(sandbox) = &self.0.sandbox {
            sandbox.close().await;
        }
    }
}

impl Shared {
    fn unconfined(tree: &Path, slot_dir: &Path, env: Vec<(String, String)>) -> Shared {
        Shared {
            tree: tree.to_owned(),
            checkout: None,
            home: slot_dir.join("home"),
            temp_dir: crate::temp_dir::path(slot_dir),
            env,
            policy: Policy::default(),
            sandbox: None,
            tags: Tags::for_slot(slot_dir),
            commands_started: AtomicU64::new(0),
            cleanup: Arc::default(),
        }
    }

    /// `streams` are the command's stdin, stdout and stderr, so it inherits none of the worker's.
    fn start(
        &self,
        command: Command,
        streams: [OwnedFd; 3],
        output: io::PipeReader,
    ) -> io::Result<Process> {
        let tags = self.tags.with_command(self.commands_started.fetch_add(1, Ordering::Relaxed));
        let env = self.environment(&command, &tags);
        let launch = Launch {
            program: command.program,
            args: command.args,
            dir: self.tree.join(command.dir).into(),
            env: env.into_iter().collect(),
        };
        let output = pipe::Receiver::from_owned_fd(output.into())?;
        let child = match &self.sandbox {
            Some(sandbox) => Child::confined(sandbox, launch, streams, command.needs_network)?,
            None => Child::unconfined(&launch, streams)?,
        };
        Ok(Process::new(child, output, tags, Arc::clone(&self.cleanup)))
    }

    /// A command's whole environment. Each step overrides those before it.
    fn environment(&self, command: &Command, tags: &Tags) -> Variables {
        let mut env = environment::for_tree(&self.tree, &self.policy, std::env::vars_os());
        if let Some(checkout) = &self.checkout {
            checkout_paths::redirect(&mut env, checkout, &self.tree, &self.policy);
        }
        env.retain(|name, _| !command.withholds(name));
        if command.ignores_users_shell {
            environment::forget_users_shell(&mut env, &self.policy);
        }
        if let Some(sandbox) = &self.sandbox {
            sandbox.adjust_environment(&mut env, command.needs_network);
        }
        env.insert("TMPDIR".into(), self.temp_dir.clone().into());
        env.extend(self.env.iter().map(|(name, value)| (name.into(), value.into())));
        env.extend(command.env.iter().cloned());
        env.extend(tags.variables().map(|(name, value)| (name.into(), value.into())));
        env
    }
}

/// Returns the reading end of a pipe, to which a background task writes `input`.
fn pipe_with_input(input: Vec<u8>) -> io::Result<OwnedFd> {
    let (reader, writer) = io::pipe()?;
    let mut writer = pipe::Sender::from_owned_fd(writer.into())?;
    tokio::spawn(async move {
        if let Err(error) = writer.write_all(&input).await {
            tracing::debug!(%error, "a command did not read all of its input");
        }
    });
    Ok(reader.into())
}

/// Ends the processes that a killed worker of this slot left. Blocks until they are gone.
pub fn kill_orphans(slot_dir: &Path) {
    ProcessSet { groups: Vec::new(), tags: Tags::for_slot(slot_dir), started_by_us: false }.kill();
}
