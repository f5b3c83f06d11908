//! Finds changes to the files that decide how the tests are run: the settings, the files that the
//! user listed, and whatever the test command runs.

use std::slice;

use pleach_git::{Change, ChangeKind, Oid, Repo};
use pleach_prompts::protection::Offence;
use regex::Regex;

use super::command::{self, Reference};
use super::files::{Language, extension, file_name, is_test_file};
use super::make::Makefile;
use super::{ProtectionRules, Violation, npm};
use crate::core::Work;
use crate::project::detect::Stack;
use crate::{Problem, Result};

const SETTINGS_FILE: &str = "pleach.toml";
/// The starts of the paths of CI services' files, and of the settings of tools that commit hooks run.
const CI_FILES: &str = ".buildkite/ .circleci/ .forgejo/workflows/ .gitea/workflows/ .github/actions/ \
    .github/workflows/ .gitlab-ci.yml .travis.yml .woodpecker Jenkinsfile azure-pipelines.yml \
    bitbucket-pipelines.yml \
    .commitlintrc .lintstagedrc .pre-commit-config.yaml commitlint.config. lefthook.yml";
const SCRIPT_EXTENSIONS: &[&str] = &["sh", "bash", "zsh", "ps1", "bat", "cmd"];

/// Whether the test command names a script that exists in this commit.
pub(crate) fn command_runs_existing_script(repo: &Repo, commit: &Oid, test: &str) -> bool {
    for reference in command::references(test) {
        match is_existing_script(repo, commit, &reference) {
            Ok(true) => return true,
            Ok(false) => {}
            Err(error) => {
                tracing::warn!(%commit, %error, "could not read a file that the test command names");
            }
        }
    }
    false
}

/// At most one violation for each changed file.
pub(super) fn find_violations(
    repo: &Repo,
    work: &Work,
    changes: &[Change],
    rules: &ProtectionRules,
) -> Result<Vec<Violation>> {
    let references = command::references(rules.test);
    let of_tests = FileCheck { repo, work, rules, references: &references, is_of_scorers: false };
    let references: Vec<Reference> =
        rules.scorers.iter().flat_map(|scorer| command::references(scorer)).collect();
    let of_scorers = FileCheck { references: &references, is_of_scorers: true, ..of_tests };
    let runs_benchmark = rules.scorers.iter().any(|scorer| scorer.contains("bench"));
    let mut violations = Vec::new();
    for change in changes {
        if let Some(offence) = of_tests.offence(change)? {
            violations.push(Violation::of_protected_file(&change.path, offence));
        } else if of_scorers.changed_reference(change)?.is_some()
            || (runs_benchmark && edits_benchmark_folder(change))
        {
            violations.push(Violation::of_protected_file(&change.path, Offence::Scorer));
        }
    }
    Ok(violations)
}

/// A benchmark's inputs and sources are usually in a folder such as `bench/` or `benchmarks/`.
fn edits_benchmark_folder(change: &Change) -> bool {
    let mut folders = change.path.rsplit('/').skip(1);
    change.kind != ChangeKind::Added
        && folders.any(|name| ["bench", "benches", "benchmark", "benchmarks"].contains(&name))
}

struct FileCheck<'a> {
    repo: &'a Repo,
    work: &'a Work,
    rules: &'a ProtectionRules<'a>,
    /// What the test command runs, or else what the scorers do.
    references: &'a [Reference],
    is_of_scorers: bool,
}

