//! Builds an outline from a file's tokens, descending into modules, classes and suites.

use std::collections::BTreeSet;

use super::super::files::Language;
use super::containers::Container;
use super::free_names::free_names;
use super::items::{self, Item};
use super::lexer::{Token, flatten};
use super::normalize::normalize;
use super::roles::{self, rust};
use super::tables::Tables;
use super::{Block, Outline, Role, imports};
use crate::text::clip;

/// A container that is nested more deeply is kept as one block.
const MAX_NESTING: usize = 16;
const MAX_FIRST_LINE_LENGTH: usize = 60;

pub(super) fn build(
    source: &str,
    tokens: &[Token],
    language: Language,
    is_test_file: bool,
) -> Outline {
    let outline = Outline { macros: macro_names(tokens), ..Outline::default() };
    let mut builder = Builder { source, tokens, language, outline };
    builder.add_items(tokens, &Enclosing { is_test_code: is_test_file, ..Enclosing::default() });
    builder.outline
}

struct Builder<'a> {
    source: &'a str,
    tokens: &'a [Token<'a>],
    language: Language,
    outline: Outline,
}

/// What an item inherits from the containers around it.
#[derive(Default)]
struct Enclosing {
    scope: Vec<String>,
    /// The parts of the containers' headers that can affect a test, normalized.
    headers: String,
    /// The names that those headers use.
    uses: BTreeSet<String>,
    is_test_code: bool,
}

impl Builder<'_> {
    fn add_items(&mut self, tokens: &[Token], enclosing: &Enclosing) {
        for item in items::split(tokens, self.language) {
            let starts_test_code = !enclosing.is_test_code && rust::is_test_code(&item);
            if starts_test_code {
                self.outline.test_spans.push(item.span());
            }
            let is_test_code = enclosing.is_test_code || starts_test_code;

            if enclosing.scope.len() < MAX_NESTING
                && let Some(container) = Container::parse(item.without_visibility(), self.language)
            {
                self.add_container(&item, container, enclosing, is_test_code);
            } else {
                let block = self.block(&item, enclosing);
                self.add_block(block, is_test_code);
            }
        }
    }

    /// Adds one block for the container's header, and then the items in its body.
    fn add_container(
        &mut self,
        item: &Item,
        container: Container,
        enclosing: &Enclosing,
        is_test_code: bool,
    ) {
        let mut header = significant_attributes(item);
        header.extend(container.header);
        let mut headers = enclosing.headers.clone();
        headers.push_str(&normalize(header.iter().copied(), self.language));
        // A class may be renamed, but runners only find it while its name contains `Test`.
        let is_class = container.defines_name && self.language != Language::Rust;
        if is_class && container.name.contains("Test") {
            headers.push_str("Test ");
        }

        // A focused suite turns off all the others.
        let is_focused = header.iter().any(|token| token.is_any(&["only", "focus"]));
        let name = container.name.to_owned();
        let block = Block {
            role: if is_focused { Role::GlobalEffect } else { Role::Header },
            normalized: format!("{headers}{name}").into_bytes(),
            scope: enclosing.scope.clone(),
            defines: if container.defines_name { vec![name.clone()] } else { Vec::new() },
            first_line: self.first_line(item),
            ..Block::default()
        };
        self.add_block(block, is_test_code);

        let mut scope = enclosing.scope.clone();
        scope.push(name);
        let mut uses = free_names(&header);
        uses.extend(enclosing.uses.iter().cloned());
        self.add_items(container.body, &Enclosing { scope, headers, uses, is_test_code });
    }

    /// The block for an item that is not a container.
    fn block(&self, item: &Item, enclosing: &Enclosing) -> Block {
        let attributes = significant_attributes(item);
        let tokens = item.without_visibility();
        let mut code = normalize(attributes.iter().copied(), self.language);
        code.push_str(&normalize(tokens, self.language));

        let all_tokens: Vec<_> = attributes.into_iter().chain(tokens).collect();
        let mut uses = free_names(&all_tokens);
        uses.extend(enclosing.uses.iter().cloned());

        let normalized = format!("{}{code}", enclosing.headers);
        let mut block = Block {
            tables: Tables::of(&normalized, &all_tokens, self.tokens, self.language),
            normalized: normalized.into_bytes(),
            scope: enclosing.scope.clone(),
            uses,
            first_line: self.first_line(item),
            ..Block::default()
        };
        if let Some(imports) = imports::parse(tokens, self.language) {
            block.role = Role::Import;
            block.imports = imports;
        } else if code.is_empty() {
            block.role = Role::NoEffect;
        } else {
            let is_nested = !enclosing.scope.is_empty();
            let (role, names) = roles::classify(item, self.language, is_nested);
            block.role = role;
            block.defines =
                names.into_iter().filter(|&name| name != "_").map(str::to_owned).collect();
        }
        block
    }

    fn add_block(&mut self, block: Block, is_test_code: bool) {
        if is_test_code {
            self.outline.blocks.push(block);
        } else {
            self.outline.non_test_names.extend(block.defines);
        }
    }

    /// The first line after the item's attributes, shortened for a message.
    fn first_line(&self, item: &Item) -> String {
        let span = item.span();
        let start = item.tokens.first().map_or(span.start, |token| token.start);
        let text = self.source.get(start..span.end).unwrap_or_default();
        let line = text.lines().next().unwrap_or_default();
        clip(line.trim_end_matches([' ', '{', ':']), MAX_FIRST_LINE_LENGTH)
    }
}

/// The tokens of the attributes that can affect a test.
fn significant_attributes<'a>(item: &Item<'a>) -> Vec<&'a Token<'a>> {
    let attributes = item.attributes.iter().copied();
    attributes.filter(|attribute| !rust::is_harmless_attribute(attribute)).flatten().collect()
}

/// The name in each `macro_rules! name`.
fn macro_names(tokens: &[Token]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for window in flatten(tokens).windows(3) {
        if let [keyword, _bang, name] = window
            && keyword.is("macro_rules")
        {
            names.insert(name.text.to_owned());
        }
    }
    names
}
