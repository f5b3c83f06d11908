//! Gives the commands in a slot a private git directory, which is called a view.
//!
//! Linked worktrees share their branches, stash and config with the user. So while commands run, the
//! slot's `.git` points at a throw-away git directory that only borrows the repository's objects. An
//! agent can commit, stash and reset there as it likes. pleach runs git in it only while no
//! command is running, and after it has replaced the settings.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::config::config_file;
use crate::files::{self, io_error, path_line};
use crate::repo::branch_ref;
use crate::worktree::VIEW_RECORD;
use crate::{Oid, Repo, Result, Worktree};

/// The user's settings that a view gets. Others, such as the URLs of remotes, can hold credentials.
const VIEW_SETTINGS: &str = "^(user\\.(name|email)|filter\\..*\\.(clean|smudge|process|required)|\
    core\\.(autocrlf|eol|filemode|hookspath|ignorecase|precomposeunicode|symlinks|whitespace))$";

/// The files that another git directory must copy to treat the objects as the repository does.
pub(crate) const BORROWED_FILES: [&str; 3] = ["shallow", "info/exclude", "info/attributes"];

/// Paths in a git directory, with their contents.
type GitDirFiles = BTreeMap<&'static Path, Vec<u8>>;

/// What every view takes from the repository.
#[derive(Clone, Default)]
pub struct ViewSeed {
    /// Refs in the format of `packed-refs`. Builds derive version numbers from tags, and tools that
    /// test only what has changed compare with branches.
    refs: Vec<u8>,
    /// The branch that HEAD is on. Without one, it is detached.
    branch: Option<String>,
    /// The user's settings, in the syntax of a config file.
    user_config: String,
    /// Gitignore patterns, one on each line.
    ignored: String,
}

impl ViewSeed {
    /// Has git ignore these patterns too, so that `git add` takes such a file only by force.
    pub fn ignoring(self, patterns: &[String]) -> ViewSeed {
        ViewSeed { ignored: patterns.join("\n"), ..self }
    }

    /// Puts HEAD on a branch of this name.
    pub fn on_branch(self, name: &str) -> ViewSeed {
        ViewSeed { branch: Some(name.to_owned()), ..self }
    }

    pub fn with_branch(mut self, name: &str, commit: &Oid) -> ViewSeed {
        self.refs.extend(format!("{commit} {}\n", branch_ref(name)).bytes());
        self
    }

    /// Adds settings, in the syntax of a config file.
    pub fn with_settings(&self, settings: &str) -> ViewSeed {
        ViewSeed { user_config: format!("{settings}{}", self.user_config), ..self.clone() }
    }

    /// Whether the user has configured a clean or smudge filter, as Git LFS does.
    pub fn has_filters(&self) -> bool {
        self.user_config.contains("[filter ")
    }
}

impl Repo {
    pub fn view_seed(&self) -> Result<ViewSeed> {
        let list = ["for-each-ref", "--format=%(objectname) %(refname)"];
        Ok(ViewSeed {
            refs: self.git().args(list).args(["refs/remotes/origin", "refs/tags"]).bytes()?,
            branch: None,
            user_config: self.user_config(VIEW_SETTINGS)?,
            ignored: String::new(),
        })
    }
}

impl Worktree {
    /// Points the worktree at a fresh private git directory in `view`, whose HEAD is `head`.
    pub fn enter_view(&self, repo: &Repo, view: &Path, head: &Oid, seed: &ViewSeed) -> Result<()> {
        let mut to_write = borrowing_git_dir(repo, head, seed);
        clean_view(view, Path::new(""), &mut to_write)?;
        write_git_dir(view, &to_write)?;
        files::copy_with_time(&self.git_dir.join("index"), &view.join("index"))
            .map_err(io_error(view))?;
        self.write_record(VIEW_RECORD, &[view.as_os_str().as_bytes().to_vec()].into())?;
        self.point_at(view)
    }

    pub(crate) fn last_view(&self) -> Option<PathBuf> {
        let record = self.read_record(VIEW_RECORD).ok()?;
        Some(OsStr::from_bytes(record.first()?).into())
    }

    /// Makes the worktree an ordinary one again, which `git worktree remove` accepts.
    pub fn leave_view(&self) -> Result<()> {
        self.point_at(&self.git_dir)?;
        for submodule in self.filled_submodules()? {
            submodule.worktree.leave_view()?;
        }
        Ok(())
    }
}

