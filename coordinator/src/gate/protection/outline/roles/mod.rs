//! Decides what an item does for the tests, and which names it defines. Each language has a module.

mod go;
mod java;
mod javascript;
mod python;
mod ruby;
pub(super) mod rust;

use super::super::files::Language;
use super::Role;
use super::items::Item;
use super::lexer::{Token, contains_any, flatten};

/// Functions that can end the test run, or replace the code under test.
const GLOBAL_EFFECT_CALLS: &[&str] = &[
    "exit",
    "_exit",
    "Exit",
    "quit",
    "abort",
    "setattr",
    "exec",
    "eval",
    "globals",
    "importorskip",
    "defineProperty",
    "spyOn",
];
/// Names that can do the same without being called.
const GLOBAL_EFFECT_NAMES: &[&str] =
    &["SystemExit", "SkipTest", "__dict__", "__builtins__", "allow_module_level"];
/// Names that test frameworks look for, to run around tests or to decide which tests run.
const HOOK_NAMES: &[&str] = &[
    "setUp",
    "tearDown",
    "setUpClass",
    "tearDownClass",
    "setUpModule",
    "tearDownModule",
    "asyncSetUp",
    "asyncTearDown",
    "setup",
    "teardown",
    "setup_method",
    "teardown_method",
    "setup_class",
    "teardown_class",
    "setup_function",
    "teardown_function",
    "setup_module",
    "teardown_module",
    "setup_all",
    "SetUp",
    "TearDown",
    "SetupTest",
    "SetupSuite",
    "TearDownTest",
    "TearDownSuite",
    "load_tests",
    "pytestmark",
    "collect_ignore",
    "collect_ignore_glob",
];
/// Members of a test case's base class that decide how its tests run and fail.
const TEST_CASE_INTERNALS: &[&str] =
    &["run", "fail", "failureException", "_callTestMethod", "_baseAssertEqual"];

/// An item's role, and the names that it defines. A test that has a title has that as its name.
type RoleAndNames<'a> = (Role, Vec<&'a str>);

/// `is_nested` says whether the item is inside a module, class or suite.
pub(super) fn classify<'a>(
    item: &Item<'a>,
    language: Language,
    is_nested: bool,
) -> RoleAndNames<'a> {
    match language {
        Language::Rust => rust::classify(item),
        Language::Go => go::classify(item.without_visibility()),
        Language::JavaScript => javascript::classify(item.without_visibility()),
        Language::Java | Language::Kotlin => java::classify(item),
        Language::Python => python::classify(item, is_nested),
        Language::Ruby => ruby::classify(item.without_visibility()),
    }
}

/// Classifies an item that defines nothing. A bare assertion is a test, as in a file run as a script.
fn classify_statement<'a>(tokens: &[Token]) -> RoleAndNames<'a> {
    if assigns_to_member(tokens) {
        return (Role::GlobalEffect, vec![]);
    }
    let starts_with_assertion = tokens
        .first()
        .is_some_and(|first| first.is("expect") || first.text.to_lowercase().starts_with("assert"));
    // `expect.extend(…)` defines matchers, and asserts nothing.
    let is_assertion = starts_with_assertion && !contains_any(tokens, &["extend"]);
    let role = if is_assertion { Role::Test } else { Role::Statement };
    (global_effect_or(role, tokens), vec![])
}

/// Whether the tokens start like `a.b = …` or `a.b.c = …`.
fn assigns_to_member(tokens: &[Token]) -> bool {
    for (index, token) in tokens.iter().enumerate() {
        if token.is("=") {
            return index >= 3;
        }
        let expects_dot = index % 2 == 1;
        if token.is("(") || token.is(".") != expects_dot {
            return false;
        }
    }
    false
}

/// The role of code that runs when its file is loaded: `role`, unless the code has a global effect.
fn global_effect_or(role: Role, tokens: &[Token]) -> Role {
    let tokens = flatten(tokens);
    let has_call = tokens.windows(2).any(|pair| {
        matches!(pair, [callee, arguments] if arguments.is("(") && callee.is_any(GLOBAL_EFFECT_CALLS))
    });
    let has_name = tokens.iter().any(|token| token.is_any(GLOBAL_EFFECT_NAMES));
    if has_call || has_name { Role::GlobalEffect } else { role }
}
