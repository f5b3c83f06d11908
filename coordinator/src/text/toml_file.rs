//! TOML as people write it, with errors that point at the line.

use serde::de::DeserializeOwned;
use toml_parser::lexer::TokenKind;

use super::{clip, line_of, suggest};
use crate::{Problem, Result};

/// The parser keeps about 50 bytes for each token, and this many times as much for each table.
const TOKENS_PER_TABLE: usize = 24;
/// Room for the most tasks that a plan may have, each with several keys.
const MAX_TOKENS: usize = 8_000_000;

/// Parses TOML. `elsewhere` gives the right place for keys that people put in the wrong one.
pub(crate) fn parse_toml<T: DeserializeOwned>(
    text: &str,
    name: &str,
    elsewhere: impl Fn(&str) -> Option<String>,
) -> Result<T> {
    require_few_tokens(text, name)?;
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let line = error.span().map(|span| line_of(text, span.start));
        let place = line.map_or(name.to_owned(), |line| format!("{name}, line {line}"));
        let message = error.message().trim();
        if let Some(key) = message.strip_prefix("missing field ") {
            return Problem::new(
                format!("{place}: {key} is missing"),
                format!("Add {key} to the table that starts on that line."),
            );
        }
        let Some(names) = message.strip_prefix("unknown field ") else {
            let source = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
            let culprit = error.span().and_then(|span| text.get(span.start..)?.chars().next());
            let hint = culprit.and_then(look_alike).unwrap_or_default();
            return Problem::new(
                format!("{place}: {message}"),
                format!("{hint}Correct this line: {}", clip(source, 100)),
            );
        };
        let mut names = names.split('`').skip(1).step_by(2);
        let (unknown, known) = (names.next().unwrap_or_default(), names.collect::<Vec<_>>());
        let mend = elsewhere(unknown).unwrap_or_else(|| suggest(unknown, &known));
        Problem::new(format!("{place}: unknown key `{unknown}`"), mend)
    })
}

/// The parser reads on past an error and keeps all that it finds, whereas its lexer keeps nothing.
fn require_few_tokens(text: &str, name: &str) -> Result<()> {
    let kinds = toml_parser::Source::new(text).lex().map(|token| token.kind());
    let (mut tokens, mut starts_line) = (0, true);
    for kind in kinds {
        let opens_table = matches!(kind, TokenKind::Dot | TokenKind::LeftCurlyBracket)
            || (starts_line && kind == TokenKind::LeftSquareBracket);
        tokens += if opens_table { TOKENS_PER_TABLE } else { 1 };
        starts_line = kind == TokenKind::Newline || (starts_line && kind == TokenKind::Whitespace);
    }
    if tokens > MAX_TOKENS {
        let cause = format!("{name} has too many keys, values and tables to be read");
        return Err(Problem::new(cause, "Check that it is the right file, or split it up."));
    }
    Ok(())
}

/// What web pages and word processors put in place of TOML's own characters.
fn look_alike(found: char) -> Option<&'static str> {
    match found {
        '“' | '”' | '„' | '‘' | '’' => Some("Its quotes must be straight ones. "),
        _ if found.is_whitespace() && !found.is_ascii() => Some("Its spaces must be plain ones. "),
        _ => None,
    }
}

/// A text as a TOML value.
pub fn toml_string(text: &str) -> String {
    toml::Value::from(text).to_string()
}
