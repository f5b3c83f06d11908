//! Classifies Rust items and attributes.

use super::super::Role;
use super::super::items::Item;
use super::super::lexer::{Token, flatten};
use super::RoleAndNames;

/// Attributes that only concern lints, documentation or formatting.
const LINT_ATTRIBUTES: &[&str] = &["allow", "expect", "warn", "deny", "forbid", "doc", "rustfmt"];
const TEST_ATTRIBUTES: &[&str] = &["test", "rstest", "test_case", "proptest", "quickcheck"];
/// Attributes that make a function run before or after `main`.
const CONSTRUCTOR_ATTRIBUTES: &[&str] = &["ctor", "dtor", "link_section"];
/// Keywords that come right before the name that an item defines.
const DEFINING_KEYWORDS: &[&str] =
    &["fn", "struct", "enum", "union", "trait", "type", "const", "static", "mod", "mut"];

pub(super) fn classify<'a>(item: &Item<'a>) -> RoleAndNames<'a> {
    let tokens = item.without_visibility();
    let mut own_name = defined_names(&tokens.iter().collect::<Vec<_>>());
    own_name.truncate(1);
    if is_test(item) {
        return (Role::Test, own_name);
    }
    if item.attribute_words().iter().any(|word| CONSTRUCTOR_ATTRIBUTES.contains(word)) {
        return (Role::GlobalEffect, own_name);
    }
    match tokens {
        [hash, _bang, brackets] if hash.is("#") => (inner_attribute_role(brackets), vec![]),
        [keyword, ..] if keyword.is("mod") => (Role::ModuleDeclaration, own_name),
        [keyword, ..] if keyword.is("impl") => (Role::Helper, vec![]),
        [name, ..] if name.is("include") => (Role::Statement, vec![]),
        // A macro, or a call of one, may define any name that is defined inside it.
        [keyword, _bang, name, ..] if keyword.is("macro_rules") => {
            let mut names = vec![name.text];
            names.extend(defined_names(&flatten(tokens)));
            (Role::Helper, names)
        }
        _ if own_name.is_empty() => (Role::Helper, defined_names(&flatten(tokens))),
        _ => (Role::Helper, own_name),
    }
}

/// Whether an item of a source file is a test function or a `#[cfg(test)]` module.
pub fn is_test_code(item: &Item) -> bool {
    let words = item.attribute_words();
    let has = |word| words.contains(&word);
    let is_module = item.without_visibility().first().is_some_and(|keyword| keyword.is("mod"));
    let is_only_for_tests = has("cfg") && has("test") && !has("not") && !has("any");
    (is_module && is_only_for_tests) || is_test(item)
}

/// Whether an attribute can't affect a test: a lint, or a plain `#[cfg(test)]`.
pub fn is_harmless_attribute(attribute: &[Token]) -> bool {
    let texts: Vec<_> = flatten(attribute).iter().map(|token| token.text).collect();
    match texts.as_slice() {
        ["#", "[", "cfg", "(", "test"] => true,
        ["#", _bracket, name, ..] => LINT_ATTRIBUTES.contains(name),
        _ => false,
    }
}

/// Whether an item has `#[test]`, `#[tokio::test]`, `#[rstest]`, `#[test_case(…)]` or the like.
fn is_test(item: &Item) -> bool {
    let brackets = item.attributes.iter().filter_map(|attribute| attribute.last());
    let mut words = brackets.flat_map(|brackets| &brackets.children).filter_map(Token::word);
    words.any(|word| word.ends_with("_test") || TEST_ATTRIBUTES.contains(&word))
}

/// The role of `#![…]`. Any but a lint or `#![cfg(test)]` could turn its module off.
fn inner_attribute_role(brackets: &Token) -> Role {
    match brackets.children.as_slice() {
        [name, ..] if name.is_any(LINT_ATTRIBUTES) => Role::NoEffect,
        [_cfg, arguments] if matches!(arguments.children.as_slice(), [only] if only.is("test")) => {
            Role::NoEffect
        }
        _ => Role::Statement,
    }
}

fn defined_names<'a>(tokens: &[&Token<'a>]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for pair in tokens.windows(2) {
        // In `const fn`, `const unsafe fn` and `static mut`, the name comes later.
        if let [keyword, next] = pair
            && keyword.is_any(DEFINING_KEYWORDS)
            && !next.is_any(&["fn", "mut", "unsafe"])
            && let Some(name) = next.word()
        {
            names.push(name);
        }
    }
    names
}
