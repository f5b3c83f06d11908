//! The one place where a slot's commands start, and where all that they leave behind ends.

mod capture;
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
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub use capture::Capture;
pub use clock::within;
pub use command::Command;
pub use environment::is_secret;
use family::{Family, Leftovers, Marks};
pub use process::Process;

use crate::protocol::Exit;

/// Starts commands in one worktree. Clones share what there is to end.
#[derive(Clone)]
pub struct Runner(Arc<Slot>);

struct Slot {
    tree: PathBuf,
    temp_dir: PathBuf,
    env: Vec<(String, String)>,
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
    /// `home` is the slot's private folder, whose `tmp` must exist. Every command gets `env`.
    pub fn new(tree: &Path, home: &Path, env: Vec<(String, String)>) -> Runner {
        Runner(Arc::new(Slot {
            tree: tree.to_owned(),
            temp_dir: home.join("tmp"),
            env,
            marks: Marks::of_slot(home),
            commands_started: AtomicU64::new(0),
            leftovers: Arc::default(),
        }))
    }

    pub fn tree(&self) -> &Path {
        &self.0.tree
    }

    pub fn temp_dir(&self) -> &Path {
        &self.0.temp_dir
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
    pub async fn spawn(&self, command: Command) -> io::Result<Process> {
        let slot = &self.0;
        let marks = slot.marks.and_command(slot.commands_started.fetch_add(1, Ordering::Relaxed));
        let mut program = tokio::process::Command::new(&command.program);
        program
            .args(&command.args)
            .current_dir(slot.tree.join(&command.dir))
            .env_clear()
            .envs(environment::for_tree(&slot.tree, std::env::vars_os()))
            .env("TMPDIR", &slot.temp_dir)
            .envs(slot.env.iter().cloned())
            .envs(command.env)
            .envs(marks.variables());
        Process::start(program, command.stdin, marks, Arc::clone(&slot.leftovers))
    }

    /// Ends all that this slot's commands left running, and returns once it is gone.
    pub async fn end_all(&self) {
        if self.0.commands_started.load(Ordering::Relaxed) > 0 {
            self.0.leftovers.end(self.0.marks.clone()).await;
        }
    }
}

/// Ends what a killed worker of this slot left running. Blocks, and finds nothing outside Linux.
pub fn end_strays(home: &Path) {
    Family { groups: Vec::new(), marks: Marks::of_slot(home) }.end();
}
