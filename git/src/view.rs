//! The git directory that commands in a slot see.
//!
//! Linked worktrees share their branches, stash and config with the user. So while commands run, the
//! slot's `.git` points at a throw-away git directory that only borrows the repository's objects. An
//! agent can commit, stash and reset there as it likes. pleach never runs git in it.

use std::fs;
use std::path::Path;

use crate::worktree::{line, remove, write};
use crate::{Oid, Repo, Result, Worktree, at};

/// The user's settings that a view gets. The others can hold credentials, as remotes' URLs do.
const SHOWN_SETTINGS: &str = "^(user\\.(name|email)|filter\\..*\\.(clean|smudge|process|required)|\
    core\\.(autocrlf|eol|filemode|hookspath|ignorecase|precomposeunicode|symlinks|whitespace))$";

/// Those of them that say nothing about this machine.
const MIRRORED_SETTINGS: &str = "^(user\\.(name|email)|core\\.(autocrlf|eol|whitespace))$";

/// The files that a git directory needs in order to read a repository's objects as it does.
pub(crate) const BORROWED_FILES: [&str; 3] = ["shallow", "info/exclude", "info/attributes"];

/// What every view takes from the repository.
pub struct ViewSeed {
    /// In the format of `packed-refs`. Builds derive version numbers from them.
    tags: Vec<u8>,
    settings: String,
}

impl ViewSeed {
    pub fn has_filters(&self) -> bool {
        self.settings.contains("[filter ")
    }
}

impl Repo {
    pub fn view_seed(&self) -> Result<ViewSeed> {
        let tags = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"];
        Ok(ViewSeed {
            tags: self.git().args(tags).bytes()?,
            settings: self.settings(SHOWN_SETTINGS)?,
        })
    }

    pub(crate) fn mirrored_settings(&self) -> Result<String> {
        self.settings(MIRRORED_SETTINGS)
    }

    /// The user's settings whose names match, as a config file has them.
    fn settings(&self, names: &str) -> Result<String> {
        let ask = ["config", "-z", "--show-scope", "--get-regexp", names];
        let settings = self.git().args(ask).answer()?.unwrap_or_default();
        let fields: Vec<&str> = settings.split('\0').collect();
        // The scope `command` is that of pleach's own flags.
        let users = fields.as_chunks().0.iter().filter(|[scope, _]| *scope != "command");
        Ok(users.filter_map(|[_, setting]| as_config(setting)).collect())
    }
}

impl Worktree {
    /// Points the worktree at a fresh private git directory whose HEAD is `head`.
    pub fn enter_view(&self, repo: &Repo, view: &Path, head: &Oid, seed: &ViewSeed) -> Result<()> {
        for entry in fs::read_dir(view).into_iter().flatten().flatten() {
            remove(&entry.path())?;
        }
        write_borrowing_git_dir(view, repo, head, seed)?;
        copy_index(&self.git_dir.join("index"), &view.join("index")).map_err(at(view))?;
        self.point_at(view)
    }

    /// Makes the worktree an ordinary one again, which `git worktree remove` accepts.
    pub fn leave_view(&self) -> Result<()> {
        self.point_at(&self.git_dir)?;
        self.filled_submodules()?.iter().try_for_each(|module| module.worktree.leave_view())
    }
}

/// Writes a git directory that has no objects of its own, and no refs but tags.
pub(crate) fn write_borrowing_git_dir(
    dir: &Path,
    repo: &Repo,
    head: &Oid,
    seed: &ViewSeed,
) -> Result<()> {
    let shared = repo.common_dir();
    write(&dir.join("HEAD"), format!("{head}\n").as_bytes())?;
    write(&dir.join("config"), config(&seed.settings, head).as_bytes())?;
    write(&dir.join("packed-refs"), &seed.tags)?;
    write(&dir.join("objects/info/alternates"), &line("", &shared.join("objects")))?;
    fs::create_dir_all(dir.join("refs")).map_err(at(dir))?;
    for file in BORROWED_FILES {
        if let Ok(content) = fs::read(shared.join(file)) {
            write(&dir.join(file), &content)?;
        }
    }
    Ok(())
}

/// One entry of `git config -z`, as a config file has it.
fn as_config(setting: &str) -> Option<String> {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
    let (section, name) = key.rsplit_once('.')?;
    let section = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
        None => section.to_owned(),
    };
    Some(format!("[{section}]\n{name} = {}\n", quoted(value)))
}

pub(crate) fn config(user_settings: &str, head: &Oid) -> String {
    let format = if head.as_str().len() == 64 { "sha256" } else { "sha1" };
    format!(
        "{user_settings}\
         [core]\nrepositoryFormatVersion = 1\nbare = false\nsparseCheckout = false\nfsmonitor = false\n\
         [extensions]\nobjectFormat = {format}\n\
         [commit]\ngpgSign = false\n\
         [gc]\nauto = 0\n"
    )
}

/// Git compares the index's own time with its files' to notice edits made in the same instant.
pub(crate) fn copy_index(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::copy(from, to)?;
    fs::File::options().write(true).open(to)?.set_modified(from.metadata()?.modified()?)
}
