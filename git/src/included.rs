//! The ignored files, such as `.env`, that the user wants copied into every worktree.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::command::{Git, fields};
use crate::worktree::{remove, write};
use crate::{Repo, Result, Worktree, at};

const LIST: &str = ".worktreeinclude";

impl Repo {
    /// The files that the user's checkout ignores and its `.worktreeinclude` matches.
    pub fn included_files(&self) -> Result<Vec<PathBuf>> {
        let Some(checkout) = self.checkout().filter(|dir| dir.join(LIST).is_file()) else {
            return Ok(Vec::new());
        };
        let matching = ["ls-files", "-z", "--others", "--ignored", "--exclude-from", LIST];
        let matching = Git::within(checkout).args(matching).bytes()?;
        // `check-ignore` refuses literal pathspecs, and `./` keeps a leading colon from being magic.
        let paths: Vec<u8> =
            fields(&matching).flat_map(|path| [b"./", path, b"\0"].concat()).collect();
        let git = Git::within(checkout).env("GIT_LITERAL_PATHSPECS", "0");
        let ignored = git.args(["check-ignore", "-z", "--stdin"]).input(paths).output(1)?.stdout;
        let paths = fields(&ignored).filter_map(|path| path.strip_prefix(b"./"));
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }
}

impl Worktree {
    /// Copies in files from a folder, which no snapshot will hold. Nothing may be running here.
    pub fn copy_included(&self, folder: &Path, files: &[PathBuf]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let mut wanted: BTreeSet<_> =
            files.iter().map(|path| path.as_os_str().as_bytes().to_vec()).collect();
        for path in fields(&self.list(&["--cached"], &[])?) {
            wanted.remove(path);
        }
        // Recorded first, and for good: a file stays a secret when the user drops it from the list.
        let record = Vec::from_iter(&self.copied() | &wanted).join(&0);
        write(&self.record_of_copies, &record)?;
        for path in wanted.iter().map(|path| Path::new(OsStr::from_bytes(path))) {
            let (from, to) = (folder.join(path), self.dir.join(path));
            if from.is_file() && path.parent().is_some_and(|folder| self.make_folder(folder)) {
                remove(&to)?;
                fs::copy(&from, &to).map_err(at(from))?;
            }
        }
        Ok(())
    }

    /// Every path to which a file was ever copied.
    pub(crate) fn copied(&self) -> BTreeSet<Vec<u8>> {
        fields(&fs::read(&self.record_of_copies).unwrap_or_default()).map(Vec::from).collect()
    }

    /// Fails where a task has put a link or a file on the way.
    fn make_folder(&self, folder: &Path) -> bool {
        let mut dir = self.dir.clone();
        folder.components().all(|name| {
            dir.push(name);
            fs::create_dir(&dir).is_ok() || dir.symlink_metadata().is_ok_and(|found| found.is_dir())
        })
    }
}
