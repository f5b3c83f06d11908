//! Decides which of a worktree's changed and new files go into a snapshot.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use crate::command::nul_separated;
use crate::files;
use crate::worktree::{COPIED_RECORD, SETUP_RECORD};
use crate::{LeftOut, Result, WhyLeftOut, Worktree};

/// A folder that has one of these files is a cache or a virtual environment, whatever its name.
const GENERATED_FOLDER_SIGNS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta/history"];

/// Every machine has these folders, so a link into them means the same in any clone.
const SYSTEM_FOLDERS: [&str; 6] = ["/bin", "/dev", "/etc", "/lib", "/sbin", "/usr"];

/// A path as git prints it, which need not be UTF-8.
type GitPath = Vec<u8>;

/// The paths that differ from the index, sorted by what becomes of them.
#[derive(Default)]
pub(crate) struct Staging {
    /// Tracked files that were changed or deleted.
    pub changed: Vec<GitPath>,
    pub new: Vec<GitPath>,
    /// Tracked files whose folder is now a link. Git refuses to look at those.
    pub behind_a_link: Vec<GitPath>,
    pub left_out: Vec<LeftOut>,
}

/// Whether this folder is marked as a cache or a virtual environment.
pub fn is_generated_folder(dir: &Path) -> bool {
    GENERATED_FOLDER_SIGNS.iter().any(|sign| dir.join(sign).exists())
}

impl Worktree {
    /// New files that match the gitignore patterns `left_out` are skipped, like ignored ones.
    pub(crate) fn plan_staging(&self, left_out: &[String]) -> Result<Staging> {
        let mut staging = Staging::default();
        let (changed, mut new) = self.list_differences(left_out, &mut staging.left_out)?;
        new.extend(self.force_added(left_out));

        for path in changed {
            if self.is_behind_a_link(&path) {
                staging.behind_a_link.push(path);
            } else if let Some(why) = self.why_not_storable(&path) {
                staging.left_out.push(LeftOut::new(&path, why));
            } else {
                staging.changed.push(path);
            }
        }
        let copied = self.read_record(COPIED_RECORD)?;
        let made_by_setup = self.read_record(SETUP_RECORD)?;
        let mut generated_folders = Vec::new();
        for folder in marked_folders(&new) {
            if !self.has_tracked_files(&folder)? {
                staging.left_out.push(LeftOut::new(&folder, WhyLeftOut::Generated));
                generated_folders.push(folder);
            }
        }
        for path in new {
            if generated_folders.iter().any(|folder| path.starts_with(folder)) {
                continue;
            }
            let why = if copied.contains(&path) {
                Some(WhyLeftOut::Included)
            } else if made_by_setup.contains(&path) {
                Some(WhyLeftOut::MadeBySetup)
            } else {
                self.why_not_storable(&path)
            };
            match why {
                Some(why) => staging.left_out.push(LeftOut::new(&path, why)),
                None => staging.new.push(path),
            }
        }
        Ok(staging)
    }

    /// The changed or deleted files, and the new ones. Adds folders that can't be listed to `unlisted`.
    fn list_differences(
        &self,
        left_out: &[String],
        unlisted: &mut Vec<LeftOut>,
    ) -> Result<(Vec<GitPath>, BTreeSet<GitPath>)> {
        let flags = ["-t", "--modified", "--others", "--exclude-standard"];
        let output = self.ls_files_command(&flags, left_out).output_allowing(0)?;
        for line in output.stderr.split(|&byte| byte == b'\n') {
            if let Some(rest) = line.strip_prefix(b"warning: could not open directory '")
                && let Some(end) = rest.iter().rposition(|&byte| byte == b'\'')
            {
                unlisted.push(LeftOut::new(&rest[..end], WhyLeftOut::Unreadable));
            }
        }
        let mut changed = Vec::new();
        let mut new = BTreeSet::new();
        // Each entry is a one-letter tag, a space and a path. The tag `?` means untracked, and only
        // a nested repository is listed as a folder.
        for entry in nul_separated(&output.stdout) {
            match entry {
                [b'?', b' ', folder @ .., b'/'] => {
                    self.list_nested_repository(folder, left_out, &mut new)?;
                }
                [b'?', b' ', path @ ..] => {
                    new.insert(path.to_vec());
                }
                _ => changed.push(entry.get(2..).unwrap_or_default().to_vec()),
            }
        }
        Ok((changed, new))
    }

