//! Turns source text into tokens that are nested by their brackets, without comments and whitespace.

use std::mem;

use super::super::files::Language;

/// The deepest nesting of brackets. It bounds the recursion of all code that walks the tokens.
const MAX_DEPTH: usize = 200;
/// A slash with no closing slash within this distance does not start a regular expression.
const MAX_REGEX_BYTES: usize = 1000;
const TAB_WIDTH: usize = 8;

/// A word, a literal, one symbol, or a pair of brackets with all that is between them.
#[derive(Debug)]
pub(super) struct Token<'a> {
    pub kind: TokenKind,
    /// The source text. For a group, only its opening bracket.
    pub text: &'a str,
    /// The tokens between a group's brackets.
    pub children: Vec<Token<'a>>,
    /// The indentation, if this is the first token on its line.
    pub indent: Option<usize>,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TokenKind {
    /// A keyword, identifier or number.
    Word,
    /// A string, character or regular expression.
    Literal,
    Symbol,
    Group,
    /// A line for the preprocessor, or a comment that the toolchain obeys.
    Directive,
}

impl<'a> Token<'a> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.contains(&self.text)
    }

    pub fn is_literal(&self) -> bool {
        self.kind == TokenKind::Literal
    }

    pub fn starts_line(&self) -> bool {
        self.indent.is_some()
    }

    pub fn word(&self) -> Option<&'a str> {
        (self.kind == TokenKind::Word).then_some(self.text)
    }

    pub fn unquoted(&self) -> &'a str {
        self.text.trim_matches(['"', '\'', '`'])
    }
}

/// Every token, at any depth, in source order.
pub(super) fn flatten<'t, 'a>(
    tokens: impl IntoIterator<Item = &'t Token<'a>>,
) -> Vec<&'t Token<'a>> {
    let mut flat = Vec::new();
    let mut pending: Vec<_> = tokens.into_iter().collect();
    pending.reverse();
    while let Some(token) = pending.pop() {
        flat.push(token);
        pending.extend(token.children.iter().rev());
    }
    flat
}

/// Whether one of `tokens` is among `texts`. Groups are not searched.
pub(super) fn contains_any(tokens: &[Token], texts: &[&str]) -> bool {
    tokens.iter().any(|token| token.is_any(texts))
}

/// A bracket that is not closed yet.
struct OpenGroup<'a> {
    opener: Token<'a>,
    /// The tokens before the bracket, at the bracket's own depth.
    preceding: Vec<Token<'a>>,
}

/// Returns `None` if brackets don't match, or if a comment or string is left open.
pub(super) fn lex(source: &str, language: Language) -> Option<Vec<Token<'_>>> {
    let mut open_groups = Vec::new();
    let mut tokens = Vec::new();
    let mut rest = source.trim_start_matches('\u{feff}');
    let mut indent = Some(0);
    while !rest.is_empty() {
        let start = source.len() - rest.len();
        let lexeme = scan(rest, language, tokens.last(), indent.is_some())?;
        let (text, after) = rest.split_at_checked(lexeme.length)?;
        rest = after;
        let Some(kind) = lexeme.kind else {
            indent = match text {
                "\n" | "\r" => Some(0),
                "\t" => indent.map(|width| width + TAB_WIDTH),
                _ => indent.map(|width| width + 1),
            };
            continue;
        };
        let end = start + text.len();
        let token = Token { kind, text, children: Vec::new(), indent: indent.take(), start, end };
        match text {
            "(" | "[" | "{" => {
                if open_groups.len() == MAX_DEPTH {
                    return None;
                }
                open_groups.push(OpenGroup { opener: token, preceding: mem::take(&mut tokens) });
            }
            ")" | "]" | "}" => {
                let OpenGroup { opener, preceding } = open_groups.pop()?;
                if !matches!((opener.text, text), ("(", ")") | ("[", "]") | ("{", "}")) {
                    return None;
                }
                let children = mem::replace(&mut tokens, preceding);
                tokens.push(Token { kind: TokenKind::Group, children, end, ..opener });
            }
            _ => tokens.push(token),
        }
    }
    open_groups.is_empty().then_some(tokens)
}

