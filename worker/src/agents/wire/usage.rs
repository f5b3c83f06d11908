//! How much of the context window a conversation fills.

use serde_json::{Map, Value};

use crate::protocol::Entry;

const BYTES_PER_TOKEN: u64 = 4;

/// The fields that add up to a prompt and its reply, on Chat and on the other two wires.
const SUMS: [&[&str]; 2] = [
    &["prompt_tokens", "completion_tokens"],
    &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"],
];

/// The counts in an answer so far. A later one replaces an earlier one.
#[derive(Default)]
pub struct Usage(Map<String, Value>);

impl Usage {
    pub fn take(&mut self, event: &Value) {
        let places = [event, &event["message"], &event["response"]];
        let counts = places.into_iter().filter_map(|place| place["usage"].as_object()).flatten();
        for (name, count) in counts.filter(|(_, count)| count.is_u64()) {
            self.0.insert(name.clone(), count.clone());
        }
    }

    /// `None` if the prompt was not counted.
    pub fn total(&self) -> Option<u64> {
        let count = |name: &&str| self.0.get(*name)?.as_u64();
        let fields = SUMS.into_iter().find(|fields| fields.first().and_then(count).is_some())?;
        Some(fields.iter().filter_map(count).fold(0, u64::saturating_add)).filter(|&sum| sum > 0)
    }
}

/// The provider's own count at the last reply that has one, and an estimate for what follows it.
pub fn tokens(entries: &[Entry]) -> u64 {
    let mut later = 0;
    for entry in entries.iter().rev() {
        if let Entry::Reply { raw, .. } = entry
            && let Some(reported) = raw["tokens"].as_u64()
        {
            return reported.saturating_add(later);
        }
        later += estimated_tokens(entry);
    }
    later
}

pub fn estimated_tokens(entry: &Entry) -> u64 {
    let bytes = match entry {
        Entry::System { text, tools, .. } => {
            text.len() + serde_json::to_string(tools).map_or(0, |json| json.len())
        }
        Entry::Prompt { text } | Entry::ToolResult { text, .. } => text.len(),
        Entry::Reply { raw, .. } => raw["blocks"].to_string().len(),
        Entry::Restart | Entry::Output { .. } | Entry::Session(_) => 0,
    };
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}
