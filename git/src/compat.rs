//! The public items of release 0.1.0 that have since been renamed or replaced.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::index_lock::{Move, modified_at, restore_files};
use crate::landing::LANDING_LOCK;
pub use crate::patch::WorktreePreview as Glimpse;
use crate::repo::branch_ref;
use crate::{Oid, Repo, Result, files};

/// An `index.lock` written more than this long after a fast-forward began is another git command's.
const MAX_FAST_FORWARD_TIME: Duration = Duration::from_secs(20);
/// File systems round modification times, so a later file can seem this much older.
const FILE_TIME_TOLERANCE: Duration = Duration::from_secs(1);

impl Repo {
    /// Like [`Repo::load_file`], but it reads a file of any size.
    pub fn read_file(&self, commit: &Oid, path: &str) -> Result<Option<Vec<u8>>> {
        self.find_file(commit, path)?.map(|blob| self.read_blob(&blob.id)).transpose()
    }

    /// Restores the checkout after a landing that a power cut stopped halfway.
    ///
    /// Release 0.1.0 landed with `git merge`, whose lock on the index can be told from the user's
    /// only by its time. For later landings, [`Repo::wait_for_landing`] is enough.
    pub fn undo_half_landing(&self, branch: &str, from: &Oid, to: &Oid) -> Result<()> {
        self.wait_for_landing()?;
        let began = modified_at(&self.common_dir().join(LANDING_LOCK))?;
        let step = Move { branch: branch.to_owned(), from: from.clone(), to: to.clone() };
        for checkout in self.checkouts()? {
            let index_lock = checkout.git_dir().join("index.lock");
            let is_landings_lock = modified_at(&index_lock).is_ok_and(|locked| {
                locked + FILE_TIME_TOLERANCE >= began && locked <= began + MAX_FAST_FORWARD_TIME
            });
            if is_landings_lock && checkout.has_files_of(&branch_ref(branch)) {
                restore_files(self, &checkout.dir, &step, SystemTime::UNIX_EPOCH)?;
                files::remove(&index_lock)?;
            }
        }
        Ok(())
    }

    /// The old name of [`Repo::with_checkout`].
    pub fn seen_from(self, checkout: Option<PathBuf>) -> Repo {
        self.with_checkout(checkout)
    }

    /// The old name of [`Repo::unsupported_in_mirror`].
    pub fn unmirrored(&self, commit: &Oid) -> Result<Option<String>> {
        self.unsupported_in_mirror(commit)
    }
}
