//! Imitates each provider's prompt cache. Entries never expire.

use std::collections::HashSet;

use super::prompt::{Prefix, Prompt, digest};
use super::request::{Request, Wire};
use super::usage::Usage;

/// A shorter prefix is not cached, and the client is not told.
const MIN_CACHED_TOKENS: u64 = 1024;

/// How many blocks before a breakpoint are searched for an earlier entry.
const MAX_LOOK_BACK_BLOCKS: usize = 20;

#[derive(Default)]
pub struct PromptCache {
    keys: HashSet<u64>,
}

impl PromptCache {
    /// Splits the prompt into fresh, read and written tokens, and stores what was written.
    pub fn charge(&mut self, request: &Request, prompt: &Prompt) -> Usage {
        let prefixes = &prompt.prefixes;
        let breakpoints = breakpoints(request.wire, prefixes);
        let cache_read = self.cached_tokens(request, prefixes, &breakpoints);
        let cache_write = match breakpoints.last() {
            // Chat servers count what they store as plain input.
            Some(&last) if request.wire != Wire::Chat => prefixes[last].tokens - cache_read,
            _ => 0,
        };
        for index in breakpoints {
            self.keys.insert(key(request, &prefixes[index]));
        }
        let input = prompt.tokens() - cache_read - cache_write;
        Usage { input, cache_read, cache_write, output: 0 }
    }

    /// The size of the longest stored prefix that ends at a breakpoint or shortly before one.
    fn cached_tokens(&self, request: &Request, prefixes: &[Prefix], breakpoints: &[usize]) -> u64 {
        for &index in breakpoints.iter().rev() {
            let first = index.saturating_sub(MAX_LOOK_BACK_BLOCKS);
            for prefix in prefixes[first..=index].iter().rev() {
                if self.keys.contains(&key(request, prefix)) {
                    return prefix.tokens;
                }
            }
        }
        0
    }
}

/// The indices of the prefixes that are to be cached.
fn breakpoints(wire: Wire, prefixes: &[Prefix]) -> Vec<usize> {
    // The OpenAI wires cache by themselves, as if every block were marked.
    let is_automatic = wire != Wire::Messages;
    let mut indices = Vec::new();
    for (index, prefix) in prefixes.iter().enumerate() {
        if (is_automatic || prefix.is_marked) && prefix.tokens >= MIN_CACHED_TOKENS {
            indices.push(index);
        }
    }
    indices
}

fn key(request: &Request, prefix: &Prefix) -> u64 {
    digest((request.wire, &request.model, prefix.hash))
}
