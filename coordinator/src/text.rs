//! Text files as people save them, and errors that point at the line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::{Problem, Result};

/// For a plan, and for any file that has no lower limit of its own. Parsing takes many times as much.
const MAX_BYTES: usize = 16 << 20;

const END_OF_DOS_FILE: char = '\u{1a}';

/// Reads a text file, with or without a BOM, in UTF-8 or UTF-16, with any line ends.
pub fn read(path: &Path) -> Result<String> {
    read_at_most(path, MAX_BYTES)
}

pub(crate) fn read_at_most(path: &Path, most_bytes: usize) -> Result<String> {
    let (mut bytes, name) = (Vec::new(), path.display().to_string());
    let read = |file: File| file.take(most_bytes as u64 + 1).read_to_end(&mut bytes);
    File::open(path).and_then(read).map_err(|error| {
        Problem::new(format!("{name} can't be read: {error}"), "Check the file's name and place.")
    })?;
    require_small(&bytes, most_bytes, &name)?;
    decode(&bytes, &name)
}

fn require_small(bytes: &[u8], most_bytes: usize, name: &str) -> Result<()> {
    if bytes.len() > most_bytes {
        let cause = format!("{name} is larger than {} MiB", most_bytes >> 20);
        return Err(Problem::new(cause, "Check that it is the right file, or split it up."));
    }
    Ok(())
}

pub(crate) fn decode(bytes: &[u8], name: &str) -> Result<String> {
    require_small(bytes, MAX_BYTES, name)?;
    // Without a BOM, UTF-16 shows in the zero half of its first character.
    let likely = match bytes {
        [1..=255, 0, ..] => encoding_rs::UTF_16LE,
        [0, 1..=255, ..] => encoding_rs::UTF_16BE,
        _ => encoding_rs::UTF_8,
    };
    let (text, encoding, had_errors) = likely.decode(bytes);
    match text.find(|c| c == '\0' || (had_errors && c == char::REPLACEMENT_CHARACTER)) {
        Some(offset) => Err(Problem::new(
            format!(
                "{name}, line {}: this is not {} text",
                line_of(&text, offset),
                encoding.name()
            ),
            "Save the file as UTF-8.",
        )),
        // Files that were joined, or converted twice, have more than one BOM or carriage return.
        None => Ok(text
            .replace('\u{feff}', "")
            .replace("\r\r\n", "\n")
            .replace("\r\n", "\n")
            .replace('\r', "\n")
            .trim_end_matches(END_OF_DOS_FILE)
            .to_owned()),
    }
}

pub(crate) fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// Parses TOML. `elsewhere` gives the right place for keys that people put in the wrong one.
pub(crate) fn parse_toml<T: DeserializeOwned>(
    text: &str,
    name: &str,
    elsewhere: impl Fn(&str) -> Option<String>,
) -> Result<T> {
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

/// FNV-1a, which unlike the standard library's hash is the same in every release.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// Points at the nearest of the names that exist, or lists them.
pub fn suggest(unknown: &str, known: &[&str]) -> String {
    let unknown = clip(unknown, 100).to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&unknown, &name.to_lowercase());
    match known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        Some(nearest) if likeness(nearest) > 0.75 => format!("Did you mean `{nearest}`?"),
        _ => format!("Choose from: {}.", clip(&known.join(", "), 300)),
    }
}

/// The start of a text, with an ellipsis where it was cut.
pub fn clip(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The last whole lines of a text that fit.
pub(crate) fn tail(text: &str, most_bytes: usize) -> &str {
    let text = text.trim_end();
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(most_bytes))..];
    end.split_once('\n')
        .filter(|_| end.len() < text.len())
        .map_or(end, |(_, whole_lines)| whole_lines)
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>], most: usize) -> String {
    let shown: Vec<_> = names.iter().take(most).map(|name| clip(name.as_ref(), 120)).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// "1 task", "2 tasks".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
