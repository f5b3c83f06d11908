//! The lock files that pleach can regenerate.

use pleach_text::shell;

/// Each lock file, its manifest, and a command that adds what the manifests need and upgrades nothing.
const LOCK_FILES: [(&str, &str, &str); 4] = [
    ("Cargo.lock", "Cargo.toml", "cargo update --workspace"),
    (
        "package-lock.json",
        "package.json",
        "npm install --package-lock-only --ignore-scripts --no-audit --no-fund",
    ),
    (
        "pnpm-lock.yaml",
        "package.json",
        "pnpm install --lockfile-only --ignore-scripts --no-frozen-lockfile",
    ),
    ("uv.lock", "pyproject.toml", "uv lock"),
];

pub(crate) struct LockFile {
    /// The name of the manifests that it is made from.
    pub manifest: &'static str,
    /// The command that regenerates it, from the top of the repository.
    pub command: String,
}

pub(crate) fn at(path: &str) -> Option<LockFile> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let (_, manifest, command) = LOCK_FILES.into_iter().find(|(file, ..)| *file == name)?;
    Some(LockFile {
        manifest,
        command: format!("(cd {} && {command})", shell::quote(&format!("./{folder}"))),
    })
}
