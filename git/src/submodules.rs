//! Checks out a worktree's submodules from the clones that the user already has.
//!
//! Each is a [`Worktree`] in its own right, whose git directory only borrows the clone's objects.
//! A commit made in one would exist nowhere else, so it can't land: a snapshot keeps such edits as
//! a patch beside the submodule.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::checkouts::git_dir_of;
use crate::command::{nul_separated, output_text};
use crate::files::{self, io_error};
use crate::view::write_borrowing_git_dir;
use crate::{Error, Ignored, Oid, Repo, Result, Worktree};

/// The suffix that turns a submodule's path into the path of the patch that holds its edits.
pub const SUBMODULE_EDITS: &str = ".submodule-edits.patch";

// These are the modes of a submodule and of a regular file in the index.
const SUBMODULE_MODE: &str = "160000";
const FILE_MODE: &str = "100644";

/// The file in a submodule's git directory that names the commit which was checked out.
const FILLED_AT_FILE: &str = "filled-at";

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
        for submodule in self.submodules()? {
            let Some(clone) = repo.clone_of_submodule(&submodule.path) else {
                // The user has not cloned this submodule, so it is empty here too.
                submodule.make_empty()?;
                continue;
            };
            let view = view.join("modules").join(path_as_file_name(&submodule.path));
            let kept = submodule.translate_patterns(kept);
            submodule.fill(&clone, &view, ignored, &kept)?;
            borrowed.push(clone.common_dir().join("objects"));
            borrowed.extend(submodule.worktree.fill_submodules(&clone, &view, ignored, &kept)?);
        }
        Ok(borrowed)
    }

    /// Stages a patch for each submodule whose files differ from a commit in the user's clone.
    pub(crate) fn stage_submodule_edits(&self, left_out: &[String]) -> Result<()> {
        for submodule in self.submodules()? {
            if submodule.worktree.is_empty() {
                continue;
            }
            let base = if submodule.is_filled() {
                let commit = submodule.base_commit()?;
                self.stage(SUBMODULE_MODE, &commit, submodule.path.as_os_str())?;
                commit
            } else if submodule.worktree.dir.join(".git").exists() {
                // The set-up command has cloned this submodule itself, so its files are no edits.
                continue;
            } else {
                // Files were written into a submodule that was never checked out, so all are new.
                submodule.init_empty_repository()?
            };
            let patch = submodule.patch_since(&base, left_out)?;
            if !patch.is_empty() {
                let blob = self.git().args(["hash-object", "-w", "--stdin"]).input(patch).oid()?;
                let mut patch_path = submodule.path.into_os_string();
                patch_path.push(SUBMODULE_EDITS);
                self.stage(FILE_MODE, &blob, &patch_path)?;
            }
        }
        Ok(())
    }

    /// The submodules that pleach has checked out, and that are still there.
    pub(crate) fn filled_submodules(&self) -> Result<Vec<Submodule>> {
        Ok(self.submodules()?.into_iter().filter(Submodule::is_filled).collect())
    }

    /// The submodules in the index, except any whose folder is gone or is reached through a link.
    fn submodules(&self) -> Result<Vec<Submodule>> {
        let git_dirs = self.git_dir.join("borrowed");
        if !self.dir.join(".gitmodules").exists() && !git_dirs.exists() {
            return Ok(Vec::new());
        }
        let root = self.dir.canonicalize().map_err(io_error(&self.dir))?;
        let index = self.ls_files(&["--stage"], &[])?;
        let mut submodules = Vec::new();
        for entry in nul_separated(&index) {
            let Some((commit, path)) = parse_submodule_entry(entry) else { continue };
            let dir = root.join(&path);
            let is_real_folder = dir.is_dir() && dir.canonicalize().is_ok_and(|real| real == dir);
            if is_real_folder {
                let git_dir = git_dirs.join(path_as_file_name(&path));
                let worktree = Worktree { dir, records: git_dir.join("record"), git_dir };
                submodules.push(Submodule { path, commit, worktree });
            }
        }
        Ok(submodules)
    }

    fn stage(&self, mode: &str, object: &Oid, path: &OsStr) -> Result<()> {
        let entry = [format!("{mode} {object}\t").as_bytes(), path.as_bytes(), b"\0"].concat();
        self.git().args(["update-index", "-z", "--index-info"]).input(entry).run()
    }
}