    /// Adds the files of a nested repository, as scaffolding tools make with `git init`, to `paths`.
    /// Git would store only a pointer to such a folder, and the work in it would be lost.
    fn list_nested_repository(
        &self,
        folder: &[u8],
        left_out: &[String],
        paths: &mut BTreeSet<GitPath>,
    ) -> Result<()> {
        let listing = self
            .git_with_work_tree(&self.dir.join(OsStr::from_bytes(folder)))
            // With an index that does not exist, every file counts as untracked.
            .env("GIT_INDEX_FILE", self.git_dir.join("no-index"))
            .args(["ls-files", "-z", "--others", "--exclude-standard"])
            .flag_for_each("-x", left_out)
            .bytes()?;
        for inner_path in nul_separated(&listing) {
            let path = [folder, b"/", inner_path].concat();
            match path.strip_suffix(b"/") {
                Some(nested) => self.list_nested_repository(nested, left_out, paths)?,
                None => {
                    paths.insert(path);
                }
            }
        }
        Ok(())
    }

    /// The ignored files that a command has put in the view's index, as `git add -f` does.
    fn force_added(&self, left_out: &[String]) -> Vec<GitPath> {
        let Some(view) = self.last_view() else { return Vec::new() };
        let index = view.join("index");
        if !files::is_regular_file(&index) || files::is_copy_of(&index, &self.git_dir.join("index"))
        {
            return Vec::new();
        }
        let listing = self
            .ls_files_command(&["--cached", "--ignored", "--exclude-standard"], left_out)
            .env("GIT_INDEX_FILE", &index)
            .bytes();
        // Without this list the files count as ignored, and are named as such.
        let listing = listing.unwrap_or_else(|error| {
            tracing::warn!(%error, "could not read the index that commands use");
            Vec::new()
        });
        let mut paths = Vec::new();
        for path in nul_separated(&listing) {
            // Any command can write that index, so its paths are not trusted to stay in the worktree.
            let relative = Path::new(OsStr::from_bytes(path));
            let is_plain = relative.components().all(|part| matches!(part, Component::Normal(_)));
            let is_file = self.dir.join(relative).symlink_metadata().is_ok_and(|m| !m.is_dir());
            if is_plain && is_file && !self.is_behind_a_link(path) {
                paths.push(path.to_vec());
            }
        }
        paths
    }

    /// A placeholder such as `.gitkeep` does not count.
    fn has_tracked_files(&self, folder: &[u8]) -> Result<bool> {
        let list = self.ls_files_command(&["--cached", "--"], &[]).arg(OsStr::from_bytes(folder));
        let is_placeholder =
            |path: &[u8]| path.get(folder.len()..).is_some_and(|name| name.starts_with(b".git"));
        Ok(!nul_separated(&list.bytes()?).all(is_placeholder))
    }

    fn is_behind_a_link(&self, path: &[u8]) -> bool {
        let mut folders = Path::new(OsStr::from_bytes(path)).ancestors().skip(1);
        folders.any(|folder| !folder.as_os_str().is_empty() && self.dir.join(folder).is_symlink())
    }

    fn why_not_storable(&self, path: &[u8]) -> Option<WhyLeftOut> {
        let relative = Path::new(OsStr::from_bytes(path));
        let file = self.dir.join(relative);
        let is_unreadable = match file.symlink_metadata() {
            Ok(metadata) if metadata.is_symlink() => {
                let is_local = fs::read_link(&file).is_ok_and(|to| is_local_link(relative, &to));
                return is_local.then_some(WhyLeftOut::Link);
            }
            Ok(metadata) if metadata.is_file() => {
                File::open(&file).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
            }
            Ok(_) => false,
            Err(error) => error.kind() == ErrorKind::PermissionDenied,
        };
        is_unreadable.then_some(WhyLeftOut::Unreadable)
    }
}

/// The folders that new files mark as generated, each with a slash at its end.
fn marked_folders(new: &BTreeSet<GitPath>) -> Vec<GitPath> {
    let mut folders = Vec::new();
    for path in new {
        for sign in GENERATED_FOLDER_SIGNS {
            if let Some(folder) = path.strip_suffix(sign.as_bytes())
                && folder.ends_with(b"/")
            {
                folders.push(folder.to_vec());
            }
        }
    }
    folders
}

/// Whether a link leads out of the worktree, to a place that another clone would not have.
fn is_local_link(link: &Path, target: &Path) -> bool {
    if target.is_absolute() {
        return !SYSTEM_FOLDERS.iter().any(|folder| target.starts_with(folder));
    }
    let mut depth = link.components().count() - 1;
    for part in target.components() {
        match part {
            Component::ParentDir if depth == 0 => return true,
            Component::ParentDir => depth -= 1,
            Component::Normal(_) => depth += 1,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_link_that_another_clone_could_not_follow_is_local() {
        for (link, target, is_local) in [
            ("docs", "site/docs", false),
            ("a/b/link", "../../README", false),
            ("a/link", "../../sibling", true),
            ("link", "a/../../b", true),
            ("masked.service", "/dev/null", false),
            ("data", "/home/someone/data", true),
            ("data", "/usr-local/data", true),
        ] {
            assert_eq!(is_local_link(link.as_ref(), target.as_ref()), is_local, "{link} {target}");
        }
    }
}
