//! What can be told from a task's diff alone, before any test runs.

use pleach_git::{Change, Oid, Repo};
use pleach_prompts::lead::Setback as Words;

use crate::Result;
use crate::core::{ReasonCode, Setback, Work};
use crate::text::some_of;

pub(crate) fn inspect(repo: &Repo, work: &Work) -> Result<Option<Setback>> {
    let changes = repo.changes(&work.base, &work.commit)?;
    if changes.is_empty() {
        return Ok(Some(Setback::new(
            ReasonCode::NoChange,
            "the agent changed nothing",
            Words::NoChange,
        )));
    }
    let mut marked = Vec::new();
    for Change { path, .. } in changes {
        // Files that had markers before, such as a merge tool's fixtures, may keep them.
        let markers = count_markers(repo, &work.commit, &path)?;
        if markers > 0 && markers > count_markers(repo, &work.base, &path)? {
            marked.push(path);
        }
    }
    let files = some_of(&marked, 5);
    let summary = format!("conflict markers are left in {files}");
    Ok((!marked.is_empty()).then(|| {
        Setback::new(ReasonCode::ConflictMarkers, summary, Words::Markers { files: &files })
    }))
}

fn count_markers(repo: &Repo, commit: &Oid, path: &str) -> Result<usize> {
    let content = repo.read_file(commit, path)?.unwrap_or_default();
    let is_marker = |line: &&[u8]| {
        let run = line
            .iter()
            .take_while(|&byte| matches!(byte, b'<' | b'>') && Some(byte) == line.first())
            .count();
        run >= 7 && line.get(run) == Some(&b' ')
    };
    Ok(content.split(|&byte| byte == b'\n').filter(is_marker).count())
}
