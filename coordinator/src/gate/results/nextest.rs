//! What cargo-nextest prints. It names a skipped test only when asked to.

use indexmap::IndexMap;

use super::output::{Format, Lines, Told};
use super::{Outcome, Results, Test, count_of, groups, join, reason, split_path};
use crate::core::Tally;

pub(super) const FORMAT: Format = Format {
    marks: &["    Starting "],
    begins: |lines| {
        let start = pattern!(r"^    Starting \d+ tests? across \d+ binar");
        lines.peek().is_some_and(|line| start.is_match(line))
    },
    read,
};

fn read(lines: &mut Lines) -> Told {
    let summary = pattern!(r"^     Summary \[.*?\] \d+(/\d+)? tests? run: (.*)");
    let mut tests = IndexMap::new();
    let mut totals = None;
    while let Some(line) = lines.next() {
        if let Some([binary, path, status]) = status_line(line) {
            let printed =
                lines.take_all(|line| status_line(line).is_none() && !summary.is_match(line));
            let outcome = match status {
                "START" | "SLOW" | "SLW" | "TERMINATING" | "TRMNTG" => continue,
                "PASS" | "LEAK" | "FLAKY" => Outcome::Passed,
                "SKIP" => Outcome::Skipped,
                _ => Outcome::Failed,
            };
            let (modules, name) = split_path(path);
            let why = why(&printed).unwrap_or_else(|| status.to_owned());
            // A later try replaces an earlier one.
            tests.insert((binary, path), Test::new(&join(binary, modules), name, outcome, &why));
        } else if let Some(found) = groups(summary, line) {
            totals = Some(found);
            break;
        }
    }
    let results = Results::of(tests.into_values().collect(), Vec::new());
    let Some([out_of, totals]) = totals else {
        return Told::Counted(Results { stopped_early: true, ..results });
    };
    let failed = ["failed", "timed out", "exec failed"].map(|label| count_of(totals, label));
    let tally = Tally {
        passed: count_of(totals, "passed"),
        failed: failed.iter().sum(),
        skipped: count_of(totals, "skipped"),
    };
    let names_all = (results.tally.passed, results.tally.failed) == (tally.passed, tally.failed);
    Told::Counted(Results { tally, names_all, stopped_early: !out_of.is_empty(), ..results })
}

fn status_line(line: &str) -> Option<[&str; 3]> {
    let status = pattern!(r"^ *(?:TRY \d+ )?([A-Z+-]+) \[[ >\d.s]+\] (?:\([^)]*\) )?(\S+) +(.+)$");
    groups(status, line).map(|[status, binary, path]| [binary, path, status])
}

fn why(printed: &[&str]) -> Option<String> {
    let printed: Vec<_> = printed.iter().map(|line| line.trim()).collect();
    let is_cause = |line: &&str| {
        ["thread '", "Error: ", "note: test did not"].iter().any(|it| line.starts_with(it))
    };
    let from_cause = printed.get(printed.iter().position(is_cause)?..)?;
    from_cause.split(|line| line.is_empty()).next().map(reason::of)
}
