//! The `bash` tool: a fresh shell for each command, in the folder where the last one ended.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pleach_prompts::agent::Note;

use super::{Answer, Effect, Files};
use crate::protocol::Exit;
use crate::runner::{Capture, Command, Runner};

const DEFAULT_SECONDS: u64 = 600;
const MAX_SECONDS: u64 = 3600;

/// Runs `$1` in bash where there is one.
const LAUNCH: &str = r#"command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1""#;
/// Goes before each command, to leave its last working folder in `FOLDER_FILE`.
const PRELUDE: &str = r#"trap '{ pwd -P >|"$PLEACH_FOLDER_FILE" || :; } 2>/dev/null' EXIT"#;
const FOLDER_FILE: &str = ".working-folder";

pub struct Shell<'a> {
    runner: &'a Runner,
    /// From the root of the tree.
    folder: PathBuf,
    result_bytes: usize,
}

impl Shell<'_> {
    pub fn new(runner: &Runner, result_bytes: usize) -> Shell<'_> {
        Shell { runner, folder: PathBuf::new(), result_bytes }
    }

    pub async fn run(&mut self, script: &str, timeout: Option<u64>, files: &Files) -> Answer {
        let seconds =
            timeout.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS);
        let command = Command::sh(LAUNCH)
            .arg("sh")
            .arg(format!("{PRELUDE}\n{script}"))
            .env("PLEACH_FOLDER_FILE", self.runner.temp_dir().join(FOLDER_FILE))
            .dir(&self.folder);
        let finished = self.runner.run(command, Duration::from_secs(seconds)).await;

        let effect = if finished.exit.is_success() { Effect::Acted } else { Effect::Failed };
        let mut answer = self.shorten(&finished.output, effect, files);
        match finished.exit {
            Exit::Code(0) if answer.text.trim().is_empty() => answer.note(Note::NoOutput),
            Exit::Code(0) => {}
            Exit::TimedOut => answer.note(Note::TimedOut { seconds, most: MAX_SECONDS }),
            exit => answer.note(Note::Failed { how: &exit.to_string() }),
        }
        self.follow_cd(files, &mut answer);
        answer
    }

    fn shorten(&self, output: &str, effect: Effect, files: &Files) -> Answer {
        let mut shown = Capture::new(self.result_bytes);
        shown.push(output.as_bytes());
        let is_cut = shown.is_cut();
        let mut answer = Answer { text: shown.into_text(), effect };
        let path = format!("$TMPDIR/output-{}.txt", fastrand::u32(..));
        if is_cut && files.locate(&path).and_then(|to| files.write(&to, output.as_bytes())).is_ok()
        {
            answer.note(Note::WholeOutput { path: &path });
        }
        answer
    }

    /// Keeps the folder in which the command ended, as long as it exists and is in the tree.
    fn follow_cd(&mut self, files: &Files, answer: &mut Answer) {
        let reported =
            files.locate(&format!("$TMPDIR/{FOLDER_FILE}")).and_then(|place| files.take(&place));
        let folder = match reported {
            Ok(text) if text.content.is_empty() => None,
            Ok(text) => files.path_from_root(Path::new(text.content.trim_end_matches('\n'))),
            Err(_) => Some(self.folder.clone()),
        };
        let folder = folder.filter(|folder| self.runner.tree().join(folder).is_dir());
        match folder.as_deref().map(Path::to_string_lossy).as_deref() {
            None => answer.note(Note::BackAtRoot),
            Some("") => {}
            Some(path) => answer.note(Note::WorkingFolder { path }),
        }
        self.folder = folder.unwrap_or_default();
    }
}
