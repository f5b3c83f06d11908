//! Finding a repository, and reading and moving its refs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use crate::command::{Git, fields, text};
use crate::{Error, Oid, Result};

/// The first git with `merge-tree --write-tree`.
pub const MINIMUM_VERSION: (u32, u32) = (2, 38);

/// A repository, as all of its worktrees share it.
pub struct Repo {
    common_dir: PathBuf,
    checkout: Option<PathBuf>,
    library: Mutex<Library>,
    version: OnceLock<(u32, u32)>,
    pub(crate) identity: OnceLock<Option<crate::objects::Identity>>,
    pub(crate) hook_sources: OnceLock<crate::hooks::Sources>,
}

/// libgit2 holds on to the objects and packs that it has read, so a long run opens it anew.
const USES_PER_OPENING: u32 = 100;

#[derive(Default)]
struct Library {
    /// `None` if libgit2 can't read this repository.
    opened: Option<git2::Repository>,
    uses_left: u32,
}

impl Repo {
    /// Finds the repository that holds `dir`.
    pub fn discover(dir: &Path) -> Result<Repo> {
        let git = || Git::within(dir).args(["rev-parse", "--path-format=absolute"]);
        // One process will do, but for a bare repository or a line break in a path.
        let both = git().args(["--git-common-dir", "--show-toplevel"]).bytes().unwrap_or_default();
        let lines: Vec<_> = both.split(|&byte| byte == b'\n').map(OsStr::from_bytes).collect();
        if let [common_dir, checkout, _] = lines[..] {
            return Ok(Repo::at(common_dir.into()).seen_from(Some(checkout.into())));
        }
        let ask = |what| git().arg(what).path();
        let common_dir = ask("--git-common-dir").map_err(|error| match error {
            Error::Failed { stderr, .. } => Error::NotARepository(stderr),
            other => other,
        })?;
        Ok(Repo::at(common_dir).seen_from(ask("--show-toplevel").ok()))
    }

    /// The repository whose shared git directory is known already.
    pub fn at(common_dir: PathBuf) -> Repo {
        Repo {
            common_dir,
            checkout: None,
            library: Mutex::default(),
            version: OnceLock::new(),
            identity: OnceLock::new(),
            hook_sources: OnceLock::new(),
        }
    }

    /// Names the user's checkout.
    pub fn seen_from(self, checkout: Option<PathBuf>) -> Repo {
        Repo { checkout, ..self }
    }

