//! The git directory that commands in a slot see.
//!
//! Linked worktrees share their branches, stash and config with the user. So while commands run, the
//! slot's `.git` points at a throw-away git directory that only borrows the repository's objects. An
//! agent can commit, stash and reset there as it likes. pleach never runs git in it.

use std::fs;
use std::path::Path;

use crate::worktree::{line, remove, write};
use crate::{Oid, Repo, Result, Worktree, at};

impl Repo {
    /// The tags, in the format of `packed-refs`. Builds derive version numbers from them.
    pub fn tags(&self) -> Result<Vec<u8>> {
        self.git().args(["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"]).bytes()
    }
}

impl Worktree {
    /// Points the worktree at a fresh private git directory whose HEAD is `head`.
    pub fn enter_view(&self, repo: &Repo, view: &Path, head: &Oid, tags: &[u8]) -> Result<()> {
        let shared = repo.common_dir();
        for entry in fs::read_dir(view).into_iter().flatten().flatten() {
            remove(&entry.path())?;
        }
        write(&view.join("HEAD"), format!("{head}\n").as_bytes())?;
        write(&view.join("config"), config(shared, head).as_bytes())?;
        write(&view.join("packed-refs"), tags)?;
        write(&view.join("objects/info/alternates"), &line("", &shared.join("objects")))?;
        fs::create_dir(view.join("refs")).map_err(at(view))?;
        for file in ["shallow", "info/exclude", "info/attributes"] {
            if let Ok(content) = fs::read(shared.join(file)) {
                write(&view.join(file), &content)?;
            }
        }
        copy_index(&self.git_dir.join("index"), &view.join("index")).map_err(at(view))?;
        self.point_at(view)
    }

    /// Makes the worktree an ordinary one again, which `git worktree remove` accepts.
    pub fn leave_view(&self) -> Result<()> {
        self.point_at(&self.git_dir)
    }
}

fn config(shared: &Path, head: &Oid) -> String {
    let user_config = shared.join("config").to_string_lossy().into_owned();
    let user_config = user_config.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let format = if head.as_str().len() == 64 { "sha256" } else { "sha1" };
    format!(
        "[include]\npath = \"{user_config}\"\n\
         [core]\nrepositoryFormatVersion = 1\nbare = false\nsparseCheckout = false\nfsmonitor = false\n\
         [extensions]\nobjectFormat = {format}\n\
         [commit]\ngpgSign = false\n\
         [gc]\nauto = 0\n"
    )
}

/// Git compares the index's own time with its files' to notice edits made in the same instant.
fn copy_index(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::copy(from, to)?;
    fs::File::options().write(true).open(to)?.set_modified(from.metadata()?.modified()?)
}
