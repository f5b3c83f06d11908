//! Detects a project's test and set-up commands from its files.
//!
//! A test command prints the name of every test and continues after a failure, so that one run
//! shows all results. A set-up command downloads all that the tests need, since they may have no
//! network. It must work offline if there is nothing to download, and after a manifest was edited.

mod folder;
mod make;
mod node;
mod python;
mod stacks;
mod suites;

use pleach_git::{Oid, Repo};
use pleach_text::shell;

pub(crate) use stacks::Stack;

use self::folder::Project;
use self::suites::Suite;
use crate::Result;
use crate::text::some_of;

/// A test command that runs several suites starts with this.
const SEVERAL_SUITES: &str = "failed=0; ";
const MAX_PASSED_OVER_NAMED: usize = 6;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Detected {
    pub test: Option<String>,
    pub setup: Option<String>,
    /// A glob for the results files that the test command writes.
    pub results: Option<String>,
    /// Says which manifests the test command does not use, and why.
    pub passed_over: Option<String>,
}

/// One suite's commands, which run in its own folder.
#[derive(Debug, PartialEq)]
struct Commands {
    /// The program that must be installed.
    program: &'static str,
    setup: Option<String>,
    test: String,
    /// A command of the project's that `test` stands in for, and why.
    replaces: Option<&'static str>,
}

impl Commands {
    fn new(program: &'static str, setup: &str, test: &str) -> Commands {
        Commands { program, setup: Some(setup.to_owned()), test: test.to_owned(), replaces: None }
    }
}

/// Detects the commands for the files in `commit`. `given_test` is the user's own test command, if
/// any: it will be used in place of the detected one, and may need another set-up.
pub(crate) fn commands(repo: &Repo, commit: &Oid, given_test: Option<&str>) -> Result<Detected> {
    let files = repo.files(commit)?;
    let top = Project { repo, commit, prefix: String::new(), files, given_test };
    let (suites, passed_over) = suites::find(&top);

    let mut tests = Vec::new();
    let mut setups = Vec::new();
    let mut globs = Vec::new();
    for (index, suite) in suites.iter().enumerate() {
        let Suite { prefix, stack, commands } = suite;
        tests.push(in_folder(prefix, &commands.test));
        if given_test.is_some_and(|test| !suite.is_needed_by(test, index == 0)) {
            continue;
        }
        // Without its program there is no set-up: the user runs the tests some other way, which a
        // failing set-up would block.
        if let Some(setup) = &commands.setup
            && top.find_program(commands.program).is_some()
        {
            setups.push(in_folder(prefix, setup));
        }
        if let Some(glob) = stack.and_then(|stack| stack.results) {
            globs.push(format!("{prefix}{glob}"));
        }
    }
    let passed_over = match given_test {
        None if !passed_over.is_empty() => Some(format!(
            "the test command passes over {}",
            some_of(&passed_over, MAX_PASSED_OVER_NAMED)
        )),
        _ => None,
    };
    Ok(Detected {
        test: run_all(&tests),
        setup: join(&setups, || format!("({})", setups.join(") && ("))),
        results: join(&globs, || format!("{{{}}}", globs.join(","))),
        passed_over,
    })
}

/// Whether a test command that [`commands`] chose runs more than one suite.
pub(crate) fn runs_several_suites(test: &str) -> bool {
    test.contains(SEVERAL_SUITES)
}

/// Whether a set-up command that [`commands`] chose depends on nothing in `commit` but its manifests.
pub(crate) fn reads_only_manifests(repo: &Repo, commit: &Oid, setup: &str) -> Result<bool> {
    match setup.split(' ').next() {
        Some("cargo" | "go") => Ok(true),
        Some("python3" | "uv") => Ok(!python::has_build_step(repo, commit)?),
        // Other installers run scripts, which can generate code from any file.
        _ => Ok(false),
    }
}

/// A command that runs each of the tests, and fails at its end if any of them did.
fn run_all(tests: &[String]) -> Option<String> {
    join(tests, || {
        format!("{SEVERAL_SUITES}({}) || failed=1; exit $failed", tests.join(") || failed=1; ("))
    })
}

/// One part stands for itself, and `several` puts more than one together.
fn join(parts: &[String], several: impl Fn() -> String) -> Option<String> {
    match parts {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(several()),
    }
}

fn in_folder(prefix: &str, command: &str) -> String {
    match prefix.strip_suffix('/') {
        Some(folder) if command.contains("||") => {
            format!("cd {} && ({command})", shell::quote(folder))
        }
        Some(folder) => format!("cd {} && {command}", shell::quote(folder)),
        None => command.to_owned(),
    }
}
