//! Which of a commit's tests are which of the baseline's.

use std::collections::{HashMap, VecDeque};

use crate::gate::baseline::BaselineTest;
use crate::gate::diff_facts::{DiffFacts, name_in_source, words};
use crate::gate::results::{Outcome, Test};

pub(super) struct Pairing<'a> {
    /// Each test of the baseline that is still there, with its new result.
    pub same: Vec<(&'a BaselineTest, &'a Test)>,
    pub gone: Vec<&'a BaselineTest>,
    pub new: Vec<&'a Test>,
}

/// What two tests must have in common in order to be paired.
#[derive(Clone, Copy)]
enum Match {
    ScopeAndName,
    Name,
    NameWithoutParameters,
}

impl Match {
    fn key<'a>(self, scope: &'a str, name: &'a str) -> (&'a str, &'a str) {
        match self {
            Match::ScopeAndName => (scope, name),
            Match::Name => ("", name),
            Match::NameWithoutParameters => ("", name.split('[').next().unwrap_or(name)),
        }
    }
}

impl<'a> Pairing<'a> {
    /// Pairs the closest matches first. Tests in different scopes pair only if `may_have_moved`.
    pub fn new(
        before: &'a [BaselineTest],
        now: &'a [Test],
        may_have_moved: impl Fn(&BaselineTest, &Test) -> bool,
    ) -> Pairing<'a> {
        let mut pairing =
            Pairing { same: Vec::new(), gone: before.iter().collect(), new: now.iter().collect() };
        // Sorted by outcome, tests that share a name pair a pass with a pass.
        pairing.gone.sort_by_key(|old| old.outcome);
        pairing.new.sort_by_key(|test| test.outcome);
        for by in [Match::ScopeAndName, Match::Name, Match::NameWithoutParameters] {
            pairing.pair(by, |old, test| old.scope == test.scope || may_have_moved(old, test));
        }
        pairing
    }

    /// The tests that ran before, and are now gone or skipped.
    pub fn lost(&self) -> Vec<&'a BaselineTest> {
        let mut lost = self.gone.clone();
        for (old, test) in &self.same {
            if test.outcome == Outcome::Skipped {
                lost.push(old);
            }
        }
        lost.retain(|old| old.outcome != Outcome::Skipped);
        lost
    }

    /// The tests that passed before, and now fail.
    pub fn broken(&self) -> Vec<&'a Test> {
        let mut broken = Vec::new();
        for (old, test) in &self.same {
            if old.outcome == Outcome::Passed && test.outcome == Outcome::Failed {
                broken.push(*test);
            }
        }
        broken
    }

    /// Moves each pair that matches and is `allowed` out of `gone` and `new`, into `same`.
    fn pair(&mut self, by: Match, allowed: impl Fn(&BaselineTest, &Test) -> bool) {
        let tests = std::mem::take(&mut self.new);
        let mut unpaired: HashMap<_, VecDeque<usize>> = HashMap::new();
        for (index, test) in tests.iter().enumerate() {
            unpaired.entry(by.key(&test.scope, &test.name)).or_default().push_back(index);
        }
        let mut is_paired = vec![false; tests.len()];
        for old in std::mem::take(&mut self.gone) {
            if let Some(matches) = unpaired.get_mut(&by.key(&old.scope, &old.name))
                && let Some(position) = matches.iter().position(|&index| allowed(old, tests[index]))
                && let Some(index) = matches.remove(position)
            {
                is_paired[index] = true;
                self.same.push((old, tests[index]));
            } else {
                self.gone.push(old);
            }
        }
        for (test, is_paired) in tests.into_iter().zip(is_paired) {
            if !is_paired {
                self.new.push(test);
            }
        }
    }
}

/// Whether the diffs show that a test of the same name in another scope is the old test, and not a
/// stand-in for it.
pub(super) fn diffs_show_a_move(diffs: &[DiffFacts], old: &BaselineTest, test: &Test) -> bool {
    let is_dropped = |word: &String| diffs.iter().any(|diff| diff.drops_word(word));
    let old_scope = words(&old.scope);
    let new_scope = words(&test.scope);
    let left_its_file = words(name_in_source(&old.name)).iter().any(is_dropped);
    let scope_was_renamed = old_scope.difference(&new_scope).any(is_dropped);
    if left_its_file || scope_was_renamed {
        return true;
    }
    // The scope may only have gained or lost a level, as when a test is wrapped in a module.
    let is_nested = old_scope.is_subset(&new_scope) || new_scope.is_subset(&old_scope);
    is_nested && !diffs.iter().any(|diff| diff.may_have_added(&test.name))
}
