//! What a diff may not do without a person: change the user's tests, or a protected file.
//!
//! Test code is taken apart into blocks ([`outline`]). Each block that is the user's
//! ([`ownership`]) must come out of the diff unchanged, in any file ([`survival`]), and nothing new
//! may change what it does ([`influence`]). [`runner`] guards what runs the tests. All of this reads
//! text: what only shows when the tests run is the judge's to see.

mod command;
mod files;
mod influence;
mod make;
mod outline;
mod ownership;
mod runner;
mod survival;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use pleach_git::{Change, ChangeKind, Oid, Repo};
use pleach_locks::PathPattern;
use pleach_prompts::protection::{Line, Offence};

pub(crate) use files::is_test_file;
pub(crate) use runner::names_existing_script;

use crate::Result;
use crate::core::Work;
use files::Language;
use outline::{Block, Outline};
use ownership::Ownership;
use survival::Passage;

/// The longest target that a symbolic link can have.
const MAX_LINK_BYTES: usize = 4096;

pub(crate) struct Terms<'a> {
    /// The target at the start of the run. The tests in it are the user's.
    pub origin: &'a Oid,
    /// The gate's command.
    pub test: &'a str,
    pub protect: &'a [PathPattern],
    pub edits_tests: &'a [PathPattern],
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Breach {
    pub path: String,
    /// If not, it is about a test of the user's.
    pub is_protected_file: bool,
    /// One line for model and person, which starts with the path.
    pub what: String,
}

impl Breach {
    fn of_test(path: &str, offence: Offence) -> Breach {
        let what = Line { path, offence }.to_string().replace(char::is_control, " ");
        Breach { path: path.to_owned(), is_protected_file: false, what }
    }

    fn of_protected_file(path: &str, offence: Offence) -> Breach {
        Breach { is_protected_file: true, ..Breach::of_test(path, offence) }
    }
}

/// What a task's diff does that needs a person.
pub(crate) fn breaches(repo: &Repo, work: &Work, terms: &Terms) -> Result<Vec<Breach>> {
    let changes = repo.changes(&work.base, &work.commit)?;
    let mut ownership = Ownership::new(repo, terms.origin, &work.base);
    let edits = changes.iter().filter(|change| may_hold_tests(&change.path));
    let edits = edits.map(|change| Edit::read(repo, work, change, terms, &mut ownership));
    let edits = edits.collect::<Result<Vec<_>>>()?;

    let (passages, mut found) = survival::follow(&edits);
    found.extend(links(repo, work, &passages)?);
    for passage in &passages {
        found.extend(influence::around(passage, &passages, &edits));
    }
    for edit in &edits {
        found.extend(influence::from_afar(edit, &edits, || Ok(repo.files(terms.origin)?))?);
    }

    let mut breaches = runner::breaches(repo, work, &changes, terms)?;
    found.retain(|breach| !breaches.iter().any(|protected| protected.path == breach.path));
    breaches.extend(found);
    let mut seen = HashSet::new();
    breaches.retain(|breach| seen.insert(breach.clone()));
    Ok(breaches)
}

/// The part of a file that is test code: all of a test file, the test modules and test functions of
/// another Rust file, and else nothing.
pub(crate) fn test_code(path: &str, content: &str) -> String {
    if is_test_file(path) {
        return content.to_owned();
    }
    let source = content.replace("\r\n", "\n");
    let spans = Outline::of(path, content.as_bytes()).spans;
    spans.into_iter().filter_map(|span| source.get(span)).collect::<Vec<_>>().join("\n")
}

/// The test code of one file, before and after the diff.
struct Edit {
    path: String,
    before: Outline,
    after: Outline,
    /// For each block in `before`, whether it must survive.
    is_guarded: Vec<bool>,
    /// Whether the task's `edits_tests` covers it.
    may_change: bool,
    is_deleted: bool,
    could_be_link: bool,
    /// The Rust macros that it gains, in test code or outside it.
    new_macros: Vec<String>,
}

impl Edit {
    fn read(
        repo: &Repo,
        work: &Work,
        Change { path, kind }: &Change,
        terms: &Terms,
        ownership: &mut Ownership,
    ) -> Result<Edit> {
        let before = outline_at(repo, &work.base, path)?;
        let content = repo.read_file(&work.commit, path)?;
        let after = content.as_ref().map(|content| Outline::of(path, content)).unwrap_or_default();
        let may_change = terms.edits_tests.iter().any(|pattern| pattern.covers(path));
        Ok(Edit {
            path: path.clone(),
            is_guarded: if may_change { Vec::new() } else { ownership.of(path, &before)? },
            may_change,
            is_deleted: *kind == ChangeKind::Deleted,
            could_be_link: content.is_some_and(|content| content.len() <= MAX_LINK_BYTES),
            new_macros: after.macros.difference(&before.macros).cloned().collect(),
            before,
            after,
        })
    }

    fn guarded(&self) -> impl Iterator<Item = &Block> {
        let blocks = self.before.blocks.iter().zip(&self.is_guarded);
        blocks.filter_map(|(block, is_guarded)| is_guarded.then_some(block))
    }

    fn had(&self, block: &Block) -> bool {
        self.before.blocks.iter().any(|own| own.spelling == block.spelling)
    }

    fn has(&self, block: &Block) -> bool {
        self.after.blocks.iter().any(|own| own.spelling == block.spelling)
    }
}

fn may_hold_tests(path: &str) -> bool {
    is_test_file(path) || Language::of(path) == Some(Language::Rust)
}

fn outline_at(repo: &Repo, commit: &Oid, path: &str) -> Result<Outline> {
    let content = repo.read_file(commit, path)?;
    Ok(content.map(|content| Outline::of(path, &content)).unwrap_or_default())
}

/// A link is stored as the text of its target, so it can pass for a short file that is unchanged.
fn links(repo: &Repo, work: &Work, passages: &[Passage]) -> Result<Vec<Breach>> {
    let mut breaches = Vec::new();
    let suspects = passages.iter().filter(|passage| passage.to.could_be_link);
    let suspects: Vec<_> = suspects.map(|passage| passage.to.path.clone()).collect();
    let adds_link = |paths: &[String]| -> Result<bool> {
        Ok(repo.diff(&work.base, &work.commit, paths)?.contains("\nnew file mode 120000"))
    };
    for batch in suspects.chunks(200) {
        if adds_link(batch)? {
            for path in batch {
                if adds_link(std::slice::from_ref(path))? {
                    breaches.push(Breach::of_test(path, Offence::Link));
                }
            }
        }
    }
    Ok(breaches)
}
