//! The files that tools make, and that are never committed unless an agent adds them by force.

use std::path::Path;

use crate::records::Record;
use crate::setup::SetupRecord;

/// Build output, which a slot keeps from task to task.
const BUILD_OUTPUT: [&str; 11] = [
    ".gradle/",
    ".pleach-build/",
    "__pycache__/",
    "*.pyc",
    "*.o",
    "*.egg-info/",
    ".mypy_cache/",
    ".pytest_cache/",
    ".ruff_cache/",
    ".venv/",
    "node_modules/",
];

/// What tools leave behind for their own use.
const LITTER: [&str; 12] = [
    ".coverage",
    ".coverage.*",
    ".nyc_output/",
    ".eslintcache",
    ".hypothesis/",
    ".DS_Store",
    ".*.sw[op]",
    "nohup.out",
    "npm-debug.log*",
    "yarn-error.log",
    ".aider.*.history*",
    "**/.claude/settings.local.json",
];

/// Gitignore patterns for the files that are not work, even where the project forgot to ignore them.
pub(crate) fn tool_output() -> Vec<String> {
    BUILD_OUTPUT.iter().chain(&LITTER).map(|pattern| (*pattern).to_owned()).collect()
}

/// Gitignore patterns for the files that a save of this slot leaves out.
pub(crate) fn never_committed(slot_dir: &Path) -> Vec<String> {
    let mut patterns = tool_output();
    // Release 0.1.0 kept no list of set-up's files, only of their folders.
    if let Some(setup) = SetupRecord::read(slot_dir)
        && !setup.lists_its_files
    {
        patterns.extend(setup.patterns());
    }
    patterns
}

/// Gitignore patterns for the untracked files that an agent's slot keeps between jobs.
pub(crate) fn worth_keeping(slot_dir: &Path) -> Vec<String> {
    let mut patterns = Vec::from(BUILD_OUTPUT.map(str::to_owned));
    if pleach_git::is_generated_folder(&slot_dir.join("tree/target")) {
        patterns.push("/target/".to_owned());
    }
    if let Some(setup) = SetupRecord::read(slot_dir) {
        patterns.extend(setup.patterns());
    }
    patterns
}
