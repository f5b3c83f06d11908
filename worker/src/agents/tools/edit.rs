//! The `edit` tool: one exact replacement, which leaves every other byte as it was.

use pleach_prompts::agent::ToolError;

const MAX_LINES_NAMED: usize = 10;
const MAX_NEAREST_LINES: usize = 40;
const MAX_NEAREST_CHARS: usize = 2000;

/// Replaces the one occurrence of `old`, and gives the number of the first line that changed.
///
/// Models write LF whatever the file has, so LF and CRLF match each other.
pub fn replace(text: &mut String, old: &str, new: &str) -> Result<usize, ToolError> {
    let [plain, old, new] = [text.as_str(), old, new].map(|text| text.replace("\r\n", "\n"));
    if old.is_empty() {
        return Err(ToolError::EmptyOld);
    }
    if old == new {
        return Err(ToolError::NoChange);
    }
    let found = match occurrences(&plain, &old).take(MAX_LINES_NAMED).collect::<Vec<_>>()[..] {
        [] => return Err(ToolError::NoMatch { nearest: nearest(&plain, &old) }),
        [only] => only,
        ref several => {
            let lines = several.iter().map(|&at| line_at(&plain, at)).collect();
            return Err(ToolError::Ambiguous { lines });
        }
    };

    // Context that `old` and `new` share stays untouched, even where its line ends are mixed.
    let before = shared_bytes(old.chars(), new.chars());
    let after = shared_bytes(old[before..].chars().rev(), new[before..].chars().rev());
    let (start, end) = (found + before, found + old.len() - after);
    let range = with_crlf(text, start)..with_crlf(text, end);
    let inserted = new[before..new.len() - after].replace('\n', line_end_near(text, range.start));
    text.replace_range(range, &inserted);
    Ok(line_at(&plain, start))
}

/// Where `part` begins, overlapping places included.
fn occurrences(text: &str, part: &str) -> impl Iterator<Item = usize> {
    std::iter::successors(text.find(part), move |&last| {
        let from = text.ceil_char_boundary(last + 1);
        text[from..].find(part).map(|at| from + at)
    })
}

fn shared_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}

fn line_at(text: &str, at: usize) -> usize {
    text[..at].matches('\n').count() + 1
}

/// Turns a position in the text with LF alone into the same position in `text`.
fn with_crlf(text: &str, at: usize) -> usize {
    text.match_indices("\r\n").fold(at, |at, (crlf, _)| at + usize::from(crlf < at))
}

fn line_end_near(text: &str, at: usize) -> &'static str {
    let newline = text[at..].find('\n').map(|found| at + found).or_else(|| text.rfind('\n'));
    if newline.is_some_and(|newline| text[..newline].ends_with('\r')) { "\r\n" } else { "\n" }
}

/// The passage that shares the most with `old`, line by line and indentation aside.
fn nearest(text: &str, old: &str) -> Option<(usize, String)> {
    let wanted: Vec<&str> = old.trim().lines().take(MAX_NEAREST_LINES).map(str::trim).collect();
    let lines: Vec<&str> = text.lines().collect();
    let likeness = |passage: &[&str]| -> usize {
        let same = passage.iter().zip(&wanted).filter(|(line, wanted)| line.trim() == **wanted);
        same.map(|(_, wanted)| wanted.len()).sum()
    };
    let passages = lines.windows(wanted.len().min(lines.len()).max(1)).enumerate();
    let (index, passage) = passages.rev().max_by_key(|(_, passage)| likeness(passage))?;
    let shown = passage.join("\n").chars().take(MAX_NEAREST_CHARS).collect();
    (likeness(passage) > 0).then_some((index + 1, shown))
}
