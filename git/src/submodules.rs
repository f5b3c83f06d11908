//! Submodules in a worktree, filled from the clones that the user already has.
//!
//! Each is a [`Worktree`] in its own right, whose git directory only borrows the clone's objects.
//! A commit made in one would exist nowhere else, so it can't land: a snapshot keeps such edits as
//! a patch beside the submodule.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::command::{fields, text};
use crate::landing::git_dir_of;
use crate::view::write_borrowing_git_dir;
use crate::worktree::{remove, write};
use crate::{Error, Ignored, Oid, Repo, Result, Worktree, at};

/// Added to a submodule's path, this names the file that holds the edits made in it.
pub const SUBMODULE_EDITS: &str = ".submodule-edits.patch";

const GITLINK: &str = "160000";

/// The file in a submodule's git directory that names the commit which was checked out.
const FILLED_AT: &str = "filled-at";

pub(crate) struct Submodule {
    pub path: PathBuf,
    /// The commit that the index names.
    commit: Oid,
    pub worktree: Worktree,
}

impl Worktree {
    /// Checks out every submodule, at any depth, each with a view of its own under `view`.
    /// Returns the folders of objects that they borrow.
    pub fn fill_submodules(
        &self,
        repo: &Repo,
        view: &Path,
        ignored: Ignored,
        kept: &[String],
    ) -> Result<Vec<PathBuf>> {
        let mut borrowed = Vec::new();
        for module in self.submodules()? {
            let Submodule { path, commit, worktree } = &module;
            let Some(clone) = repo.clone_of_submodule(path) else {
                // It stays empty, as it is for the user.
                remove(&worktree.git_dir)?;
                remove(&worktree.dir)?;
                fs::create_dir(&worktree.dir).map_err(at(&worktree.dir))?;
                continue;
            };
            if clone.tree_of(commit).is_err() {
                return Err(Error::SubmoduleBehind { path: path.clone(), commit: commit.clone() });
            }
            let (seed, kept) = (clone.view_seed()?, module.patterns_within(kept));
            write_borrowing_git_dir(&worktree.git_dir, &clone, commit, &seed)?;
            worktree.reset(commit, ignored, &kept)?;
            write(&worktree.git_dir.join(FILLED_AT), commit.as_str().as_bytes())?;
            let view = view.join("modules").join(flat_name(path));
            worktree.enter_view(&clone, &view, commit, &seed)?;
            borrowed.push(clone.common_dir().join("objects"));
            borrowed.extend(worktree.fill_submodules(&clone, &view, ignored, &kept)?);
        }
        Ok(borrowed)
    }

    /// Stages a patch for each submodule whose files are not those of a commit in the user's clone.
    pub(crate) fn stage_submodule_edits(&self, left_out: &[String]) -> Result<()> {
        for module in self.submodules()? {
            let Submodule { path, commit, worktree } = &module;
            if worktree.is_empty() {
                continue;
            }
            let left_out = module.patterns_within(left_out);
            let (base, files) = if module.is_filled() {
                let base = module.shared_commit()?;
                self.stage(GITLINK, &base, path.as_os_str())?;
                (base, worktree.snapshot(&left_out, None)?)
            } else if worktree.dir.join(".git").exists() {
                // Set-up has cloned it by itself.
                continue;
            } else {
                fs::create_dir_all(&worktree.git_dir).map_err(at(&worktree.git_dir))?;
                let format = if commit.as_str().len() == 64 { "sha256" } else { "sha1" };
                let init = worktree.git().args(["init", "--quiet", "--template="]);
                init.arg(format!("--object-format={format}")).run()?;
                (worktree.git().arg("mktree").input("").oid()?, worktree.snapshot(&left_out, None)?)
            };
            let diff = ["diff-tree", "-r", "-p", "--binary", base.as_str(), files.as_str()];
            let patch = worktree.git().args(diff).bytes()?;
            if !patch.is_empty() {
                let blob = self.git().args(["hash-object", "-w", "--stdin"]).input(patch).oid()?;
                let mut name = path.clone().into_os_string();
                name.push(SUBMODULE_EDITS);
                self.stage("100644", &blob, &name)?;
            }
        }
        Ok(())
    }

