//! Detects a model that makes the same failing calls again and again.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use pleach_prompts::agent::{GiveUpReason, Note};

use crate::agents::tools::{Effect, ToolOutput};
use crate::agents::{give_up, headline};
use crate::protocol::{Ending, ToolCall};

const FAILURES_TO_WARN: u32 = 3;
const FAILURES_TO_STOP: u32 = 5;

/// Counts each distinct failure since the last call that may have changed something.
///
/// This catches two failing calls that alternate, but not a failing test that is run between edits.
#[derive(Default)]
pub struct RepeatedFailures {
    count_by_fingerprint: HashMap<u64, u32>,
    /// The headline of a call that has failed too often.
    stuck_on: Option<String>,
}

impl RepeatedFailures {
    /// Counts a call, and adds a warning to its output if it keeps failing.
    pub fn observe(&mut self, call: &ToolCall, output: &mut ToolOutput) {
        match output.effect {
            Effect::MayHaveChanged => *self = RepeatedFailures::default(),
            Effect::Unchanged => {}
            Effect::Failed => self.count_failure(call, output),
        }
    }

    /// The attempt's ending, if a call has failed too often.
    pub fn ending(&self) -> Option<Ending> {
        let call = self.stuck_on.as_deref()?;
        Some(give_up(GiveUpReason::RepeatedFailure { times: FAILURES_TO_STOP, call }))
    }

    fn count_failure(&mut self, call: &ToolCall, output: &mut ToolOutput) {
        let count = self.count_by_fingerprint.entry(fingerprint(call, &output.text)).or_default();
        *count += 1;
        if *count >= FAILURES_TO_WARN {
            output.add_line(Note::Repeating { times: *count });
        }
        if *count >= FAILURES_TO_STOP {
            self.stuck_on = Some(headline(&format!("{} {}", call.name, call.arguments)));
        }
    }
}

fn fingerprint(call: &ToolCall, result: &str) -> u64 {
    // Ignore digits: timings and process ids differ between runs that fail in the same way.
    let result = result.replace(|c: char| c.is_ascii_digit(), "");
    let mut hasher = DefaultHasher::new();
    (&call.name, &call.arguments, result).hash(&mut hasher);
    hasher.finish()
}
