//! Registers a linked worktree, and checks out one commit after another in it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::command::{Git, nul_separated, output_text};
use crate::files::{self, io_error, path_line};
use crate::{Oid, Repo, Result};

/// These settings give a slot a full checkout and an ordinary index, even if the user's checkout is
/// sparse or has a split index.
const SETTINGS: [&str; 6] = [
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.ignoreStat=false",
    "core.untrackedCache=false",
    "core.safecrlf=false",
    "index.sparse=false",
];

// The records that are kept beside a worktree. Each is a list of paths.
/// Every path to which a file was ever copied from the user's checkout.
pub(crate) const COPIED_RECORD: &str = "copied";
/// The files that set-up made, and that git does not ignore.
pub(crate) const SETUP_RECORD: &str = "set-up";
/// The view that commands were last given.
pub(crate) const VIEW_RECORD: &str = "view";

/// What becomes of ignored files when another commit is checked out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ignored {
    Keep,
    Remove,
}

pub struct Worktree {
    pub(crate) dir: PathBuf,
    /// Every git call names this directory, because an agent can change the worktree's `.git`.
    pub(crate) git_dir: PathBuf,
    /// The path of its records, less their extensions.
    pub(crate) records: PathBuf,
}

impl Worktree {
    pub(crate) fn at(repo: &Repo, name: &str, dir: &Path) -> Worktree {
        let git_dir = repo.common_dir().join("worktrees").join(name);
        Worktree { dir: dir.to_owned(), git_dir, records: dir.to_owned() }
    }

    /// Registers `dir` as the repository's linked worktree `name`, or repairs that registration.
    ///
    /// The files are those of gitrepository-layout(5). `git worktree add` would write the same, but
    /// it picks the name itself, refuses a folder that has files, and fails when two run at once.
    pub fn open(repo: &Repo, name: &str, dir: &Path, commit: &Oid) -> Result<Worktree> {
        // A repository that was moved must not be made again at its old path.
        repo.common_dir().metadata().map_err(io_error(repo.common_dir()))?;
        let worktree = Worktree::at(repo, name, dir);
        fs::create_dir_all(dir).map_err(io_error(dir))?;
        files::make_folder_accessible(dir);
        let back_link = path_line(&dir.join(".git"));
        let registered_link = files::read_if_present(&worktree.git_dir.join("gitdir"));
        if registered_link.as_ref() != Some(&back_link) || worktree.has_empty_git_files() {
            worktree.register(repo, name, &back_link, commit)?;
        }
        worktree.point_at(&worktree.git_dir)?;
        // Rebuild a lost index. Without it, a snapshot would omit tracked files that are also ignored.
        if !worktree.is_empty() && !worktree.git_dir.join("index").exists() {
            worktree.git().args(["read-tree", commit.as_str()]).run()?;
        }
        Ok(worktree)
    }

    /// The folders of the linked worktrees whose names start like this.
    pub fn registered(repo: &Repo, name_prefix: &str) -> Vec<PathBuf> {
        let mut dirs = Vec::new();
        for entry in files::list_if_present(&repo.common_dir().join("worktrees")) {
            if entry.file_name().as_bytes().starts_with(name_prefix.as_bytes())
                && let Some(link) = files::read_if_present(&entry.path().join("gitdir"))
                && let Some(dir) = Path::new(OsStr::from_bytes(link.trim_ascii_end())).parent()
            {
                dirs.push(dir.to_owned());
            }
        }
        dirs
    }

    /// A power cut can leave a file that was just written empty.
    fn has_empty_git_files(&self) -> bool {
        let is_empty = |name| self.git_dir.join(name).metadata().is_ok_and(|file| file.len() == 0);
        ["HEAD", "commondir", "index"].into_iter().any(is_empty)
    }