/// The commit and the path in an entry of `git ls-files --stage`, if it is a submodule's. An entry
/// reads `MODE OBJECT STAGE`, and then a tab and the path.
fn parse_submodule_entry(entry: &[u8]) -> Option<(Oid, PathBuf)> {
    let entry = entry.strip_prefix(SUBMODULE_MODE.as_bytes())?;
    let tab = entry.iter().position(|&byte| byte == b'\t')?;
    let object_and_stage = output_text(&entry[..tab]);
    let object = object_and_stage.split_whitespace().next()?;
    let commit = Oid::try_from(object.to_owned()).ok()?;
    Some((commit, OsStr::from_bytes(&entry[tab + 1..]).into()))
}

impl Submodule {
    fn is_filled(&self) -> bool {
        self.worktree.git_dir.join(FILLED_AT_FILE).exists()
    }

    /// Checks out the submodule's commit from the user's clone, and points it at a view.
    fn fill(&self, clone: &Repo, view: &Path, ignored: Ignored, kept: &[String]) -> Result<()> {
        let Submodule { path, commit, worktree } = self;
        if clone.tree_of(commit).is_err() {
            return Err(Error::SubmoduleBehind { path: path.clone(), commit: commit.clone() });
        }
        let seed = clone.view_seed()?;
        write_borrowing_git_dir(&worktree.git_dir, clone, commit, &seed)?;
        worktree.reset(commit, ignored, kept)?;
        files::write(&worktree.git_dir.join(FILLED_AT_FILE), commit.as_str().as_bytes())?;
        worktree.enter_view(clone, view, commit, &seed)
    }

    fn make_empty(&self) -> Result<()> {
        files::remove(&self.worktree.git_dir)?;
        files::remove(&self.worktree.dir)?;
        fs::create_dir(&self.worktree.dir).map_err(io_error(&self.worktree.dir))
    }

    /// Gives the submodule a git directory with no history, and returns the empty tree.
    fn init_empty_repository(&self) -> Result<Oid> {
        let worktree = &self.worktree;
        fs::create_dir_all(&worktree.git_dir).map_err(io_error(&worktree.git_dir))?;
        worktree
            .git()
            .args(["init", "--quiet", "--template="])
            .arg(format!("--object-format={}", self.commit.object_format()))
            .run()?;
        worktree.git().arg("mktree").input("").oid()
    }

    /// The patch from `base` to the submodule's files. `left_out` holds the outer worktree's patterns.
    fn patch_since(&self, base: &Oid, left_out: &[String]) -> Result<Vec<u8>> {
        let tree = self.worktree.snapshot(&self.translate_patterns(left_out), None)?;
        let diff = ["diff-tree", "-r", "-p", "--binary", base.as_str(), tree.as_str()];
        self.worktree.git().args(diff).bytes()
    }

    /// The commit that the index names if the user's clone has it, else the one that was checked out.
    pub fn base_commit(&self) -> Result<Oid> {
        let alternates = self.read_git_file("objects/info/alternates")?;
        let clone_objects = OsStr::from_bytes(alternates.trim_ascii_end());
        let lookup = self
            .worktree
            .git()
            .env("GIT_OBJECT_DIRECTORY", clone_objects)
            .args(["cat-file", "-e", self.commit.as_str()])
            .output_allowing(1)?;
        if lookup.status.success() {
            return Ok(self.commit.clone());
        }
        output_text(&self.read_git_file(FILLED_AT_FILE)?).try_into()
    }

    fn read_git_file(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.worktree.git_dir.join(name);
        fs::read(&path).map_err(io_error(path))
    }

    /// Rewrites the outer worktree's gitignore patterns for use inside the submodule. Those that are
    /// anchored to another folder are dropped.
    fn translate_patterns(&self, patterns: &[String]) -> Vec<String> {
        let prefix = format!("/{}/", self.path.display());
        let mut translated = Vec::new();
        for pattern in patterns {
            if let Some(rest) = pattern.strip_prefix(&prefix) {
                translated.push(format!("/{rest}"));
            } else if !pattern.starts_with('/') {
                translated.push(pattern.clone());
            }
        }
        translated
    }
}

impl Repo {
    /// Finds the user's clone of a submodule, through their checkout or else in `modules/`.
    fn clone_of_submodule(&self, path: &Path) -> Option<Repo> {
        let checkout = self.checkout().map(|checkout| checkout.join(path));
        let mut candidates = Vec::new();
        if let Some(checkout) = &checkout {
            candidates.push(git_dir_of(checkout));
        }
        candidates.push(self.common_dir().join("modules").join(path));
        let git_dir = candidates.into_iter().find(|git_dir| git_dir.join("objects").is_dir())?;
        Some(Repo::at(git_dir).with_checkout(checkout))
    }
}

/// Escapes the slashes in a path, so that it can name a single file.
fn path_as_file_name(path: &Path) -> String {
    path.to_string_lossy().replace('%', "%25").replace('/', "%2F")
}
