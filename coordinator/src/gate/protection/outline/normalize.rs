//! Prints tokens in one fixed format, so that two layouts of the same code compare equal.

use super::super::files::Language;
use super::lexer::{Token, TokenKind};

/// After one of these Python keywords, a parenthesis starts an expression and not a call.
const PYTHON_KEYWORDS: &[&str] =
    &["assert", "return", "in", "not", "and", "or", "if", "is", "yield"];

/// Prints tokens without their layout, docstrings, trailing commas and last semicolon.
pub(super) fn normalize<'t, 'a: 't>(
    tokens: impl IntoIterator<Item = &'t Token<'a>>,
    language: Language,
) -> String {
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    tokens.pop_if(|last| last.is(";"));
    let mut output = String::new();
    let mut open_indents: Vec<usize> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        // In Python the depth of a line's indentation has meaning, though its width has none.
        if language == Language::Python
            && let Some(indent) = token.indent
        {
            let is_alone_on_line = tokens.get(index + 1).is_none_or(|next| next.starts_line());
            if is_alone_on_line && is_docstring_without_doctest(token) {
                continue;
            }
            open_indents.retain(|&open| open < indent);
            open_indents.push(indent);
            output.push('\n');
            output.push_str(&"\t".repeat(open_indents.len()));
        }
        let previous = tokens[..index].last().copied();
        print_token(&mut output, token, previous, language);
    }
    output
}

/// Prints tokens as they would be printed between brackets, where lines mean nothing.
pub(super) fn normalize_inline<'t, 'a: 't>(
    tokens: impl IntoIterator<Item = &'t Token<'a>>,
    language: Language,
) -> String {
    let mut output = String::new();
    let mut previous = None;
    for token in tokens {
        print_token(&mut output, token, previous, language);
        previous = Some(token);
    }
    output
}

fn print_token(output: &mut String, token: &Token, previous: Option<&Token>, language: Language) {
    // A line break after `return` ends the statement, so the value is no longer returned.
    let follows_return = previous.is_some_and(|previous| previous.is("return"));
    if follows_return && token.starts_line() && language != Language::Rust {
        output.push_str("; ");
    }
    let quotes_are_equivalent = matches!(language, Language::Python | Language::JavaScript);
    if token.is_literal() && quotes_are_equivalent && !token.text.contains(['"', '\\']) {
        output.push_str(&token.text.replace('\'', "\""));
    } else {
        output.push_str(token.text);
    }
    output.push(' ');
    if token.kind != TokenKind::Group {
        return;
    }

    // The comma in Python's `assert (x,)` must stay: it makes a tuple, which is always true.
    let keeps_comma = language == Language::Python && is_tuple_with_one_comma(token, previous);
    let children = match token.children.as_slice() {
        [children @ .., last] if last.is(",") && !keeps_comma => children,
        children => children,
    };
    let mut previous_child = None;
    for child in children {
        print_token(output, child, previous_child, language);
        previous_child = Some(child);
    }
    output.push_str(") ");
}

fn is_tuple_with_one_comma(group: &Token, previous: Option<&Token>) -> bool {
    let is_call = previous
        .is_some_and(|callee| callee.kind != TokenKind::Symbol && !callee.is_any(PYTHON_KEYWORDS));
    let commas = group.children.iter().filter(|child| child.is(",")).count();
    group.is("(") && !is_call && commas == 1
}

fn is_docstring_without_doctest(token: &Token) -> bool {
    token.is_literal() && !token.text.contains(">>>")
}