    /// Makes a repository whose first commit holds the files in `dir`.
    pub fn create(dir: &Path, branch: &str, message: &str) -> Result<Repo> {
        Git::within(dir).args(["init", "--quiet", "--initial-branch", branch]).run()?;
        Git::within(dir).args(["add", "--all"]).run()?;
        let repo = Repo::discover(dir)?;
        let tree = Git::within(dir).arg("write-tree").oid()?;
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

    pub fn require_supported_git(&self) -> Result<()> {
        match self.version()? {
            version if version >= MINIMUM_VERSION => self.require_hooks_off(),
            (major, minor) => Err(Error::TooOld(format!("{major}.{minor}"))),
        }
    }

    /// The branch that is checked out, even if it has no commit yet.
    pub fn current_branch(&self) -> Result<Option<String>> {
        let head = self.git_in_checkout().args(["symbolic-ref", "--quiet", "HEAD"]).answer()?;
        Ok(head.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())))
    }

    /// The commit that is checked out.
    pub fn head(&self) -> Result<Option<Oid>> {
        let head = self.git_in_checkout().args(["rev-parse", "--quiet", "--verify", "HEAD"]);
        head.answer()?.map(Oid::try_from).transpose()
    }

    pub fn is_valid_branch_name(&self, branch: &str) -> Result<bool> {
        let check = self.git().arg("check-ref-format").arg(full_name(branch));
        Ok(!branch.starts_with('-') && branch != "HEAD" && check.answer()?.is_some())
    }

    pub fn branch_tip(&self, branch: &str) -> Result<Option<Oid>> {
        let name = full_name(branch);
        let found = self.in_process(|repo| match repo.refname_to_id(&name) {
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
            found => found.map(|oid| Some(oid.into())),
        });
        if let Some(found) = found {
            return Ok(found);
        }
        let tip = self.git().args(["rev-parse", "--quiet", "--verify", &name]).answer()?;
        tip.map(Oid::try_from).transpose()
    }

    /// Creates or moves one of pleach's own branches. The target moves only by [`Repo::land`].
    pub fn set_branch(&self, branch: &str, commit: &Oid) -> Result<()> {
        let name = full_name(branch);
        let set = self.in_process(|repo| {
            repo.reference(&name, commit.as_str().parse()?, true, "pleach").map(drop)
        });
        set.map_or_else(|| self.git().args(["update-ref", &name, commit.as_str()]).run(), Ok)
    }

    /// Deletes those of the branches that still stand where they are expected to, and are not checked out.
    pub fn delete_branches(&self, branches: &[(String, Oid)]) -> Result<()> {
        let (mut orders, in_use) = (String::new(), self.branches_in_use()?);
        for (branch, expected) in branches {
            if self.branch_tip(branch)?.as_ref() == Some(expected)
                && !in_use.contains(&full_name(branch))
            {
                orders += &format!("delete {} {expected}\n", full_name(branch));
            }
        }
        self.git().args(["update-ref", "--stdin"]).input(orders).run()
    }

    /// Fails unless it stands at `expected`. Its checkout is left with no commit yet.
    pub fn delete_branch_in_use(&self, branch: &str, expected: &Oid) -> Result<()> {
        self.git().args(["update-ref", "-d", &full_name(branch), expected.as_str()]).run()
    }

    /// A ref that a new branch of this name would be confused with, or could not exist beside.
    pub fn name_clash(&self, branch: &str) -> Result<Option<String>> {
        let refs = self
            .git()
            .args(["for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes"])
            .text()?;
        let (ours, remote) = (full_name(branch), format!("refs/remotes/{branch}"));
        let clashes = |name: &&str| {
            *name == remote
                || Path::new(name).starts_with(&ours)
                || Path::new(&ours).starts_with(name)
        };
        Ok(refs.lines().find(clashes).map(str::to_owned))
    }

    /// The branch called `name`, and those whose names start with `name/`.
    pub fn branches_under(&self, name: &str) -> Result<Vec<String>> {
        let list =
            self.git().args(["for-each-ref", "--format=%(refname:lstrip=2)", &full_name(name)]);
        Ok(list.text()?.lines().map(str::to_owned).collect())
    }

    /// Files in the user's checkout that differ from its commit, untracked ones included.
    pub fn uncommitted_files(&self) -> Result<Vec<String>> {
        self.checkout().map_or(Ok(Vec::new()), |checkout| uncommitted_files(checkout, &[]))
    }

    pub fn signs_commits(&self) -> Result<bool> {
        let setting = self.git_in_checkout().args(["config", "--type=bool", "commit.gpgSign"]);
        Ok(setting.answer()?.as_deref() == Some("true"))
    }

    pub(crate) fn version(&self) -> Result<(u32, u32)> {
        if let Some(&version) = self.version.get() {
            return Ok(version);
        }
        let line = self.git().arg("version").text()?;
        let mut numbers = line.split([' ', '.']).filter_map(|word| word.parse().ok());
        let version = numbers.next().zip(numbers.next()).ok_or(Error::TooOld(line.clone()))?;
        Ok(*self.version.get_or_init(|| version))
    }

    /// Git, for work on objects and refs.
    pub(crate) fn git(&self) -> Git {
        Git::within(&self.common_dir).env("GIT_DIR", &self.common_dir)
    }

    /// Git as the user meets it: with their checkout's HEAD, settings and attributes.
    pub(crate) fn git_in_checkout(&self) -> Git {
        self.checkout().filter(|dir| dir.is_dir()).map_or_else(|| self.git(), Git::within)
    }

    /// Tries a job with git2. `None` means that the git program must do it.
    pub(crate) fn in_process<T>(
        &self,
        job: impl FnOnce(&git2::Repository) -> std::result::Result<T, git2::Error>,
    ) -> Option<T> {
        let mut library = self.library.lock().ok()?;
        if library.uses_left == 0 {
            let opened = git2::Repository::open_bare(&self.common_dir).ok();
            *library = Library { opened, uses_left: USES_PER_OPENING };
        }
        library.uses_left -= 1;
        job(library.opened.as_ref()?).ok()
    }
}

pub(crate) fn full_name(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub(crate) fn uncommitted_files(checkout: &Path, flags: &[&str]) -> Result<Vec<String>> {
    let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"];
    let lines = Git::within(checkout).args(status).args(flags).bytes()?;
    Ok(fields(&lines).filter_map(|line| line.get(3..)).map(text).collect())
}
