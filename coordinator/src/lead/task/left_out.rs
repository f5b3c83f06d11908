//! What a task's saves have left out, and whether its agent must look at that before it lands.

use std::collections::HashSet;
use std::path::Path;

use pleach_git::{LeftOut, Repo, WhyLeftOut};
use pleach_prompts::lead::Setback as SetbackText;

use crate::Result;
use crate::core::{ReasonCode, Setback, Work};
use crate::text::some_of;

const MAX_KEPT: usize = 40;

/// The usual names of folders that builds and tests write into.
const OUTPUT_FOLDERS: &str =
    "_build bin build coverage dist htmlcov log logs obj out target tmp vendor";

/// Joins the lists of two saves, and drops what the newer one has committed after all.
pub(super) fn updated(
    repo: &Repo,
    work: &Work,
    earlier: &[LeftOut],
    mut files: Vec<LeftOut>,
) -> Result<Vec<LeftOut>> {
    let changes =
        if earlier.is_empty() { Vec::new() } else { repo.changes(&work.base, &work.commit)? };
    for file in earlier {
        let is_committed = changes.iter().any(|change| change.path == file.name);
        // Every save names all of the stashes and side branches that are left.
        if !file.why.is_on_a_branch() && !is_committed {
            files.push(file.clone());
        }
    }
    files.sort_by(|one, other| (one.why, &one.name).cmp(&(other.why, &other.name)));
    files.dedup();
    files.truncate(MAX_KEPT);
    Ok(files)
}

/// A setback if any of the files seems to be work. To ask about build output would waste a turn.
pub(super) fn setback(repo: &Repo, work: &Work, files: &[LeftOut]) -> Result<Option<Setback>> {
    let mut committed = Vec::new();
    if files.iter().any(|file| file.why == WhyLeftOut::Ignored) {
        committed = repo.files(&work.commit)?;
    }
    let mut lost = Vec::new();
    for file in files {
        let is_work = match file.why {
            WhyLeftOut::Ignored => looks_like_source(Path::new(&file.name), &committed),
            WhyLeftOut::Included | WhyLeftOut::MadeBySetup | WhyLeftOut::Generated => false,
            _ => true,
        };
        if is_work {
            lost.push(file.to_string());
        }
    }
    if lost.is_empty() {
        return Ok(None);
    }
    let summary = format!("some work is not in its commit: {}", some_of(&lost, 3));
    Ok(Some(Setback::new(ReasonCode::FilesLeftOut, summary, SetbackText::LeftOut)))
}

/// Source has an extension that the project uses, and is in no hidden or output folder. A file that
/// is named after a committed one was most likely built from it.
fn looks_like_source(path: &Path, committed: &[String]) -> bool {
    // A project that ignores its lock file means to.
    if path.to_string_lossy().contains("-lock.") {
        return false;
    }
    for name in path.iter().map(|name| name.to_string_lossy()) {
        if name.starts_with('.') || OUTPUT_FOLDERS.split(' ').any(|folder| folder == name) {
            return false;
        }
    }
    let committed = committed.iter().map(Path::new);
    let extensions: HashSet<_> = committed.clone().filter_map(Path::extension).collect();
    let stems: HashSet<_> = committed.filter_map(Path::file_prefix).collect();
    let is_derived = path.file_prefix().is_some_and(|stem| stems.contains(stem));
    path.extension().is_some_and(|extension| extensions.contains(extension)) && !is_derived
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_output_is_not_taken_for_source() {
        let committed = ["src/parser.js".to_owned(), "web/app.js".to_owned(), "a.json".to_owned()];
        for (path, is_source) in [
            ("web/lib/dates.js", true),
            ("lib/parser.js", false),
            ("lib/parser.min.js", false),
            ("dist/bundle.js", false),
            (".cache/chunk.js", false),
            ("test.log", false),
            ("package-lock.json", false),
        ] {
            assert_eq!(looks_like_source(Path::new(path), &committed), is_source, "{path}");
        }
    }
}
