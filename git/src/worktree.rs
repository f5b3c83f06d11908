//! A linked worktree that pleach fills, snapshots and reuses.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::command::{Git, fields, text};
use crate::view::copy_index;
use crate::{Oid, Repo, Result, at};

/// The user's own checkout may be sparse or split; a slot is always whole and plain.
const SETTINGS: [&str; 6] = [
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.ignoreStat=false",
    "core.untrackedCache=false",
    "core.safecrlf=false",
    "index.sparse=false",
];

/// What becomes of ignored files when another commit is checked out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ignored {
    Keep,
    Remove,
}

pub struct Worktree {
    pub(crate) dir: PathBuf,
    /// Named on every call, since the worktree's own `.git` is in an agent's reach.
    pub(crate) git_dir: PathBuf,
    /// The file that lists what was copied in from the user's checkout.
    pub(crate) record_of_copies: PathBuf,
}

impl Worktree {
    pub(crate) fn at(repo: &Repo, name: &str, dir: &Path) -> Worktree {
        let git_dir = repo.common_dir().join("worktrees").join(name);
        Worktree { dir: dir.to_owned(), git_dir, record_of_copies: dir.with_extension("copied") }
    }

    /// Registers `dir` as the repository's linked worktree `name`, or mends that registration.
    ///
    /// The files are those of gitrepository-layout(5). `git worktree add` would write the same, but
    /// it picks the name itself, refuses a folder that has files, and fails when two run at once.
    pub fn open(repo: &Repo, name: &str, dir: &Path, commit: &Oid) -> Result<Worktree> {
        let worktree = Worktree::at(repo, name, dir);
        fs::create_dir_all(dir).map_err(at(dir))?;
        let back_link = line("", &dir.join(".git"));
        if fs::read(worktree.git_dir.join("gitdir")).ok().as_ref() != Some(&back_link) {
            // Other git processes list this folder at any moment, so it appears whole.
            let draft = repo.common_dir().join(format!("{name}.draft"));
            write(&draft.join("commondir"), b"../..\n")?;
            write(&draft.join("gitdir"), &back_link)?;
            if repo.common_dir().join("reftable").is_dir() {
                write(&draft.join("HEAD"), b"ref: refs/heads/.invalid\n")?;
                write(&draft.join("reftable/tables.list"), b"")?;
                write(&draft.join("refs/heads"), b"this repository uses the reftable format\n")?;
            } else {
                write(&draft.join("HEAD"), format!("{commit}\n").as_bytes())?;
            }
            remove(&worktree.git_dir)?;
            fs::create_dir_all(repo.common_dir().join("worktrees"))
                .map_err(at(&worktree.git_dir))?;
            fs::rename(&draft, &worktree.git_dir).map_err(at(&worktree.git_dir))?;
        }
        worktree.point_at(&worktree.git_dir)?;
        // With its index gone, a snapshot would leave out the tracked files that are ignored.
        if !worktree.is_empty() && !worktree.git_dir.join("index").exists() {
            worktree.git().args(["read-tree", commit.as_str()]).run()?;
        }
        Ok(worktree)
    }

    /// Snapshots a worktree that is in use, with an index of its own so as to leave no trace in it.
    pub fn peek(repo: &Repo, name: &str, dir: &Path, left_out: &[String]) -> Result<Oid> {
        let worktree = Worktree::at(repo, name, dir);
        let aside = worktree.git_dir.join("peek");
        write(&aside.join("commondir"), &line("", repo.common_dir()))?;
        fs::copy(worktree.git_dir.join("HEAD"), aside.join("HEAD")).map_err(at(&aside))?;
        worktree.snapshot_aside(aside, left_out)
    }

    /// Takes a snapshot through another git directory, which is given a copy of the index.
    pub(crate) fn snapshot_aside(self, git_dir: PathBuf, left_out: &[String]) -> Result<Oid> {
        let index = self.git_dir.join("index");
        copy_index(&index, &git_dir.join("index")).map_err(at(index))?;
        Worktree { git_dir, ..self }.snapshot(left_out, None)
    }