/// Whether a command may have made a branch or a stash in the view. This needs no git process.
pub(crate) fn has_branches(view: &Path) -> bool {
    let packed = view.join("packed-refs");
    let packed =
        if files::is_regular_file(&packed) { files::read_if_present(&packed) } else { None };
    // Git writes a header in this file, and pleach does not.
    let was_repacked = packed.is_some_and(|packed| packed.starts_with(b"#"));
    view.join("refs/heads").exists() || view.join("refs/stash").exists() || was_repacked
}

/// Replaces the files with which a command could make git run a program or read another repository.
/// Links and pipes go too, since they could lead anywhere or block for ever.
pub(crate) fn clean_view_for_reading(view: &Path, repo: &Repo, head: &Oid) -> Result<()> {
    files::make_accessible(view);
    let mut unvisited = vec![view.to_owned()];
    while let Some(path) = unvisited.pop() {
        let kind = path.symlink_metadata().map_err(io_error(&path))?.file_type();
        if kind.is_dir() {
            unvisited.extend(files::list_if_present(&path).iter().map(fs::DirEntry::path));
        } else if !kind.is_file() {
            files::remove(&path)?;
        }
    }
    files::remove(&view.join("commondir"))?;
    let fresh = borrowing_git_dir(repo, head, &ViewSeed::default());
    for name in ["config", "objects/info/alternates"].map(Path::new) {
        files::remove(&view.join(name))?;
        files::write(&view.join(name), &fresh[name])?;
    }
    Ok(())
}

/// Writes a git directory that borrows the repository's objects, and has only the seed's refs.
pub(crate) fn write_borrowing_git_dir(
    dir: &Path,
    repo: &Repo,
    head: &Oid,
    seed: &ViewSeed,
) -> Result<()> {
    write_git_dir(dir, &borrowing_git_dir(repo, head, seed))
}

fn borrowing_git_dir(repo: &Repo, head: &Oid, seed: &ViewSeed) -> GitDirFiles {
    let common_dir = repo.common_dir();
    let mut refs = seed.refs.clone();
    let mut head_line = format!("{head}\n");
    if let Some(name) = seed.branch.as_deref().map(branch_ref) {
        refs.extend(format!("{head} {name}\n").bytes());
        head_line = format!("ref: {name}\n");
    }
    let mut contents = GitDirFiles::from([
        (Path::new("HEAD"), head_line.into_bytes()),
        (Path::new("config"), config_file(&seed.user_config, head).into_bytes()),
        (Path::new("packed-refs"), refs),
        (Path::new("objects/info/alternates"), path_line(&common_dir.join("objects"))),
    ]);
    for name in BORROWED_FILES {
        if let Some(content) = files::read_if_present(&common_dir.join(name)) {
            contents.insert(Path::new(name), content);
        }
    }
    if !seed.ignored.is_empty() {
        let exclude = contents.entry(Path::new("info/exclude")).or_default();
        exclude.extend(format!("\n{}\n", seed.ignored).bytes());
    }
    contents
}

fn write_git_dir(dir: &Path, contents: &GitDirFiles) -> Result<()> {
    fs::create_dir_all(dir.join("refs")).map_err(io_error(dir))?;
    for (name, content) in contents {
        files::write(&dir.join(name), content)?;
    }
    Ok(())
}

/// Deletes what an earlier task left in `folder` of a view. A file that already has the content in
/// `to_write` is kept and taken off that list, because reading it costs less than writing it again.
fn clean_view(view: &Path, folder: &Path, to_write: &mut GitDirFiles) -> Result<()> {
    for entry in files::list_if_present(&view.join(folder)) {
        let name = folder.join(entry.file_name());
        let path = entry.path();
        if is_needed_folder(&name, to_write) && is_accessible_folder(&entry) {
            clean_view(view, &name, to_write)?;
        } else if let Some(content) = to_write.get(name.as_path())
            && files::has_content(&path, content)
        {
            to_write.remove(name.as_path());
        } else {
            files::remove(&path)?;
        }
    }
    Ok(())
}

fn is_needed_folder(name: &Path, to_write: &GitDirFiles) -> bool {
    name == Path::new("refs")
        || to_write.keys().any(|file| file.parent().is_some_and(|dir| dir.starts_with(name)))
}

/// Whether the entry is a folder, not a link, and its owner can list, enter and change it.
fn is_accessible_folder(entry: &fs::DirEntry) -> bool {
    entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.mode() & 0o700 == 0o700)
}
