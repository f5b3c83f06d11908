//! Text files as people save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::line_of;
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
