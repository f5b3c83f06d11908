//! Classifies the items of Ruby, Crystal and Elixir.

use super::super::Role;
use super::super::items::first_line;
use super::super::lexer::{Token, contains_any, flatten};
use super::{HOOK_NAMES, RoleAndNames, TEST_CASE_INTERNALS, classify_statement, global_effect_or};

const TEST_METHODS: &[&str] = &["it", "specify", "test", "scenario", "example"];

pub(super) fn classify<'a>(tokens: &'a [Token<'a>]) -> RoleAndNames<'a> {
    // A focused test turns off all the others.
    if contains_any(first_line(tokens), &["fit", "focus"]) {
        return (Role::GlobalEffect, vec![]);
    }
    match tokens {
        [keyword, name, ..] if keyword.is_any(&["def", "defp"]) => {
            if name.is_any(HOOK_NAMES) || name.is_any(TEST_CASE_INTERNALS) {
                (Role::Hook, vec![])
            } else if name.text.starts_with("test") {
                (Role::Test, vec![name.text])
            } else {
                (Role::Helper, vec![name.text])
            }
        }
        [method, ..] if method.is_any(TEST_METHODS) => {
            match flatten(first_line(tokens)).into_iter().find(|token| token.is_literal()) {
                Some(title) => (Role::Test, vec![title.text]),
                None => (Role::Test, vec![]),
            }
        }
        [method, arguments, ..] if method.is("let") => {
            (Role::Helper, arguments.children.iter().filter_map(Token::word).collect())
        }
        [name, equals, ..] if equals.is("=") => {
            (global_effect_or(Role::Helper, tokens), vec![name.text])
        }
        _ => classify_statement(tokens),
    }
}
