//! Guards the files that decide how the tests are run and judged.

use pleach_git::{Change, ChangeKind, Oid, Repo};
use pleach_prompts::protection::Offence;

use super::command::{Named, looks_like_script, named_by, package_scripts};
use super::files::{Language, is_among, is_test_file};
use super::make::Makefile;
use super::{Breach, Terms};
use crate::Result;
use crate::core::Work;

const SETTINGS_FILE: &str = "pleach.toml";

/// Whether the test command names a script that exists in this commit.
pub(crate) fn names_existing_script(repo: &Repo, commit: &Oid, test: &str) -> bool {
    named_by(test).iter().any(|named| matches!(script(repo, commit, named), Ok(Some(_))))
}

pub(super) fn breaches(
    repo: &Repo,
    work: &Work,
    changes: &[Change],
    terms: &Terms,
) -> Result<Vec<Breach>> {
    let named = named_by(terms.test);
    let mut breaches = Vec::new();
    for change @ Change { path, .. } in changes {
        // Some file systems take any case of the name for it.
        let is_listed = path.eq_ignore_ascii_case(SETTINGS_FILE)
            || terms.protect.iter().any(|pattern| pattern.covers(path));
        let mut offence = is_listed.then_some(Offence::Protected);
        for named in &named {
            if offence.is_none() {
                offence = offence_against(named, change, repo, work, terms.origin)?;
            }
        }
        breaches.extend(offence.map(|offence| Breach::of_protected_file(path, offence)));
    }
    Ok(breaches)
}

fn offence_against<'a>(
    named: &'a Named,
    Change { path, kind }: &Change,
    repo: &Repo,
    work: &Work,
    origin: &Oid,
) -> Result<Option<Offence<'a>>> {
    let versions = |files: &[String]| -> Result<[String; 3]> {
        let at = |commit| first_of(repo, commit, files);
        Ok([at(origin)?, at(&work.base)?, at(&work.commit)?])
    };
    Ok(match named {
        Named::Script(script_path) | Named::Argument(script_path) => {
            // New tests may join a file of tests, even one that the command names.
            let holds_tests = is_test_file(path) && Language::of(path).is_some();
            (script_path == path && !holds_tests && script(repo, origin, named)?.is_some())
                .then_some(Offence::Script)
        }
        Named::MakeRule { files, target } if files.contains(path) => {
            let [origin, base, after] = versions(files)?.map(|text| Makefile::read(&text));
            let weakened = |before: &Makefile| before.weakened_in(&after, target.as_deref());
            // What the run itself added, it may take out again.
            weakened(&origin).and(weakened(&base)).map(|name| Offence::Rule { name })
        }
        Named::PackageScript { file, name } if file == path => {
            let [origin, base, after] =
                versions(std::slice::from_ref(file))?.map(|text| package_scripts(&text, name));
            let changed = base.keys().chain(after.keys()).find(|&it| base.get(it) != after.get(it));
            changed.filter(|_| !origin.is_empty()).map(|name| Offence::Rule { name: name.clone() })
        }
        Named::MakeRule { .. } | Named::PackageScript { .. } => None,
        Named::PythonModule { name, path: module } => {
            let is_module = |path: &String| {
                let rest = path.strip_prefix(module.as_str());
                rest.is_some_and(|rest| {
                    matches!(rest, "" | ".py" | ".pyc") || rest.starts_with('/')
                })
            };
            if *kind != ChangeKind::Added || !is_module(path) {
                return Ok(None);
            }
            // A project without tests may be about to write the module that runs them.
            let files = repo.files(origin)?;
            let is_installed =
                is_among(name, "pytest unittest") || files.iter().any(|path| is_test_file(path));
            (is_installed && !files.iter().any(is_module)).then_some(Offence::Module { name })
        }
    })
}

/// The content of the script that is named, if it is one.
fn script(repo: &Repo, commit: &Oid, named: &Named) -> Result<Option<Vec<u8>>> {
    Ok(match named {
        Named::Script(path) | Named::Argument(path) if matches!(path.as_str(), "" | "/") => None,
        Named::Script(path) => repo.read_file(commit, path)?,
        Named::Argument(path) => {
            repo.read_file(commit, path)?.filter(|content| looks_like_script(path, content))
        }
        _ => None,
    })
}

fn first_of(repo: &Repo, commit: &Oid, files: &[String]) -> Result<String> {
    for file in files {
        if let Some(content) = repo.read_file(commit, file)? {
            return Ok(String::from_utf8_lossy(&content).into_owned());
        }
    }
    Ok(String::new())
}
