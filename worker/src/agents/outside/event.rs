//! What an outside agent can tell, in the same words for all of them.

use serde_json::Value;

use crate::protocol::Usage;

pub enum Event {
    /// It is at work in the conversation with this id.
    Started {
        session: String,
    },
    Thinking,
    Said(String),
    Called {
        id: String,
        tool: String,
        input: Value,
    },
    Returned {
        id: String,
        text: String,
        is_error: bool,
    },
    /// The program's own words, not the model's.
    Remarked(String),
    /// What one call to the model has used so far. It may be told again, and grow.
    CallUsed {
        call: String,
        usage: Usage,
    },
    /// What the whole conversation has used, earlier runs of the program included.
    SessionUsed(Usage),
    /// Its login is used up, until this many seconds since 1970.
    Limited {
        resets_at: Option<u64>,
    },
    /// The meter has answered 402.
    Refused,
    Finished,
    Failed(String),
}

/// A string as it is, and nothing for any other value.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string, or of a list of content blocks.
pub fn content(value: &Value) -> String {
    let blocks = list(value).iter().filter_map(|block| block["text"].as_str());
    value.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

/// The counts at these JSON pointers: of input, cache reads, cache writes and output.
pub fn usage(value: &Value, pointers: [&str; 4]) -> Usage {
    let count = |pointer| value.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
    let [input, cache_read, cache_write, output] = pointers.map(count);
    Usage { input, cache_read, cache_write, output }
}
