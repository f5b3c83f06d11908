//! Which hooks may run, and what the user's own need in order to run in a sandbox.

use std::path::{Path, PathBuf};

use pleach_worker::protocol::Hook;

use super::Sources;
use super::claude::{Settings, quote};
use super::files::is_script;
use crate::text::counted;

pub(super) fn select(
    sources: &Sources,
    settings: &[Settings],
    notes: &mut Vec<String>,
) -> Vec<Hook> {
    // A repository can turn off its own hooks, but not the user's.
    let is_off = |hook: &Hook| {
        settings.iter().any(|file| file.disables_hooks && (file.is_users || !hook.is_users))
    };
    let mut hooks: Vec<Hook> = Vec::new();
    for hook in settings.iter().flat_map(|file| &file.hooks).filter(|hook| !is_off(hook)) {
        // One that two files give runs once.
        hooks.retain(|earlier| *earlier != Hook { is_users: earlier.is_users, ..hook.clone() });
        hooks.push(hook.clone());
    }
    let foreign = hooks.iter().filter(|hook| !hook.is_users).count();
    if foreign > 0 && !sources.is_trusted && !sources.is_confined {
        hooks.retain(|hook| hook.is_users);
        notes.push(format!(
            "Left out the repository's {}, since there is no sandbox. `--trust` allows it.",
            counted(foreign, "hook")
        ));
    }
    hooks
}

/// The scripts in the home folder that a command names. Other files that it names stay hidden.
pub(super) fn scripts(command: &str, home: &Path) -> Vec<PathBuf> {
    let command = command.replace(['"', '\''], "");
    let words = command.split([' ', '\n', ';', '|', '&']);
    let paths = words.map(|word| match word.split_once('/') {
        Some(("~" | "$HOME" | "${HOME}", rest)) => home.join(rest),
        _ => PathBuf::from(word),
    });
    let scripts = paths.filter(|path| path.starts_with(home) && is_script(path));
    // Scripts in the usual folder often load their neighbours.
    let usual = home.join(".claude/hooks");
    scripts.map(|script| if script.starts_with(&usual) { usual.clone() } else { script }).collect()
}

/// A sandbox has a home folder of its own. Programs keep that one, but the command's own `~/` and
/// `$HOME` must lead to the user's scripts.
pub(super) fn with_real_home(command: &str, home: &Path) -> String {
    let spaced = format!(" {command}");
    let changed = spaced
        .replace("$HOME/", "$real_home/")
        .replace("$HOME\"", "$real_home\"")
        .replace("${HOME}", "${real_home}")
        .replace(" ~/", " \"$real_home\"/");
    if changed == spaced {
        return command.to_owned();
    }
    format!("real_home={};{changed}", quote(&home.to_string_lossy()))
}
