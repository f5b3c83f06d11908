//! The folders beside the user's checkout, which a project may refer to as `../NAME`.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use pleach_prompts::sandbox::DENIAL_START;

use crate::protocol::{CommandResult, SlotSpec};

/// The names that a slot's folder needs for itself.
const TAKEN_NAMES: [&str; 5] = ["git", "home", "lock", "tmp", "tree"];

/// For each such folder that the user has let in: its place beside the worktree, and the folder.
pub(crate) fn links(slot: &SlotSpec) -> impl Iterator<Item = (PathBuf, &PathBuf)> {
    let beside_checkout = slot.checkout.as_deref().and_then(Path::parent);
    slot.policy.linked.iter().filter_map(move |folder| {
        let name = folder.file_name()?;
        let is_sibling = folder.parent()?.canonicalize().ok()? == beside_checkout?;
        let is_free = !TAKEN_NAMES.iter().any(|taken| name == *taken);
        (is_sibling && is_free).then(|| (slot.dir.join(name), folder))
    })
}

pub(crate) fn link(slot: &SlotSpec) -> io::Result<()> {
    for (link, folder) in links(slot) {
        if link.symlink_metadata().is_err() {
            symlink(folder, link)?;
        }
    }
    Ok(())
}

/// Adds a hint to a failed command's output if that names such a folder, and the slot lacks it.
pub(crate) fn explain_failure(slot: &SlotSpec, result: &mut CommandResult) {
    if !result.exit.is_success()
        && let Some(folder) = first_missing(slot, &result.output)
    {
        result.output += &format!(
            "\n{DENIAL_START}{} lies beside the checkout, and not beside this worktree. \
             If it is needed, the user can add it to sandbox.read.]\n",
            folder.display()
        );
    }
}

fn first_missing(slot: &SlotSpec, output: &str) -> Option<PathBuf> {
    let checkout = slot.checkout.as_ref()?;
    for start in ["../".to_owned(), format!("{}/", slot.dir.display())] {
        for after in output.split(&start).skip(1) {
            let name = after.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).next()?;
            let folder = checkout.with_file_name(name);
            if name.starts_with(char::is_alphanumeric)
                && folder.is_dir()
                && !slot.dir.join(name).exists()
            {
                return Some(folder);
            }
        }
    }
    None
}
