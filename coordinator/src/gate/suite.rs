//! What the tests of one commit did, kept as the baseline for the commits that build on it.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::results::{Outcome, Test};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Suite {
    /// Results can be compared only with those of the same command.
    pub command: String,
    pub(super) green: bool,
    pub(super) stopped_early: bool,
    /// A new project, in which nothing has landed yet.
    pub(super) awaits_tests: bool,
    /// Empty where the runner does not name them all.
    pub(super) tests: Vec<Known>,
    pub(super) load_errors: Vec<String>,
    pub(super) passed: usize,
    /// Tests that failed, and load errors.
    pub(super) failures: usize,
    /// How many of the user's tests run, for runners that give only totals.
    pub(super) floor: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Known {
    pub scope: String,
    pub name: String,
    pub outcome: Outcome,
    /// It predates the run, or a person added it.
    pub is_users: bool,
}

impl Known {
    pub fn new(test: &Test, is_users: bool) -> Known {
        Known {
            scope: test.scope.clone(),
            name: test.name.clone(),
            outcome: test.outcome,
            is_users,
        }
    }

    pub fn id(&self) -> String {
        Test {
            scope: self.scope.clone(),
            name: self.name.clone(),
            outcome: self.outcome,
            reason: String::new(),
        }
        .id()
    }
}

/// Which of the tests now are which of the tests before.
#[derive(Default)]
pub(super) struct Pairing<'a> {
    pub same: Vec<(&'a Known, &'a Test)>,
    pub gone: Vec<&'a Known>,
    pub new: Vec<&'a Test>,
}

impl<'a> Pairing<'a> {
    /// A test is the same if it has its old name in its old place, or else its old name in a place
    /// to which it `has_moved`, or else only new parameters.
    pub fn of(
        before: &'a [Known],
        now: &'a [Test],
        has_moved: impl Fn(&Known, &Test) -> bool,
    ) -> Pairing<'a> {
        let mut pairing =
            Pairing { same: Vec::new(), gone: before.iter().collect(), new: now.iter().collect() };
        // Among namesakes, passes pair with passes.
        pairing.gone.sort_by_key(|known| known.outcome);
        pairing.new.sort_by_key(|test| test.outcome);
        let fits = |known: &Known, test: &Test| known.scope == test.scope || has_moved(known, test);
        pairing.pair_by(|scope, name| (scope, name), fits);
        pairing.pair_by(|_, name| ("", name), fits);
        pairing.pair_by(|_, name| ("", name.split('[').next().unwrap_or(name)), fits);
        pairing
    }

    fn pair_by(
        &mut self,
        key: impl Fn(&'a str, &'a str) -> (&'a str, &'a str),
        fits: impl Fn(&Known, &Test) -> bool,
    ) {
        let mut unpaired: HashMap<_, VecDeque<usize>> = HashMap::new();
        for (index, test) in self.new.iter().enumerate() {
            unpaired.entry(key(&test.scope, &test.name)).or_default().push_back(index);
        }
        let mut new: Vec<_> = self.new.drain(..).map(Some).collect();
        self.gone.retain(|&known| {
            let partner = unpaired.get_mut(&key(&known.scope, &known.name)).and_then(|indices| {
                let fits = |&index: &usize| new[index].is_some_and(|test| fits(known, test));
                let index = indices.remove(indices.iter().position(fits)?)?;
                new[index].take()
            });
            self.same.extend(partner.map(|test| (known, test)));
            partner.is_none()
        });
        self.new = new.into_iter().flatten().collect();
    }

    /// The tests that ran, and now are gone or skipped.
    pub fn lost(&self) -> impl Iterator<Item = &'a Known> {
        let skipped = self.same.iter().filter(|(_, test)| test.outcome == Outcome::Skipped);
        let idle = self.gone.iter().copied().chain(skipped.map(|(known, _)| *known));
        idle.filter(|known| known.outcome != Outcome::Skipped)
    }

    pub fn broken(&self) -> impl Iterator<Item = &'a Test> {
        let broke = |(known, test): &&(&Known, &Test)| {
            known.outcome == Outcome::Passed && test.outcome == Outcome::Failed
        };
        self.same.iter().filter(broke).map(|(_, test)| *test)
    }
}
