//! Tells the markers of a merge conflict from text that only shows or resembles them.

const MIN_MARKER_LENGTH: usize = 7;
const MIN_OBJECT_ID_LENGTH: usize = 40;

/// How much of a set of markers has been seen.
#[derive(Clone, Copy)]
enum Seen {
    Nothing,
    /// `<<<<<<<`
    Start,
    /// `<<<<<<<` and `=======`
    Middle,
}

/// The lines from each opening marker to its closing one, up to about `max_bytes`.
pub(crate) fn first_conflicts(text: &str, max_bytes: usize) -> String {
    let mut lines = String::new();
    let mut is_inside = false;
    for line in text.lines() {
        let sign = parse_marker(line).map(|(sign, _)| sign);
        is_inside |= sign == Some('<');
        if is_inside && lines.len() + line.len() > max_bytes {
            return lines + "[…]\n";
        }
        if is_inside {
            lines += &format!("{line}\n");
        }
        is_inside &= sign != Some('>');
    }
    lines
}

/// Counts each marker of pleach's own merges, and each whole set of other markers that is not in a
/// Markdown code fence.
pub(super) fn count(path: &str, text: &str) -> usize {
    let is_markdown = [".md", ".markdown", ".mdx"].iter().any(|end| path.ends_with(end));
    let mut count = 0;
    let mut is_in_fence = false;
    let mut seen = Seen::Nothing;
    for line in text.lines() {
        if is_markdown && is_fence(line) {
            is_in_fence = !is_in_fence;
        }
        let Some((sign, label)) = parse_marker(line) else { continue };
        // pleach's own merges label their markers with a full commit id.
        if label.bytes().take_while(u8::is_ascii_hexdigit).count() >= MIN_OBJECT_ID_LENGTH {
            count += 1;
            continue;
        }
        if is_in_fence {
            continue;
        }
        seen = match (seen, sign) {
            (_, '<') => Seen::Start,
            (Seen::Start | Seen::Middle, '=') => Seen::Middle,
            (Seen::Middle, '>') => {
                count += 1;
                Seen::Nothing
            }
            _ => Seen::Nothing,
        };
    }
    count
}

fn is_fence(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with("```") || line.starts_with("~~~")
}

/// The character that a marker is made of, and its label.
fn parse_marker(line: &str) -> Option<(char, &str)> {
    let (marker, label) = line.split_once(' ').unwrap_or((line, ""));
    let sign = marker.chars().next()?;
    let is_marker = matches!(sign, '<' | '=' | '>')
        && marker.len() >= MIN_MARKER_LENGTH
        && marker.chars().all(|c| c == sign);
    is_marker.then_some((sign, label))
}

#[cfg(test)]
mod tests {
    use super::count;

    #[test]
    fn only_what_a_merge_left_counts() {
        let set = "<<<<<<< HEAD\r\na\n||||||| base\n=======\r\nb\n>>>>>>> topic\n";
        let leftover = format!("b\n>>>>>>> {}:old.md\n", "0f".repeat(20));
        let fenced = |text: &str| format!("```\n{text}```\n");
        for (path, text, expected) in [
            ("a.md", set, 1),
            ("a.py", &fenced(set), 1),
            ("a.md", &fenced(set), 0),
            ("a.md", &(fenced("") + set), 1),
            ("a.py", &leftover, 1),
            ("a.md", &fenced(&leftover), 1),
            ("a.rst", "Title\n=======\n>>>>>>> quoted\n<<<<<<< alone\n", 0),
        ] {
            assert_eq!(count(path, text), expected, "{path}: {text}");
        }
    }
}
