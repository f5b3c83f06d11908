//! A Markdown checklist, read as a plan.
//!
//! Markdown decides what is code, a comment or a heading. Indentation alone decides what belongs to
//! an item, since people indent by eye, and Markdown would take some of that for code or a new list.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use pleach_git::Repo;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::plan::{self, Plan, TaskSpec};
use crate::text::{self, clip};
use crate::{Problem, Result, branches};

const MAX_BYTES: usize = 1 << 20;

/// How far back the target's history is searched for tasks that have landed.
const MOST_COMMITS: usize = 100_000;

/// The tasks that a checklist leaves to do, and what was left out.
#[derive(Debug, Default)]
pub struct Checklist {
    pub plan: Plan,
    pub ticked: usize,
    /// Open boxes that were left out because an item above them is ticked.
    pub open_under_ticked: usize,
    /// In a list that has boxes, a bullet with none is a remark.
    pub without_box: usize,
    pub landed: usize,
}

impl Checklist {
    /// Reads the file, and leaves out what has landed on the branch `into`, or on the current one.
    pub fn read(path: &Path, repo: &Repo, into: Option<&str>) -> Result<Checklist> {
        let text = text::read_at_most(path, MAX_BYTES)?;
        let mut list = Checklist::parse(&text, &path.display().to_string())?;
        let tip = branches::starting_commit(repo, into)?;
        // No commit descends from a tree, so this range is the whole history.
        let messages = repo.messages(&repo.empty_tree()?, &tip, &[], MOST_COMMITS)?;
        let landed: HashSet<_> = (messages.iter().flat_map(|message| message.lines()))
            .filter_map(|line| Some(line.trim().strip_prefix(plan::TRAILER)?.trim()))
            .collect();
        list.landed = list.plan.tasks.extract_if(.., |task| landed.contains(&*task.id)).count();
        Ok(list)
    }

    /// Reads the text of the checklist called `name`.
    pub fn parse(text: &str, name: &str) -> Result<Checklist> {
        let items = items(text, name)?;
        if items.is_empty() {
            let mend = "Write each task as `- [ ] What to do`, outside any code block.";
            return Err(Problem::new(format!("{name} has no list items"), mend));
        }
        let has_boxes = items.iter().any(Item::has_box);
        let mut namesakes = HashMap::<_, usize>::new();
        items.iter().for_each(|item| *namesakes.entry(item.words()).or_default() += 1);

        let (mut list, mut ids) = (Checklist::default(), HashSet::new());
        for item in &items {
            let (open, lost) = item.what_is_open();
            list.open_under_ticked += lost;
            let has_open_box = open.iter().any(|line| line.mark == Some(Mark::Open));
            if has_boxes && !item.has_box() {
                list.without_box += 1;
            } else if open.is_empty() || (has_boxes && !has_open_box) {
                list.ticked += 1;
            } else if let Some(task) = item.task(&open, namesakes.get(&item.words()) > Some(&1)) {
                list.plan.tasks.extend(ids.insert(task.id.clone()).then(|| Arc::new(task)));
            }
            plan::require_few_enough(list.plan.tasks.len(), name)?;
        }
        Ok(list)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Bullet,
    Open,
    Ticked,
    /// A bullet with no box, whose text is crossed out.
    Struck,
}

struct Line<'a> {
    indent: usize,
    mark: Option<Mark>,
    /// What follows the indentation, the bullet and the box.
    text: &'a str,
}

static START_OF_ITEM: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let bullet = r"(?:[-*+–—]|[0-9]{1,9}[.)])";
    let boxes = r"(?<open>\[\s*\]|[☐□⬜])|(?<ticked>\[\s*[xX✓✔]\s*\]|[☑☒✅✓✔]\x{fe0f}?)";
    let odd_box = r"(?<odd>\[[-~/>?!*.]\])\s";
    let round = "[•◦▪‣●○·]";
    let pattern =
        format!(r"^(?:(?:{bullet}|{round})?\s*(?:{boxes}|{odd_box})|{bullet}(?:\s|$)|{round})\s*");
    Regex::new(&pattern).ok()
});

