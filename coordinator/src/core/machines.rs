//! What is known of the machines of remote slots. It is only shown, and decides nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::LaunchNews;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Machines {
    /// The slots that wait for a machine, each with its launcher's latest message.
    pub awaited: BTreeMap<String, String>,
    /// How many machines have been lost.
    pub losses: usize,
    /// When the latest was lost, and why.
    pub last_loss: Option<(u64, String)>,
}

impl Machines {
    pub(super) fn update(&mut self, slot: &str, news: &LaunchNews, now: u64) {
        self.awaited.remove(slot);
        match news {
            LaunchNews::Waiting(message) => {
                self.awaited.insert(slot.to_owned(), message.clone());
            }
            LaunchNews::Lost(why) => {
                self.losses += 1;
                self.last_loss = Some((now, why.clone()));
            }
            LaunchNews::Ready(_) | LaunchNews::CalledOff => {}
        }
    }
}
