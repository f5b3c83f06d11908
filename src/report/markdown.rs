//! Lays the report out as Markdown, for the body of a pull request.

use pleach_coordinator::core::{RunState, Task};

use super::content::{Item, ReportContent, TEST_EDITS_TITLE};
use crate::screens::format_spend;
use crate::terminal::sanitize;

/// Each list is cut at this size, so that the whole body stays under GitHub's limit of 65,536.
const MAX_LIST_BYTES: usize = 8000;

pub fn render(content: &ReportContent) -> String {
    let mut blocks =
        vec![format!("## {} {}", content.progress_before_target(), code_span(&content.target))];
    blocks.extend(goal(content));
    blocks.push(format!("- {}\n{}", content.title, facts(content)).trim_end().to_owned());
    blocks.extend(lists(content, |_| true));
    blocks.join("\n\n")
}

/// It leaves out the run's state and age, which would soon be out of date.
pub fn render_for_run(content: &ReportContent) -> String {
    with_lists(content, goal(content).into_iter().chain([facts(content)]).collect())
}

pub fn render_for_task(content: &ReportContent, state: &RunState, task: &Task) -> String {
    let id = &task.spec.id;
    let mut about = format!(
        "This is the task {} of pleach run {}. Each commit that pleach has pushed here passed the tests.",
        code_span(id),
        state.run.id
    );
    if state.spend_of(id).tokens.total() > 0 {
        about += &format!(
            " It has spent {}.",
            without_formulas(&format_spend(state.spend_of(id), state.cap_of(id)))
        );
    }
    let mut blocks = vec![about];
    let account = sanitize(&task.first_summary());
    if !account.is_empty() {
        let lines: Vec<String> = account.lines().map(|line| format!("    {line}")).collect();
        blocks.push(format!("Its agent says:\n\n{}", lines.join("\n")));
    }
    with_lists(content, blocks)
}

/// A reviewer must see the edits of tests before anything else.
fn with_lists(content: &ReportContent, introduction: Vec<String>) -> String {
    let test_edits = lists(content, |title| title == TEST_EDITS_TITLE);
    let others = lists(content, |title| title != TEST_EDITS_TITLE);
    let mut blocks = [test_edits, introduction, others].concat();
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn goal(content: &ReportContent) -> Option<String> {
    Some(format!("**Goal:** {}", escape(content.goal.as_ref()?)))
}

fn facts(content: &ReportContent) -> String {
    let mut lines = Vec::new();
    let facts = [
        ("Left", &content.unlanded),
        ("Tests", &content.tests),
        ("Score", &content.score),
        ("Spent", &content.spent),
    ];
    for (label, fact) in facts {
        if let Some(fact) = fact {
            lines.push(format!("- **{label}:** {}", without_formulas(fact)));
        }
    }
    lines.join("\n")
}

/// A forge would read the text between two dollar signs as a formula.
fn without_formulas(text: &str) -> String {
    text.replace('$', r"\$")
}

fn lists(content: &ReportContent, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let wanted = content.lists().filter(|(title, _)| is_wanted(title));
    wanted.map(|(title, items)| format!("### {title}\n{}", list(items))).collect()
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
