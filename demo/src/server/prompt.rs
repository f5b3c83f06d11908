//! A request's content as a chain of hashed blocks, for token counts, caching and signatures.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::usage::tokens_in;

/// What it costs to open the model's turn. These tokens are never cached.
const FRAMING_TOKENS: u64 = 3;

/// The prompt from its start to the end of one block.
#[derive(Clone, Copy, Default)]
pub struct Prefix {
    pub hash: u64,
    pub tokens: u64,
    /// Whether the client asked for a cache entry here.
    pub is_marked: bool,
}

#[derive(Default)]
pub struct Prompt {
    /// One prefix for each block, from the shortest to the whole prompt.
    pub prefixes: Vec<Prefix>,
}

impl Prompt {
    /// Appends a block. Neither the order of its keys nor a cache mark is part of its content.
    pub fn push(&mut self, role: &str, block: &Value) {
        let mut content = block.clone();
        let is_marked = remove_cache_marks(&mut content);
        content.sort_all_objects();
        let content = content.to_string();
        let before = self.last_prefix();
        self.prefixes.push(Prefix {
            hash: digest((before.hash, role, &content)),
            tokens: before.tokens + tokens_in(content.len()),
            is_marked,
        });
    }

    /// The hash of all the blocks so far.
    pub fn hash(&self) -> u64 {
        self.last_prefix().hash
    }

    pub fn tokens(&self) -> u64 {
        self.last_prefix().tokens + FRAMING_TOKENS
    }

    fn last_prefix(&self) -> Prefix {
        self.prefixes.last().copied().unwrap_or_default()
    }
}

/// A hash that is the same in every process of one build.
pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Removes the cache marks from a block and the blocks inside it, and returns whether it had any.
fn remove_cache_marks(block: &mut Value) -> bool {
    let Some(fields) = block.as_object_mut() else { return false };
    let mut is_marked = fields.remove("cache_control").is_some_and(|mark| !mark.is_null());
    if let Some(Value::Array(inner_blocks)) = fields.get_mut("content") {
        for inner in inner_blocks {
            is_marked |= remove_cache_marks(inner);
        }
    }
    is_marked
}
