//! What is known of the machines of remote slots. It is only shown, and decides nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::LaunchNews;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Machines {
    /// The slots that wait for one, with their engine's words.
    pub awaited: BTreeMap<String, String>,
    pub losses: usize,
    /// When, and why.
    pub last_loss: Option<(u64, String)>,
}

impl Machines {
    pub(super) fn hear(&mut self, slot: &str, news: &LaunchNews, now: u64) {
        self.awaited.remove(slot);
        match news {
            LaunchNews::Waiting(words) => drop(self.awaited.insert(slot.to_owned(), words.clone())),
            LaunchNews::Lost(why) => {
                (self.losses, self.last_loss) = (self.losses + 1, Some((now, why.clone())))
            }
            LaunchNews::Ready(_) | LaunchNews::CalledOff => {}
        }
    }
}
