//! The git directory that commands in a slot see.
//!
//! Linked worktrees share their branches, stash and config with the user. So while commands run, the
//! slot's `.git` points at a throw-away git directory that only borrows the repository's objects. An
//! agent can commit, stash and reset there as it likes. pleach never runs git in it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::worktree::{holds, line, remove, write};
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
        let settings = self.git().users_settings(names)?;
        Ok(settings.iter().filter_map(|(key, value)| as_config(key, value)).collect())
    }
}

impl Worktree {
    /// Points the worktree at a fresh private git directory whose HEAD is `head`.
    pub fn enter_view(&self, repo: &Repo, view: &Path, head: &Oid, seed: &ViewSeed) -> Result<()> {
        let mut files = borrowing_git_dir(repo, head, seed);
        keep_only(view, Path::new(""), &mut files)?;
        write_git_dir(view, &files)?;
        copy_index(&self.git_dir.join("index"), &view.join("index")).map_err(at(view))?;
        self.point_at(view)
    }

    /// Makes the worktree an ordinary one again, which `git worktree remove` accepts.
    pub fn leave_view(&self) -> Result<()> {
        self.point_at(&self.git_dir)?;
        self.filled_submodules()?.iter().try_for_each(|module| module.worktree.leave_view())
    }
}

pub(crate) fn write_borrowing_git_dir(
    dir: &Path,
    repo: &Repo,
    head: &Oid,
    seed: &ViewSeed,
) -> Result<()> {
    write_git_dir(dir, &borrowing_git_dir(repo, head, seed))
}

/// Paths in a git directory, with their contents.
type Files = BTreeMap<&'static Path, Vec<u8>>;

/// A git directory that has no objects of its own, and no refs but tags.
fn borrowing_git_dir(repo: &Repo, head: &Oid, seed: &ViewSeed) -> Files {
    let shared = repo.common_dir();
    let own = [
        ("HEAD", format!("{head}\n").into_bytes()),
        ("config", config(&seed.settings, head).into_bytes()),
        ("packed-refs", seed.tags.clone()),
        ("objects/info/alternates", line("", &shared.join("objects"))),
    ];
    let borrowed = BORROWED_FILES.map(|file| Some((file, fs::read(shared.join(file)).ok()?)));
    let all = own.into_iter().chain(borrowed.into_iter().flatten());
    all.map(|(file, content)| (Path::new(file), content)).collect()
}

fn write_git_dir(dir: &Path, files: &Files) -> Result<()> {
    fs::create_dir_all(dir.join("refs")).map_err(at(dir))?;
    files.iter().try_for_each(|(file, content)| write(&dir.join(file), content))
}

/// Empties a view's folder of all but the `wanted` files that are just right, and crosses those off.
/// Reading them costs less than making them again.
fn keep_only(view: &Path, folder: &Path, wanted: &mut Files) -> Result<()> {
    for entry in fs::read_dir(view.join(folder)).into_iter().flatten().flatten() {
        let (name, path) = (folder.join(entry.file_name()), entry.path());
        let is_open_folder = |found: fs::Metadata| found.is_dir() && found.mode() & 0o700 == 0o700;
        let is_needed = name == Path::new("refs")
            || wanted.keys().any(|file| file.parent().is_some_and(|dir| dir.starts_with(&name)));
        if is_needed && entry.metadata().is_ok_and(is_open_folder) {
            keep_only(view, &name, wanted)?;
        } else if wanted.get(&*name).is_some_and(|content| holds(&path, content)) {
            wanted.remove(&*name);
        } else {
            remove(&path)?;
        }
    }
    Ok(())
}

/// One setting, as a config file has it.
fn as_config(key: &str, value: &str) -> Option<String> {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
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
