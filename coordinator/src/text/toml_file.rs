//! Parses the TOML files that people write, with errors that point at the line.

use serde::de::DeserializeOwned;

use super::file::check_size;
use super::{clip, line_of, suggest};
use crate::{Problem, Result};

/// The size limit of a settings file, which also bounds the parser's memory.
///
/// The parser keeps about 50 bytes for each token and 1 KB for each table. An ordinary file takes
/// 45 times its size. The worst opens a table every two bytes (`a.a.a`), and takes 570 times its size.
const MAX_BYTES: usize = 1 << 20;

/// Parses the text of the settings file called `name`.
///
/// `misplaced_key_hint` is asked about an unknown key, and says where it belongs if it is valid elsewhere.
pub(crate) fn parse_toml<T: DeserializeOwned>(
    text: &str,
    name: &str,
    misplaced_key_hint: impl Fn(&str) -> Option<String>,
) -> Result<T> {
    parse_toml_at_most(text, name, MAX_BYTES, misplaced_key_hint)
}

/// Like [`parse_toml`], for a file that has a size limit of its own.
pub(crate) fn parse_toml_at_most<T: DeserializeOwned>(
    text: &str,
    name: &str,
    max_bytes: usize,
    misplaced_key_hint: impl Fn(&str) -> Option<String>,
) -> Result<T> {
    check_size(text.len(), max_bytes, name)?;
    toml::from_str(text).map_err(|error| explain(&error, text, name, misplaced_key_hint))
}

/// Turns the parser's error into one that names the line and says what to do.
fn explain(
    error: &toml::de::Error,
    text: &str,
    name: &str,
    misplaced_key_hint: impl Fn(&str) -> Option<String>,
) -> Problem {
    let offset = error.span().map(|span| span.start);
    let location = match offset {
        Some(offset) => format!("{name}, line {}", line_of(text, offset)),
        None => name.to_owned(),
    };
    let message = error.message().trim();

    if let Some(key) = message.strip_prefix("missing field ") {
        let fix = format!("Add {key} to the table that starts on that line.");
        return Problem::new(format!("{location}: {key} is missing"), fix);
    }
    if let Some(rest) = message.strip_prefix("unknown field ") {
        // Serde puts the unknown key in backticks, and then each key that it expected.
        let mut keys = rest.split('`').skip(1).step_by(2);
        let unknown = keys.next().unwrap_or_default();
        let known: Vec<&str> = keys.collect();
        let fix = misplaced_key_hint(unknown).unwrap_or_else(|| suggest(unknown, &known));
        return Problem::new(format!("{location}: unknown key `{unknown}`"), fix);
    }
    let cause = format!("{location}: {message}");
    match offset {
        Some(offset) => Problem::new(cause, syntax_fix(text, offset)),
        None => Problem::plain(cause),
    }
}

/// Quotes the line at fault. Web pages and word processors swap quotes and spaces for characters
/// that look the same, so those are pointed out.
fn syntax_fix(text: &str, offset: usize) -> String {
    let character = text.get(offset..).and_then(|rest| rest.chars().next());
    let hint = match character {
        Some('“' | '”' | '„' | '‘' | '’') => "Its quotes must be straight ones. ",
        Some(c) if c.is_whitespace() && !c.is_ascii() => "Its spaces must be plain ones. ",
        _ => "",
    };
    let line = text.lines().nth(line_of(text, offset) - 1).unwrap_or_default();
    if line.split_once('=').is_some_and(|(name, _)| pleach_worker::is_secret(name)) {
        return format!("{hint}Correct that line.");
    }
    format!("{hint}Correct this line: {}", clip(line, 100))
}

/// Quotes a text as a TOML string.
pub fn toml_string(text: &str) -> String {
    toml::Value::from(text).to_string()
}
