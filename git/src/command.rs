//! The one way in which the git program is started.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::{Error, Oid, Result};

/// A worker can write hooks and monitors, and pleach's calls run outside its sandbox.
const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

/// What pleach's own calls set off. Hooks in git's config take no notice of `core.hooksPath`.
pub(crate) const HOOKED_EVENTS: [&str; 3] =
    ["post-index-change", "post-merge", "reference-transaction"];

/// Variables that would aim git at another repository, as when pleach is started from a hook.
const RELOCATING: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

pub(crate) struct Git {
    command: Command,
    subcommand: Option<OsString>,
    input: Option<Vec<u8>>,
    time_limit: Option<Duration>,
    stdin: Option<File>,
}

impl Git {
    pub fn within(dir: &Path) -> Git {
        let mut command = Command::new("git");
        // Its own process group keeps a Ctrl-C from stopping git halfway through a checkout.
        command.current_dir(dir).process_group(0);
        command.envs([("LC_ALL", "C"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0")]);
        command.env("GIT_LITERAL_PATHSPECS", "1");
        for name in RELOCATING {
            command.env_remove(name);
        }
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let git = Git { command, subcommand: None, input: None, time_limit: None, stdin: None };
        let turn_off = |git: Git, event| git.setting(&format!("hook.{event}.enabled=false"));
        HOOKED_EVENTS.into_iter().fold(SETTINGS.into_iter().fold(git, Git::setting), turn_off)
    }

    /// An option of git itself, which goes before the subcommand.
    pub fn option(mut self, option: &str) -> Git {
        self.command.arg(option);
        self
    }

    pub fn setting(self, setting: &str) -> Git {
        self.option("-c").option(setting)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Git {
        self.command.env(name, value);
        self
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Git {
        self.subcommand.get_or_insert_with(|| arg.as_ref().to_owned());
        self.command.arg(arg);
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Git {
        args.into_iter().fold(self, Git::arg)
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Git {
        self.input = Some(bytes.into());
        self
    }

    /// Gives git a file as its stdin. A lock on it outlives this process if git does.
    pub fn reading(mut self, file: File) -> Git {
        self.stdin = Some(file);
        self
    }

    pub fn writing(mut self, file: File) -> Git {
        self.command.stdout(file);
        self
    }

    pub fn time_limit(mut self, limit: Duration) -> Git {
        self.time_limit = Some(limit);
        self
    }

    /// Runs git, and accepts the exit codes `0..=highest_code`.
    pub fn output(mut self, highest_code: i32) -> Result<Output> {
        let name = self.subcommand.unwrap_or_default().to_string_lossy().into_owned();
        let stdin = match self.stdin.take() {
            Some(file) => file.into(),
            None if self.input.is_some() => Stdio::piped(),
            None => Stdio::null(),
        };
        let mut child = self.command.stdin(stdin).spawn().map_err(Error::Missing)?;
        let (group, stdin) = (Pid::from_child(&child), child.stdin.take());
        let output = std::thread::scope(|scope| {
            if let (Some(mut stdin), Some(input)) = (stdin, &self.input) {
                // If git stops reading, its exit code says why.
                scope.spawn(move || stdin.write_all(input));
            }
            let (ended, wait_for_end) = mpsc::channel::<()>();
            let watchdog = self.time_limit.map(|limit| {
                scope.spawn(move || {
                    wait_for_end.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout)
                        && kill_process_group(group, Signal::KILL).is_ok()
                })
            });
            let output = child.wait_with_output().map_err(Error::Missing);
            drop(ended);
            match watchdog.and_then(|watchdog| watchdog.join().ok()) {
                Some(true) => Err(Error::TimedOut(name.clone())),
                _ => output,
            }
        })?;
        match output.status.code() {
            Some(code) if code <= highest_code => Ok(output),
            _ => Err(Error::Failed { command: name, stderr: text(&output.stderr) }),
        }
    }

    /// Shows `each` line, with its end, as git writes it. Git ends when `each` has had enough.
    pub fn lines(mut self, mut each: impl FnMut(&[u8]) -> ControlFlow<()>) -> Result<()> {
        self.command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.command.spawn().map_err(Error::Missing)?;
        let mut has_enough = false;
        if let Some(mut stdout) = child.stdout.take().map(BufReader::new) {
            let mut line = Vec::new();
            while !has_enough && stdout.read_until(b'\n', &mut line).map_err(Error::Missing)? > 0 {
                has_enough = each(&line).is_break();
                line.clear();
            }
        }
        let output = child.wait_with_output().map_err(Error::Missing)?;
        if has_enough || output.status.success() {
            return Ok(());
        }
        let command = self.subcommand.unwrap_or_default().to_string_lossy().into_owned();
        Err(Error::Failed { command, stderr: text(&output.stderr) })
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        Ok(self.output(0)?.stdout)
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub fn text(self) -> Result<String> {
        Ok(text(&self.bytes()?))
    }

    pub fn oid(self) -> Result<Oid> {
        self.text()?.try_into()
    }

    /// For questions that git answers with exit code 1 when there is nothing to find.
    pub fn answer(self) -> Result<Option<String>> {
        let output = self.output(1)?;
        Ok(output.status.success().then(|| text(&output.stdout)))
    }

    /// The keys that match `names` and their values, in git's order, less pleach's own flags.
    pub fn users_settings(self, names: &str) -> Result<Vec<(String, String)>> {
        let ask = ["config", "-z", "--show-scope", "--get-regexp", names];
        let answer = self.args(ask).answer()?.unwrap_or_default();
        let fields: Vec<&str> = answer.split('\0').collect();
        let users = fields.as_chunks().0.iter().filter(|[scope, _]| *scope != "command");
        let pairs = users.map(|[_, setting]| setting.split_once('\n').unwrap_or((setting, "true")));
        Ok(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    /// The path that git printed, whatever bytes it holds.
    pub fn path(self) -> Result<std::path::PathBuf> {
        let bytes = self.bytes()?;
        Ok(OsStr::from_bytes(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into())
    }
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned()
}

/// The fields of `-z` output.
pub(crate) fn fields(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}
