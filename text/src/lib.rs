//! The one place where pleach turns bytes into text, strips terminal escapes, and reads or quotes
//! shell words.

pub mod shell;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

/// A file that is neither UTF-8 nor UTF-16 text.
#[derive(Debug, PartialEq)]
pub struct NotText {
    /// The first line that can't be read, counted from 1.
    pub line: usize,
    /// The encoding in which the file was read.
    pub encoding: &'static str,
}

/// Decodes a file that a person saved: UTF-8 or UTF-16, with or without a BOM.
pub fn from_file(bytes: &[u8]) -> Result<String, NotText> {
    // A BOM overrides this. Without one, UTF-16 has a zero byte in its first character.
    let encoding = match bytes {
        [1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, encoding, had_errors) = encoding.decode(bytes);
    let is_unreadable = |c| c == '\0' || (had_errors && c == char::REPLACEMENT_CHARACTER);
    match text.find(is_unreadable) {
        None => Ok(text.into_owned()),
        Some(offset) => {
            let line = 1 + text[..offset].matches('\n').count();
            Err(NotText { line, encoding: encoding.name() })
        }
    }
}

/// Decodes what a command, git or a server gave as UTF-8. Invalid bytes become U+FFFD.
pub fn from_output(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The paths that an agent's guide imports as `@PATH`, outside code blocks and code spans.
pub fn guide_imports(markdown: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    // Every second piece lies between backticks.
    for text in markdown.split("```").step_by(2).flat_map(|text| text.split('`').step_by(2)) {
        for word in text.split_whitespace() {
            if let Some(path) = word.trim_start_matches(['(', '*']).strip_prefix('@') {
                paths.push(path.trim_end_matches(['.', ',', ';', ':', ')', '*']));
            }
        }
    }
    paths
}

/// Removes colours and other terminal escape sequences.
pub fn strip_ansi(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_in_each_promised_encoding() {
        for bom in ["", "\u{feff}"] {
            let text = format!("{bom}é = 1\n");
            let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.as_bytes(), &little, &big] {
                assert_eq!(from_file(bytes).as_deref(), Ok("é = 1\n"));
            }
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        assert_eq!(from_file(b"a\nb\ncaf\xe9\n"), Err(NotText { line: 3, encoding: "UTF-8" }));
    }
}
