//! Prompt caching, by each provider's rules. Entries never expire.

use std::collections::HashSet;

use super::prompt::{Prefix, Prompt, digest};
use super::request::{Request, Wire};
use super::usage::Usage;

/// Shorter prefixes go uncached, without a word.
const MIN_TOKENS: u64 = 1024;

/// How many blocks before a mark are searched for an earlier entry.
const LOOK_BACK: usize = 20;

#[derive(Default)]
pub struct Cache {
    entries: HashSet<u64>,
}

impl Cache {
    /// Splits the prompt into fresh, read and written tokens, and keeps what was written.
    pub fn charge(&mut self, request: &Request, prompt: &Prompt) -> Usage {
        let key = |prefix: &Prefix| digest((request.wire, &request.model, prefix.hash));
        // The OpenAI wires cache by themselves, as if every block were marked.
        let marks: Vec<(usize, &Prefix)> = (prompt.prefixes.iter().enumerate())
            .filter(|(_, prefix)| prefix.marked || request.wire != Wire::Messages)
            .filter(|(_, prefix)| prefix.tokens >= MIN_TOKENS)
            .collect();

        let cache_read = (marks.iter().rev())
            .flat_map(|&(at, _)| prompt.prefixes[..=at].iter().rev().take(LOOK_BACK + 1))
            .find(|prefix| self.entries.contains(&key(prefix)))
            .map_or(0, |prefix| prefix.tokens);
        let cache_write = match (request.wire, marks.last()) {
            // Chat servers count what they store as plain input.
            (Wire::Chat, _) | (_, None) => 0,
            (_, Some((_, last))) => last.tokens - cache_read,
        };
        self.entries.extend(marks.iter().map(|(_, prefix)| key(prefix)));

        let input = prompt.tokens() - cache_read - cache_write;
        Usage { input, cache_read, cache_write, output: 0 }
    }
}
