//! Finds a project's test and set-up commands from its files.

use pleach_git::{Oid, Repo};

use crate::Result;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Commands {
    pub test: Option<String>,
    pub setup: Option<String>,
}

/// The commands go on past the first failure, so that one run shows every test's result.
pub(super) fn commands(repo: &Repo, commit: &Oid) -> Result<Commands> {
    let read = |path: &str| {
        let content = repo.read_file(commit, path).ok().flatten()?;
        Some(String::from_utf8_lossy(&content).into_owned())
    };
    let has = |path: &str| read(path).is_some();
    let (test, setup) = if has("Cargo.toml") {
        ("cargo test --workspace --no-fail-fast", None)
    } else if read("package.json").is_some_and(|manifest| has_test_script(&manifest)) {
        match (has("pnpm-lock.yaml"), has("yarn.lock"), has("package-lock.json")) {
            (true, ..) => ("pnpm test", Some("pnpm install")),
            (_, true, _) => ("yarn test", Some("yarn install")),
            (.., true) => ("npm test", Some("npm ci")),
            _ => ("npm test", Some("npm install --no-package-lock")),
        }
    } else if has("go.mod") {
        ("go test -v ./...", None)
    } else if ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini"]
        .into_iter()
        .any(has)
    {
        ("python3 -m pytest -v --continue-on-collection-errors", None)
    } else if read("Makefile")
        .is_some_and(|rules| rules.lines().any(|line| line.starts_with("test:")))
    {
        ("make -k test", None)
    } else {
        return Ok(Commands::default());
    };
    Ok(Commands { test: Some(test.to_owned()), setup: setup.map(str::to_owned) })
}

/// `npm init` writes a script that only fails.
fn has_test_script(manifest: &str) -> bool {
    let manifest: serde_json::Value =
        serde_json::from_str(manifest.trim_start_matches('\u{feff}')).unwrap_or_default();
    manifest["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified"))
}
