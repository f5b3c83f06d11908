//! Reads the output of `bun test`.

use super::names::join;
use super::output::{Format, Lines, Section};
use super::parse::captures;
use super::{Outcome, Results, Test, reason};

pub(super) const FORMAT: Format = Format { markers: &["bun test v"], starts_section, read_section };

fn starts_section(lines: &Lines) -> bool {
    lines.peek().is_some_and(|line| line.starts_with("bun test v"))
}

fn read_section(lines: &mut Lines) -> Section {
    let mut tests = Vec::new();
    let mut load_errors = Vec::new();
    let mut file = "";
    let mut error = String::new();
    // After many tests, bun repeats the skipped and failed ones under such a heading.
    let mut is_repeating = false;
    let mut stopped_early = true;
    while let Some(line) = lines.next() {
        let result = pattern!(r"^\((pass|fail|skip|todo)\) (.*?)(?: \[[\d.]+m?s\])?$");
        if pattern!(r"^Ran \d+ tests? across \d+ files?").is_match(line) {
            stopped_early = false;
            break;
        } else if pattern!(r"^\d+ tests? (skipped|todo|failed):$").is_match(line) {
            is_repeating = true;
        } else if let Some([name]) = captures(pattern!(r"^(\S+\.[cm]?[jt]sx?):$"), line) {
            file = name;
        } else if line == "# Unhandled error between tests" {
            let message = lines.remaining().iter().take(20).find(|line| line.starts_with("error"));
            load_errors.push(Test::load_error(file, message.unwrap_or(&"")));
        } else if line.starts_with("error") || line.contains("Error: ") {
            error = reason::summarize(&[line]);
        } else if let Some([status, path]) = captures(result, line)
            && !is_repeating
        {
            let outcome = match status {
                "pass" => Outcome::Passed,
                "fail" => Outcome::Failed,
                _ => Outcome::Skipped,
            };
            let (groups, name) = path.rsplit_once(" > ").unwrap_or(("", path));
            tests.push(Test::new(&join(file, groups), name, outcome, &error));
            error.clear();
        }
    }
    Section::Counted(Results { stopped_early, ..Results::from_tests(tests, load_errors) })
}