    /// Those that were checked out, and are still there.
    pub(crate) fn filled_submodules(&self) -> Result<Vec<Submodule>> {
        Ok(self.submodules()?.into_iter().filter(Submodule::is_filled).collect())
    }

    /// The submodules in the index, but for any whose folder is gone or lies behind a link.
    fn submodules(&self) -> Result<Vec<Submodule>> {
        let git_dirs = self.git_dir.join("borrowed");
        if !self.dir.join(".gitmodules").exists() && !git_dirs.exists() {
            return Ok(Vec::new());
        }
        let top = self.dir.canonicalize().map_err(at(&self.dir))?;
        let submodule = |entry: &[u8]| {
            let entry = entry.strip_prefix(GITLINK.as_bytes())?;
            let (about, path) = entry.split_at(entry.iter().position(|&byte| byte == b'\t')?);
            let commit = text(about).split_whitespace().next()?.to_owned().try_into().ok()?;
            let path = PathBuf::from(OsStr::from_bytes(path.get(1..)?));
            let dir = top.join(&path);
            let is_there = dir.is_dir() && dir.canonicalize().is_ok_and(|real| real == dir);
            let git_dir = git_dirs.join(flat_name(&path));
            let worktree = Worktree { dir, record_of_copies: git_dir.join("copied"), git_dir };
            is_there.then_some(Submodule { path, commit, worktree })
        };
        Ok(fields(&self.list(&["--stage"], &[])?).filter_map(submodule).collect())
    }

    fn stage(&self, mode: &str, object: &Oid, path: &OsStr) -> Result<()> {
        let entry = [format!("{mode} {object}\t").as_bytes(), path.as_bytes(), b"\0"].concat();
        self.git().args(["update-index", "-z", "--index-info"]).input(entry).run()
    }
}

impl Submodule {
    fn is_filled(&self) -> bool {
        self.worktree.git_dir.join(FILLED_AT).exists()
    }

    /// The commit that the index names if the user's clone has it, else the one that was checked out.
    pub fn shared_commit(&self) -> Result<Oid> {
        let read = |name| {
            let path = self.worktree.git_dir.join(name);
            fs::read(&path).map_err(at(path))
        };
        let objects = read("objects/info/alternates")?;
        let objects = OsStr::from_bytes(objects.trim_ascii_end());
        let git = self.worktree.git().env("GIT_OBJECT_DIRECTORY", objects);
        match git.args(["cat-file", "-e", self.commit.as_str()]).answer()? {
            Some(_) => Ok(self.commit.clone()),
            None => text(&read(FILLED_AT)?).try_into(),
        }
    }

    /// The outer worktree's gitignore patterns, as they read from in here.
    fn patterns_within(&self, patterns: &[String]) -> Vec<String> {
        let folder = format!("/{}/", self.path.display());
        let within = |pattern: &String| match pattern.strip_prefix(&folder) {
            Some(rest) => Some(format!("/{rest}")),
            None => (!pattern.starts_with('/')).then(|| pattern.clone()),
        };
        patterns.iter().filter_map(within).collect()
    }
}

impl Repo {
    fn clone_of_submodule(&self, path: &Path) -> Option<Repo> {
        let checkout = self.checkout().map(|checkout| checkout.join(path));
        let places = checkout.as_deref().map(git_dir_of).into_iter();
        let mut places = places.chain([self.common_dir().join("modules").join(path)]);
        let git_dir = places.find(|git_dir| git_dir.join("objects").is_dir())?;
        Some(Repo::at(git_dir).seen_from(checkout))
    }
}

fn flat_name(path: &Path) -> String {
    path.to_string_lossy().replace('%', "%25").replace('/', "%2F")
}
