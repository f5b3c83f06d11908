//! Classifies Python items.

use super::super::Role;
use super::super::items::{Item, first_line};
use super::super::lexer::{Token, contains_any, flatten};
use super::{
    HOOK_NAMES, RoleAndNames, TEST_CASE_INTERNALS, assigns_to_member, classify_statement,
    global_effect_or,
};

/// These hooks set options and register markers. pytest's other hooks affect collection or results.
const HARMLESS_PYTEST_HOOKS: &[&str] =
    &["pytest_addoption", "pytest_configure", "pytest_report_header"];
const STATEMENT_KEYWORDS: &[&str] = &["assert", "if", "for", "while", "with", "try", "del"];

pub(super) fn classify<'a>(item: &Item<'a>, is_nested: bool) -> RoleAndNames<'a> {
    let tokens = item.without_visibility();
    match first_line(tokens) {
        // The second pattern is for `async def`.
        [keyword, name, ..] | [_, keyword, name, ..] if keyword.is_any(&["def", "class"]) => {
            if name.text.starts_with("test") {
                return (Role::Test, vec![name.text]);
            }
            (definition_role(name.text, item, is_nested), vec![name.text])
        }
        [keyword] if keyword.is("pass") => (Role::NoEffect, vec![]),
        [_module, _dot, function, _arguments] if function.is("main") => (Role::MainCall, vec![]),
        [function, _arguments] if function.text.starts_with("test") => (Role::Test, vec![]),
        _ => match assigned_names(tokens) {
            Some(names) => (assignment_role(&names, item, is_nested), names),
            None => classify_statement(tokens),
        },
    }
}

/// The names that a one-line assignment binds. Returns `None` for any other statement, including
/// an assignment to a member or an element.
fn assigned_names<'a>(tokens: &'a [Token<'a>]) -> Option<Vec<&'a str>> {
    let is_one_line = first_line(tokens).len() == tokens.len();
    if !is_one_line || tokens.first()?.is_any(STATEMENT_KEYWORDS) || assigns_to_member(tokens) {
        return None;
    }
    let last_equals = tokens.iter().rposition(|token| token.is("="))?;
    // A colon starts the type annotation.
    let targets = tokens[..last_equals].split(|token| token.is(":")).next()?;
    if targets.is_empty() || contains_any(targets, &["[", ";"]) {
        return None;
    }
    Some(flatten(targets).into_iter().filter_map(Token::word).collect())
}

fn assignment_role(names: &[&str], item: &Item, is_nested: bool) -> Role {
    for name in names {
        let role = definition_role(name, item, is_nested);
        if role != Role::Helper {
            return role;
        }
    }
    global_effect_or(Role::Helper, item.without_visibility())
}

/// The role of an item that defines `name`, which is a helper unless a runner treats it specially.
fn definition_role(name: &str, item: &Item, is_nested: bool) -> Role {
    if HARMLESS_PYTEST_HOOKS.contains(&name) {
        return global_effect_or(Role::Helper, item.without_visibility());
    }
    if name.starts_with("pytest_") {
        return Role::GlobalEffect;
    }
    let is_hook = HOOK_NAMES.contains(&name)
        || item.attribute_words().contains(&"autouse")
        || (is_nested && TEST_CASE_INTERNALS.contains(&name))
        || (name.starts_with("__") && name.ends_with("__"));
    if is_hook { Role::Hook } else { Role::Helper }
}
