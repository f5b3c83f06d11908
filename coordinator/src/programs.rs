//! Finding installed programs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The program that a shell would run for this name or absolute path.
pub(crate) fn find(name: &str) -> Option<PathBuf> {
    let is_runnable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(Path::new(name))).find(is_runnable)
}

/// Finds the program that a slot would run by this name. A slot's `PATH` has no folder in the
/// user's checkout or virtual environment.
pub(crate) fn find_for_slot(repo: &pleach_git::Repo, name: &str) -> Option<PathBuf> {
    let venv = std::env::var_os("VIRTUAL_ENV").map(PathBuf::from);
    for folder in std::env::split_paths(&std::env::var_os("PATH")?) {
        let is_excluded = folder.is_relative()
            || venv.as_ref().is_some_and(|venv| folder.starts_with(venv))
            || repo.checkout().is_some_and(|checkout| folder.starts_with(checkout));
        let program = folder.join(name);
        if !is_excluded && program.is_file() {
            return Some(program);
        }
    }
    None
}
