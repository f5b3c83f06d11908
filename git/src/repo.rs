//! Finds a repository, and reads and moves its refs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use crate::command::{Git, nul_separated, output_text};
use crate::commits::Identity;
use crate::hooks::HookSources;
use crate::trees::TreeCache;
use crate::{Error, Git2Result, Oid, Result};

/// The oldest supported git, which is the first that has `merge-tree --write-tree`.
pub const MINIMUM_VERSION: (u32, u32) = (2, 38);

/// A repository, as all of its worktrees share it.
pub struct Repo {
    common_dir: PathBuf,
    checkout: Option<PathBuf>,
    git2: Mutex<Git2Handle>,
    version: OnceLock<(u32, u32)>,
    pub(crate) identity: OnceLock<Option<Identity>>,
    pub(crate) hook_sources: OnceLock<HookSources>,
    pub(crate) tree_cache: TreeCache,
}

/// libgit2 caches every object and pack that it reads, so the repository is reopened after this
/// many uses to free that memory.
const MAX_USES_PER_HANDLE: u32 = 100;

#[derive(Default)]
struct Git2Handle {
    /// This is `None` if libgit2 can't read the repository.
    repository: Option<git2::Repository>,
    uses_left: u32,
}

impl Git2Handle {
    fn open(git_dir: &Path) -> Git2Handle {
        let repository = git2::Repository::open_bare(git_dir)
            .inspect_err(|error| tracing::debug!(%error, "git2 can't open the repository"))
            .ok();
        Git2Handle { repository, uses_left: MAX_USES_PER_HANDLE }
    }
}

impl Repo {
    /// Finds the repository that holds `dir`.
    pub fn discover(dir: &Path) -> Result<Repo> {
        let rev_parse = || Git::in_dir(dir).args(["rev-parse", "--path-format=absolute"]);

        // Ask for both paths with one process. That works unless the repository is bare, or a path
        // has a line break in it.
        if let Ok(output) = rev_parse().args(["--git-common-dir", "--show-toplevel"]).bytes() {
            let lines: Vec<_> =
                output.split(|&byte| byte == b'\n').map(OsStr::from_bytes).collect();
            if let [common_dir, checkout, _after_last_line] = lines[..] {
                return Ok(Repo::at(common_dir.into()).with_checkout(Some(checkout.into())));
            }
        }

        let common_dir = match rev_parse().arg("--git-common-dir").path() {
            Ok(common_dir) => common_dir,
            Err(Error::Failed { stderr, .. }) => return Err(Error::NotARepository(stderr)),
            Err(error) => return Err(error),
        };
        // A bare repository has no checkout, so this may fail. `Git` logs the failure.
        let checkout = rev_parse().arg("--show-toplevel").path().ok();
        Ok(Repo::at(common_dir).with_checkout(checkout))
    }

    /// The repository whose shared git directory is known already.
    pub fn at(common_dir: PathBuf) -> Repo {
        Repo {
            common_dir,
            checkout: None,
            git2: Mutex::default(),
            version: OnceLock::new(),
            identity: OnceLock::new(),
            hook_sources: OnceLock::new(),
            tree_cache: TreeCache::default(),
        }
    }

    /// Sets the folder of the user's checkout.
    pub fn with_checkout(self, checkout: Option<PathBuf>) -> Repo {
        Repo { checkout, ..self }
    }

    /// Makes a repository whose first commit holds the files in `dir`.
    pub fn create(dir: &Path, branch: &str, message: &str) -> Result<Repo> {
        Git::in_dir(dir).args(["init", "--quiet", "--initial-branch", branch]).run()?;
        Git::in_dir(dir).args(["add", "--all"]).run()?;
        let repo = Repo::discover(dir)?;
        let tree = Git::in_dir(dir).arg("write-tree").oid()?;
        repo.set_branch(branch, &repo.commit(&tree, &[], message)?)?;
        Ok(repo)
    }

    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// The top of the worktree in which the repository was found, unless it is bare.
    pub fn checkout(&self) -> Option<&Path> {
        self.checkout.as_deref()
    }

    /// Fails if git is too old, or would run one of the user's hooks in pleach's own calls.
    pub fn require_supported_git(&self) -> Result<()> {
        let (major, minor) = self.version()?;
        if (major, minor) < MINIMUM_VERSION {
            return Err(Error::TooOld(format!("{major}.{minor}")));
        }
        self.require_hooks_off()
    }

    /// The branch that is checked out, even if it has no commit yet.
    pub fn current_branch(&self) -> Result<Option<String>> {
        let head =
            self.git_in_checkout().args(["symbolic-ref", "--quiet", "HEAD"]).optional_text()?;
        let Some(head) = head else { return Ok(None) };
        Ok(head.strip_prefix("refs/heads/").map(str::to_owned))
    }

    /// The commit that is checked out.
    pub fn head(&self) -> Result<Option<Oid>> {
        self.git_in_checkout().args(["rev-parse", "--quiet", "--verify", "HEAD"]).optional_oid()
    }

    pub fn is_valid_branch_name(&self, branch: &str) -> Result<bool> {
        if branch.starts_with('-') || branch == "HEAD" {
            return Ok(false);
        }
        let check = self.git().arg("check-ref-format").arg(branch_ref(branch));
        Ok(check.output_allowing(1)?.status.success())
    }

