//! The old names of public items that have been renamed since release 0.1.0.

use std::path::PathBuf;

pub use crate::patch::WorktreePreview as Glimpse;
use crate::{Oid, Repo, Result};

impl Repo {
    /// The old name of [`Repo::with_checkout`].
    pub fn seen_from(self, checkout: Option<PathBuf>) -> Repo {
        self.with_checkout(checkout)
    }

    /// The old name of [`Repo::unsupported_in_mirror`].
    pub fn unmirrored(&self, commit: &Oid) -> Result<Option<String>> {
        self.unsupported_in_mirror(commit)
    }
}