impl<'a> Line<'a> {
    fn plain(source: &'a str) -> Line<'a> {
        let blanks = source.chars().take_while(|c| c.is_whitespace());
        let indent = blanks.map(|c| if c == '\t' { 4 } else { 1 }).sum();
        Line { indent, mark: None, text: source.trim() }
    }

    /// The error is a box that may mean done or not.
    fn read(source: &'a str) -> std::result::Result<Line<'a>, &'a str> {
        let line = Line::plain(source);
        let start = START_OF_ITEM.as_ref().and_then(|pattern| pattern.captures(line.text));
        let Some(start) = start else { return Ok(line) };
        if let Some(odd) = start.name("odd") {
            return Err(odd.as_str());
        }
        let (marks, text) = line.text.split_at(start.get_match().end());
        // `[x](url)` is a link.
        if let Some((bullet, _)) = marks.split_once('[').filter(|_| marks.ends_with("x]"))
            && text.starts_with('(')
        {
            let mark = (!bullet.is_empty()).then_some(Mark::Bullet);
            return Ok(Line { mark, text: &line.text[bullet.len()..], ..line });
        }
        let struck = text.strip_prefix("~~").and_then(|text| text.strip_suffix("~~"));
        let struck = struck.filter(|text| !text.contains("~~"));
        let mark = match (start.name("ticked"), start.name("open"), struck) {
            (Some(_), ..) | (_, Some(_), Some(_)) => Mark::Ticked,
            (None, Some(_), None) => Mark::Open,
            (None, None, Some(_)) => Mark::Struck,
            (None, None, None) => Mark::Bullet,
        };
        Ok(Line { mark: Some(mark), text: struck.unwrap_or(text), ..line })
    }

    /// One space is no nesting: it lines up `9.` with `10.`.
    fn lies_under(&self, indent: usize) -> bool {
        let is_blank = self.text.is_empty() && self.mark.is_none();
        is_blank || self.indent > indent + usize::from(self.mark.is_some())
    }

    /// As plain Markdown, moved `outdent` columns to the left.
    fn to_markdown(&self, outdent: usize) -> String {
        let mark = match self.mark {
            None => "",
            Some(Mark::Bullet) => "- ",
            Some(Mark::Open) => "- [ ] ",
            Some(Mark::Ticked | Mark::Struck) => "- [x] ",
        };
        let indent = " ".repeat(self.indent.saturating_sub(outdent));
        format!("{indent}{mark}{}", self.text).trim_end().to_owned()
    }
}

/// An item of the outermost list, with all that lies under it.
struct Item<'a> {
    heading: Option<&'a str>,
    indent: usize,
    lines: Vec<Line<'a>>,
}

impl Item<'_> {
    fn has_box(&self) -> bool {
        self.lines.iter().any(|line| matches!(line.mark, Some(Mark::Open | Mark::Ticked)))
    }

    /// What stays the same when it is moved, renumbered, wrapped anew or partly ticked.
    fn words(&self) -> String {
        let words = self.lines.iter().flat_map(|line| line.text.split_whitespace());
        words.collect::<Vec<_>>().join(" ").nfc().collect()
    }

    /// The lines that no tick covers, and how many open boxes one does cover.
    fn what_is_open(&self) -> (Vec<&Line<'_>>, usize) {
        let (mut open, mut lost, mut ticked_at) = (Vec::new(), 0, None);
        for line in &self.lines {
            ticked_at = ticked_at.filter(|&indent| line.lies_under(indent));
            let is_done = matches!(line.mark, Some(Mark::Ticked | Mark::Struck));
            ticked_at = ticked_at.or(is_done.then_some(line.indent));
            match ticked_at {
                Some(_) => lost += usize::from(line.mark == Some(Mark::Open)),
                None => open.push(line),
            }
        }
        (open, lost)
    }

    /// An empty box, as in a template, is no task.
    fn task(&self, open: &[&Line], has_namesake: bool) -> Option<TaskSpec> {
        open.iter().find(|line| !line.text.is_empty())?;
        let (first, rest) = open.split_first()?;
        let outdent = rest.iter().filter(|line| !line.text.is_empty()).map(|line| line.indent);
        let outdent = outdent.min().unwrap_or(0);
        let rest = rest.iter().map(|line| format!("\n{}", line.to_markdown(outdent)));
        let mut prompt = (first.text.to_owned() + &rest.collect::<String>()).trim().to_owned();
        let mut identity = self.words();
        let stem = plan::new_id(&identity, |_| false);
        if let Some(heading) = self.heading {
            let heading = clip(heading, 200);
            prompt += &format!("\n\nListed under: {heading}");
            identity.extend(has_namesake.then(|| format!("\n{heading}")));
        }
        let id = format!("{stem}-{:08x}", text::fingerprint(identity.as_bytes()) as u32);
        Some(TaskSpec { id: id.into(), prompt, ..TaskSpec::default() })
    }
}

