//! Refuses a run whose tests would run the code in the user's checkout, and not the code in a slot.
//!
//! A sandbox hides the checkout, and workers redirect the variables that name it. That leaves the
//! paths in the test command itself, and Python's editable installs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pleach_git::{Oid, Repo};
use pleach_text::shell;

use crate::settings::Rule;
use crate::{Problem, Result, disk, programs};

const PRINT_SITE_FOLDERS: &str =
    "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')";

pub(super) fn refuse_tests_of_the_checkout(repo: &Repo, origin: &Oid, rule: &Rule) -> Result<()> {
    let (Some(checkout), Some(test)) = (repo.checkout(), &rule.test) else { return Ok(()) };
    // A repository of dotfiles holds the whole home folder, with all of the user's tools.
    if std::env::home_dir().is_some_and(|home| home.starts_with(checkout)) {
        return Ok(());
    }
    let words = shell::commands(test).concat();
    for word in &words {
        let path = Path::new(word.rsplit('=').next().unwrap_or(word));
        if path.starts_with(checkout) && (path.is_dir() || path.ends_with("Cargo.toml")) {
            return Err(Problem::new(
                format!(
                    "the test command names {}, so it would test your checkout and not a task's work",
                    path.display()
                ),
                "Give the path from the top of the repository, where the command runs.",
            ));
        }
    }
    if !repo.files(origin)?.iter().any(|file| file.ends_with(".py")) {
        return Ok(());
    }
    for python in pythons_of_a_slot(repo, rule, &words) {
        if let Some(install) = editable_install(&python, checkout) {
            return Err(Problem::new(
                format!(
                    "{} imports this project from your checkout, through {}, so the tests would not see a task's work",
                    python.display(),
                    install.display()
                ),
                "Give each worktree an environment of its own. Under [worktree] in pleach.toml, set \
                 setup = \"python3 -m venv .venv && .venv/bin/pip install -e . pytest\".",
            ));
        }
    }
    Ok(())
}

/// The interpreters that the tests may run, other than one that set-up makes.
fn pythons_of_a_slot(repo: &Repo, rule: &Rule, test_words: &[String]) -> Vec<PathBuf> {
    let mut pythons = Vec::new();
    for path in test_words.iter().map(Path::new).filter(|path| path.is_absolute()) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("python") || name == "pytest" {
            pythons.push(path.with_file_name("python3"));
        }
    }
    let makes_environment = |setup: &String| setup.contains(".venv") || setup.contains("uv sync");
    if !rule.setup.as_ref().is_some_and(makes_environment) {
        pythons.extend(programs::find_for_slot(repo, "python3"));
    }
    pythons
}

/// The file among this interpreter's packages that points into the checkout.
fn editable_install(python: &Path, checkout: &Path) -> Option<PathBuf> {
    let mut command = Command::new(python);
    command.args(["-c", PRINT_SITE_FOLDERS]).current_dir("/").stdin(Stdio::null());
    let output = command
        .output()
        .inspect_err(|error| tracing::debug!(%error, "could not ask Python for its packages"))
        .ok()?;
    for folder in pleach_text::from_output(&output.stdout).lines() {
        for file in disk::entries(Path::new(folder)) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let is_link =
                name.ends_with(".pth") || name.ends_with(".egg-link") || name.contains("editable");
            if is_link && let Ok(text) = fs::read_to_string(&file) {
                let mut paths = text.split(['\n', '\r', '\'', '"']).map(Path::new);
                if paths.any(|path| {
                    path.is_absolute()
                        && path.canonicalize().is_ok_and(|real| real.starts_with(checkout))
                }) {
                    return Some(file);
                }
            }
        }
    }
    None
}
