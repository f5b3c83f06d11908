//! What is red in a suite, grouped by reason so that a planner can see the causes.

use indexmap::IndexMap;
use pleach_prompts::lead::RedSuite;
use pleach_worker::protocol::Ran;

use super::results::{self, Outcome};
use crate::text::{clip, some_of, tail};

const MOST_GROUPS: usize = 50;

/// With `is_secret`, only names are given.
pub(crate) fn digest(ran: &Ran, is_secret: bool) -> String {
    let results = results::read(ran).unwrap_or_default();
    let mut groups: IndexMap<String, (&str, Vec<String>)> = IndexMap::new();
    for test in results
        .load_errors
        .iter()
        .chain(&results.tests)
        .filter(|test| test.outcome == Outcome::Failed)
    {
        let reason = if is_secret { "" } else { test.reason.as_str() };
        // Line numbers and values differ where the cause is one.
        let likeness = if reason.is_empty() {
            test.scope.clone()
        } else {
            reason.replace(char::is_numeric, "")
        };
        groups.entry(likeness).or_insert((reason, Vec::new())).1.push(test.id());
    }
    groups.sort_by(|_, (_, one), _, (_, other)| other.len().cmp(&one.len()));
    let shown = groups
        .values()
        .take(MOST_GROUPS)
        .map(|(reason, tests)| (tests.len(), some_of(tests, 8), clip(reason, 240)));
    let words = RedSuite {
        passed: results.tally.passed,
        groups: shown.collect(),
        more_groups: groups.len().saturating_sub(MOST_GROUPS),
        output: (groups.is_empty() && !is_secret).then(|| tail(&ran.output, 4000)),
        has_log: !is_secret,
    };
    words.to_string()
}