/// A stretch of source text.
struct Lexeme {
    /// `None` for whitespace and comments.
    kind: Option<TokenKind>,
    length: usize,
}

impl Lexeme {
    fn token(kind: TokenKind, length: usize) -> Lexeme {
        Lexeme { kind: Some(kind), length }
    }

    fn ignored(length: usize) -> Lexeme {
        Lexeme { kind: None, length }
    }
}

/// Reads the lexeme that `rest` starts with. Returns `None` for an unclosed comment or string.
fn scan(
    rest: &str,
    language: Language,
    previous: Option<&Token>,
    starts_line: bool,
) -> Option<Lexeme> {
    use Language::*;
    use TokenKind::*;
    let first = rest.chars().next()?;
    let line = || rest.split(['\n', '\r']).next().unwrap_or(rest);
    let has_hash_comments = language.is_indented();
    let lexeme = match first {
        _ if first.is_whitespace() => Lexeme::ignored(first.len_utf8()),
        '\\' if rest.starts_with("\\\n") => Lexeme::ignored(2),
        '#' if has_hash_comments => Lexeme::ignored(line().len()),
        '#' if language == JavaScript && rest.starts_with("#!") => Lexeme::ignored(line().len()),
        // `#[` starts an attribute in PHP.
        '#' if language == Java && starts_line && !rest.starts_with("#[") => {
            Lexeme::token(Directive, preprocessor_line_length(rest))
        }
        '/' if !has_hash_comments && rest.starts_with("//") => {
            if language == Go && is_go_directive(line(), previous) {
                Lexeme::token(Directive, line().len())
            } else {
                Lexeme::ignored(line().len())
            }
        }
        '/' if !has_hash_comments && rest.starts_with("/*") => {
            Lexeme::ignored(block_comment_length(rest, language)?)
        }
        '/' if matches!(language, JavaScript | Ruby) && regex_may_follow(previous) => {
            match regex_length(rest) {
                Some(length) => Lexeme::token(Literal, length),
                None => Lexeme::token(Symbol, 1),
            }
        }
        '"' | '\'' | '`' => match string_length(rest, language) {
            Some(length) => Lexeme::token(Literal, length),
            // A lone quote can be a Rust lifetime, an apostrophe in JSX or part of a Ruby heredoc.
            None if language == Ruby || (first == '\'' && language != Python) => {
                Lexeme::token(Symbol, 1)
            }
            None => return None,
        },
        _ if is_word_character(first) => {
            let word_length = rest.find(|c| !is_word_character(c)).unwrap_or(rest.len());
            match raw_string_length(rest, word_length, language) {
                Some(length) => Lexeme::token(Literal, length),
                None => Lexeme::token(Word, word_length),
            }
        }
        _ => Lexeme::token(Symbol, first.len_utf8()),
    };
    Some(lexeme)
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// A preprocessor line goes on past each line break that follows a backslash.
fn preprocessor_line_length(rest: &str) -> usize {
    let mut line_ends = rest.match_indices('\n').map(|(offset, _)| offset);
    line_ends.find(|&offset| !rest[..offset].ends_with('\\')).unwrap_or(rest.len())
}

/// Whether a Go comment is a build tag, or part of an example's expected output.
fn is_go_directive(comment: &str, previous: Option<&Token>) -> bool {
    let is_build_tag = |text: &str| text.starts_with("//go:build") || text.contains("+build ");
    let words = comment.trim_start_matches(['/', ' ']).to_lowercase();
    let starts_output = words.starts_with("output:") || words.starts_with("unordered output:");
    let continues_output = previous
        .is_some_and(|token| token.kind == TokenKind::Directive && !is_build_tag(token.text));
    is_build_tag(comment) || starts_output || continues_output
}

fn block_comment_length(rest: &str, language: Language) -> Option<usize> {
    let comments_nest = matches!(language, Language::Rust | Language::Kotlin);
    let mut depth = 1;
    let mut offset = "/*".len();
    while depth > 0 {
        match rest.as_bytes().get(offset..offset + 2)? {
            b"*/" => {
                depth -= 1;
                offset += 2;
            }
            b"/*" if comments_nest => {
                depth += 1;
                offset += 2;
            }
            _ => offset += 1,
        }
    }
    Some(offset)
}

/// Whether a slash after this token can start a regular expression, and not divide or close a tag.
fn regex_may_follow(previous: Option<&Token>) -> bool {
    const OPERATORS: &[&str] = &["=", ",", ":", "!", "&", "|", "?", ";", ">", "~"];
    const WORDS: &[&str] = &["return", "match", "assert_match", "when"];
    previous.is_none_or(|token| token.is_any(OPERATORS) || token.is_any(WORDS))
}

fn regex_length(rest: &str) -> Option<usize> {
    let mut in_character_class = false;
    let mut bytes = rest.bytes().enumerate().take(MAX_REGEX_BYTES).skip(1);
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'\\' => {
                bytes.next();
            }
            b'[' => in_character_class = true,
            b']' => in_character_class = false,
            b'/' if !in_character_class => return Some(offset + 1),
            b'\n' => return None,
            _ => {}
        }
    }
    None
}

