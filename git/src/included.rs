//! The ignored files, such as `.env`, that the user wants copied into every worktree.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::command::{Git, fields};
use crate::worktree::{remove, write};
use crate::{Repo, Result, Worktree, at};

const LIST: &str = ".worktreeinclude";

impl Worktree {
    /// Copies the files that the user's checkout ignores and its `.worktreeinclude` matches.
    /// No snapshot will hold them. Nothing may be running in the worktree.
    pub fn copy_included(&self, repo: &Repo) -> Result<()> {
        let Some(checkout) = repo.checkout().filter(|dir| dir.join(LIST).is_file()) else {
            return Ok(());
        };
        let (mut wanted, tracked) = (included_files(checkout)?, self.list(&["--cached"], &[])?);
        for path in fields(&tracked) {
            wanted.remove(path);
        }
        // Recorded first, and for good: a file stays a secret when the user drops it from the list.
        let record = Vec::from_iter(&self.copied() | &wanted).join(&0);
        write(&self.record_of_copies, &record)?;
        for path in wanted.iter().map(|path| Path::new(OsStr::from_bytes(path))) {
            let (from, to) = (checkout.join(path), self.dir.join(path));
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

fn included_files(checkout: &Path) -> Result<BTreeSet<Vec<u8>>> {
    let matching = ["ls-files", "-z", "--others", "--ignored", "--exclude-from", LIST];
    let matching = Git::within(checkout).args(matching).bytes()?;
    // `check-ignore` refuses literal pathspecs, and `./` keeps a leading colon from being magic.
    let paths: Vec<u8> = fields(&matching).flat_map(|path| [b"./", path, b"\0"].concat()).collect();
    let git = Git::within(checkout).env("GIT_LITERAL_PATHSPECS", "0");
    let ignored = git.args(["check-ignore", "-z", "--stdin"]).input(paths).output(1)?.stdout;
    Ok(fields(&ignored).filter_map(|path| path.strip_prefix(b"./")).map(Vec::from).collect())
}
