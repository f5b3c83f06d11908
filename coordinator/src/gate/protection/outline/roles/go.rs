//! Classifies Go items.

use super::super::Role;
use super::super::lexer::Token;
use super::{HOOK_NAMES, RoleAndNames, classify_statement, global_effect_or};

const TEST_PREFIXES: &[&str] = &["Test", "Example", "Benchmark", "Fuzz"];

pub(super) fn classify<'a>(tokens: &[Token<'a>]) -> RoleAndNames<'a> {
    match tokens {
        [keyword, receiver, name, ..] if keyword.is("func") && receiver.is("(") => {
            (method_role(name), vec![])
        }
        [keyword, name, ..] if keyword.is("func") => match name.text {
            "TestMain" => (Role::GlobalEffect, vec![]),
            "init" => (global_effect_or(Role::Hook, tokens), vec![]),
            _ if is_test_name(name) => (Role::Test, vec![name.text]),
            _ => (Role::Helper, vec![name.text]),
        },
        [keyword, declared, ..] if keyword.is_any(&["var", "const", "type"]) => {
            (global_effect_or(Role::Helper, tokens), declared_names(declared))
        }
        _ => classify_statement(tokens),
    }
}

fn method_role(name: &Token) -> Role {
    if is_test_name(name) {
        Role::Test
    } else if name.is_any(HOOK_NAMES) {
        Role::Hook
    } else {
        Role::Helper
    }
}

fn is_test_name(name: &Token) -> bool {
    TEST_PREFIXES.iter().any(|prefix| name.text.starts_with(prefix))
}

/// One name, or the first word of each line in a parenthesised list.
fn declared_names<'a>(declared: &Token<'a>) -> Vec<&'a str> {
    if let Some(name) = declared.word() {
        return vec![name];
    }
    declared.children.iter().filter(|token| token.starts_line()).filter_map(Token::word).collect()
}
