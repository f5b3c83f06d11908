//! Chooses the hooks that may run, and prepares the user's own hooks to run in a sandbox.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pleach_text::shell;
use pleach_worker::protocol::Hook;

use super::Sources;
use super::claude::ClaudeSettings;
use crate::text::counted;

const SCRIPT_EXTENSIONS: &[&str] = &["bash", "cjs", "js", "mjs", "py", "rb", "sh", "ts"];

/// The hooks that may run, in the order of their files.
pub(super) fn select(
    sources: &Sources,
    settings: &[ClaudeSettings],
    notes: &mut Vec<String>,
) -> Vec<Hook> {
    let mut hooks: Vec<Hook> = Vec::new();
    for hook in settings.iter().flat_map(|file| &file.hooks) {
        if is_disabled(hook, settings) {
            continue;
        }
        // A hook that two files define runs once, as the later file's.
        hooks.retain(|earlier| !is_same_hook(earlier, hook));
        hooks.push(hook.clone());
    }
    let from_repository = hooks.iter().filter(|hook| !hook.is_users).count();
    if from_repository > 0 && !sources.is_trusted && !sources.is_confined {
        hooks.retain(|hook| hook.is_users);
        notes.push(format!(
            "Left out the repository's {}, since there is no sandbox. `--trust` allows it.",
            counted(from_repository, "hook")
        ));
    }
    hooks
}

/// The user's settings can disable every hook, but a repository's can disable only its own.
fn is_disabled(hook: &Hook, settings: &[ClaudeSettings]) -> bool {
    settings.iter().any(|file| file.disables_hooks && (file.is_users || !hook.is_users))
}

/// Whether two hooks differ at most in whose settings define them.
fn is_same_hook(a: &Hook, b: &Hook) -> bool {
    *a == Hook { is_users: a.is_users, ..b.clone() }
}

/// The scripts in the home folder that a command names, which the sandbox must let it read. Any
/// other file that the command names stays hidden.
pub(super) fn scripts_in_home(command: &str, home: &Path) -> Vec<PathBuf> {
    let hooks_folder = home.join(".claude/hooks");
    let mut readable = Vec::new();
    for word in possible_paths(command) {
        let path = match word.split_once('/') {
            Some(("~" | "$HOME" | "${HOME}", rest)) => home.join(rest),
            _ => PathBuf::from(word),
        };
        if !path.starts_with(home) || !is_script(&path) {
            continue;
        }
        // Scripts in the usual folder often load their neighbours, so let in that whole folder.
        readable.push(if path.starts_with(&hooks_folder) { hooks_folder.clone() } else { path });
    }
    readable
}

/// The words of a command, and the words of any script among them, as in `sh -c "~/check.sh fast"`.
fn possible_paths(command: &str) -> Vec<String> {
    let mut words = Vec::new();
    for word in shell::commands(command).concat() {
        let inner_words = shell::commands(&word).concat();
        if !inner_words.contains(&word) {
            words.push(word);
        }
        words.extend(inner_words);
    }
    words
}

fn is_script(path: &Path) -> bool {
    let Ok(metadata) = path.metadata() else { return false };
    let is_executable = metadata.permissions().mode() & 0o111 != 0;
    let has_extension =
        SCRIPT_EXTENSIONS.iter().any(|name| path.extension() == Some(name.as_ref()));
    metadata.is_file() && (is_executable || has_extension)
}

/// Rewrites `~/` and `$HOME` in a command so that they lead to the user's scripts. The sandbox has a
/// home folder of its own, which the programs that the command starts still see as `HOME`.
pub(super) fn with_real_home(command: &str, home: &Path) -> String {
    // The leading space lets " ~/" match at the start of the command too.
    let original = format!(" {command}");
    let rewritten = original
        .replace("$HOME/", "$real_home/")
        .replace("$HOME\"", "$real_home\"")
        .replace("${HOME}", "${real_home}")
        .replace(" ~/", " \"$real_home\"/");
    if rewritten == original {
        return command.to_owned();
    }
    format!("real_home={};{rewritten}", shell::quote(&home.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_found_however_the_command_names_it() {
        let home = tempfile::tempdir().unwrap();
        for (command, script) in [
            ("true;~/a.sh|cat", "a.sh"),
            ("sh ${HOME}/a.sh", "a.sh"),
            ("sh -c \"$HOME/a.sh fast\"", "a.sh"),
            ("sh \"$HOME/my check.sh\"", "my check.sh"),
        ] {
            let script = home.path().join(script);
            std::fs::write(&script, "").unwrap();
            assert_eq!(scripts_in_home(command, home.path()), [script], "{command}");
        }
    }
}