    /// The commit that a branch points at, if the branch exists.
    pub fn branch_tip(&self, branch: &str) -> Result<Option<Oid>> {
        let name = branch_ref(branch);
        let tip = self.try_git2(|repo| match repo.refname_to_id(&name) {
            Ok(tip) => Ok(Some(tip.into())),
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error),
        });
        match tip {
            Some(tip) => Ok(tip),
            None => self.git().args(["rev-parse", "--quiet", "--verify", &name]).optional_oid(),
        }
    }

    /// Creates or moves one of pleach's own branches. The target moves only by [`Repo::land`].
    pub fn set_branch(&self, branch: &str, commit: &Oid) -> Result<()> {
        let name = branch_ref(branch);
        let updated = self.try_git2(|repo| {
            let force = true;
            repo.reference(&name, commit.to_git2()?, force, "pleach")?;
            Ok(())
        });
        match updated {
            Some(()) => Ok(()),
            None => self.git().args(["update-ref", &name, commit.as_str()]).run(),
        }
    }

    /// Deletes each branch that still points at the commit given with it, and is not checked out.
    pub fn delete_branches(&self, branches: &[(String, Oid)]) -> Result<()> {
        let checkouts = self.checkouts()?;
        let mut commands = String::new();
        for (branch, expected) in branches {
            let name = branch_ref(branch);
            let is_unmoved = self.branch_tip(branch)?.as_ref() == Some(expected);
            let is_checked_out = checkouts.iter().any(|checkout| checkout.uses(&name));
            if is_unmoved && !is_checked_out {
                commands += &format!("delete {name} {expected}\n");
            }
        }
        self.git().args(["update-ref", "--stdin"]).input(commands).run()
    }

    /// Deletes a branch even if it is checked out, which leaves that checkout with no commit. Fails
    /// unless the branch points at `expected`.
    pub fn delete_branch_in_use(&self, branch: &str, expected: &Oid) -> Result<()> {
        self.git().args(["update-ref", "-d", &branch_ref(branch), expected.as_str()]).run()
    }

    /// A ref that a new branch of this name would be confused with, or could not exist beside.
    pub fn name_clash(&self, branch: &str) -> Result<Option<String>> {
        let refs = self
            .git()
            .args(["for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes"])
            .text()?;
        let new_ref = PathBuf::from(branch_ref(branch));
        let remote_ref = format!("refs/remotes/{branch}");
        for name in refs.lines() {
            // Refs are stored like files, so one can't lie inside another.
            let is_nested = Path::new(name).starts_with(&new_ref) || new_ref.starts_with(name);
            if is_nested || name == remote_ref {
                return Ok(Some(name.to_owned()));
            }
        }
        Ok(None)
    }

    /// The branch called `name`, and those whose names start with `name/`.
    pub fn branches_under(&self, name: &str) -> Result<Vec<String>> {
        let list =
            self.git().args(["for-each-ref", "--format=%(refname:lstrip=2)", &branch_ref(name)]);
        Ok(list.text()?.lines().map(str::to_owned).collect())
    }

    /// Files in the user's checkout that differ from its commit, untracked ones included.
    pub fn uncommitted_files(&self) -> Result<Vec<String>> {
        match self.checkout() {
            Some(checkout) => uncommitted_files(checkout, &[]),
            None => Ok(Vec::new()),
        }
    }

    pub fn signs_commits(&self) -> Result<bool> {
        let setting = self.git_in_checkout().args(["config", "--type=bool", "commit.gpgSign"]);
        Ok(setting.optional_text()?.as_deref() == Some("true"))
    }

    pub(crate) fn version(&self) -> Result<(u32, u32)> {
        if let Some(&version) = self.version.get() {
            return Ok(version);
        }
        let line = self.git().arg("version").text()?;
        let mut numbers = line.split([' ', '.']).filter_map(|word| word.parse().ok());
        let (Some(major), Some(minor)) = (numbers.next(), numbers.next()) else {
            return Err(Error::TooOld(line));
        };
        Ok(*self.version.get_or_init(|| (major, minor)))
    }

    /// Starts a git command that works only on objects and refs.
    pub(crate) fn git(&self) -> Git {
        Git::in_dir(&self.common_dir).env("GIT_DIR", &self.common_dir)
    }

    /// Starts a git command that sees the HEAD, settings and attributes of the user's checkout.
    pub(crate) fn git_in_checkout(&self) -> Git {
        match self.checkout() {
            Some(checkout) if checkout.is_dir() => Git::in_dir(checkout),
            _ => self.git(),
        }
    }

    /// Tries an operation with git2. If this returns `None`, the caller must use the git program.
    pub(crate) fn try_git2<T>(
        &self,
        operation: impl FnOnce(&git2::Repository) -> Git2Result<T>,
    ) -> Option<T> {
        // A handle that was in use during a panic is not used again.
        let Ok(mut handle) = self.git2.lock() else { return None };
        if handle.uses_left == 0 {
            *handle = Git2Handle::open(&self.common_dir);
        }
        handle.uses_left -= 1;
        match operation(handle.repository.as_ref()?) {
            Ok(value) => Some(value),
            Err(error) => {
                tracing::debug!(%error, "git2 failed, so git will be used");
                None
            }
        }
    }
}

/// The full name of a branch's ref.
pub(crate) fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub(crate) fn uncommitted_files(checkout: &Path, extra_flags: &[&str]) -> Result<Vec<String>> {
    let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"];
    let output = Git::in_dir(checkout).args(status).args(extra_flags).bytes()?;
    // Each entry is two status letters, a space and a path.
    Ok(nul_separated(&output).filter_map(|entry| entry.get(3..)).map(output_text).collect())
}
