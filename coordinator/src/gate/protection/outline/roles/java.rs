//! Classifies the items of Java, Kotlin, C and the languages like them.

use super::super::Role;
use super::super::items::Item;
use super::{HOOK_NAMES, RoleAndNames, classify_statement};

/// An annotation whose name contains one of these marks a hook.
const HOOK_ANNOTATIONS: &[&str] =
    &["Before", "After", "SetUp", "TearDown", "Rule", "Extension", "Initialize", "constructor"];
/// An annotation whose name contains one of these marks a test.
const TEST_ANNOTATIONS: &[&str] = &["Test", "Fact", "Theory"];
/// In a declaration, the name comes right before the first of these.
const AFTER_NAME: &[&str] = &["(", "{", "[", "=", ";", ":"];

pub(super) fn classify<'a>(item: &Item<'a>) -> RoleAndNames<'a> {
    let tokens = item.without_visibility();
    let Some(first) = tokens.first() else { return classify_statement(tokens) };
    if let Some(definition) = first.text.strip_prefix("#define") {
        let name = definition.trim_start().split([' ', '\t', '(']).next().unwrap_or_default();
        // Defining `NDEBUG` turns `assert` off.
        let role = if name == "NDEBUG" { Role::GlobalEffect } else { Role::Helper };
        return (role, vec![name]);
    }

    let head: Vec<_> = tokens.iter().take_while(|token| !token.is_any(AFTER_NAME)).collect();
    let name = head.last().copied().unwrap_or(first);
    // A declaration has a type or a keyword before its name, and a call has none.
    let is_declaration = head.len() >= 2;
    let is_initializer_block = name.is_any(&["static", "init"]);

    if name.is_any(HOOK_NAMES) || is_initializer_block || has_annotation(item, HOOK_ANNOTATIONS) {
        return (Role::Hook, vec![]);
    }
    if first.is_any(&["return", "if", "for", "while", "goto"]) {
        return (Role::Statement, vec![]);
    }
    if is_declaration {
        let is_test = has_annotation(item, TEST_ANNOTATIONS) || name.text.starts_with("test");
        return (if is_test { Role::Test } else { Role::Helper }, vec![name.text]);
    }
    // Calls such as `TEST(Suite, Name)` and `RUN_TEST(name)` define or run a test.
    if first.text.to_lowercase().contains("test") {
        return (Role::Test, vec![]);
    }
    classify_statement(tokens)
}

fn has_annotation(item: &Item, name_parts: &[&str]) -> bool {
    item.attribute_words().iter().any(|word| name_parts.iter().any(|part| word.contains(part)))
}
