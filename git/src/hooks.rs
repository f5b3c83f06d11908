//! Finds the user's commit hooks. The caller runs them, in a sandbox.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::command::TRIGGERED_HOOK_EVENTS;
use crate::config::{COMMAND_LINE_SCOPE, Setting, user_settings};
use crate::{Error, Repo, Result};

/// The first git that reads hooks from its config. Only later versions can turn them off by event.
const CONFIGURED_HOOKS_VERSION: (u32, u32) = (2, 54);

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

/// What a hook runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HookProgram {
    /// An executable file in the hooks folder.
    File(PathBuf),
    /// A line for the shell, from `hook.NAME.command`, in which `$0` stands for `script`.
    Command { line: String, script: Option<PathBuf> },
}

impl HookProgram {
    /// Makes the program for a configured command. A script in the user's home folder is looked up
    /// now, because `~` and `$HOME` name another folder inside a slot.
    fn from_command(line: &str) -> HookProgram {
        let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
        match resolve_in_home(Path::new(program)) {
            Some(script) if is_executable(&script) => {
                HookProgram::Command { line: format!(r#""$0" {arguments}"#), script: Some(script) }
            }
            _ => HookProgram::Command { line: line.to_owned(), script: None },
        }
    }

    /// The file that the hook runs, if that is known.
    pub fn file(&self) -> Option<&Path> {
        match self {
            HookProgram::File(path) => Some(path),
            HookProgram::Command { script, .. } => script.as_deref(),
        }
    }
}

/// The absolute form of `path`, if it starts with `~`, `$HOME` or the user's home folder.
fn resolve_in_home(path: &Path) -> Option<PathBuf> {
    let home = std::env::home_dir()?;
    for prefix in [Path::new("~"), Path::new("$HOME"), &home] {
        if let Ok(rest) = path.strip_prefix(prefix) {
            return Some(home.join(rest));
        }
    }
    None
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Where a repository's hooks come from.
pub(crate) struct HookSources {
    folder: PathBuf,
    configured: Vec<ConfiguredHook>,
}

/// A hook that is defined in git's config, by `hook.NAME.event` and `hook.NAME.command`.
struct ConfiguredHook {
    name: String,
    event: String,
    command: String,
}

impl Repo {
    /// The hooks that `git commit` would run in the user's checkout, in the same order.
    pub fn commit_hooks(&self) -> Result<Vec<(Hook, HookProgram)>> {
        let sources = self.hook_sources()?;
        let mut programs = Vec::new();
        for hook in [Hook::PreCommit, Hook::PrepareCommitMsg, Hook::CommitMsg] {
            for configured in &sources.configured {
                if configured.event == hook.name() {
                    programs.push((hook, HookProgram::from_command(&configured.command)));
                }
            }
            let file = sources.folder.join(hook.name());
            if is_executable(&file) {
                programs.push((hook, HookProgram::File(file)));
            }
        }
        Ok(programs)
    }

    /// Fails if pleach's own calls would run a hook among an agent's files, outside the sandbox.
    pub(crate) fn require_hooks_off(&self) -> Result<()> {
        if self.version()? != CONFIGURED_HOOKS_VERSION {
            return Ok(());
        }
        for hook in &self.hook_sources()?.configured {
            if TRIGGERED_HOOK_EVENTS.contains(&hook.event.as_str()) {
                return Err(Error::HookStaysOn(hook.name.clone()));
            }
        }
        Ok(())
    }

    fn hook_sources(&self) -> Result<&HookSources> {
        if let Some(sources) = self.hook_sources.get() {
            return Ok(sources);
        }
        let sources =
            HookSources { folder: self.hooks_folder()?, configured: self.configured_hooks()? };
        Ok(self.hook_sources.get_or_init(|| sources))
    }

    /// Reads the enabled hooks from git's config. `git hook list` can't be used: it shows no
    /// commands, and pleach's own flags would hide hooks from it.
    fn configured_hooks(&self) -> Result<Vec<ConfiguredHook>> {
        let version = self.version()?;
        if version < CONFIGURED_HOOKS_VERSION {
            return Ok(Vec::new());
        }
        let can_disable_events = version > CONFIGURED_HOOKS_VERSION;
        let settings = user_settings(self.git_in_checkout(), r"^hook\.")?;

        let mut hooks: Vec<ConfiguredHook> = Vec::new();
        for Setting { key, value: event } in &settings {
            let name = key.strip_prefix("hook.").and_then(|key| key.strip_suffix(".event"));
            let Some(name) = name else { continue };
            if event.is_empty() {
                // An empty value clears the hook's earlier events.
                hooks.retain(|hook| hook.name != name);
            } else {
                // An event that is given again moves the hook to the end of the order.
                hooks.retain(|hook| hook.name != name || hook.event != *event);
            }
            if is_disabled(&settings, name) || (can_disable_events && is_disabled(&settings, event))
            {
                continue;
            }
            if let Some(command) = last_value(&settings, &format!("hook.{name}.command")) {
                hooks.push(ConfiguredHook {
                    name: name.to_owned(),
                    event: event.clone(),
                    command: command.to_owned(),
                });
            }
        }
        Ok(hooks)
    }

    /// The folder that the user's `core.hooksPath` names, or else git's default.
    fn hooks_folder(&self) -> Result<PathBuf> {
        let query = ["config", "-z", "--show-scope", "--type=path", "--get-all", "core.hooksPath"];
        let output = self.git_in_checkout().args(query).output_allowing(1)?;
        let fields: Vec<&[u8]> = output.stdout.split(|&byte| byte == 0).collect();
        let (entries, _) = fields.as_chunks();
        let users_entry =
            entries.iter().rfind(|[scope, _]| *scope != COMMAND_LINE_SCOPE.as_bytes());
        let Some([_scope, path]) = users_entry else {
            return Ok(self.common_dir().join("hooks"));
        };
        // An empty path turns the hooks off.
        if path.is_empty() {
            return Ok("/dev/null".into());
        }
        let base = self.checkout().unwrap_or(self.common_dir());
        Ok(base.join(OsStr::from_bytes(path)))
    }
}

/// The value that git uses for a key, which is the last one given.
fn last_value<'a>(settings: &'a [Setting], key: &str) -> Option<&'a str> {
    let setting = settings.iter().rfind(|setting| setting.key == key)?;
    Some(&setting.value)
}

fn is_disabled(settings: &[Setting], hook_or_event: &str) -> bool {
    let Some(value) = last_value(settings, &format!("hook.{hook_or_event}.enabled")) else {
        return false;
    };
    matches!(value.to_lowercase().as_str(), "" | "0" | "false" | "no" | "off")
}
