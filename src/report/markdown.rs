//! The report as the body of a pull request.

use super::digest::{Digest, Item};

/// Each list stops at this size, so that they all stay under GitHub's limit of 65,536.
const MOST_BYTES_PER_LIST: usize = 8000;

pub fn markdown(digest: &Digest) -> String {
    let mut blocks = vec![format!("## {} on {}", digest.progress, code(&digest.into))];
    blocks.extend(digest.goal.iter().map(|goal| format!("**Goal:** {}", prose(goal))));
    let facts = [("Left", &digest.rest), ("Tests", &digest.tests), ("Spent", &digest.spent)];
    let facts = facts.into_iter().filter_map(|(label, fact)| {
        Some(format!("\n- **{label}:** {}", fact.as_ref()?.replace('$', r"\$")))
    });
    blocks.push(format!("- {}{}", digest.title, facts.collect::<String>()));
    blocks.extend(digest.lists().map(|(title, items)| format!("### {title}\n{}", list(items))));
    blocks.join("\n\n")
}

fn list(items: &[Item]) -> String {
    let mut list = String::new();
    for (shown, Item { name, text, aside }) in items.iter().enumerate() {
        let aside = aside.as_ref().map(|aside| format!(" ({})", prose(aside))).unwrap_or_default();
        let row = format!("\n- {} {}{aside}", code(name), prose(text));
        if list.len() + row.len() > MOST_BYTES_PER_LIST {
            return format!("{list}\n- and {} more", items.len() - shown);
        }
        list += &row;
    }
    list
}

/// Plain words stay as they are. Anything else goes in a code span, since a backslash does not
/// keep a forge from making links, mentioning people or closing issues.
fn prose(text: &str) -> String {
    let is_plain = |word: &str| {
        let word = word.trim_end_matches([':', '.']).to_lowercase();
        let is_link = word.contains("www.") || word.contains("gh-");
        !is_link && word.chars().all(|c| c.is_alphanumeric() || ",.;'\"()-/?%+=…".contains(c))
    };
    if text.split(' ').all(is_plain) { text.to_owned() } else { code(text) }
}

fn code(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let gap = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}
