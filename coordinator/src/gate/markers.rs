//! Tells the markers of a merge conflict from text that only shows or resembles them.

const SHORTEST_MARKER: usize = 7;
const SHORTEST_OBJECT_ID: usize = 40;

/// The whole sets of markers outside Markdown's code fences, and all markers of pleach's own merges.
pub(super) fn count(path: &str, text: &str) -> usize {
    let is_markdown = [".md", ".markdown", ".mdx"].iter().any(|end| path.ends_with(end));
    let (mut count, mut is_fenced, mut latest) = (0, false, None);
    for line in text.lines() {
        is_fenced ^=
            is_markdown && ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        let Some((sign, label)) = marker(line) else { continue };
        if label.bytes().take_while(u8::is_ascii_hexdigit).count() >= SHORTEST_OBJECT_ID {
            count += 1;
        } else if !is_fenced {
            count += usize::from((latest, sign) == (Some('='), '>'));
            latest = match (latest, sign) {
                (_, '<') | (Some(_), '=') => Some(sign),
                _ => None,
            };
        }
    }
    count
}

/// The sign that a marker is made of, and its label.
fn marker(line: &str) -> Option<(char, &str)> {
    let (run, label) = line.split_once(' ').unwrap_or((line, ""));
    let sign = run.chars().next().filter(|sign| "<=>".contains(*sign))?;
    (run.len() >= SHORTEST_MARKER && run.chars().all(|c| c == sign)).then_some((sign, label))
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
