//! Groups the lines of a checklist into items, each under its heading.
//!
//! The Markdown parser decides what is code, a comment or a heading. Indentation alone decides what
//! belongs to an item, since people indent by eye, and Markdown would take some of that for code
//! or for a new list.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::item::Item;
use super::line::{AmbiguousBox, Line};
use crate::{Problem, Result};

/// The kind of Markdown block that a line is in.
#[derive(Clone, Copy, PartialEq)]
enum Block {
    Text,
    Heading,
    FencedCode { fence_indent: usize },
    Comment,
}

pub(super) fn find_items<'a>(text: &'a str, name: &str) -> Result<Vec<Item<'a>>> {
    let blocks = classify_lines(text, name)?;
    let mut outline = Outline::default();
    for (index, (source, block)) in text.lines().zip(blocks).enumerate() {
        if block == Block::Comment {
            continue;
        }
        let is_rule = is_horizontal_rule(source);
        let line = if block == Block::Text && !is_rule {
            Line::parse(source).map_err(|found| ambiguous_box(&found, name, index + 1))?
        } else {
            Line::plain(source)
        };
        outline.add(line, block, is_rule);
    }
    Ok(outline.items)
}

fn ambiguous_box(found: &AmbiguousBox, name: &str, line_number: usize) -> Problem {
    let cause = format!("{name}, line {line_number}: `{}` may mean done or not done", found.0);
    Problem::new(cause, "Write `[x]` to leave the item out, or `[ ]` to have it done.")
}

/// Whether a line is a rule such as `* * *`, or the underline of a heading.
fn is_horizontal_rule(source: &str) -> bool {
    source.trim().len() > 2 && source.chars().all(|c| "-*_= \t".contains(c))
}

#[derive(Default)]
struct Outline<'a> {
    items: Vec<Item<'a>>,
    /// The latest heading.
    heading: Option<&'a str>,
    /// Whether the previous line was part of the last item.
    is_in_item: bool,
    /// Whether the previous line was text, which a wrapped line can continue.
    follows_text: bool,
}

impl<'a> Outline<'a> {
    fn add(&mut self, mut line: Line<'a>, block: Block, is_rule: bool) {
        let is_wrapped =
            self.follows_text && block == Block::Text && line.marker.is_none() && !is_rule;
        self.follows_text = block == Block::Text && !line.text.is_empty();

        if self.is_in_item
            && let Some(item) = self.items.last_mut()
        {
            let belongs_to_item = match block {
                Block::FencedCode { fence_indent } => fence_indent > item.indent,
                _ => is_wrapped || line.is_nested_under(item.indent),
            };
            if belongs_to_item {
                // A wrapped line is nested under its item even if it was not indented.
                line.indent = line.indent.max(item.indent + 1);
                item.lines.push(line);
                return;
            }
        }

        self.is_in_item = line.marker.is_some();
        if self.is_in_item {
            self.items.push(Item { heading: self.heading, indent: line.indent, lines: vec![line] });
        } else if block == Block::Heading && !is_rule {
            let title = line.text.trim_matches(['#', ' ']);
            self.heading = if title.is_empty() { None } else { Some(title) };
        }
    }
}

/// Gives the block of each line, and refuses a code block or a comment that is never closed.
fn classify_lines(text: &str, name: &str) -> Result<Vec<Block>> {
    // An ambiguous box is no error yet, because its line may turn out to be code.
    let lines: Vec<Line> =
        text.lines().map(|source| Line::parse(source).unwrap_or(Line::plain(source))).collect();

    // The parser gets the lines without indentation, which could hide a fence or a heading.
    let mut markdown = String::new();
    let mut line_starts = Vec::new();
    for line in &lines {
        line_starts.push(markdown.len());
        markdown.push_str(&line.to_markdown(0));
        markdown.push('\n');
    }
    // Only a block that is never closed reaches into this last paragraph.
    markdown.push('\n');
    let sentinel_start = markdown.len();
    markdown.push_str("sentinel");

    let mut blocks = vec![Block::Text; lines.len()];
    for (event, range) in Parser::new(&markdown).into_offset_iter() {
        // A block that starts in the middle of a line is part of that line's text.
        let Ok(first) = line_starts.binary_search(&range.start) else { continue };
        let block = match event {
            Event::Start(Tag::Heading { .. }) => Block::Heading,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                Block::FencedCode { fence_indent: lines[first].indent }
            }
            Event::Start(Tag::HtmlBlock) if lines[first].text.starts_with("<!--") => Block::Comment,
            _ => continue,
        };
        if range.end > sentinel_start {
            let cause =
                format!("{name}, line {}: this block hides the rest of the file", first + 1);
            return Err(Problem::new(cause, "Close the code block or the comment."));
        }
        let end = line_starts.partition_point(|&start| start < range.end).max(first);
        blocks[first..end].fill(block);
    }
    Ok(blocks)
}