    /// Takes a worktree's registration away. Its files are the caller's to remove.
    pub fn forget(repo: &Repo, name: &str) -> Result<()> {
        remove(&repo.common_dir().join("worktrees").join(name))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Whether the folder is gone, or holds no more than `.git`.
    pub fn is_empty(&self) -> bool {
        fs::read_dir(&self.dir)
            .into_iter()
            .flatten()
            .flatten()
            .all(|file| file.file_name() == ".git")
    }

    /// Makes the files those of `commit`. Untracked ones go, but for the gitignore patterns `kept`.
    pub fn reset(&self, commit: &Oid, ignored: Ignored, kept: &[String]) -> Result<()> {
        let was_empty = self.is_empty();
        self.read_tree(commit)?;
        if !was_empty {
            let clean = self
                .git()
                .args(["clean", if ignored == Ignored::Keep { "-ffdq" } else { "-ffdqx" }]);
            clean.args(kept.iter().flat_map(|pattern| ["-e", pattern])).run()?;
        }
        self.set_head(commit)
    }

    /// Leaves the files and the index as they are.
    pub fn set_head(&self, commit: &Oid) -> Result<()> {
        if self.git_dir.join("reftable").is_dir() {
            return self.git().args(["update-ref", "--no-deref", "HEAD", commit.as_str()]).run();
        }
        let (draft, head) = (self.git_dir.join("HEAD.draft"), self.git_dir.join("HEAD"));
        write(&draft, format!("{commit}\n").as_bytes())?;
        fs::rename(draft, &head).map_err(at(head))
    }

    pub fn head(&self) -> Result<Oid> {
        self.git().args(["rev-parse", "--verify", "HEAD"]).oid()
    }

    /// Makes the tracked files those of `commit`, and leaves the others.
    pub fn restore(&self, commit: &Oid) -> Result<()> {
        self.read_tree(commit)?;
        let modules = self.filled_submodules()?;
        modules.iter().try_for_each(|module| module.worktree.restore(&module.shared_commit()?))
    }

    /// Puts one file through its clean filter. A checkout tries only the other half of the pair.
    pub fn try_clean_filter(&self) -> Result<()> {
        let filtered = ["ls-files", "-z", "--", ".", ":(exclude,attr:!filter)"];
        let filtered = self.git().env("GIT_LITERAL_PATHSPECS", "0").args(filtered).bytes()?;
        let mut paths = fields(&filtered).map(std::ffi::OsStr::from_bytes);
        let is_plain =
            |path: &_| self.dir.join(path).symlink_metadata().is_ok_and(|file| file.is_file());
        paths
            .find(|path| is_plain(*path))
            .map_or(Ok(()), |path| self.git().args(["hash-object", "--"]).arg(path).run())
    }

    /// `git checkout` is faster, but takes a lock on the `packed-refs` that the user shares.
    fn read_tree(&self, commit: &Oid) -> Result<()> {
        self.clear_dead_lock()?;
        self.git().args(["read-tree", "--reset", "-u", commit.as_str()]).run()
    }

    /// Stores the files as they are now, and returns their tree.
    ///
    /// New files that match the gitignore patterns `left_out` are not stored, and `forced` is
    /// stored even if it is ignored.
    pub fn snapshot(&self, left_out: &[String], forced: Option<&str>) -> Result<Oid> {
        self.clear_dead_lock()?;
        let (mut new, mut paths, copied) = (Vec::new(), Vec::new(), self.copied());
        for entry in
            fields(&self.list(&["-t", "--modified", "--others", "--exclude-standard"], left_out)?)
        {
            match entry {
                [b'?', b' ', nested @ .., b'/'] => {
                    self.list_nested_repository(nested, left_out, &mut new)?
                }
                [b'?', b' ', path @ ..] => new.extend([path, b"\0"].concat()),
                _ => paths.extend([entry.get(2..).unwrap_or_default(), b"\0"].concat()),
            }
        }
        for path in fields(&new).filter(|path| !copied.contains(*path)) {
            paths.extend([path, b"\0"].concat());
        }
        if let Some(path) = forced.filter(|path| self.dir.join(path).is_file()) {
            paths.extend([path.as_bytes(), b"\0"].concat());
        }
        if !paths.is_empty() {
            let stage = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
            self.git().args(stage).input(paths).run()?;
        }
        self.stage_submodule_edits(left_out)?;
        let in_process = || {
            let repo = git2::Repository::open_bare(&self.git_dir)?;
            git2::Index::open(&self.git_dir.join("index"))?.write_tree_to(&repo)
        };
        in_process().map_or_else(|_| self.git().arg("write-tree").oid(), |tree| Ok(tree.into()))
    }

    /// Every file that git does not track, ignored or not. A whole folder is named once.
    pub fn untracked(&self) -> Result<Vec<String>> {
        let own = self.list(&["--others", "--directory", "--no-empty-directory"], &[])?;
        let mut paths: Vec<_> = fields(&own).map(text).collect();
        for module in self.filled_submodules()? {
            let inner = module.worktree.untracked()?;
            paths.extend(inner.iter().map(|path| format!("{}/{path}", module.path.display())));
        }
        Ok(paths)
    }

    pub(crate) fn list(&self, kinds: &[&str], left_out: &[String]) -> Result<Vec<u8>> {
        let excludes = left_out.iter().flat_map(|pattern| ["-x", pattern]);
        self.git().args(["ls-files", "-z"]).args(kinds).args(excludes).bytes()
    }

    /// Scaffolding tools run `git init`. Git would store a bare pointer to such a folder, and
    /// the work in it would be lost, so its files are listed as any others.
    fn list_nested_repository(
        &self,
        folder: &[u8],
        left_out: &[String],
        paths: &mut Vec<u8>,
    ) -> Result<()> {
        let dir = self.dir.join(std::ffi::OsStr::from_bytes(folder));
        let excludes = left_out.iter().flat_map(|pattern| ["-x", pattern]);
        let list = self.git_for(&dir).env("GIT_INDEX_FILE", self.git_dir.join("no-index"));
        let list = list.args(["ls-files", "-z", "--others", "--exclude-standard"]).args(excludes);
        for path in fields(&list.bytes()?) {
            let path = [folder, b"/", path].concat();
            match path.strip_suffix(b"/") {
                Some(nested) => self.list_nested_repository(nested, left_out, paths)?,
                None => paths.extend(path.into_iter().chain([0])),
            }
        }
        Ok(())
    }

    /// Only the holder of the slot uses this index, so a lock on it is a killed process's.
    fn clear_dead_lock(&self) -> Result<()> {
        remove(&self.git_dir.join("index.lock"))
    }

    pub(crate) fn point_at(&self, git_dir: &Path) -> Result<()> {
        let (pointer, content) = (self.dir.join(".git"), line("gitdir: ", git_dir));
        if holds(&pointer, &content) {
            return Ok(());
        }
        remove(&pointer)?;
        write(&pointer, &content)
    }

    pub(crate) fn git(&self) -> Git {
        self.git_for(&self.dir)
    }

    fn git_for(&self, dir: &Path) -> Git {
        let git = Git::within(dir).env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", dir);
        SETTINGS.into_iter().fold(git, Git::setting)
    }
}

pub(crate) fn line(prefix: &str, path: &Path) -> Vec<u8> {
    [prefix.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat()
}

pub(crate) fn write(path: &Path, content: &[u8]) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, content))
        .map_err(at(path))
}

/// Whether `path` is a plain file with just this content.
pub(crate) fn holds(path: &Path, content: &[u8]) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == content.len() as u64)
        && fs::read(path).is_ok_and(|found| found == content)
}

/// Removes whatever is at `path`, without following a link.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).map_err(at(path)),
        Ok(_) => fs::remove_file(path).map_err(at(path)),
        Err(_) => Ok(()),
    }
}
