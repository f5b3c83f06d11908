//! Picks counts and fields out of a line of a runner's output.

use regex::Regex;

/// A count this large can't be true. It is read as 0, so that sums can't overflow.
const MAX_COUNT: usize = 1 << 28;

/// Reads a count as a runner prints it. Anything else is 0.
pub(super) fn parse_count(digits: &str) -> usize {
    match digits.parse() {
        Ok(count) if count < MAX_COUNT => count,
        _ => 0,
    }
}

/// The number before `label` in totals such as "2 failed, 5 passed (1 flaky) in 0.1s".
pub(super) fn count_of(totals: &str, label: &str) -> usize {
    for part in totals.split([',', ';']) {
        if let Some((digits, rest)) = part.trim().split_once(' ')
            && rest.starts_with(label)
        {
            return parse_count(digits);
        }
    }
    0
}

/// The sum of the numbers before several labels.
pub(super) fn sum_of(totals: &str, labels: &[&str]) -> usize {
    labels.iter().map(|label| count_of(totals, label)).sum()
}

/// The capture groups of the first match. A group that took no part in the match is empty.
pub(super) fn captures<'a, const N: usize>(pattern: &Regex, line: &'a str) -> Option<[&'a str; N]> {
    let found = pattern.captures(line)?;
    Some(std::array::from_fn(|index| found.get(index + 1).map_or("", |group| group.as_str())))
}
