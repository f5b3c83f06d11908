//! Turns source text into trees of tokens, without its comments and layout.

use super::super::files::{Language, is_among};

/// Bounds the recursion of everything that walks the trees.
const MAX_DEPTH: usize = 200;

/// A word, a literal, one symbol, or a pair of brackets with all that is between them.
#[derive(Debug)]
pub(super) struct Tree<'a> {
    pub kind: Kind,
    /// Of a group, its opening bracket.
    pub text: &'a str,
    pub inner: Vec<Tree<'a>>,
    /// The indentation, if this is the first token on its line.
    pub indent: Option<usize>,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Literal,
    Symbol,
    Group,
    /// A line for the preprocessor, or a comment that the toolchain obeys.
    Directive,
}

impl<'a> Tree<'a> {
    pub fn is(&self, texts: &str) -> bool {
        is_among(self.text, texts)
    }

    pub fn word(&self) -> Option<&'a str> {
        (self.kind == Kind::Word).then_some(self.text)
    }

    pub fn unquoted(&self) -> &'a str {
        self.text.trim_matches(['"', '\'', '`'])
    }
}

/// Every token, at any depth, in order.
pub(super) fn flatten<'t, 'a>(trees: &'t [Tree<'a>]) -> Vec<&'t Tree<'a>> {
    let mut flat = Vec::new();
    let mut pending: Vec<_> = trees.iter().rev().collect();
    while let Some(tree) = pending.pop() {
        flat.push(tree);
        pending.extend(tree.inner.iter().rev());
    }
    flat
}

/// `None` if a bracket, comment or string is left open.
pub(super) fn lex(source: &str, language: Language) -> Option<Vec<Tree<'_>>> {
    let mut open: Vec<(Tree, Vec<Tree>)> = Vec::new();
    let mut trees: Vec<Tree> = Vec::new();
    let mut rest = source.trim_start_matches('\u{feff}');
    let mut indent = Some(0);
    while let Some(first) = rest.chars().next() {
        let (kind, length) = scan(rest, language, trees.last(), indent.is_some())?;
        let start = source.len() - rest.len();
        let (text, after) = rest.split_at_checked(length)?;
        rest = after;
        let Some(kind) = kind else {
            indent = match first {
                '\n' | '\r' => Some(0),
                '\t' => indent.map(|width| width + 8),
                _ => indent.map(|width| width + 1),
            };
            continue;
        };
        let end = start + length;
        let tree = Tree { kind, text, inner: Vec::new(), indent: indent.take(), start, end };
        match text {
            "(" | "[" | "{" if open.len() == MAX_DEPTH => return None,
            "(" | "[" | "{" => open.push((tree, std::mem::take(&mut trees))),
            ")" | "]" | "}" => {
                let (opener, outer) = open.pop()?;
                if !matches!((opener.text, text), ("(", ")") | ("[", "]") | ("{", "}")) {
                    return None;
                }
                let inner = std::mem::replace(&mut trees, outer);
                trees.push(Tree { kind: Kind::Group, inner, end, ..opener });
            }
            _ => trees.push(tree),
        }
    }
    open.is_empty().then_some(trees)
}

/// The kind and length of the token that `rest` starts with. Blanks and comments have no kind.
fn scan(
    rest: &str,
    language: Language,
    previous: Option<&Tree>,
    starts_line: bool,
) -> Option<(Option<Kind>, usize)> {
    use Language::*;
    let first = rest.chars().next()?;
    let line = || rest.split(['\n', '\r']).next().unwrap_or(rest);
    let is_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
    Some(match first {
        _ if first.is_whitespace() => (None, first.len_utf8()),
        '\\' if rest.starts_with("\\\n") => (None, 2),
        '#' if language.is_indented() => (None, line().len()),
        '#' if language == JavaScript && rest.starts_with("#!") => (None, line().len()),
        '#' if language == Java && starts_line && !rest.starts_with("#[") => {
            let mut ends = rest.match_indices('\n').map(|(at, _)| at);
            (
                Some(Kind::Directive),
                ends.find(|&at| !rest[..at].ends_with('\\')).unwrap_or(rest.len()),
            )
        }
        '/' if !language.is_indented() && rest.starts_with("//") => {
            let counts = language == Go && go_obeys(line(), previous);
            (counts.then_some(Kind::Directive), line().len())
        }
        '/' if !language.is_indented() && rest.starts_with("/*") => {
            (None, block_comment(rest, matches!(language, Rust | Kotlin))?)
        }
        '/' if matches!(language, JavaScript | Ruby) && expects_value(previous) => {
            regex(rest).map_or((Some(Kind::Symbol), 1), |length| (Some(Kind::Literal), length))
        }
        '"' | '\'' | '`' => match string(rest, language) {
            Some(length) => (Some(Kind::Literal), length),
            // A lifetime, or an apostrophe in markup.
            None if first == '\'' && language != Python || language == Ruby => {
                (Some(Kind::Symbol), 1)
            }
            None => return None,
        },
        _ if is_word(first) => {
            let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
            match raw_string(rest, length, language) {
                Some(length) => (Some(Kind::Literal), length),
                None => (Some(Kind::Word), length),
            }
        }
        _ => (Some(Kind::Symbol), first.len_utf8()),
    })
}

