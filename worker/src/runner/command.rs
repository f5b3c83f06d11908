//! A command as plain data, before anything is started.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const DEFAULT_OUTPUT_LIMIT: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Command {
    pub(super) program: OsString,
    pub(super) args: Vec<OsString>,
    pub(super) dir: PathBuf,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) withheld: &'static [&'static str],
    pub(super) stdin: Option<Vec<u8>>,
    pub(super) output_limit: usize,
    pub(super) needs_network: bool,
    pub(super) ignores_users_shell: bool,
}

impl Command {
    pub fn new(program: impl Into<OsString>) -> Command {
        Command {
            program: program.into(),
            args: Vec::new(),
            dir: PathBuf::new(),
            env: Vec::new(),
            withheld: &[],
            stdin: None,
            output_limit: DEFAULT_OUTPUT_LIMIT,
            needs_network: false,
            ignores_users_shell: false,
        }
    }

    pub fn sh(script: impl Into<OsString>) -> Command {
        Command::new("sh").arg("-c").arg(script)
    }

    pub fn arg(mut self, arg: impl Into<OsString>) -> Command {
        self.args.push(arg.into());
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Command {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// The working folder, relative to the tree.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Command {
        self.dir = dir.into();
        self
    }

    /// Sets a variable, even one that the runner would withhold if it were inherited.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Command {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Command {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Keeps the command from inheriting variables whose names begin with any of these.
    pub fn withhold(mut self, prefixes: &'static [&'static str]) -> Command {
        self.withheld = prefixes;
        self
    }

    /// Sets the input, which the command is free to ignore. The default is `/dev/null`.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Command {
        self.stdin = Some(bytes.into());
        self
    }

    /// How many bytes of output are kept, half from the start and half from the end.
    #[cfg(test)]
    pub fn output_limit(mut self, bytes: usize) -> Command {
        self.output_limit = bytes;
        self
    }

    /// Gives the command the network, as set-up has it.
    pub fn with_network(mut self) -> Command {
        self.needs_network = true;
        self
    }

    /// Hides from the command which terminal, coding agent or CI service pleach was started in.
    pub fn ignoring_users_shell(mut self) -> Command {
        self.ignores_users_shell = true;
        self
    }

    pub(super) fn withholds(&self, variable: &OsStr) -> bool {
        let name = variable.to_string_lossy();
        self.withheld.iter().any(|prefix| name.starts_with(prefix))
    }
}

/// A command with its folder and its whole environment settled, so that any process can start it.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub(super) program: OsString,
    pub(super) args: Vec<OsString>,
    pub(super) dir: OsString,
    pub(super) env: Vec<(OsString, OsString)>,
}

impl Launch {
    pub fn command(&self, [stdin, stdout, stderr]: [OwnedFd; 3]) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args).current_dir(&self.dir);
        // Apply only the differences from this process's environment. If it were cleared, or PATH
        // were set, the standard library would use `fork`, which is slower than `posix_spawn`.
        let mut inherited: HashMap<OsString, OsString> = std::env::vars_os().collect();
        for (name, value) in &self.env {
            if inherited.remove(name).as_ref() != Some(value) {
                command.env(name, value);
            }
        }
        for unwanted in inherited.keys() {
            command.env_remove(unwanted);
        }
        command.process_group(0).stdin(stdin).stdout(stdout).stderr(stderr);
        command
    }
}
