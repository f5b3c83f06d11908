//! A request's content as a chain of blocks, which sizes, caches and signatures all rest on.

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
    pub marked: bool,
}

#[derive(Default)]
pub struct Prompt {
    pub prefixes: Vec<Prefix>,
}

impl Prompt {
    /// Appends a block. Neither the order of its keys nor a cache mark is part of its content.
    pub fn push(&mut self, role: &str, block: &Value) {
        let mut content = block.clone();
        let marked = take_marks(&mut content);
        content.sort_all_objects();
        let content = content.to_string();
        let before = self.end();
        self.prefixes.push(Prefix {
            hash: digest((before.hash, role, &content)),
            tokens: before.tokens + tokens_in(content.len()),
            marked,
        });
    }

    /// Stands for all the blocks so far.
    pub fn hash(&self) -> u64 {
        self.end().hash
    }

    pub fn tokens(&self) -> u64 {
        self.end().tokens + FRAMING_TOKENS
    }

    fn end(&self) -> Prefix {
        self.prefixes.last().copied().unwrap_or_default()
    }
}

/// A hash that is the same in every process of one build.
pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Removes the cache marks from a block and the blocks inside it, and tells if there were any.
fn take_marks(block: &mut Value) -> bool {
    let Some(fields) = block.as_object_mut() else { return false };
    let mut marked = fields.remove("cache_control").is_some_and(|mark| !mark.is_null());
    for inner in fields.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
        marked |= take_marks(inner);
    }
    marked
}
