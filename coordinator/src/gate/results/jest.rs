//! Jest's own reporter, which names the tests that pass only with `--verbose`.

use std::collections::BTreeMap;

use super::output::{Format, Lines, Told};
use super::{Outcome, Results, Test, count_of, groups, reason, within};
use crate::core::Tally;

pub(super) const FORMAT: Format = Format {
    marks: &["Test Suites: "],
    begins: |lines| lines.peek().is_some_and(|line| heading(line).is_some()),
    read,
};

/// What is said of one test file.
#[derive(Default)]
struct File {
    has_failed: bool,
    tests: Vec<Test>,
    /// Reasons, by scope and name. A long run lists each failure twice.
    failures: BTreeMap<(String, String), String>,
}

fn read(lines: &mut Lines) -> Told {
    let (mut files, mut current) = (BTreeMap::<&str, File>::new(), "");
    let mut totals = None;
    while let Some(line) = lines.next() {
        if let Some([verdict, path]) = heading(line) {
            current = path;
            let file = files.entry(path).or_default();
            file.has_failed = verdict == "FAIL";
            file.tests.extend(take_tests(lines, path));
        } else if let Some(title) = line.strip_prefix("  ● ") {
            let mut names: Vec<_> = title.split(" › ").collect();
            let name = names.pop().unwrap_or_default().to_owned();
            let scope = names.iter().fold(current.to_owned(), |scope, name| within(&scope, name));
            let why = reason::of(&take_message(lines));
            files.entry(current).or_default().failures.entry((scope, name)).or_insert(why);
        } else if let Some(suites) = line.strip_prefix("Test Suites: ") {
            totals = lines.next().and_then(|line| Some((suites, line.strip_prefix("Tests:")?)));
            break;
        }
    }
    let named = files.into_iter().map(|(path, file)| file.into_results(path));
    let named = named.fold(Results::of(Vec::new(), Vec::new()), Results::and);
    let Some((suites, tests)) = totals else {
        return Told::Counted(Results { stopped_early: true, ..named });
    };
    let count = |label| count_of(tests, label);
    let skipped = count("skipped") + count("todo");
    let tally = Tally { passed: count("passed"), failed: count("failed"), skipped };
    let names_all = (tally.passed, tally.failed) == (named.tally.passed, named.tally.failed);
    // As in "1 failed, 1 skipped, 1 of 4 total".
    let begun: usize = ["passed", "failed", "skipped"].map(|it| count_of(suites, it)).iter().sum();
    let stopped_early = begun < count_of(suites.rsplit(" of ").next().unwrap_or(suites), "total");
    Told::Counted(Results { tally, names_all, stopped_early, ..named })
}

impl File {
    fn into_results(self, path: &str) -> Results {
        let File { has_failed, mut tests, mut failures } = self;
        let unloaded = failures.remove(&(path.to_owned(), "Test suite failed to run".to_owned()));
        for test in tests.iter_mut().filter(|test| test.outcome == Outcome::Failed) {
            let why = failures.get(&(test.scope.clone(), test.name.clone()));
            test.reason = why.cloned().unwrap_or_default();
        }
        if has_failed && tests.is_empty() {
            let failed = failures.iter().filter(|((_, name), _)| name != "Console");
            tests.extend(
                failed.map(|((scope, name), why)| Test::new(scope, name, Outcome::Failed, why)),
            );
        }
        Results::of(tests, Vec::from_iter(unloaded.map(|why| Test::load_error(path, &why))))
    }
}

/// Takes the tree of groups and tests under a file's heading.
fn take_tests(lines: &mut Lines, path: &str) -> Vec<Test> {
    let shape = pattern!(r"^( +)(?:(✓|✕|○ skipped|✎ todo) )?(.*?)(?: \([\d.]+ ?m?s\))?$");
    let (mut tests, mut scopes) = (Vec::new(), Vec::<(usize, String)>::new());
    let tree = lines.take_all(|line| line.starts_with("  ") && !line.starts_with("  ● "));
    for [indent, sign, name] in tree.into_iter().filter_map(|line| groups(shape, line)) {
        while scopes.pop_if(|(outer, _)| *outer >= indent.len()).is_some() {}
        let scope = scopes.last().map_or(path, |(_, scope)| scope);
        match sign {
            "" => scopes.push((indent.len(), within(scope, name))),
            "✓" => tests.push(Test::new(scope, name, Outcome::Passed, "")),
            "✕" => tests.push(Test::new(scope, name, Outcome::Failed, "")),
            _ => tests.push(Test::new(scope, name, Outcome::Skipped, "")),
        }
    }
    tests
}

/// Takes a failure's text, and returns what comes before the excerpt of its code.
fn take_message<'a>(lines: &mut Lines<'a>) -> Vec<&'a str> {
    let text = lines.take_all(|line| line.is_empty() || line.starts_with("    "));
    text.into_iter().take_while(|line| !pattern!(r"^[ >]+\d+ \|").is_match(line)).collect()
}

/// A file's verdict and its path.
fn heading(line: &str) -> Option<[&str; 2]> {
    groups(pattern!(r"^ ?(PASS|FAIL) +(?:\./)?(\S.*?)(?: \([\d.]+ ?m?s(?:, .*)?\))?$"), line)
}
