//! Makes untrusted text safe for a terminal, and fits it into columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Removes escape sequences and control characters, but keeps line ends and tabs.
pub fn sanitize(text: &str) -> String {
    let mut text = pleach_text::strip_ansi(text);
    text.retain(is_safe);
    text
}

fn is_safe(character: char) -> bool {
    match character {
        '\n' | '\t' => true,
        // Bidirectional controls would reorder the text around them.
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => false,
        _ => !character.is_control(),
    }
}

/// Sanitizes text, and joins its words into one line.
pub fn one_line(text: &str) -> String {
    sanitize(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Makes one sanitized line of at most `width` columns. A line that was cut ends in "…".
pub fn truncate(text: &str, width: usize) -> String {
    let line = one_line(text);
    if line.width() <= width {
        return line;
    }
    let mut start = String::new();
    let mut columns = "…".width();
    for character in line.chars() {
        columns += character.width().unwrap_or(0);
        if columns > width {
            break;
        }
        start.push(character);
    }
    start + "…"
}

/// Makes one sanitized line of exactly `width` columns, by cutting or padding.
pub fn fixed_width(text: &str, width: usize) -> String {
    let line = truncate(text, width);
    let padding = " ".repeat(width.saturating_sub(line.width()));
    line + &padding
}

/// Breaks text into sanitized lines of at most `width` columns. A longer word is not broken,
/// and nor is a pleach command in backticks, so that it can be pasted.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in one_line(text).split(' ') {
        match words.last_mut() {
            Some(last)
                if last.contains("`pleach")
                    && last.matches('`').count() == 1
                    && last.width() < width =>
            {
                last.push(' ');
                last.push_str(word);
            }
            _ => words.push(word.to_owned()),
        }
    }
    let mut lines: Vec<String> = Vec::new();
    for word in &words {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= width => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// Escapes the control characters above U+0020, which JSON allows but terminals act on.
pub fn escape_json(json: String) -> String {
    let needs_escape = |character: char| character > ' ' && character.is_control();
    if !json.contains(needs_escape) {
        return json;
    }
    let mut escaped = String::new();
    for character in json.chars() {
        if needs_escape(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