/// The length of the string or character literal that `rest` starts with, if it is closed.
fn string_length(rest: &str, language: Language) -> Option<usize> {
    use Language::*;
    let bytes = rest.as_bytes();
    let is_triple = !matches!(language, Rust | Go | JavaScript)
        && (rest.starts_with("\"\"\"") || rest.starts_with("'''"));
    let quote = bytes.get(..if is_triple { 3 } else { 1 })?;
    let is_backtick = quote == b"`";
    let is_rust_char = language == Rust && quote == b"'";
    let is_lifetime =
        is_rust_char && bytes.get(1) != Some(&b'\\') && rest.chars().nth(2) != Some('\'');
    if is_lifetime {
        return None;
    }
    let may_span_lines = is_triple || is_backtick || (language == Rust && !is_rust_char);
    let is_raw = (language == Go && is_backtick) || (language == Kotlin && is_triple);
    let is_template = language == JavaScript && is_backtick;

    let mut offset = quote.len();
    // The number of braces that are open inside a template's `${ … }`.
    let mut open_braces = 0;
    loop {
        match bytes.get(offset..)? {
            [b'\\', ..] if !is_raw => offset += 1,
            [b'$', b'{', ..] if is_template && open_braces == 0 => {
                open_braces = 1;
                offset += 1;
            }
            [b'{', ..] if open_braces > 0 => open_braces += 1,
            [b'}', ..] if open_braces > 0 => open_braces -= 1,
            [b'\n', ..] if !may_span_lines => return None,
            tail if open_braces == 0 && tail.starts_with(quote) => {
                return Some(offset + quote.len());
            }
            _ => {}
        }
        offset += 1;
    }
}

/// The length of Rust's `r#"…"#`, Python's `r"…"` or C++'s `R"(…)"`, if `rest` starts with one.
fn raw_string_length(rest: &str, prefix_length: usize, language: Language) -> Option<usize> {
    let (prefix, after) = rest.split_at_checked(prefix_length)?;
    let (body, closer) = match (language, prefix) {
        (Language::Rust, "r" | "br" | "cr") => {
            let quoted = after.trim_start_matches('#');
            let hashes = "#".repeat(after.len() - quoted.len());
            (quoted.strip_prefix('"')?, format!("\"{hashes}"))
        }
        (Language::Python, "r") if after.starts_with(['"', '\'']) => {
            return Some(prefix_length + string_length(after, language)?);
        }
        (Language::Java, "R") => {
            let (delimiter, body) = after.strip_prefix('"')?.split_once('(')?;
            (body, format!("){delimiter}\""))
        }
        _ => return None,
    };
    let body_start = rest.len() - body.len();
    Some(body_start + body.find(&closer)? + closer.len())
}
