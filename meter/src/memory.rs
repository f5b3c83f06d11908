//! Bounds a prompt's tokens, tightly where the provider has already counted its beginning.

use std::collections::VecDeque;

use crate::Tokens;
use crate::prompt::{Part, Prompt};

/// For what servers put around a prompt: a chat template, and a preamble on using tools.
const TEMPLATE_MARGIN: u64 = 1024;
/// For the seam between a counted prompt and what follows. A message's JSON outweighs its own template tokens.
const SEAM_MARGIN: u64 = 64;
/// Two for each conversation, with room for an agent's subagents.
const CAPACITY: usize = 32;

/// One account's recently counted prompts, newest first.
#[derive(Default)]
pub(crate) struct Memory(VecDeque<Counted>);

struct Counted {
    rendering: u64,
    head: Vec<u64>,
    turns: usize,
    last_turn: u64,
    tokens: Tokens,
}

impl Memory {
    /// The most tokens that `prompt` can cost. `all_output` is all that models have written for this account.
    pub fn bound(&self, prompt: &Prompt, all_output: u64) -> u64 {
        let longest = self
            .0
            .iter()
            .filter(|counted| counted.begins(prompt))
            .max_by_key(|counted| counted.turns);
        if let Some(counted) = longest {
            return counted.bound(prompt);
        }
        weigh(prompt.head.iter().chain(&prompt.turns), all_output)
            .saturating_add(prompt.frame + TEMPLATE_MARGIN)
    }

    pub fn remember(&mut self, prompt: &Prompt, tokens: Tokens) {
        let Some(last) = prompt.turns.last() else { return };
        let (rendering, turns) = (prompt.rendering, prompt.turns.len());
        // Keep one step back, for a client that takes a turn back. More would crowd out other conversations.
        let earlier = |counted: &&Counted| counted.begins(prompt) && counted.turns < turns;
        let parent = self.0.iter().filter(earlier).map(|counted| counted.turns).max();
        self.0.retain(|counted| !counted.begins(prompt) || Some(counted.turns) == parent);
        let head = prompt.head.iter().map(|part| part.print).collect();
        self.0.push_front(Counted { rendering, head, turns, last_turn: last.print, tokens });
        self.0.truncate(CAPACITY);
    }
}

impl Counted {
    fn begins(&self, prompt: &Prompt) -> bool {
        let same_turn = self.turns.checked_sub(1).and_then(|index| prompt.turns.get(index));
        self.rendering == prompt.rendering
            && same_turn.is_some_and(|turn| turn.print == self.last_turn)
    }

    fn bound(&self, prompt: &Prompt) -> u64 {
        let mut changed =
            prompt.head.iter().filter(|part| !self.head.contains(&part.print)).peekable();
        let margin = if changed.peek().is_some() { TEMPLATE_MARGIN } else { SEAM_MARGIN };
        let added = changed.chain(prompt.turns.iter().skip(self.turns));
        weigh(added, self.tokens.output).saturating_add(self.tokens.prompt()).saturating_add(margin)
    }
}

/// Reasoning that is sent back can cost as much as the `output` in which it was written.
fn weigh<'a>(parts: impl Iterator<Item = &'a Part>, output: u64) -> u64 {
    let (tokens, replayed) = parts.fold((0_u64, false), |(tokens, replayed), part| {
        (tokens.saturating_add(part.tokens), replayed || part.replays_reasoning)
    });
    tokens.saturating_add(if replayed { output } else { 0 })
}
