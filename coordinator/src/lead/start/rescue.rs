//! Saves what earlier leads' workers left in their slots, before any slot is reset.

use std::path::{Path, PathBuf};

use pleach_git::{Repo, WhyLeftOut};
use pleach_worker::{Rescue, Retired, SlotError};

use crate::home::Home;
use crate::text::some_of;
use crate::{Result, branches};

/// Returns what the user should be told. A slot that fails is named there, and stops no run.
pub(super) fn rescue_slots(repo: &Repo, slots: &[PathBuf]) -> Result<Vec<String>> {
    let home = Home::of(repo);
    let former_slots = pleach_worker::former_slots(repo, &home.slots()?);
    if former_slots.is_empty() && slots.is_empty() {
        return Ok(Vec::new());
    }
    let prefix = branches::rescue_prefix(repo)?;
    let mut notes = Vec::new();
    for slot in former_slots {
        notes.extend(describe(&slot, pleach_worker::recover_slot(repo, &slot, &prefix)));
        let removal =
            pleach_worker::retire_slot(repo, &slot, &prefix).map(|retired| match retired {
                Retired::Removed { rescued: Some(branch) } => Rescue::SavedOn(branch),
                Retired::SetAside { dir, cause } => Rescue::SetAside { dir, cause },
                Retired::Removed { rescued: None } | Retired::InUse => Rescue::NothingToSave,
            });
        notes.extend(describe(&slot, removal));
    }
    for slot in slots {
        notes.extend(describe(slot, pleach_worker::recover_slot(repo, slot, &prefix)));
    }
    Ok(notes)
}

fn describe(slot: &Path, rescue: std::result::Result<Rescue, SlotError>) -> Option<String> {
    let name = slot.file_name().unwrap_or_default().display();
    match rescue {
        Ok(Rescue::NothingToSave) => None,
        Ok(Rescue::Saved(left_out)) => {
            let notable = left_out.iter().filter(|file| file.why != WhyLeftOut::Generated);
            let files: Vec<String> = notable.map(ToString::to_string).collect();
            if files.is_empty() {
                return None;
            }
            Some(format!("the work in {name} is saved; not in its commit: {}", some_of(&files, 5)))
        }
        Ok(Rescue::SavedOn(branch)) => {
            Some(format!("the files left in {name} are saved on {branch}"))
        }
        Ok(Rescue::SetAside { dir, cause }) => Some(format!(
            "the files left in {name} could not be saved, and are in {}: {cause}",
            dir.display()
        )),
        Err(error) => Some(format!("{name} could not be saved: {error}")),
    }
}
