//! Finds the tables of cases in a block, so that a test may gain rows.
//!
//! A list counts only if its name or its place shows that it holds cases. Any other list may be an
//! expected value, or a list of tests to skip.

use super::super::files::Language;
use super::lexer::{Token, TokenKind};
use super::normalize::normalize_inline;

/// The lists among the arguments of these calls are tables.
const TABLE_CALLS: &[&str] = &["parametrize", "each", "CsvSource", "ValueSource"];
const TABLE_NAME_ENDINGS: &[&str] = &["cases", "examples", "table", "tcs", "tests", "vectors"];
const NOT_IN_TABLE_NAMES: &[&str] = &[
    "allow", "broken", "disable", "exclud", "expect", "fail", "flaky", "ignor", "known", "skip",
    "slow", "want",
];

/// Looking back no further keeps the time linear on a huge line of data.
const MAX_TOKENS_BEFORE: usize = 32;

/// A block's code with its tables taken out, and their rows.
#[derive(Debug, Default)]
pub(in super::super) struct Tables {
    rest: String,
    rows: Vec<Vec<String>>,
}

impl Tables {
    /// `code` is the block's normalized code, and `tokens` are the tokens that it was made of.
    pub fn of(code: &str, tokens: &[&Token], file: &[Token], language: Language) -> Tables {
        // A list that is used in any other way may be compared with a result.
        let is_only_iterated = |name: &str| {
            let mut uses = Uses::default();
            uses.count(name, tokens, false);
            if uses.iterated == 0 {
                uses = Uses::default();
                uses.count(name, &file.iter().collect::<Vec<_>>(), false);
            }
            uses.iterated > 0 && uses.other == 1
        };
        let mut groups = Vec::new();
        find(tokens, language, &is_only_iterated, &mut groups);
        let mut tables = Tables::default();
        if !groups.is_empty() {
            tables.rest = code.to_owned();
        }
        for group in groups {
            tables.rest = tables.rest.replacen(&normalize_inline([group], language), "TABLE ", 1);
            let rows = group.children.split(|token| token.is(",")).filter(|row| !row.is_empty());
            tables.rows.push(rows.map(|row| normalize_inline(row, language)).collect());
        }
        tables
    }

    /// Whether the two blocks are the same, except that this one may have more rows.
    pub fn only_adds_rows_to(&self, before: &Tables) -> bool {
        let keeps_rows = |(new, old): (&Vec<String>, &Vec<String>)| {
            let mut new = new.iter();
            old.iter().all(|row| new.any(|other| other == row))
        };
        !self.rows.is_empty()
            && self.rest == before.rest
            && self.rows.len() == before.rows.len()
            && self.rows.iter().zip(&before.rows).all(keeps_rows)
    }
}

fn find<'t, 'a>(
    tokens: &[&'t Token<'a>],
    language: Language,
    is_only_iterated: &dyn Fn(&str) -> bool,
    found: &mut Vec<&'t Token<'a>>,
) {
    for (index, &token) in tokens.iter().enumerate() {
        if token.kind != TokenKind::Group {
            continue;
        }
        let children: Vec<_> = token.children.iter().collect();
        if token.is("(") && tokens[..index].last().is_some_and(|name| name.is_any(TABLE_CALLS)) {
            found.extend(children.iter().filter(|child| is_list(child, language)));
        } else if is_list(token, language)
            && (table_name(tokens, index).is_some_and(is_only_iterated)
                || is_looped_over(tokens, index))
        {
            found.push(token);
        } else {
            find(&children, language, is_only_iterated, found);
        }
    }
}

/// Python's and JavaScript's `{` is left out: there a new row could replace one with the same key.
fn is_list(token: &Token, language: Language) -> bool {
    match language {
        Language::Go | Language::Java => token.is("{"),
        Language::Python => {
            token.is("[") || (token.is("(") && token.children.iter().any(|it| it.is(",")))
        }
        _ => token.is("["),
    }
}

/// The tokens of the statement that `tokens[index]` is in, up to that token.
fn statement_before<'s, 't, 'a>(tokens: &'s [&'t Token<'a>], index: usize) -> &'s [&'t Token<'a>] {
    let is_start =
        |start: &usize| tokens[*start].starts_line() || (*start > 0 && tokens[start - 1].is(";"));
    let earliest = index.saturating_sub(MAX_TOKENS_BEFORE);
    &tokens[(earliest..index).rfind(is_start).unwrap_or(earliest)..index]
}

/// The name in `cases = [...]` or `tests := []struct{...}{...}`.
fn table_name<'a>(tokens: &[&Token<'a>], index: usize) -> Option<&'a str> {
    let ends_statement =
        tokens.get(index + 1).is_none_or(|next| next.is(";") || next.starts_line());
    let before = statement_before(tokens, index);
    let equals = before.iter().position(|token| token.is("="))?;
    // After a name, a bracket is an index or a call, except for Go's and Java's braces.
    let is_literal = tokens[index].is("{")
        || before[equals + 1..].iter().all(|it| it.is_any(&["&", "vec", "!"]));
    let mut names = before[..equals].iter().filter_map(|it| it.word());
    names.find(|name| ends_statement && is_literal && is_table_name(name))
}

/// How often a name is looped over, and how often it stands anywhere else, as in its assignment.
#[derive(Default)]
struct Uses {
    iterated: usize,
    other: usize,
}

impl Uses {
    /// `is_in_loop` says that the tokens are the arguments of a table call, or the head of a `for`.
    fn count(&mut self, name: &str, tokens: &[&Token], is_in_loop: bool) {
        for (index, token) in tokens.iter().enumerate() {
            let previous = tokens[..index].last();
            if token.kind == TokenKind::Group {
                let is_loop = previous.is_some_and(|it| it.is("for") || it.is_any(TABLE_CALLS));
                self.count(name, &token.children.iter().collect::<Vec<_>>(), is_loop);
            } else if token.is(name) {
                let is_in_for =
                    statement_before(tokens, index).first().is_some_and(|it| it.is("for"))
                        && previous.is_some_and(|it| it.is_any(&["in", "range", "&"]));
                let calls_for_each =
                    tokens.get(index + 2).is_some_and(|it| it.is_any(&["forEach", "each"]));
                if is_in_loop || is_in_for || calls_for_each {
                    self.iterated += 1;
                } else {
                    self.other += 1;
                }
            }
        }
    }
}

/// As in `for a, b in [(1, 2)]`, or Go's `for _, tt := range []struct{...}{...}`.
fn is_looped_over(tokens: &[&Token], index: usize) -> bool {
    let before = statement_before(tokens, index);
    let follows_keyword = match before {
        [.., keyword, _fields] if tokens[index].is("{") => keyword.is("struct"),
        [.., keyword] => keyword.is("in"),
        [] => false,
    };
    let mut rows = tokens[index].children.iter().filter(|token| !token.is(","));
    before.first().is_some_and(|first| first.is("for"))
        && follows_keyword
        && rows.all(|row| row.kind == TokenKind::Group)
}

fn is_table_name(name: &str) -> bool {
    let name = name.to_lowercase();
    TABLE_NAME_ENDINGS.iter().any(|ending| name.ends_with(ending))
        && !NOT_IN_TABLE_NAMES.iter().any(|part| name.contains(part))
}
