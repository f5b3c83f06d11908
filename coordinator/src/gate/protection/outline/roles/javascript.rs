//! Classifies JavaScript and TypeScript items.

use super::super::super::files::Language;
use super::super::Role;
use super::super::items::{self, Item};
use super::super::lexer::{Token, contains_any, flatten};
use super::{RoleAndNames, classify_statement, global_effect_or};

const MODIFIERS: &[&str] = &["async", "await", "default", "declare"];
const TEST_FUNCTIONS: &[&str] = &["it", "test", "specify", "describe", "xit", "Deno"];
const HOOK_FUNCTIONS: &[&str] =
    &["before", "after", "beforeEach", "afterEach", "beforeAll", "afterAll", "use"];
/// These focus a test or suite, which turns off all the others.
const FOCUS_WORDS: &[&str] = &["only", "fit", "fdescribe"];

pub(super) fn classify<'a>(tokens: &'a [Token<'a>]) -> RoleAndNames<'a> {
    let modifier_count = tokens.iter().take_while(|token| token.is_any(MODIFIERS)).count();
    let tokens = &tokens[modifier_count..];
    match tokens {
        [keyword, rest @ ..]
            if keyword.is_any(&["function", "class", "type", "interface", "enum"]) =>
        {
            (Role::Helper, rest.iter().filter_map(Token::word).take(1).collect())
        }
        [keyword, pattern, rest @ ..] if keyword.is_any(&["const", "let", "var"]) => {
            // A function's body does not run when the file is loaded. `>` is the end of `=>`.
            let is_function = contains_any(tokens, &["function", ">"]);
            let role =
                if is_function { Role::Helper } else { global_effect_or(Role::Helper, tokens) };
            (role, declared_names(pattern, rest))
        }
        _ if contains_any(tokens, FOCUS_WORDS) => (Role::GlobalEffect, vec![]),
        _ if contains_any(tokens, HOOK_FUNCTIONS) => (Role::Hook, vec![]),
        [callee, ..] if callee.is_any(TEST_FUNCTIONS) && !contains_any(tokens, &["="]) => {
            classify_test_call(tokens)
        }
        _ if let Some(Loop { cases, body }) = Loop::parse(tokens)
            && only_registers_tests(body) =>
        {
            (global_effect_or(Role::Test, cases), vec![])
        }
        _ if has_no_effect(tokens) => (Role::NoEffect, vec![]),
        _ => classify_statement(tokens),
    }
}

/// The names in a declaration's first pattern, and the name after each later comma.
fn declared_names<'a>(pattern: &Token<'a>, rest: &[Token<'a>]) -> Vec<&'a str> {
    let mut declared = flatten([pattern]);
    for pair in rest.windows(2) {
        if let [comma, name] = pair
            && comma.is(",")
        {
            declared.push(name);
        }
    }
    declared.into_iter().filter_map(Token::word).collect()
}

/// A test's title is the first argument of the last call, as in `it.each(cases)("title", …)`.
fn classify_test_call<'a>(tokens: &[Token<'a>]) -> RoleAndNames<'a> {
    let Some(title) = tokens.iter().rev().find_map(|token| token.children.first()) else {
        return classify_statement(tokens);
    };
    // `test.skip(condition)` defines no test, but skips the tests around it.
    if !title.is_literal() && contains_any(tokens, &["skip"]) {
        return classify_statement(tokens);
    }
    (Role::Test, vec![title.text])
}

/// Whether a statement is `export { a, b }`, `module.exports = { a, b }` or a string such as `"use strict"`.
fn has_no_effect(tokens: &[Token]) -> bool {
    match tokens {
        [only] | [only, _] => is_list_of_names(only) || only.is_literal(),
        [module, _dot, _exports, _equals, list, ..] => {
            module.is("module") && is_list_of_names(list)
        }
        _ => false,
    }
}

fn is_list_of_names(group: &Token) -> bool {
    let is_name = |token: &Token| token.word().is_some() && !token.is("as");
    group.is("{") && group.children.iter().all(|token| token.is(",") || is_name(token))
}

/// A `for` loop or a call of `forEach`.
struct Loop<'a> {
    /// The code that gives the values to loop over.
    cases: &'a [Token<'a>],
    body: &'a [Token<'a>],
}

impl<'a> Loop<'a> {
    fn parse(tokens: &'a [Token<'a>]) -> Option<Loop<'a>> {
        let statement = tokens.split(|token| token.is(";")).next()?;
        let (cases, body) = match statement {
            [keyword, head, body @ ..]
                if keyword.is("for") && head.children.first()?.is_any(&["const", "let"]) =>
            {
                (head.children.as_slice(), body)
            }
            [cases @ .., method, arguments]
                if method.is("forEach") && !contains_any(cases, &["="]) =>
            {
                (cases, callback_body(&arguments.children)?)
            }
            _ => return None,
        };
        match body {
            [braces] if braces.is("{") => Some(Loop { cases, body: &braces.children }),
            _ => Some(Loop { cases, body }),
        }
    }
}

/// The body of `function (…) { … }` or of `(…) => …`.
fn callback_body<'a>(callback: &'a [Token<'a>]) -> Option<&'a [Token<'a>]> {
    let start = if callback.first()?.is("function") {
        callback.iter().position(|token| token.is("{"))?
    } else {
        callback.iter().position(|token| token.is(">"))? + 1
    };
    callback.get(start..)
}

/// Whether a loop's body holds tests, and otherwise only declarations that are local to it.
fn only_registers_tests(body: &[Token]) -> bool {
    let roles: Vec<_> = items::split(body, Language::JavaScript).iter().map(role_in_loop).collect();
    roles.contains(&Role::Test)
        && roles.iter().all(|role| matches!(role, Role::Test | Role::Helper))
        && !flatten(body).iter().any(|token| token.is_any(FOCUS_WORDS))
}

fn role_in_loop(item: &Item) -> Role {
    // Loops without braces are not bounded by the lexer's depth, and could overflow the stack.
    let has_nested_loops = item.tokens.iter().filter(|token| token.is("for")).count() > 1;
    // `var` and `function` declare names that are visible outside the loop.
    let is_hoisted = item.tokens.first().is_some_and(|first| first.is_any(&["var", "function"]));
    if has_nested_loops || is_hoisted {
        return Role::Statement;
    }
    let (role, _names) = classify(item.tokens);
    role
}
