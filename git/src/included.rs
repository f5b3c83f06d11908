//! Copies into every worktree the ignored files, such as `.env`, that the user lists.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::command::{Git, nul_separated, push_nul_terminated};
use crate::files::{self, io_error};
use crate::worktree::COPIED_RECORD;
use crate::{Repo, Result, Worktree};

const INCLUDE_FILE: &str = ".worktreeinclude";

impl Repo {
    /// The files that the user's checkout ignores and its `.worktreeinclude` matches.
    pub fn included_files(&self) -> Result<Vec<PathBuf>> {
        let Some(checkout) = self.checkout() else { return Ok(Vec::new()) };
        if !checkout.join(INCLUDE_FILE).is_file() {
            return Ok(Vec::new());
        }
        let matching = Git::in_dir(checkout)
            .args(["ls-files", "-z", "--others", "--ignored", "--exclude-from", INCLUDE_FILE])
            .bytes()?;

        // `check-ignore` refuses literal pathspecs. Start each path with `./`, so that git does not
        // read a leading colon as pathspec magic.
        let mut candidates = Vec::new();
        for path in nul_separated(&matching) {
            candidates.extend_from_slice(b"./");
            push_nul_terminated(&mut candidates, path);
        }
        let ignored = Git::in_dir(checkout)
            .env("GIT_LITERAL_PATHSPECS", "0")
            .args(["check-ignore", "-z", "--stdin"])
            .input(candidates)
            .output_allowing(1)?;
        let paths = nul_separated(&ignored.stdout).filter_map(|path| path.strip_prefix(b"./"));
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }
}

impl Worktree {
    /// Copies `paths` from `folder` into the worktree, unless git tracks them. Snapshots leave the
    /// copies out. No command may be running in the worktree.
    pub fn copy_included(&self, folder: &Path, paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let mut untracked: BTreeSet<Vec<u8>> =
            paths.iter().map(|path| path.as_os_str().as_bytes().to_vec()).collect();
        let tracked = self.ls_files(&["--cached"], &[])?;
        for path in nul_separated(&tracked) {
            untracked.remove(path);
        }
        // Record the paths before copying, so that no snapshot can ever store one.
        // None is ever removed: a copy is still a secret after the user has taken it off the list.
        self.write_record(COPIED_RECORD, &(&self.read_record(COPIED_RECORD)? | &untracked))?;

        for path in &untracked {
            let path = Path::new(OsStr::from_bytes(path));
            let source = folder.join(path);
            if source.is_file() && self.create_folders_above(path) {
                let destination = self.dir.join(path);
                files::remove(&destination)?;
                files::copy_with_time(&source, &destination).map_err(io_error(source))?;
            }
        }
        Ok(())
    }

    /// Creates the folders that lead to `path`. Returns false if a task has put a link or a file in
    /// the place of one.
    fn create_folders_above(&self, path: &Path) -> bool {
        let Some(parent) = path.parent() else { return false };
        let mut dir = self.dir.clone();
        for name in parent.components() {
            dir.push(name);
            if let Err(error) = fs::create_dir(&dir)
                && !dir.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
            {
                tracing::warn!(path = %dir.display(), %error, "could not make a folder for an included file");
                return false;
            }
        }
        true
    }
}
