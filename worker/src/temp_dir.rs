//! A slot's temporary folder. `tmp` in the slot is a link to it.
//!
//! The folder lies in the system's own, because a slot's path is long, and that of a Unix socket
//! may have only about 100 bytes.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

const PREFIX: &str = "pleach-t";

/// Replaces the slot's temporary folder with an empty one.
pub(crate) fn renew(slot_dir: &Path) -> io::Result<()> {
    remove(slot_dir);
    let link = slot_dir.join("tmp");
    match tempfile::Builder::new().prefix(PREFIX).permissions(private()).tempdir() {
        Ok(folder) => {
            symlink(folder.path(), link)?;
            let _kept = folder.keep();
            Ok(())
        }
        // A container may have no temporary folder that can be written to.
        Err(_) => std::fs::create_dir_all(link),
    }
}

pub(crate) fn remove(slot_dir: &Path) {
    let link = slot_dir.join("tmp");
    let is_ours = |folder: &PathBuf| {
        folder
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
    };
    for path in link.read_link().ok().filter(is_ours).into_iter().chain([link.clone()]) {
        if let Err(error) = pleach_git::remove_path(&path) {
            tracing::warn!(path = %path.display(), %error, "could not remove a temporary folder");
        }
    }
}

pub(crate) fn path(slot_dir: &Path) -> PathBuf {
    let link = slot_dir.join("tmp");
    link.read_link().unwrap_or(link)
}

fn private() -> std::fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o700)
}
