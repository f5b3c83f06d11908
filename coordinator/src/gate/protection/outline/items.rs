//! Splits a list of tokens into items: definitions and statements, each with its attributes.

use std::ops::Range;

use super::super::files::Language;
use super::lexer::{Token, TokenKind, flatten};

/// Words that continue the item before them, even at the start of a line.
const CONTINUATIONS: &[&str] = &[
    "else",
    "elif",
    "elsif",
    "except",
    "catch",
    "finally",
    "rescue",
    "ensure",
    "end",
    "from",
    "as",
    "instanceof",
];
const PYTHON_CONTINUATIONS: &[&str] = &["else", "elif", "except", "finally"];

/// A definition or a statement.
pub(super) struct Item<'a> {
    /// The tokens of each attribute, annotation or decorator.
    pub attributes: Vec<&'a [Token<'a>]>,
    /// The tokens after the attributes.
    pub tokens: &'a [Token<'a>],
}

impl<'a> Item<'a> {
    /// The tokens without `pub` or `export`, which a helper gains when it moves to another file.
    pub fn without_visibility(&self) -> &'a [Token<'a>] {
        match self.tokens {
            [keyword, scope, rest @ ..] if keyword.is("pub") && scope.is("(") => rest,
            [keyword, rest @ ..] if keyword.is_any(&["pub", "export"]) => rest,
            tokens => tokens,
        }
    }

    /// Every word in the attributes, at any depth.
    pub fn attribute_words(&self) -> Vec<&'a str> {
        let tokens = flatten(self.attributes.iter().copied().flatten());
        tokens.into_iter().filter_map(Token::word).collect()
    }

    /// The item's byte range in the source, including its attributes.
    pub fn span(&self) -> Range<usize> {
        let mut tokens = self.attributes.iter().copied().flatten().chain(self.tokens);
        let Some(first) = tokens.next() else { return 0..0 };
        let last = tokens.next_back().unwrap_or(first);
        first.start..last.end
    }
}

pub(super) fn split<'a>(mut tokens: &'a [Token<'a>], language: Language) -> Vec<Item<'a>> {
    let mut items = Vec::new();
    while !tokens.is_empty() {
        let mut attributes = Vec::new();
        while let Some(length) = attribute_length(tokens, language)
            && let Some((attribute, rest)) = tokens.split_at_checked(length)
        {
            attributes.push(attribute);
            tokens = rest;
        }
        let length = (1..tokens.len())
            .find(|&length| is_complete(&tokens[..length], &tokens[length], language))
            .unwrap_or(tokens.len());
        let (item_tokens, rest) = tokens.split_at(length);
        items.push(Item { attributes, tokens: item_tokens });
        tokens = rest;
    }
    items
}

/// The tokens before the first line break outside brackets.
pub(super) fn first_line<'a>(tokens: &'a [Token<'a>]) -> &'a [Token<'a>] {
    match tokens.iter().skip(1).position(Token::starts_line) {
        Some(index) => &tokens[..=index],
        None => tokens,
    }
}

/// The number of tokens in the attribute that `tokens` starts with, if it starts with one.
fn attribute_length(tokens: &[Token], language: Language) -> Option<usize> {
    match tokens {
        // A Python decorator or an Elixir attribute takes its whole line.
        [at, ..] if at.is("@") && language.is_indented() => Some(first_line(tokens).len()),
        // Rust and PHP: `#[name]`.
        [hash, group, ..] if hash.is("#") && group.is("[") => Some(2),
        // C#: `[Name]`.
        [group, ..] if group.is("[") && language == Language::Java => Some(1),
        // Java, Kotlin and TypeScript: `@a.b.Name(arguments)`.
        [at, _name, ..] if at.is("@") => {
            let mut length = 2;
            while matches!(&tokens[length..], [dot, _name, ..] if dot.is(".")) {
                length += 2;
            }
            if tokens.get(length).is_some_and(|arguments| arguments.is("(")) {
                length += 1;
            }
            Some(length)
        }
        _ => None,
    }
}

/// Whether `item` is complete, so that `next` starts another item.
fn is_complete(item: &[Token], next: &Token, language: Language) -> bool {
    let (Some(first), Some(last)) = (item.first(), item.last()) else { return false };
    if language.is_indented() {
        let continuations =
            if language == Language::Python { PYTHON_CONTINUATIONS } else { CONTINUATIONS };
        let is_outside_body = next.indent.is_some_and(|indent| indent <= first.indent.unwrap_or(0));
        return is_outside_body && !next.is_any(continuations);
    }

    let is_inner_attribute = matches!(item, [hash, bang, _] if hash.is("#") && bang.is("!"));
    let touches_directive = last.kind == TokenKind::Directive || next.kind == TokenKind::Directive;
    if last.is(";") || is_inner_attribute || touches_directive {
        return true;
    }
    let next_can_start_item = (next.kind == TokenKind::Word && !next.is_any(CONTINUATIONS))
        || next.is_any(&["#", "@"])
        || (next.is("[") && language == Language::Java);
    if !next_can_start_item {
        return false;
    }
    match language {
        Language::Rust => last.is("{"),
        Language::Java => last.is("{") && !first.is("typedef"),
        _ => next.starts_line() && !ends_with_operator(item),
    }
}

/// Whether the last token needs an operand after it, so that the item goes on in the next line.
fn ends_with_operator(item: &[Token]) -> bool {
    match item {
        // `import a.*` and the type `T?` are complete.
        [.., last] if last.is_any(&["*", "?"]) => false,
        // `List<T>` is complete, but the arrows `=>` and `->` are not.
        [.., before, last] if last.is(">") => before.is_any(&["=", "-"]),
        [.., last] => last.kind == TokenKind::Symbol,
        [] => false,
    }
}
