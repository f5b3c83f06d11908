//! Text for people: short phrases here, and the files that they write below.

mod file;
mod toml_file;

pub use file::read;
pub(crate) use file::{decode, read_at_most};
pub(crate) use toml_file::parse_toml;
pub use toml_file::toml_string;

pub(crate) fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// FNV-1a, which unlike the standard library's hash is the same in every release.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// Points at the nearest of the names that exist, or lists them.
pub(crate) fn suggest(unknown: &str, known: &[&str]) -> String {
    let unknown = clip(unknown, 100).to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&unknown, &name.to_lowercase());
    match known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        Some(nearest) if likeness(nearest) > 0.75 => format!("Did you mean `{nearest}`?"),
        None => "There is none yet.".to_owned(),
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

/// The same, on one line.
pub(crate) fn one_line(text: &str, most_characters: usize) -> String {
    clip(&text.split_whitespace().collect::<Vec<_>>().join(" "), most_characters)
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
