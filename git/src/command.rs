//! Runs the git program. Every git process that pleach starts goes through here.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::{Error, Oid, Result};

/// The settings of every call. Hooks and fsmonitor are off because a worker can write such programs,
/// and these calls run outside its sandbox. Git streams a big file, and does not diff or load it.
const SETTINGS: [&str; 7] = [
    "core.bigFileThreshold=16m",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

/// The hook events that pleach's own calls trigger. Each is turned off by name, because hooks that
/// are defined in git's config ignore `core.hooksPath`.
pub(crate) const TRIGGERED_HOOK_EVENTS: [&str; 3] =
    ["post-index-change", "post-merge", "reference-transaction"];

/// Variables that would aim git at another repository, as when pleach is started from a hook.
const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// A git command that is being built.
pub(crate) struct Git {
    command: Command,
    /// The first argument, which names the command in errors and in the log.
    subcommand: Option<OsString>,
    /// The bytes to write to git's stdin.
    input: Option<Vec<u8>>,
    time_limit: Option<Duration>,
}

impl Git {
    pub fn in_dir(dir: &Path) -> Git {
        let mut git = Git::with_program("git", dir);
        git.command.args(global_options());
        git
    }

    /// A shell script that stops at its first failure, and in which `git` has the usual settings.
    pub fn script(dir: &Path, script: &str) -> Git {
        let options = global_options().join(" ");
        let script = format!("git() {{ command git {options} \"$@\"; }}\n{script}");
        let mut git = Git::with_program("sh", dir);
        git.command.args(["-ec", &script, "sh"]);
        git.subcommand = Some("script".into());
        git
    }

    fn with_program(program: &str, dir: &Path) -> Git {
        let mut command = Command::new(program);
        command.current_dir(dir);
        // Git gets its own process group, so that a Ctrl-C can't stop it halfway through a checkout.
        command.process_group(0);
        command.envs([
            ("LC_ALL", "C"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_LITERAL_PATHSPECS", "1"),
        ]);
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Git { command, subcommand: None, input: None, time_limit: None }
    }

    /// Overrides a setting, given as `key=value`. It must come before the subcommand.
    pub fn setting(mut self, setting: &str) -> Git {
        self.command.args(["-c", setting]);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Git {
        self.command.env(name, value);
        self
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Git {
        if self.subcommand.is_none() {
            self.subcommand = Some(arg.as_ref().to_owned());
        }
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Git {
        for arg in args {
            self = self.arg(arg);
        }
        self
    }

    /// Adds each value with `flag` before it, as in `-x one -x two`.
    pub fn flag_for_each(mut self, flag: &str, values: &[String]) -> Git {
        for value in values {
            self = self.arg(flag).arg(value);
        }
        self
    }

    /// Writes these bytes to git's stdin.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Git {
        self.command.stdin(Stdio::piped());
        self.input = Some(bytes.into());
        self
    }

    /// Gives git a file as its stdin. Git inherits any lock on the file, and holds it until it exits.
    pub fn stdin_from(mut self, file: File) -> Git {
        self.command.stdin(file);
        self
    }

    pub fn stdout_to(mut self, file: File) -> Git {
        self.command.stdout(file);
        self
    }

    pub fn time_limit(mut self, limit: Duration) -> Git {
        self.time_limit = Some(limit);
        self
    }

    /// Runs git, and accepts the exit codes `0..=highest_code`.
    pub fn output_allowing(mut self, highest_code: i32) -> Result<Output> {
        let mut child = self.spawn()?;
        let output = thread::scope(|scope| {
            // Write from another thread, since git may fill its stdout before it has read everything.
            if let Some(stdin) = child.stdin.take()
                && let Some(input) = &self.input
            {
                scope.spawn(move || write_input(stdin, input));
            }
            match self.time_limit {
                Some(limit) => self.wait_with_time_limit(child, limit),
                None => child.wait_with_output().map_err(Error::Missing),
            }
        })?;
        match output.status.code() {
            Some(code) if code <= highest_code => Ok(output),
            _ => Err(self.failure(&output)),
        }
    }

    /// Passes each line, with its line break, to `on_line` as git writes it. Git is stopped early if
    /// `on_line` returns `Break`.
    pub fn stream_lines(mut self, on_line: impl FnMut(&[u8]) -> ControlFlow<()>) -> Result<()> {
        let mut child = self.spawn()?;
        let stdout = child.stdout.take().expect("git's stdout is piped");
        // The pipe is closed after this, which ends a git that still has lines to write.
        let flow = read_lines(stdout, on_line).map_err(Error::Missing)?;
        let output = child.wait_with_output().map_err(Error::Missing)?;
        if flow.is_break() || output.status.success() { Ok(()) } else { Err(self.failure(&output)) }
    }

    /// Runs git, and returns its stdout.
    pub fn bytes(self) -> Result<Vec<u8>> {
        Ok(self.output_allowing(0)?.stdout)
    }

    pub fn run(self) -> Result<()> {
        self.output_allowing(0)?;
        Ok(())
    }

    pub fn text(self) -> Result<String> {
        Ok(output_text(&self.bytes()?))
    }

    pub fn oid(self) -> Result<Oid> {
        self.text()?.try_into()
    }

    /// Runs a query that exits with 1 when it finds nothing, and returns `None` in that case.
    pub fn optional_text(self) -> Result<Option<String>> {
        let output = self.output_allowing(1)?;
        if output.status.success() { Ok(Some(output_text(&output.stdout))) } else { Ok(None) }
    }

    pub fn optional_oid(self) -> Result<Option<Oid>> {
        self.optional_text()?.map(Oid::try_from).transpose()
    }

    /// Runs git, and returns the path that it printed, which need not be UTF-8.
    pub fn path(self) -> Result<PathBuf> {
        let bytes = self.bytes()?;
        Ok(OsStr::from_bytes(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into())
    }

    fn spawn(&mut self) -> Result<Child> {
        self.command.spawn().map_err(|error| {
            tracing::debug!(verb = self.verb(), %error, "git could not be started");
            Error::Missing(error)
        })
    }

    /// Waits for git, and kills it with all that it has started if it runs for longer than `limit`.
    fn wait_with_time_limit(&self, child: Child, limit: Duration) -> Result<Output> {
        let process_group = Pid::from_child(&child);
        // Nothing is sent on this channel. Dropping the sender tells the watchdog that git has exited.
        let (still_running, exited) = mpsc::channel::<()>();
        let watchdog = thread::spawn(move || {
            let has_timed_out = exited.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
            has_timed_out && kill_process_group(process_group, Signal::KILL).is_ok()
        });
        let output = child.wait_with_output();
        drop(still_running);

        let was_killed = watchdog.join().unwrap_or(false);
        if was_killed {
            tracing::debug!(verb = self.verb(), ?limit, "git timed out and was killed");
            return Err(Error::TimedOut(self.verb()));
        }
        output.map_err(Error::Missing)
    }

    fn failure(&self, output: &Output) -> Error {
        let verb = self.verb();
        log_failure(&verb, output);
        let mut stderr = output_text(&output.stderr);
        if stderr.is_empty() {
            stderr = format!("git ended with {}", output.status);
        }
        Error::Failed { command: verb, stderr }
    }

    fn verb(&self) -> String {
        self.subcommand.as_deref().unwrap_or_default().display().to_string()
    }
}

fn global_options() -> Vec<String> {
    let mut options = Vec::new();
    for setting in SETTINGS {
        options.extend(["-c".to_owned(), setting.to_owned()]);
    }
    for event in TRIGGERED_HOOK_EVENTS {
        options.extend(["-c".to_owned(), format!("hook.{event}.enabled=false")]);
    }
    options
}

/// Logs a failed command, with its last error line. Its arguments can hold private text.
pub(crate) fn log_failure(verb: &str, output: &Output) {
    let stderr = pleach_text::from_output(&output.stderr);
    let error =
        stderr.lines().rfind(|line| line.starts_with("fatal:") || line.starts_with("error:"));
    tracing::debug!(verb, status = %output.status, error, "git failed");
}

fn write_input(mut stdin: ChildStdin, input: &[u8]) {
    // If git stops reading, its exit status says why.
    if let Err(error) = stdin.write_all(input) {
        tracing::debug!(%error, "git did not read all of its input");
    }
}

/// Returns `Break` if `on_line` stopped the reading before the end.
fn read_lines(
    stdout: ChildStdout,
    mut on_line: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<ControlFlow<()>> {
    let mut reader = BufReader::new(stdout);
    let mut line = Vec::new();
    while reader.read_until(b'\n', &mut line)? > 0 {
        if on_line(&line).is_break() {
            return Ok(ControlFlow::Break(()));
        }
        line.clear();
    }
    Ok(ControlFlow::Continue(()))
}

/// Decodes git's output, without the line breaks at its end.
pub(crate) fn output_text(bytes: &[u8]) -> String {
    let mut text = pleach_text::from_output(bytes);
    text.truncate(text.trim_end_matches('\n').len());
    text
}

/// Splits the output of a command with `-z` into its fields, and skips empty ones.
pub(crate) fn nul_separated(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

/// The input of a command with `-z`.
pub(crate) fn nul_terminated(fields: &[Vec<u8>]) -> Vec<u8> {
    let mut input = Vec::new();
    for field in fields {
        push_nul_terminated(&mut input, field);
    }
    input
}

/// Appends a field to the input of a command with `-z`.
pub(crate) fn push_nul_terminated(input: &mut Vec<u8>, field: &[u8]) {
    input.extend_from_slice(field);
    input.push(0);
}
