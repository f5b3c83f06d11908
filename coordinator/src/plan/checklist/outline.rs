//! Groups the lines of a checklist into items, each in its section.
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

/// A heading, and the text between it and its first item. The file's start is a section too.
#[derive(Default)]
pub(super) struct Section<'a> {
    /// From 1, as in Markdown. A line that is all bold is a heading below all others.
    level: usize,
    pub title: &'a str,
    parent: Option<usize>,
    pub intro: Vec<&'a str>,
}

pub(super) struct Outline<'a> {
    pub items: Vec<Item<'a>>,
    pub sections: Vec<Section<'a>>,
    /// The latest heading that Markdown knows as one.
    heading: Option<&'a str>,
    /// Whether the previous line was part of the last item.
    is_in_item: bool,
    /// Whether the previous line was text, which a wrapped line can continue.
    follows_text: bool,
}

const BOLD_LEVEL: usize = 7;
/// Every item is given its headings, so only this much of each is kept.
const MAX_TITLE_BYTES: usize = 200;

pub(super) fn read<'a>(text: &'a str, name: &str) -> Result<Outline<'a>> {
    let blocks = classify_lines(text, name)?;
    let sources: Vec<&str> = text.lines().collect();
    let mut outline = Outline {
        items: Vec::new(),
        sections: vec![Section::default()],
        heading: None,
        is_in_item: false,
        follows_text: false,
    };
    for (index, (&source, block)) in sources.iter().zip(blocks).enumerate() {
        if block == Block::Comment {
            continue;
        }
        let is_rule = is_horizontal_rule(source);
        let line = if block != Block::Text || is_rule {
            Line::plain(source)
        } else {
            match Line::parse(source) {
                Ok(line) => line,
                Err(found) if is_begun(&found, &sources[index + 1..]) => found.if_open,
                Err(found) => return Err(ambiguous_box(&found, name, index + 1)),
            }
        };
        outline.add(Line { index, ..line }, source, block, is_rule);
    }
    Ok(outline)
}

/// Kiro marks a numbered item that is begun with `[-]`. Any item with an open box under it is not done.
fn is_begun(found: &AmbiguousBox, later_lines: &[&str]) -> bool {
    if found.text == "[-]" && found.if_open.text.starts_with(|c: char| c.is_ascii_digit()) {
        return true;
    }
    let later =
        later_lines.iter().map(|source| Line::parse(source).unwrap_or_else(|it| it.if_open));
    let mut nested = later.take_while(|line| line.is_nested_under(found.if_open.indent));
    nested.any(|line| line.has_open_box())
}

fn ambiguous_box(found: &AmbiguousBox, name: &str, line_number: usize) -> Problem {
    let cause = format!("{name}, line {line_number}: `{}` may mean done or not done", found.text);
    Problem::new(cause, "Write `[x]` to leave the item out, or `[ ]` to have it done.")
}

/// Whether a line is a rule such as `* * *`, or the underline of a heading.
fn is_horizontal_rule(source: &str) -> bool {
    source.trim().len() > 2 && source.chars().all(|c| "-*_= \t".contains(c))
}

impl<'a> Outline<'a> {
    /// The section with this index and those around it, the outermost first.
    pub fn path_to(&self, section: usize) -> Vec<usize> {
        let mut path: Vec<usize> =
            std::iter::successors(Some(section), |&it| self.sections[it].parent).collect();
        path.reverse();
        path
    }

    fn add(&mut self, mut line: Line<'a>, source: &'a str, block: Block, is_rule: bool) {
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
        let section = self.sections.len() - 1;
        if self.is_in_item {
            let (heading, indent) = (self.heading, line.indent);
            self.items.push(Item {
                heading,
                section,
                indent,
                lines: vec![line],
                text_after: Vec::new(),
            });
        } else if is_rule && !matches!(block, Block::FencedCode { .. }) {
            // A rule says nothing.
        } else if block == Block::Heading {
            let title = line.text.trim_matches(['#', ' ']);
            self.heading = if title.is_empty() { None } else { Some(title) };
            // A heading that is underlined has no `#`.
            let level = line.text.chars().take_while(|c| *c == '#').count().max(1);
            self.open_section(level, title);
        } else if block == Block::Text
            && let Some(title) = bold_title(line.text)
        {
            self.open_section(BOLD_LEVEL, title);
        } else if let Some(item) = self.items.last_mut().filter(|item| item.section == section) {
            item.text_after.push(source);
        } else {
            self.sections[section].intro.push(source);
        }
    }

    fn open_section(&mut self, level: usize, title: &'a str) {
        let mut around = self.path_to(self.sections.len() - 1).into_iter();
        let parent = around.rfind(|&index| self.sections[index].level < level);
        let title = &title[..title.floor_char_boundary(MAX_TITLE_BYTES)];
        self.sections.push(Section { level, title, parent, intro: Vec::new() });
    }
}

/// The text of a line that is all bold. One that ends in a colon only labels what follows.
fn bold_title(text: &str) -> Option<&str> {
    let title = text.strip_prefix("**")?.strip_suffix("**")?;
    if title.contains("**") || title.ends_with(':') { None } else { Some(title) }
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
