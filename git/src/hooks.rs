//! Finding the user's commit hooks. Running them is the caller's job, in a sandbox.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::command::HOOKED_EVENTS;
use crate::{Error, Repo, Result};

/// The first git that reads hooks from its config, and the only one that can't turn them off by event.
const CONFIGURED_HOOKS: (u32, u32) = (2, 54);

/// The hooks that can refuse or change a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hook {
    PreCommit,
    PrepareCommitMsg,
    CommitMsg,
}

impl Hook {
    pub fn name(self) -> &'static str {
        match self {
            Hook::PreCommit => "pre-commit",
            Hook::PrepareCommitMsg => "prepare-commit-msg",
            Hook::CommitMsg => "commit-msg",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HookProgram {
    File(PathBuf),
    /// A line for the shell, from `hook.NAME.command`, in which `$0` stands for `script`.
    Command {
        line: String,
        script: Option<PathBuf>,
    },
}

impl HookProgram {
    /// A slot has a home of its own, so a script in the user's must be found beforehand.
    fn command(line: &str) -> HookProgram {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        let script = in_home(Path::new(word)).filter(|path| is_program(path));
        let line = if script.is_some() { format!(r#""$0" {rest}"#) } else { line.to_owned() };
        HookProgram::Command { line, script }
    }

    /// The file that it runs, where that is known.
    pub fn file(&self) -> Option<&Path> {
        match self {
            HookProgram::File(path) => Some(path),
            HookProgram::Command { script, .. } => script.as_deref(),
        }
    }
}

/// The file in the user's home folder that a word for the shell names.
fn in_home(word: &Path) -> Option<PathBuf> {
    let home = std::env::home_dir()?;
    let starts = [Path::new("~"), Path::new("$HOME"), &home];
    Some(home.join(starts.iter().find_map(|start| word.strip_prefix(start).ok())?))
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 > 0)
}

/// Where a repository's hooks come from.
pub(crate) struct Sources {
    folder: PathBuf,
    configured: Vec<Configured>,
}

struct Configured {
    name: String,
    event: String,
    command: String,
}

impl Repo {
    /// What `git commit` would run in the user's checkout, in its order.
    pub fn commit_hooks(&self) -> Result<Vec<(Hook, HookProgram)>> {
        let Sources { folder, configured } = self.hook_sources()?;
        let programs = |hook: Hook| {
            let commands = configured.iter().filter(move |entry| entry.event == hook.name());
            let commands = commands.map(|entry| HookProgram::command(&entry.command));
            let file = Some(folder.join(hook.name())).filter(|path| is_program(path));
            commands.chain(file.map(HookProgram::File)).map(move |program| (hook, program))
        };
        let hooks = [Hook::PreCommit, Hook::PrepareCommitMsg, Hook::CommitMsg];
        Ok(hooks.into_iter().flat_map(programs).collect())
    }

    /// Fails if pleach's own calls would run a hook, unconfined, among an agent's files.
    pub(crate) fn require_hooks_off(&self) -> Result<()> {
        if self.version()? != CONFIGURED_HOOKS {
            return Ok(());
        }
        let mut hooks = self.hook_sources()?.configured.iter();
        let stubborn = hooks.find(|hook| HOOKED_EVENTS.contains(&hook.event.as_str()));
        stubborn.map_or(Ok(()), |hook| Err(Error::HookStaysOn(hook.name.clone())))
    }

    fn hook_sources(&self) -> Result<&Sources> {
        if let Some(sources) = self.hook_sources.get() {
            return Ok(sources);
        }
        let (folder, configured) = (self.find_hooks_folder()?, self.configured_hooks()?);
        Ok(self.hook_sources.get_or_init(|| Sources { folder, configured }))
    }

    /// `git hook list` would be blinded by pleach's own flags, and names no commands.
    fn configured_hooks(&self) -> Result<Vec<Configured>> {
        if self.version()? < CONFIGURED_HOOKS {
            return Ok(Vec::new());
        }
        let settings = self.git_in_checkout().users_settings(r"^hook\.")?;
        let last = |subject: &str, field: &str| {
            let key = format!("hook.{subject}.{field}");
            settings.iter().rfind(|(name, _)| *name == key).map(|(_, value)| value.as_str())
        };
        let is_off = |subject: &str| {
            last(subject, "enabled").is_some_and(|value| {
                ["", "0", "false", "no", "off"].contains(&value.to_lowercase().as_str())
            })
        };
        let mut hooks: Vec<Configured> = Vec::new();
        for (key, event) in &settings {
            let name = key.strip_prefix("hook.").and_then(|key| key.strip_suffix(".event"));
            let Some(name) = name else { continue };
            // An empty event clears the hook's earlier ones.
            hooks.retain(|hook| hook.name != name || !(event.is_empty() || hook.event == *event));
            let is_event_off = self.version()? > CONFIGURED_HOOKS && is_off(event);
            if let Some(command) = last(name, "command").filter(|_| !is_off(name) && !is_event_off)
            {
                let (name, event, command) = (name.into(), event.clone(), command.into());
                hooks.push(Configured { name, event, command });
            }
        }
        Ok(hooks)
    }

    fn find_hooks_folder(&self) -> Result<PathBuf> {
        let ask = ["config", "-z", "--show-scope", "--type=path", "--get-all", "core.hooksPath"];
        let answer = self.git_in_checkout().args(ask).output(1)?.stdout;
        let fields: Vec<&[u8]> = answer.split(|&byte| byte == 0).collect();
        // The scope `command` is that of pleach's own flags.
        Ok(match fields.as_chunks().0.iter().rfind(|[scope, _]| *scope != b"command") {
            Some([_, []]) => "/dev/null".into(),
            Some([_, path]) => {
                self.checkout().unwrap_or(self.common_dir()).join(OsStr::from_bytes(path))
            }
            None => self.common_dir().join("hooks"),
        })
    }
}