/// Build tags, and the comments that hold an example's expected output.
fn go_obeys(comment: &str, previous: Option<&Tree>) -> bool {
    let starts_output = |comment: &str| {
        let words = comment.trim_start_matches(['/', ' ']).to_lowercase();
        words.starts_with("output:") || words.starts_with("unordered output:")
    };
    let is_tag = |comment: &str| comment.starts_with("//go:build") || comment.contains("+build ");
    is_tag(comment)
        || starts_output(comment)
        || previous.is_some_and(|tree| tree.kind == Kind::Directive && !is_tag(tree.text))
}

fn block_comment(rest: &str, nests: bool) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match rest.as_bytes().get(at..at + 2)? {
            b"*/" => (depth, at) = (depth - 1, at + 2),
            b"/*" if nests => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

/// Tells the slash that starts a regular expression from one that divides or closes a tag.
fn expects_value(previous: Option<&Tree>) -> bool {
    previous.is_none_or(|tree| tree.is("= , : ! & | ? ; > ~ return match assert_match when"))
}

fn regex(rest: &str) -> Option<usize> {
    let mut in_class = false;
    let mut bytes = rest.bytes().enumerate().take(1000).skip(1);
    loop {
        match bytes.next()? {
            (_, b'\\') => _ = bytes.next(),
            (_, byte @ (b'[' | b']')) => in_class = byte == b'[',
            (at, b'/') if !in_class => return Some(at + 1),
            (_, b'\n') => return None,
            _ => {}
        }
    }
}

fn string(rest: &str, language: Language) -> Option<usize> {
    use Language::*;
    let bytes = rest.as_bytes();
    let is_triple = !matches!(language, Rust | Go | JavaScript)
        && (rest.starts_with("\"\"\"") || rest.starts_with("'''"));
    let quote = bytes.get(..if is_triple { 3 } else { 1 })?;
    let is_character = language == Rust && quote == b"'";
    if is_character && bytes.get(1) != Some(&b'\\') && rest.chars().nth(2) != Some('\'') {
        return None;
    }
    let spans_lines = is_triple || quote == b"`" || language == Rust && !is_character;
    let has_escapes = !(language == Go && quote == b"`" || language == Kotlin && is_triple);
    let is_template = language == JavaScript && quote == b"`";
    let (mut at, mut open_holes) = (quote.len(), 0);
    loop {
        match bytes.get(at..)? {
            [b'\\', ..] if has_escapes => at += 1,
            [b'$', b'{', ..] if is_template && open_holes == 0 => (open_holes, at) = (1, at + 1),
            [b'{', ..] if open_holes > 0 => open_holes += 1,
            [b'}', ..] if open_holes > 0 => open_holes -= 1,
            [b'\n', ..] if !spans_lines => return None,
            tail if open_holes == 0 && tail.starts_with(quote) => return Some(at + quote.len()),
            _ => {}
        }
        at += 1;
    }
}

/// Rust's `r#"…"#`, Python's `r"…"` and C++'s `R"(…)"`.
fn raw_string(rest: &str, prefix_length: usize, language: Language) -> Option<usize> {
    let (prefix, after) = rest.split_at_checked(prefix_length)?;
    let (body, closer) = match (language, prefix) {
        (Language::Rust, "r" | "br" | "cr") => {
            let body = after.trim_start_matches('#');
            (body.strip_prefix('"')?, format!("\"{}", "#".repeat(after.len() - body.len())))
        }
        (Language::Python, "r") if after.starts_with(['"', '\'']) => {
            return Some(prefix_length + string(after, language)?);
        }
        (Language::Java, "R") => {
            let (delimiter, body) = after.strip_prefix('"')?.split_once('(')?;
            (body, format!("){delimiter}\""))
        }
        _ => return None,
    };
    Some(rest.len() - body.len() + body.find(&closer)? + closer.len())
}
