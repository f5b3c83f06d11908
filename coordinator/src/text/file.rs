//! Reads the text files that people save: plans, settings, goals and checklists.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::{Problem, Result};

/// The limit for any file that has no lower limit of its own.
const MAX_BYTES: usize = 16 << 20;

const BOM: char = '\u{feff}';

/// Every line end other than a plain `\n`: `\r`, `\r\n` and `\r\r\n`.
static OTHER_LINE_END: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\r(?:\r?\n)?").expect("a valid pattern"));

/// Reads a text file, with or without a BOM, in UTF-8 or UTF-16, with any line ends.
pub fn read(path: &Path) -> Result<String> {
    read_at_most(path, MAX_BYTES)
}

/// Reads a text file, and refuses one that is larger than `max_bytes` without reading the rest.
pub(crate) fn read_at_most(path: &Path, max_bytes: usize) -> Result<String> {
    let name = path.display().to_string();
    let bytes = read_start(path, max_bytes + 1).map_err(|error| {
        Problem::new(format!("{name} can't be read: {error}"), "Check the file's name and place.")
    })?;
    check_size(bytes.len(), max_bytes, &name)?;
    decode(&bytes, &name)
}

fn read_start(path: &Path, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn check_size(bytes: usize, max_bytes: usize, name: &str) -> Result<()> {
    if bytes > max_bytes {
        let cause = format!("{name} is larger than {} MiB", max_bytes >> 20);
        return Err(Problem::new(cause, "Check that it is the right file, or split it up."));
    }
    Ok(())
}

/// Decodes the content of the file called `name`. The result has no BOM, and its lines end in `\n`.
pub(crate) fn decode(bytes: &[u8], name: &str) -> Result<String> {
    check_size(bytes.len(), MAX_BYTES, name)?;
    let text = pleach_text::from_file(bytes).map_err(|error| {
        let cause = format!("{name}, line {}: this is not {} text", error.line, error.encoding);
        Problem::new(cause, "Save the file as UTF-8.")
    })?;
    Ok(OTHER_LINE_END.replace_all(&text, "\n").replace(BOM, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_line_end_becomes_a_newline() {
        for line_end in ["\n", "\r", "\r\n", "\r\r\n"] {
            let text = "\u{feff}a\n\nb\n".replace('\n', line_end);
            let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.as_bytes(), &utf16] {
                assert_eq!(decode(bytes, "file").unwrap(), "a\n\nb\n", "{line_end:?}");
            }
        }
    }
}