/// What Markdown makes of a line.
#[derive(Clone, Copy, PartialEq)]
enum Block {
    Text,
    Heading,
    /// Fenced code, and the indentation of its first line.
    Code(usize),
    Comment,
}

fn blocks(lines: &[Line], name: &str) -> Result<Vec<Block>> {
    // With no indentation, nothing hides a fence or a heading.
    let (mut flat, mut starts) = (String::new(), Vec::new());
    for line in lines {
        starts.push(flat.len());
        flat += &(line.to_markdown(usize::MAX) + "\n");
    }
    let end = flat.len();
    flat += "\nOnly a block that is never closed takes in this line.";
    let mut blocks = vec![Block::Text; lines.len()];
    for (event, range) in Parser::new(&flat).into_offset_iter() {
        // Only what starts a line can hide it.
        let Ok(first) = starts.binary_search(&range.start) else { continue };
        let block = match event {
            Event::Start(Tag::Heading { .. }) => Block::Heading,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                Block::Code(lines[first].indent)
            }
            Event::Start(Tag::HtmlBlock) if lines[first].text.starts_with("<!--") => Block::Comment,
            _ => continue,
        };
        if range.end > end + 1 {
            let cause =
                format!("{name}, line {}: this block hides the rest of the file", first + 1);
            return Err(Problem::new(cause, "Close the code block or the comment."));
        }
        blocks[first..starts.partition_point(|&start| start < range.end).max(first)].fill(block);
    }
    Ok(blocks)
}

fn items<'a>(text: &'a str, name: &str) -> Result<Vec<Item<'a>>> {
    let read = |source| Line::read(source).unwrap_or_else(|_| Line::plain(source));
    let blocks = blocks(&text.lines().map(read).collect::<Vec<_>>(), name)?;
    let (mut items, mut heading) = (Vec::<Item>::new(), None);
    let (mut is_in_item, mut follows_text) = (false, false);
    for ((source, block), number) in text.lines().zip(blocks).zip(1..) {
        let is_rule = source.chars().all(|c| "-*_= \t".contains(c)) && source.trim().len() > 2;
        let mut line = match block {
            Block::Comment => continue,
            Block::Text if !is_rule => Line::read(source).map_err(|odd| {
                let cause = format!("{name}, line {number}: `{odd}` may mean done or not done");
                Problem::new(cause, "Write `[x]` to leave the item out, or `[ ]` to have it done.")
            })?,
            _ => Line::plain(source),
        };
        let item = items.last_mut().filter(|item| match block {
            Block::Code(indent) => is_in_item && indent > item.indent,
            _ => {
                let runs_on = follows_text && block == Block::Text && line.mark.is_none();
                is_in_item && (line.lies_under(item.indent) || (runs_on && !is_rule))
            }
        });
        follows_text = block == Block::Text && !line.text.is_empty();
        is_in_item = item.is_some() || line.mark.is_some();
        match item {
            Some(item) => {
                line.indent = line.indent.max(item.indent + 1);
                item.lines.push(line);
            }
            None if is_in_item => {
                items.push(Item { heading, indent: line.indent, lines: vec![line] })
            }
            None if block == Block::Heading && !is_rule => {
                heading = Some(line.text.trim_matches(['#', ' '])).filter(|text| !text.is_empty())
            }
            None => {}
        }
    }
    Ok(items)
}
