//! Noticing a model that makes the same failing calls again and again.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use pleach_prompts::agent::Note;

use crate::agents::headline;
use crate::agents::tools::{Answer, Effect};
use crate::protocol::ToolCall;

const WARN_AT: u32 = 3;
const STOP_AT: u32 = 5;

/// Counts each distinct failure since the last call that may have changed something, so that two
/// failures in turn are caught as well as one, and a test run between edits is not.
#[derive(Default)]
pub struct Repeats {
    failures: HashMap<u64, u32>,
    stuck_on: Option<String>,
}

impl Repeats {
    /// Counts a call, and adds a warning to its answer if one is due.
    pub fn observe(&mut self, call: &ToolCall, answer: &mut Answer) {
        match answer.effect {
            Effect::Acted => *self = Repeats::default(),
            Effect::Looked => {}
            Effect::Failed => {
                let times = self.failures.entry(fingerprint(call, &answer.text)).or_default();
                *times += 1;
                if *times >= STOP_AT {
                    self.stuck_on = Some(headline(&format!("{} {}", call.name, call.arguments)));
                }
                if *times >= WARN_AT {
                    answer.note(Note::Repeating { times: *times });
                }
            }
        }
    }

    pub fn reason_to_stop(&self) -> Option<String> {
        self.stuck_on.as_ref().map(|call| format!("the same call failed {STOP_AT} times: {call}"))
    }
}

fn fingerprint(call: &ToolCall, result: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&call.name, &call.arguments).hash(&mut hasher);
    // Timings and process ids differ between runs that fail in the same way.
    result.bytes().filter(|byte| !byte.is_ascii_digit()).for_each(|byte| hasher.write_u8(byte));
    hasher.finish()
}
