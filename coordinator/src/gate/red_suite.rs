//! A summary of what is red in a suite, grouped by cause for the planner.

use std::cmp::Reverse;

use indexmap::IndexMap;
use pleach_prompts::lead::RedSuite;
use pleach_worker::protocol::CommandResult;

use super::results::{self, Outcome};
use crate::text::{clip, some_of, tail};

const MAX_GROUPS: usize = 50;

/// Failed tests that seem to share a cause.
struct Group<'a> {
    reason: &'a str,
    tests: Vec<String>,
}

/// With `hides_output`, it gives only the names of tests, because some of them are held out.
pub(super) fn summarise(ran: &CommandResult, hides_output: bool) -> String {
    let results = results::read(ran).unwrap_or_default();
    let mut groups: IndexMap<String, Group> = IndexMap::new();
    for test in results.load_errors.iter().chain(&results.tests) {
        if test.outcome != Outcome::Failed {
            continue;
        }
        let reason = if hides_output { "" } else { test.reason.as_str() };
        // Digits are left out of the key, since one cause gives many line numbers and values.
        let key = if reason.is_empty() {
            test.scope.clone()
        } else {
            reason.replace(char::is_numeric, "")
        };
        groups.entry(key).or_insert(Group { reason, tests: Vec::new() }).tests.push(test.id());
    }
    let mut groups: Vec<Group> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.tests.len()));

    let mut shown = Vec::new();
    for group in groups.iter().take(MAX_GROUPS) {
        shown.push((group.tests.len(), some_of(&group.tests, 8), clip(group.reason, 240)));
    }
    let shows_output = groups.is_empty() && !hides_output;
    let text = RedSuite {
        passed: results.tally.passed,
        more_groups: groups.len() - shown.len(),
        groups: shown,
        output: shows_output.then(|| tail(&ran.output, 4000)),
        has_log: !hides_output,
    };
    text.to_string()
}