impl<'a> FileCheck<'a> {
    fn offence(&self, change: &Change) -> Result<Option<Offence<'a>>> {
        // Some file systems ignore case, so `PLEACH.toml` could be read as the settings.
        let is_settings = change.path.eq_ignore_ascii_case(SETTINGS_FILE);
        if is_settings || self.rules.protect.iter().any(|pattern| pattern.covers(&change.path)) {
            return Ok(Some(Offence::Protected));
        }
        if change.kind != ChangeKind::Added
            && let Some(offence) = self.changed_runner_file(&change.path)?
        {
            return Ok(Some(offence));
        }
        self.changed_reference(change)
    }

    fn changed_reference(&self, change: &Change) -> Result<Option<Offence<'a>>> {
        for reference in self.references {
            let offence = match reference {
                Reference::Script(path) | Reference::Argument(path) if *path == change.path => {
                    self.changed_script(path, reference)?
                }
                Reference::MakeRule { files, target } if files.contains(&change.path) => {
                    self.weakened_make_rule(files, target.as_deref())?
                }
                Reference::NpmScript { file, name } if *file == change.path => {
                    self.changed_npm_script(file, name)?
                }
                Reference::WorkspaceScript { name }
                    if file_name(&change.path) == command::PACKAGE_JSON =>
                {
                    self.changed_npm_script(&change.path, name)?
                }
                Reference::PythonModule { name, path }
                    if change.kind == ChangeKind::Added
                        && is_part_of_module(&change.path, path) =>
                {
                    self.shadowed_python_module(name, path)?
                }
                _ => None,
            };
            if offence.is_some() {
                return Ok(offence);
            }
        }
        Ok(None)
    }

    /// Checks the user's CI workflows, and the files that tell a stack's runner what to run.
    fn changed_runner_file(&self, path: &String) -> Result<Option<Offence<'a>>> {
        let read = |commit| self.read_first(commit, slice::from_ref(path));
        if CI_FILES.split(' ').any(|start| path.starts_with(start)) {
            let is_planned = self.rules.edits_tests.iter().any(|pattern| pattern.covers(path));
            let is_protected = !is_planned && !read(self.rules.origin)?.is_empty();
            return Ok(is_protected.then_some(Offence::Workflow));
        }
        for stack in Stack::used_by(self.rules.test) {
            if stack.runner_files.contains(&file_name(path)) && !read(self.rules.origin)?.is_empty()
            {
                return Ok(Some(Offence::Script));
            }
            let Some((name, pattern)) = stack.test_definitions else { continue };
            if name != file_name(path) {
                continue;
            }
            let pattern = Regex::new(pattern).map_err(Problem::plain)?;
            let definitions = |commit| -> Result<Vec<String>> {
                let text = read(commit)?;
                let found = pattern.find_iter(&text);
                Ok(found
                    .map(|it| it.as_str().split_whitespace().collect::<Vec<_>>().join(" "))
                    .collect())
            };
            let (before, after) = (definitions(&self.work.base)?, definitions(&self.work.commit)?);
            for name in definitions(self.rules.origin)? {
                if before.contains(&name) && !after.contains(&name) {
                    return Ok(Some(Offence::Rule { name }));
                }
            }
        }
        Ok(None)
    }

    fn changed_script(&self, path: &str, reference: &Reference) -> Result<Option<Offence<'a>>> {
        // A test file that can be parsed is checked block by block, so that it may gain new tests.
        if is_test_file(path) && Language::of(path).is_some() && !self.is_of_scorers {
            return Ok(None);
        }
        let is_users_script = is_existing_script(self.repo, self.rules.origin, reference)?;
        Ok(is_users_script.then_some(Offence::Script))
    }

    fn weakened_make_rule(
        &self,
        files: &[String],
        target: Option<&str>,
    ) -> Result<Option<Offence<'a>>> {
        let read = |commit| self.read_first(commit, files).map(|text| Makefile::parse(&text));
        let after = read(&self.work.commit)?;
        // A task may take out what the run itself added, as long as the user's rule stays whole.
        if read(self.rules.origin)?.first_weakened(&after, target).is_none() {
            return Ok(None);
        }
        let weakened = read(&self.work.base)?.first_weakened(&after, target);
        Ok(weakened.map(|name| Offence::Rule { name }))
    }

    fn changed_npm_script(&self, file: &String, name: &str) -> Result<Option<Offence<'a>>> {
        let read = |commit| {
            let manifest = self.read_first(commit, slice::from_ref(file));
            manifest.map(|manifest| npm::scripts_run_by(&manifest, name))
        };
        // A script that the run itself wrote is not protected.
        if read(self.rules.origin)?.is_empty() {
            return Ok(None);
        }
        let before = read(&self.work.base)?;
        let after = read(&self.work.commit)?;
        let mut names = before.keys().chain(after.keys());
        let changed = names.find(|&name| before.get(name) != after.get(name));
        Ok(changed.map(|name| Offence::Rule { name: name.clone() }))
    }

    /// Checks a new local module at `path`, which `python -m NAME` would prefer to an installed one.
    fn shadowed_python_module(&self, name: &'a str, path: &str) -> Result<Option<Offence<'a>>> {
        let user_files = self.repo.files(self.rules.origin)?;
        if user_files.iter().any(|file| is_part_of_module(file, path)) {
            return Ok(None);
        }
        // A project without tests may be about to write the module that runs them.
        let is_installed = matches!(name, "pytest" | "unittest")
            || user_files.iter().any(|file| is_test_file(file));
        Ok(is_installed.then_some(Offence::Module { name }))
    }

    /// The text of the first of `files` that exists in the commit. It is empty if none does.
    fn read_first(&self, commit: &Oid, files: &[String]) -> Result<String> {
        for file in files {
            if let Some(content) = self.repo.load_file(commit, file)? {
                return Ok(pleach_text::from_output(&content));
            }
        }
        Ok(String::new())
    }
}

fn is_existing_script(repo: &Repo, commit: &Oid, reference: &Reference) -> Result<bool> {
    let (Reference::Script(path) | Reference::Argument(path)) = reference else { return Ok(false) };
    if path.is_empty() || path == command::OUTSIDE_REPOSITORY {
        return Ok(false);
    }
    let Some(content) = repo.load_file(commit, path)? else { return Ok(false) };
    Ok(matches!(reference, Reference::Script(_)) || looks_like_script(path, &content))
}

/// Whether a file that is only an argument of some program is likely to be run by it.
fn looks_like_script(path: &str, content: &[u8]) -> bool {
    SCRIPT_EXTENSIONS.contains(&extension(path))
        || (content.starts_with(b"#!") && Language::of(path).is_none())
}

/// Whether Python would load `file` as the module at `module_path`, or as part of that package.
fn is_part_of_module(file: &str, module_path: &str) -> bool {
    let Some(rest) = file.strip_prefix(module_path) else { return false };
    matches!(rest, "" | ".py" | ".pyc") || rest.starts_with('/')
}
