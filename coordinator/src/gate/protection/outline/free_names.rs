//! Finds the names that a piece of code uses but does not bind itself.

use std::collections::BTreeSet;

use super::lexer::{Token, TokenKind, flatten};

/// What one occurrence of a word does.
enum Occurrence {
    Use,
    Binding,
    /// A member of another value or a keyword argument, which nothing outside can shadow.
    Other,
}

/// The words that are neither members of something else nor bound by the code itself.
pub(super) fn free_names(tokens: &[&Token]) -> BTreeSet<String> {
    let tokens = flatten(tokens.iter().copied());
    let mut used = BTreeSet::new();
    let mut bound = BTreeSet::new();
    let mut in_import = false;
    for (index, token) in tokens.iter().enumerate() {
        if token.is_any(&["use", "import"]) {
            in_import = true;
        } else if token.starts_line() || token.is(";") {
            in_import = false;
        }

        let follows_f = tokens[..index].last().is_some_and(|previous| previous.is("f"));
        if token.is_literal() && (token.text.starts_with('`') || follows_f) {
            used.extend(interpolated_words(token.text));
        }
        if token.kind != TokenKind::Word {
            continue;
        }
        match classify_word(&tokens, index, in_import) {
            Occurrence::Use => used.insert(token.text),
            Occurrence::Binding => bound.insert(token.text),
            Occurrence::Other => continue,
        };
    }
    used.difference(&bound).map(|&name| name.to_owned()).collect()
}

/// The words between braces in a JavaScript template or a Python f-string.
fn interpolated_words(literal: &str) -> impl Iterator<Item = &str> {
    let expressions = literal.split('{').skip(1).filter_map(|rest| rest.split('}').next());
    expressions.flat_map(|expression| expression.split(|c: char| !c.is_alphanumeric() && c != '_'))
}

/// Judges the word at `index` by the two tokens on each side of it.
fn classify_word(tokens: &[&Token], index: usize, in_import: bool) -> Occurrence {
    let neighbour = |offset: isize| {
        let token = index.checked_add_signed(offset).and_then(|index| tokens.get(index));
        token.map_or("", |token| token.text)
    };
    let before = [neighbour(-2), neighbour(-1)];
    let after = [neighbour(1), neighbour(2)];

    // An import binds the last part of each path.
    if in_import && after[0] != ":" {
        return Occurrence::Binding;
    }
    match before {
        // A class can override its own members. Two dots are a range or a spread, not a member.
        ["self" | "this" | "cls" | ".", "."] => return Occurrence::Use,
        [_, "."] | [":", ":"] => return Occurrence::Other,
        // A declaration at the very start is the item's own name, not a local variable.
        [_, "let" | "const" | "var" | "val" | "for"] | ["let", "mut"] if index > 1 => {
            return Occurrence::Binding;
        }
        _ => {}
    }
    let is_assigned = after == [":", "="] || (after[0] == "=" && after[1] != "=");
    if !is_assigned {
        Occurrence::Use
    } else if index > 0 && tokens[index].starts_line() {
        Occurrence::Binding
    } else {
        Occurrence::Other
    }
}