    /// Writes the worktree's git directory afresh. `back_link` is the content of its `gitdir` file.
    fn register(&self, repo: &Repo, name: &str, back_link: &[u8], commit: &Oid) -> Result<()> {
        // Build the directory elsewhere and then rename it, because other git processes may list
        // the worktrees at any moment.
        let common_dir = repo.common_dir();
        let draft = common_dir.join(format!("{name}.draft"));
        files::write(&draft.join("commondir"), b"../..\n")?;
        files::write(&draft.join("gitdir"), back_link)?;
        if common_dir.join("reftable").is_dir() {
            files::write(&draft.join("HEAD"), b"ref: refs/heads/.invalid\n")?;
            files::write(&draft.join("reftable/tables.list"), b"")?;
            files::write(&draft.join("refs/heads"), b"this repository uses the reftable format\n")?;
        } else {
            files::write(&draft.join("HEAD"), format!("{commit}\n").as_bytes())?;
        }
        files::remove(&self.git_dir)?;
        fs::create_dir_all(common_dir.join("worktrees")).map_err(io_error(&self.git_dir))?;
        fs::rename(&draft, &self.git_dir).map_err(io_error(&self.git_dir))
    }

    /// Removes a worktree's registration. The caller must remove its files.
    pub fn forget(repo: &Repo, name: &str) -> Result<()> {
        files::remove(&repo.common_dir().join("worktrees").join(name))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Whether the folder is gone, or holds no more than `.git`.
    pub fn is_empty(&self) -> bool {
        files::list_if_present(&self.dir).iter().all(|entry| entry.file_name() == ".git")
    }

    /// Checks out `commit`, and deletes untracked files unless they match the gitignore patterns `kept`.
    pub fn reset(&self, commit: &Oid, ignored: Ignored, kept: &[String]) -> Result<()> {
        let was_empty = self.is_empty();
        self.check_out_files(commit)?;
        if !was_empty {
            let flags = match ignored {
                Ignored::Keep => "-ffdq",
                Ignored::Remove => "-ffdqx",
            };
            self.git().args(["clean", flags]).flag_for_each("-e", kept).run()?;
        }
        self.set_head(commit)
    }

    /// Writes every tracked file again. A checkout skips those whose content is the same, even if
    /// their attributes, such as line endings, have changed.
    pub fn rewrite_files(&self, commit: &Oid) -> Result<()> {
        files::remove(&self.git_dir.join("index"))?;
        self.check_out_files(commit)
    }

    /// Makes the folders of `commit` writable, as in a fresh clone. Git does not track their modes.
    pub fn restore_folder_modes(&self, repo: &Repo, commit: &Oid) -> Result<()> {
        files::make_folder_accessible(&self.dir);
        let mut real_folders = BTreeSet::from([self.dir.clone()]);
        for folder in repo.folders(commit)? {
            let path = self.dir.join(folder);
            // A link in place of a folder could lead out of the worktree.
            let is_inside = path.parent().is_some_and(|parent| real_folders.contains(parent));
            if is_inside && files::make_folder_accessible(&path) {
                real_folders.insert(path);
            }
        }
        Ok(())
    }

    /// Detaches HEAD at `commit`, and leaves the files and the index as they are.
    pub fn set_head(&self, commit: &Oid) -> Result<()> {
        if self.git_dir.join("reftable").is_dir() {
            return self.git().args(["update-ref", "--no-deref", "HEAD", commit.as_str()]).run();
        }
        let draft = self.git_dir.join("HEAD.draft");
        let head = self.git_dir.join("HEAD");
        files::write(&draft, format!("{commit}\n").as_bytes())?;
        fs::rename(draft, &head).map_err(io_error(head))
    }

    pub fn head(&self) -> Result<Oid> {
        self.git().args(["rev-parse", "--verify", "HEAD"]).oid()
    }

    /// Resets the tracked files to `commit`, in submodules too, and leaves untracked files alone.
    pub fn restore(&self, commit: &Oid) -> Result<()> {
        self.check_out_files(commit)?;
        for submodule in self.filled_submodules()? {
            submodule.worktree.restore(&submodule.base_commit()?)?;
        }
        Ok(())
    }

    /// Checks that clean filters work, by running one file through its filter. A checkout runs only
    /// smudge filters, so a broken clean filter would otherwise first show in a snapshot.
    pub fn try_clean_filter(&self) -> Result<()> {
        let filtered_files = self
            .git()
            .env("GIT_LITERAL_PATHSPECS", "0")
            .args(["ls-files", "-z", "--", ".", ":(exclude,attr:!filter)"])
            .bytes()?;
        let sample = nul_separated(&filtered_files)
            .map(OsStr::from_bytes)
            .find(|path| files::is_regular_file(&self.dir.join(path)));
        let Some(path) = sample else { return Ok(()) };
        self.git().args(["hash-object", "--"]).arg(path).run()
    }

    /// Updates the index and the tracked files. `git checkout` would be faster, but it locks
    /// `packed-refs`, which the user's own git commands need too.
    fn check_out_files(&self, commit: &Oid) -> Result<()> {
        self.remove_stale_index_lock()?;
        self.git().args(["read-tree", "--reset", "-u", commit.as_str()]).run()
    }

    /// Every file that git does not track, ignored or not. A wholly untracked folder is listed once.
    pub fn untracked(&self) -> Result<Vec<String>> {
        let listing = self.ls_files(&["--others", "--directory", "--no-empty-directory"], &[])?;
        let mut paths: Vec<_> = nul_separated(&listing).map(output_text).collect();
        for submodule in self.filled_submodules()? {
            for path in submodule.worktree.untracked()? {
                paths.push(format!("{}/{path}", submodule.path.display()));
            }
        }
        Ok(paths)
    }

    /// Runs `git ls-files -z`. Untracked files that match the gitignore patterns `left_out` are skipped.
    pub(crate) fn ls_files(&self, flags: &[&str], left_out: &[String]) -> Result<Vec<u8>> {
        self.ls_files_command(flags, left_out).bytes()
    }

    pub(crate) fn ls_files_command(&self, flags: &[&str], left_out: &[String]) -> Git {
        self.git().args(["ls-files", "-z"]).args(flags).flag_for_each("-x", left_out)
    }

    /// A record that can't be read is an error, since it may list a secret that must not be committed.
    pub(crate) fn read_record(&self, name: &str) -> Result<BTreeSet<Vec<u8>>> {
        let path = self.records.with_extension(name);
        match fs::read(&path) {
            Ok(record) => Ok(nul_separated(&record).map(Vec::from).collect()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeSet::new()),
            Err(error) => Err(io_error(path)(error)),
        }
    }

    pub(crate) fn write_record(&self, name: &str, paths: &BTreeSet<Vec<u8>>) -> Result<()> {
        let record = paths.iter().cloned().collect::<Vec<_>>().join(&b'\0');
        let path = self.records.with_extension(name);
        if files::has_content(&path, &record) { Ok(()) } else { files::write(&path, &record) }
    }

    /// Only the slot's holder uses this index, so any lock on it was left by a killed process.
    pub(crate) fn remove_stale_index_lock(&self) -> Result<()> {
        files::remove(&self.git_dir.join("index.lock"))
    }

    /// Makes the worktree's `.git` a file that points at `git_dir`.
    pub(crate) fn point_at(&self, git_dir: &Path) -> Result<()> {
        let dot_git = self.dir.join(".git");
        let content = [b"gitdir: ".to_vec(), path_line(git_dir)].concat();
        if files::has_content(&dot_git, &content) {
            return Ok(());
        }
        files::make_folder_accessible(&self.dir);
        files::remove(&dot_git)?;
        files::write(&dot_git, &content)
    }

    /// Starts a git command that works on this worktree.
    pub(crate) fn git(&self) -> Git {
        self.git_with_work_tree(&self.dir)
    }

    pub(crate) fn git_with_work_tree(&self, dir: &Path) -> Git {
        let mut git = Git::in_dir(dir).env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", dir);
        for setting in SETTINGS {
            git = git.setting(setting);
        }
        git
    }
}
