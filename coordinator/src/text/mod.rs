//! Shortens and words text for messages. The submodules read the files that people write.

mod file;
mod toml_file;

pub use file::read;
pub(crate) use file::{decode, read_at_most};
pub use toml_file::toml_string;
pub(crate) use toml_file::{parse_toml, parse_toml_at_most};

/// How alike two names must be, from 0 to 1, for one to be offered as a correction of the other.
const MIN_SIMILARITY: f64 = 0.75;

/// The number of the line that holds the byte at `offset`, counted from 1.
pub(crate) fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// Hashes with FNV-1a, which unlike the standard library's hash is the same in every release.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x100_0000_01b3;

    let mut hash = OFFSET_BASIS;
    for &byte in bytes {
        hash = (hash ^ u64::from(byte)).wrapping_mul(PRIME);
    }
    hash
}

/// Advice for an unknown name: the most similar known name, or else a list of them all.
pub(crate) fn suggest(unknown: &str, known: &[&str]) -> String {
    let unknown = clip(unknown, 100).to_lowercase();
    let similarity = |name: &str| strsim::jaro_winkler(&unknown, &name.to_lowercase());
    let nearest = known.iter().max_by(|one, other| similarity(one).total_cmp(&similarity(other)));
    match nearest {
        Some(name) if similarity(name) > MIN_SIMILARITY => format!("Did you mean `{name}`?"),
        Some(_) => format!("Choose from: {}.", clip(&known.join(", "), 300)),
        None => "There is none yet.".to_owned(),
    }
}

/// The start of a text, with an ellipsis where it was cut.
pub fn clip(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Like [`clip`], but the result has at most `max_chars` and ends with a whole word where it can.
pub(crate) fn clip_at_word(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    let start: String = text.chars().take(max_chars).collect();
    match start.rsplit_once(char::is_whitespace) {
        Some((words, _)) => format!("{}…", words.trim_end()),
        None => clip(text, max_chars.saturating_sub(1)),
    }
}

/// The start of a text, with each run of spaces and line ends reduced to one space.
pub(crate) fn one_line(text: &str, max_chars: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    clip(&words.join(" "), max_chars)
}

/// The last whole lines of a text that fit in `max_bytes`, or the end of a last line that does not.
pub(crate) fn tail(text: &str, max_bytes: usize) -> &str {
    let text = text.trim_end();
    if text.len() <= max_bytes {
        return text;
    }
    let end = &text[text.ceil_char_boundary(text.len() - max_bytes)..];
    match end.split_once('\n') {
        Some((_partial_line, whole_lines)) => whole_lines,
        None => end,
    }
}

/// Lists the first few names and counts the rest, as in "a, b and 3 more".
pub fn some_of(names: &[impl AsRef<str>], max_names: usize) -> String {
    let shown: Vec<_> = names.iter().take(max_names).map(|name| clip(name.as_ref(), 120)).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A count with its noun, as in "1 task" or "2 tasks".
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}
