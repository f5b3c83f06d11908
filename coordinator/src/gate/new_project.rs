//! Tells a new project, on which the test command can't be expected to pass yet.

use pleach_git::{Oid, Repo};

use super::protection::{command_runs_existing_script, is_test_file};
use crate::Result;

/// `is_from_plan` means that only the plan names the test command, and no file of the project does.
pub(crate) fn is_new_project(
    repo: &Repo,
    commit: &Oid,
    test: Option<&str>,
    is_from_plan: bool,
) -> Result<bool> {
    let Some(test) = test else { return Ok(true) };
    let files = repo.files(commit)?;
    if files.iter().all(|path| is_not_code(path)) {
        return Ok(true);
    }
    if !is_from_plan {
        return Ok(false);
    }
    let has_tests = files.iter().any(|path| is_test_file(path))
        || command_runs_existing_script(repo, commit, test);
    Ok(!has_tests)
}

/// Whether this is a document or a setting that a project has before it has any code.
fn is_not_code(path: &str) -> bool {
    const ENDINGS: [&str; 5] = [".md", ".rst", ".pdf", ".gitignore", ".gitattributes"];
    const STARTS: [&str; 3] = ["readme", "licen", "pleach"];
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
        || STARTS.iter().any(|start| name.starts_with(start))
}
