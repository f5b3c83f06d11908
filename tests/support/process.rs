//! Running processes, and waiting on what they do.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// Turns a hang into a failure. No test depends on being quicker than this.
const PATIENCE: Duration = Duration::from_secs(100);

pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Ended {
        assert_eq!(self.code, code, "{self}");
        assert!(!self.stderr.contains("panicked"), "{self}");
        self
    }

    /// Stdout and stderr hold all of these, however their lines were wrapped.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Ended {
        let text = format!("{} {}", self.stdout, self.stderr)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{self}"));
        self
    }
}

impl From<Output> for Ended {
    fn from(output: Output) -> Ended {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ended {
            code: code(output.status),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit code {}\n--- stderr\n{}--- stdout\n{}", self.code, self.stderr, self.stdout)
    }
}

fn code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| -status.signal().unwrap())
}

/// A process that is still running. It is killed if the test ends first.
pub struct Live {
    child: Child,
    stdout: Option<JoinHandle<String>>,
    lines: Receiver<String>,
    stderr: String,
}

impl Live {
    pub fn start(command: &mut Command) -> Live {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stderr)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let stdout = thread::spawn(move || {
            let mut text = String::new();
            stdout.read_to_string(&mut text).unwrap();
            text
        });
        Live { child, stdout: Some(stdout), lines, stderr: String::new() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits until `text` has appeared on stderr.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_for_count(text, 1);
    }

    /// Waits until `text` has appeared on stderr, or the process has ended.
    #[track_caller]
    pub fn wait_for_or_end(&mut self, text: &str) {
        while !self.stderr.contains(text) && self.read_line() {}
    }

    #[track_caller]
    pub fn wait_for_count(&mut self, text: &str, count: usize) {
        let mut seen = self.stderr.matches(text).count();
        while seen < count {
            let new = self.stderr.len();
            assert!(self.read_line(), "it ended without saying {text:?}:\n{}", self.stderr);
            seen += self.stderr[new..].matches(text).count();
        }
    }

    #[track_caller]
    pub fn wait_for_more_lines(&mut self, count: usize) {
        self.wait_for_count("\n", self.stderr.lines().count() + count);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Kills the process alone, and waits only for that.
    pub fn kill(self) {}

    #[track_caller]
    pub fn finish(mut self) -> Ended {
        while self.read_line() {}
        let code = code(self.child.wait().unwrap());
        Ended {
            code,
            stdout: self.stdout.take().unwrap().join().unwrap(),
            stderr: std::mem::take(&mut self.stderr),
        }
    }

    #[track_caller]
    fn read_line(&mut self) -> bool {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => self.stderr += &format!("{line}\n"),
            Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => panic!("it hangs after:\n{}", self.stderr),
        }
        true
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// A named pipe at which a script stops, with `cat $OUTSIDE/NAME`, until the test lets it go on.
pub struct Latch(PathBuf);

impl Latch {
    pub fn new(path: PathBuf) -> Latch {
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        Latch(path)
    }

    /// Waits until a script has stopped here. It goes on when the result is dropped.
    #[track_caller]
    pub fn reached(&self) -> File {
        let (path, (sender, opened)) = (self.0.clone(), mpsc::channel());
        thread::spawn(move || sender.send(File::options().write(true).open(path).unwrap()));
        opened.recv_timeout(PATIENCE).expect("no script reached the latch")
    }

    /// As `reached`, but any later script passes straight through.
    #[track_caller]
    pub fn reached_once(&self) -> File {
        let held = self.reached();
        let empty = self.0.with_extension("open");
        File::create(&empty).unwrap();
        std::fs::rename(empty, &self.0).unwrap();
        held
    }
}
