//! Lays the report out as Markdown, for the body of a pull request.

use super::content::{Item, ReportContent};

/// Each list is cut at this size, so that the whole body stays under GitHub's limit of 65,536.
const MAX_LIST_BYTES: usize = 8000;

pub fn render(content: &ReportContent) -> String {
    let mut blocks = vec![format!("## {} on {}", content.progress(), code_span(&content.target))];
    if let Some(goal) = &content.goal {
        blocks.push(format!("**Goal:** {}", escape(goal)));
    }
    blocks.push(facts(content));
    for (title, items) in content.lists() {
        blocks.push(format!("### {title}\n{}", list(items)));
    }
    blocks.join("\n\n")
}

fn facts(content: &ReportContent) -> String {
    let mut list = format!("- {}", content.title);
    let facts = [("Left", &content.unlanded), ("Tests", &content.tests), ("Spent", &content.spent)];
    for (label, fact) in facts {
        if let Some(fact) = fact {
            // A forge would read the text between two dollar signs as a formula.
            list += &format!("\n- **{label}:** {}", fact.replace('$', r"\$"));
        }
    }
    list
}

fn list(items: &[Item]) -> String {
    let mut list = String::new();
    for (shown, item) in items.iter().enumerate() {
        let mut line = format!("\n- {} {}", code_span(&item.name), escape(&item.text));
        if let Some(detail) = &item.detail {
            line += &format!(" ({})", escape(detail));
        }
        if list.len() + line.len() > MAX_LIST_BYTES {
            list += &format!("\n- and {} more", items.len() - shown);
            break;
        }
        list += &line;
    }
    list
}

/// Leaves plain words as they are, and puts any other text in a code span. A backslash would not
/// keep a forge from making links, mentioning people or closing issues.
fn escape(text: &str) -> String {
    if text.split(' ').all(is_plain_word) { text.to_owned() } else { code_span(text) }
}

fn is_plain_word(word: &str) -> bool {
    let word = word.trim_end_matches([':', '.']).to_lowercase();
    let becomes_link = word.contains("www.") || word.contains("gh-");
    !becomes_link && word.chars().all(|c| c.is_alphanumeric() || ",.;'\"()-/?%+=…".contains(c))
}

/// The fence is longer than any run of backticks in the text.
fn code_span(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}
