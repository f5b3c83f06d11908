//! Narrows a known runner's test command to a few tests.
//!
//! A filter may match more tests than were named, and must not fail if it matches none. With no
//! name it still builds and loads the whole suite, which shows a compile error.

use std::collections::BTreeSet;

use pleach_text::shell;

const NO_TEST: &str = "pleach_picks_no_test";

struct Filter {
    /// The test command must hold one of these.
    signs: &'static [&'static str],
    /// It must hold none of these, since they filter already.
    conflicts: &'static [&'static str],
    /// Makes the arguments to append, from the tests' own names.
    arguments: fn(&[&str]) -> Vec<String>,
}

const FILTERS: &[Filter] = &[
    Filter {
        signs: &["pytest"],
        conflicts: &[" -k"],
        arguments: |names| vec!["-k".into(), identifiers(names).join(" or ")],
    },
    Filter {
        signs: &["-m unittest"],
        conflicts: &[" -k"],
        arguments: |names| identifiers(names).iter().map(|name| format!("-k{name}")).collect(),
    },
    Filter {
        signs: &["cargo test"],
        conflicts: &[" -- "],
        arguments: |names| {
            ["--"].into_iter().chain(identifiers(names)).map(str::to_owned).collect()
        },
    },
    Filter {
        signs: &["go test"],
        conflicts: &[" -run", " -args"],
        arguments: |names| {
            let parents: Vec<&str> =
                names.iter().filter_map(|name| name.split('/').next()).collect();
            vec![format!("-run=^{}$", any_of(&parents))]
        },
    },
    Filter {
        signs: &["ctest "],
        conflicts: &[" -R"],
        arguments: |names| vec!["-R".into(), any_of(names)],
    },
    Filter {
        signs: &[
            "jest",
            "vitest",
            "test -- --verbose",
            "run test --verbose",
            "--reporter=tap-flat",
        ],
        conflicts: &[" -t"],
        arguments: |names| vec!["-t".into(), any_of(names)],
    },
    Filter {
        signs: &["mocha", "--reporter=tap"],
        conflicts: &[" -g", " --grep", " -f", "node "],
        arguments: |names| vec!["--grep".into(), any_of(names)],
    },
];

/// Returns `None` unless `test` ends with a plain call of a known runner. `ids` are the tests' full ids.
pub(crate) fn command_for(test: &str, ids: &[String]) -> Option<String> {
    let last_step = test.rsplit("&&").next()?;
    let has_any = |texts: &[&str]| texts.iter().any(|text| last_step.contains(text));
    let filter = FILTERS.iter().find(|filter| has_any(filter.signs))?;
    if has_any(filter.conflicts) || test.contains([';', '|', '>', '(', '#', '\n']) {
        return None;
    }
    let mut names: BTreeSet<&str> = ids.iter().map(|id| own_name(id)).collect();
    names.remove("");
    names.insert(NO_TEST);
    let arguments = (filter.arguments)(&Vec::from_iter(names));
    let quoted: Vec<String> = arguments.iter().map(|argument| shell::quote(argument)).collect();
    Some(format!("{test} {}", quoted.join(" ")))
}

/// A test's name without its scope and its parameters.
fn own_name(id: &str) -> &str {
    let name = id.split('[').next().unwrap_or(id);
    name.rsplit("::").next().unwrap_or(name).trim()
}

fn identifiers<'a>(names: &[&'a str]) -> Vec<&'a str> {
    let is_identifier = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
    names.iter().copied().filter(is_identifier).collect()
}

/// A regular expression in the syntax that Go, JavaScript and CMake share.
fn any_of(names: &[&str]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == ' ';
    let patterns: Vec<String> =
        names.iter().map(|name| name.replace(|c| !is_plain(c), ".")).collect();
    format!("({})", patterns.join("|"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_added_only_to_a_plain_call_of_a_known_runner() {
        let last_word = |test: &str, id: &str| {
            shell::commands(&command_for(test, &[id.to_owned()])?).pop()?.pop()
        };
        assert_eq!(
            last_word("pytest -v", "a.py::T::test_b[x::1]").unwrap(),
            "pleach_picks_no_test or test_b"
        );
        assert_eq!(
            last_word("go test ./...", "a/b::TestC/d").unwrap(),
            "-run=^(TestC|pleach_picks_no_test)$"
        );
        assert_eq!(
            last_word("tsc && jest", "a.js::it's $(x)").unwrap(),
            "(it.s ..x.|pleach_picks_no_test)"
        );
        for test in [
            "sh check.sh",
            "pytest -k fast",
            "pytest | tee log",
            "pytest && make lint",
            "node --test --reporter=tap",
        ] {
            assert_eq!(command_for(test, &[]), None, "{test}");
        }
    }
}
