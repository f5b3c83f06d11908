//! The `edit` tool: replaces one run of bytes in a file, and leaves every other byte as it was.

use std::ops::Range;

use bstr::ByteSlice;
use pleach_prompts::agent::ToolError;

use super::files::{Files, ResolvedPath, has_unknown_encoding};
use super::utf16::Utf16;

const MAX_LISTED_MATCHES: usize = 10;
const MAX_SIMILAR_LINES: usize = 40;
const MAX_SIMILAR_CHARS: usize = 2000;

/// The smallest change that turns the one occurrence of `old` into `new`.
struct Replacement {
    /// The bytes to remove.
    range: Range<usize>,
    inserted: String,
    /// The number of the first line that changes.
    line: usize,
}

/// Replaces the one occurrence of `old`, and gives the number of the first line that changed.
pub fn run(files: &Files, file: &ResolvedPath, old: &str, new: &str) -> Result<usize, ToolError> {
    let mut bytes = files.read_bytes(file)?;
    let text = file.decode(&bytes)?;
    let line = match Utf16::from_bom(&bytes) {
        Some(utf16) => replace_in_utf16(&mut bytes, utf16, &text, old, new)?,
        None => replace_in_bytes(&mut bytes, old, new)?,
    };
    files.write(file, &bytes)?;
    Ok(line)
}

fn replace_in_bytes(bytes: &mut Vec<u8>, old: &str, new: &str) -> Result<usize, ToolError> {
    // In an unknown encoding, only ASCII characters can be assumed to have the same bytes as in UTF-8.
    let is_ascii_only = has_unknown_encoding(bytes);
    let replacement = match find_replacement(bytes, old, new) {
        Err(ToolError::NoMatch { .. }) if is_ascii_only && !old.is_ascii() => {
            return Err(ToolError::Unencodable);
        }
        result => result?,
    };
    if is_ascii_only && !replacement.inserted.is_ascii() {
        return Err(ToolError::Unencodable);
    }
    bytes.splice(replacement.range, replacement.inserted.into_bytes());
    Ok(replacement.line)
}

/// Searches the decoded `text`, because a search of the bytes could match across two characters.
fn replace_in_utf16(
    bytes: &mut Vec<u8>,
    utf16: Utf16,
    text: &str,
    old: &str,
    new: &str,
) -> Result<usize, ToolError> {
    let replacement = find_replacement(text.as_bytes(), old, new)?;
    let start = Utf16::offset_in_file(text, replacement.range.start);
    let end = Utf16::offset_in_file(text, replacement.range.end);
    bytes.splice(start..end, utf16.encode(&replacement.inserted));
    Ok(replacement.line)
}

fn find_replacement(content: &[u8], old: &str, new: &str) -> Result<Replacement, ToolError> {
    // Models write LF whatever the file has, so the search treats CRLF as LF.
    let lf_content = content.replace("\r\n", "\n");
    let old = old.replace("\r\n", "\n");
    let new = new.replace("\r\n", "\n");
    if old.is_empty() {
        return Err(ToolError::EmptyOld);
    }
    if old == new {
        return Err(ToolError::NoChange);
    }
    let match_start = find_only_match(&lf_content, &old)?;

    // Leave the context that `old` and `new` share untouched: its line ends may be mixed.
    let prefix = common_bytes(old.chars(), new.chars());
    let suffix = common_bytes(old[prefix..].chars().rev(), new[prefix..].chars().rev());
    let lf_start = match_start + prefix;
    let lf_end = match_start + old.len() - suffix;

    let range = offset_with_crlf(content, lf_start)..offset_with_crlf(content, lf_end);
    let line_end = line_end_at(content, range.start);
    let inserted = new[prefix..new.len() - suffix].replace('\n', line_end);
    Ok(Replacement { range, inserted, line: line_number(&lf_content, lf_start) })
}

/// The offset of `old`, which must occur exactly once. Overlapping occurrences count separately.
fn find_only_match(content: &[u8], old: &str) -> Result<usize, ToolError> {
    let mut offsets = Vec::new();
    let mut from = 0;
    while offsets.len() < MAX_LISTED_MATCHES
        && let Some(distance) = content[from..].find(old)
    {
        offsets.push(from + distance);
        from += distance + 1;
    }
    match offsets[..] {
        [offset] => Ok(offset),
        [] => {
            let text = pleach_text::from_output(content);
            let nearest = most_similar_passage(text.trim_start_matches('\u{feff}'), old);
            Err(ToolError::NoMatch { nearest })
        }
        _ => {
            let lines = offsets.iter().map(|&offset| line_number(content, offset)).collect();
            Err(ToolError::Ambiguous { lines })
        }
    }
}

/// The length in bytes of the characters with which both sequences start.
fn common_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}

fn line_number(content: &[u8], offset: usize) -> usize {
    content[..offset].find_iter("\n").count() + 1
}

/// Converts an offset that counts each CRLF as one byte to the real offset in `content`.
fn offset_with_crlf(content: &[u8], lf_offset: usize) -> usize {
    let mut offset = lf_offset;
    for crlf in content.find_iter("\r\n") {
        if crlf >= offset {
            break;
        }
        offset += 1;
    }
    offset
}

/// The line end of the line at `offset`. A last line without one uses that of the line before.
fn line_end_at(content: &[u8], offset: usize) -> &'static str {
    let newline = match content[offset..].find_byte(b'\n') {
        Some(distance) => Some(offset + distance),
        None => content.rfind_byte(b'\n'),
    };
    match newline {
        Some(newline) if content[..newline].ends_with(b"\r") => "\r\n",
        _ => "\n",
    }
}

/// The first passage that has the most in common with `old`, with the number of its first line.
fn most_similar_passage(text: &str, old: &str) -> Option<(usize, String)> {
    let wanted: Vec<&str> = old.trim().lines().take(MAX_SIMILAR_LINES).map(str::trim).collect();
    let lines: Vec<&str> = text.lines().collect();
    let passage_length = wanted.len().min(lines.len()).max(1);

    let mut best = None;
    let mut best_score = 0;
    for (index, passage) in lines.windows(passage_length).enumerate() {
        let score = similarity(passage, &wanted);
        if score > best_score {
            best = Some((index + 1, passage));
            best_score = score;
        }
    }
    let (first_line, passage) = best?;
    Some((first_line, passage.join("\n").chars().take(MAX_SIMILAR_CHARS).collect()))
}

/// The total length of the lines that are the same in both passages, apart from indentation.
fn similarity(passage: &[&str], wanted: &[&str]) -> usize {
    let same = passage.iter().zip(wanted).filter(|(line, wanted)| line.trim() == **wanted);
    same.map(|(_, wanted)| wanted.len()).sum()
}
