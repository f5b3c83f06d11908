//! Finds a project's test and set-up commands from its files.
//!
//! A test command names every test and goes on past a failure, so that one run shows all results.
//! A set-up command fetches all that the tests need, since they may have no network. It needs
//! none itself if there is nothing to fetch, and it works after a manifest was edited.

mod node;
mod python;

use std::path::PathBuf;

use pleach_git::{Oid, Repo};

use crate::Result;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Commands {
    pub test: Option<String>,
    pub setup: Option<String>,
}

/// `given_test` is the test command that will be used in place of the one found here.
pub(crate) fn commands(repo: &Repo, commit: &Oid, given_test: Option<&str>) -> Result<Commands> {
    let project = Project { repo, commit, files: repo.files(commit)? };
    let with_manifest =
        rust(&project).or_else(|| node::commands(&project)).or_else(|| go(&project));
    Ok(with_manifest.unwrap_or_else(|| {
        let python = python::commands(&project, given_test).unwrap_or_default();
        let make = make(&project).filter(|_| !python::has_manifest(&project));
        Commands { test: make.or(python.test), setup: python.setup }
    }))
}

struct Project<'a> {
    repo: &'a Repo,
    commit: &'a Oid,
    files: Vec<String>,
}

impl Project<'_> {
    fn has(&self, path: &str) -> bool {
        self.files.iter().any(|file| file == path)
    }

    /// Empty if there is no such file.
    fn read(&self, path: &str) -> String {
        let content = self.repo.read_file(self.commit, path).ok().flatten().unwrap_or_default();
        String::from_utf8_lossy(&content).trim_start_matches('\u{feff}').to_owned()
    }

    /// The program that a slot would run by this name: never one of the user's virtual environment.
    fn program(&self, name: &str) -> Option<PathBuf> {
        let venv = std::env::var_os("VIRTUAL_ENV").map(PathBuf::from);
        let foreign: Vec<_> = venv.as_deref().into_iter().chain(self.repo.checkout()).collect();
        std::env::split_paths(&std::env::var_os("PATH")?)
            .filter(|folder| folder.is_absolute())
            .filter(|folder| !foreign.iter().any(|foreign| folder.starts_with(foreign)))
            .map(|folder| folder.join(name))
            .find(|program| program.is_file())
    }

    /// Without the tool, the tests are run some other way, which a failing set-up would block.
    fn fetching_with(&self, tool: &str, arguments: &str, test: &str) -> Commands {
        let setup = self.program(tool).map(|_| format!("{tool} {arguments}"));
        Commands { test: Some(test.to_owned()), setup }
    }
}

fn rust(project: &Project) -> Option<Commands> {
    let test = "cargo test --workspace --no-fail-fast";
    project.has("Cargo.toml").then(|| project.fetching_with("cargo", "fetch", test))
}

fn go(project: &Project) -> Option<Commands> {
    project.has("go.mod").then(|| project.fetching_with("go", "mod download", "go test -v ./..."))
}

/// Make reads the first of these files that exists.
fn make(project: &Project) -> Option<String> {
    let file =
        ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| project.has(name))?;
    let text = project.read(file);
    let rules = text.lines().filter(|line| !line.starts_with(['\t', '#']));
    let targets: Vec<_> = rules
        .filter_map(|line| line.split_once(':'))
        .filter(|(names, rest)| !names.contains('=') && !rest.starts_with('='))
        .flat_map(|(names, _)| names.split(' '))
        .collect();
    let target = ["test", "check"].into_iter().find(|name| targets.contains(name))?;
    Some(format!("make -k {target}"))
}
