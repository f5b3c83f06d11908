//! Finds changes to the files that decide how the tests are run: the settings, the files that the
//! user listed, and whatever the test command runs.

use std::slice;

use pleach_git::{Change, ChangeKind, Oid, Repo};
use pleach_prompts::protection::Offence;

use super::command::{self, Reference};
use super::files::{Language, extension, is_test_file};
use super::make::Makefile;
use super::{ProtectionRules, Violation, npm};
use crate::Result;
use crate::core::Work;

const SETTINGS_FILE: &str = "pleach.toml";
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
    let check = FileCheck { repo, work, rules, references: &references };
    let mut violations = Vec::new();
    for change in changes {
        if let Some(offence) = check.offence(change)? {
            violations.push(Violation::of_protected_file(&change.path, offence));
        }
    }
    Ok(violations)
}

struct FileCheck<'a> {
    repo: &'a Repo,
    work: &'a Work,
    rules: &'a ProtectionRules<'a>,
    /// What the test command runs.
    references: &'a [Reference],
}

impl<'a> FileCheck<'a> {
    fn offence(&self, change: &Change) -> Result<Option<Offence<'a>>> {
        // Some file systems ignore case, so `PLEACH.toml` could be read as the settings.
        let is_settings = change.path.eq_ignore_ascii_case(SETTINGS_FILE);
        if is_settings || self.rules.protect.iter().any(|pattern| pattern.covers(&change.path)) {
            return Ok(Some(Offence::Protected));
        }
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

    fn changed_script(&self, path: &str, reference: &Reference) -> Result<Option<Offence<'a>>> {
        // A test file that can be parsed is checked block by block, so that it may gain new tests.
        if is_test_file(path) && Language::of(path).is_some() {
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
