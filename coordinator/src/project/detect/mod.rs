//! Detects a project's test and set-up commands from its files.
//!
//! A test command prints the name of every test and continues after a failure, so that one run
//! shows all results. A set-up command downloads all that the tests need, since they may have no
//! network. It must work offline if there is nothing to download, and after a manifest was edited.

mod node;
mod python;

use std::path::PathBuf;

use pleach_git::{Oid, Repo};

use crate::{Result, programs};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Commands {
    pub test: Option<String>,
    pub setup: Option<String>,
}

/// Detects the commands for the files in `commit`. `given_test` is the user's own test command, if
/// any: it will be used in place of the detected one, and may need another set-up.
pub(crate) fn commands(repo: &Repo, commit: &Oid, given_test: Option<&str>) -> Result<Commands> {
    let project = Project { repo, commit, files: repo.files(commit)? };
    if project.has("Cargo.toml") {
        return Ok(project.commands_with(
            "cargo",
            "fetch",
            "cargo test --workspace --no-fail-fast",
        ));
    }
    if let Some(commands) = node::commands(&project) {
        return Ok(commands);
    }
    if project.has("go.mod") {
        return Ok(project.commands_with("go", "mod download", "go test -v ./..."));
    }
    let mut commands = python::commands(&project, given_test).unwrap_or_default();
    // A Makefile's test target outranks loose Python test files, but not a Python manifest.
    if !python::has_manifest(&project)
        && let Some(test) = make_test_command(&project)
    {
        commands.test = Some(test);
    }
    Ok(commands)
}

/// Whether a set-up command that [`commands`] chose depends on nothing in `commit` but its manifests.
pub(crate) fn reads_only_manifests(repo: &Repo, commit: &Oid, setup: &str) -> Result<bool> {
    match setup.split(' ').next() {
        Some("cargo" | "go") => Ok(true),
        Some("python3" | "uv") => Ok(!python::has_build_step(repo, commit)?),
        // Node's installers run scripts, which can generate code from any file.
        _ => Ok(false),
    }
}

/// The files of one commit.
struct Project<'a> {
    repo: &'a Repo,
    commit: &'a Oid,
    files: Vec<String>,
}

impl Project<'_> {
    fn has(&self, path: &str) -> bool {
        self.files.iter().any(|file| file == path)
    }

    /// A file's text, which is empty if there is no such file.
    fn read(&self, path: &str) -> String {
        match self.repo.load_file(self.commit, path) {
            Ok(Some(bytes)) => pleach_text::from_output(&bytes).replace('\u{feff}', ""),
            Ok(None) => String::new(),
            Err(error) => {
                tracing::warn!(path, %error, "could not read a file to detect the project's commands");
                String::new()
            }
        }
    }

    fn find_program(&self, name: &str) -> Option<PathBuf> {
        programs::find_for_slot(self.repo, name)
    }

    /// Pairs a test command with the set-up `tool setup_arguments`. If the tool is not installed,
    /// there is no set-up: the user runs the tests some other way, which a failing set-up would block.
    fn commands_with(&self, tool: &str, setup_arguments: &str, test: &str) -> Commands {
        let is_installed = self.find_program(tool).is_some();
        let setup = if is_installed { Some(format!("{tool} {setup_arguments}")) } else { None };
        Commands { test: Some(test.to_owned()), setup }
    }
}

/// The command for the Makefile's `test` or `check` target, if it has one.
fn make_test_command(project: &Project) -> Option<String> {
    // Make reads the first of these files that exists.
    let file =
        ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| project.has(name))?;
    let makefile = project.read(file);
    let targets = make_targets(&makefile);
    let target = ["test", "check"].into_iter().find(|name| targets.contains(name))?;
    Some(format!("make -k {target}"))
}

fn make_targets(makefile: &str) -> Vec<&str> {
    let mut targets = Vec::new();
    for line in makefile.lines() {
        let Some((names, rest)) = line.split_once(':') else { continue };
        let is_recipe_or_comment = line.starts_with(['\t', '#']);
        let is_assignment = names.contains('=') || rest.starts_with('=');
        if !is_recipe_or_comment && !is_assignment {
            targets.extend(names.split(' '));
        }
    }
    targets
}
