//! Takes a file's test code apart into blocks that can be compared, whatever their layout.

mod imports;
mod items;
mod lexer;
mod roles;
mod spelling;

use std::collections::BTreeSet;
use std::ops::Range;

pub(super) use imports::Import;

use super::files::{Language, is_test_file};
use crate::text::clip;
use items::Item;
use lexer::{Kind, Tree, flatten};
use spelling::spell;

/// A larger file is compared as a whole.
const MAX_BYTES: usize = 4 << 20;
const MAX_NESTING: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Outline {
    pub blocks: Vec<Block>,
    /// The names that the rest of a Rust source file defines.
    pub other_names: BTreeSet<String>,
    /// The macros that a Rust file defines, at any depth.
    pub macros: BTreeSet<String>,
    /// Where the test code is.
    pub spans: Vec<Range<usize>>,
}

/// A test, helper, import or statement, with its attributes.
#[derive(Debug, Default)]
pub(super) struct Block {
    pub role: Role,
    /// Its tokens, after those in the headers around it that bear on it.
    pub spelling: Vec<u8>,
    /// The names of the modules, classes or suites around it, from the outside in.
    pub scope: Vec<String>,
    pub defines: Vec<String>,
    pub imports: Vec<Import>,
    /// The names that it takes from outside itself.
    pub uses: BTreeSet<String>,
    /// Its first line, for messages.
    pub start: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    Test,
    /// A function, type or constant.
    Helper,
    /// `mod x;`
    Module,
    /// The header of a module, class or suite.
    Header,
    Import,
    /// Changes nothing about a test.
    Remark,
    /// The call that runs the tests of a script.
    Entry,
    /// Runs when its scope is loaded.
    Statement,
    /// Runs around the tests in its scope.
    Hook,
    /// Can stop or sway tests anywhere in its file.
    Takeover,
    /// Data, or code that can't be taken apart.
    #[default]
    WholeFile,
}

impl Block {
    pub fn name(&self) -> &str {
        self.defines.first().map_or(&self.start, |name| name.trim_matches(['"', '\'', '`']))
    }

    /// Whether a test would be another test without it.
    pub fn has_substance(&self) -> bool {
        !matches!(self.role, Role::Header | Role::Import | Role::Remark)
    }
}

impl Outline {
    pub fn of(path: &str, content: &[u8]) -> Outline {
        let is_all_tests = is_test_file(path);
        let language =
            Language::of(path).filter(|&language| is_all_tests || language == Language::Rust);
        // Only the encoding of a comment or a string can be odd in code that runs.
        let source = match std::str::from_utf8(content) {
            Ok(text) => text.replace("\r\n", "\n"),
            Err(_) => content.iter().copied().map(char::from).collect(),
        };
        let is_readable = content.len() <= MAX_BYTES && !content.contains(&0);
        let parsed = language.filter(|_| is_readable).and_then(|language| {
            let mut reader = Reader { source: &source, language, outline: Outline::default() };
            let top = Surroundings { is_test_code: is_all_tests, ..Surroundings::default() };
            let trees = lexer::lex(&source, language)?;
            reader.read(&trees, &top);
            Some(Outline { macros: macros(&trees), ..reader.outline })
        });
        parsed.unwrap_or_else(|| {
            let has_tests = is_all_tests || language.is_some() && source.contains("#[test]");
            let whole = has_tests.then(|| Block { spelling: content.to_vec(), ..Block::default() });
            let spans = has_tests.then_some(0..source.len()).into_iter().collect();
            Outline { blocks: whole.into_iter().collect(), spans, ..Outline::default() }
        })
    }

    pub fn imports(&self) -> impl Iterator<Item = &Import> {
        self.blocks.iter().flat_map(|block| &block.imports)
    }
}

struct Reader<'a> {
    source: &'a str,
    language: Language,
    outline: Outline,
}

#[derive(Default)]
struct Surroundings {
    scope: Vec<String>,
    /// The spelling of what in the enclosing headers bears on a test.
    terms: String,
    uses: BTreeSet<String>,
    is_test_code: bool,
}

impl Reader<'_> {
    fn read(&mut self, trees: &[Tree], around: &Surroundings) {
        for item in items::split(trees, self.language) {
            let is_test_code = around.is_test_code || starts_rust_test_code(&item);
            if is_test_code && !around.is_test_code {
                self.outline.spans.push(span(&item));
            }
            let attributes = item.attributes.iter().filter(|attribute| bears_on_tests(attribute));
            let attributes: Vec<_> = attributes.copied().flatten().collect();
            let container = item.as_container(self.language);
            let Some(container) = container.filter(|_| around.scope.len() < MAX_NESTING) else {
                let block = self.leaf(&item, attributes, around);
                self.keep(block, is_test_code);
                continue;
            };
            let header: Vec<_> = attributes.into_iter().chain(container.terms).collect();
            let mut terms = around.terms.clone() + &spell(header.iter().copied(), self.language);
            // Runners find classes by this word in their names.
            if self.language != Language::Rust
                && container.is_named
                && container.name.contains("Test")
            {
                terms.push_str("Test ");
            }
            let is_focused = header.iter().any(|tree| tree.is("only focus"));
            let block = Block {
                role: if is_focused { Role::Takeover } else { Role::Header },
                spelling: format!("{terms}{}", container.name).into(),
                scope: around.scope.clone(),
                defines: container
                    .is_named
                    .then(|| container.name.to_owned())
                    .into_iter()
                    .collect(),
                start: self.start(&item),
                ..Block::default()
            };
            self.keep(block, is_test_code);
            let scope = [around.scope.as_slice(), &[container.name.to_owned()]].concat();
            let uses = &around.uses | &free_names(&header);
            self.read(container.body, &Surroundings { scope, terms, uses, is_test_code });
        }
    }

    fn leaf(&self, item: &Item, attributes: Vec<&Tree>, around: &Surroundings) -> Block {
        let mut trees = attributes;
        let own =
            spell(trees.iter().copied(), self.language) + &spell(item.unexported(), self.language);
        trees.extend(item.unexported());
        let imports = imports::read(item.unexported(), self.language);
        let (role, defines) = match imports {
            Some(_) => (Role::Import, Vec::new()),
            None if own.is_empty() => (Role::Remark, Vec::new()),
            None => roles::read(item, self.language, !around.scope.is_empty()),
        };
        Block {
            role,
            spelling: format!("{}{own}", around.terms).into(),
            scope: around.scope.clone(),
            defines: defines.into_iter().filter(|&name| name != "_").map(str::to_owned).collect(),
            imports: imports.unwrap_or_default(),
            uses: &around.uses | &free_names(&trees),
            start: self.start(item),
        }
    }

    fn keep(&mut self, block: Block, is_test_code: bool) {
        if is_test_code {
            self.outline.blocks.push(block);
        } else {
            self.outline.other_names.extend(block.defines);
        }
    }

    fn start(&self, item: &Item) -> String {
        let Range { start, end } = span(item);
        let start = item.rest.first().map_or(start, |tree| tree.start);
        let line = self.source.get(start..end).and_then(|text| text.lines().next());
        clip(line.unwrap_or_default().trim_end_matches([' ', '{', ':']), 60)
    }
}

fn macros(trees: &[Tree]) -> BTreeSet<String> {
    let flat = flatten(trees);
    let names = flat.windows(3).filter_map(|tokens| match tokens {
        [word, _, name] if word.is("macro_rules") => Some(name.text.to_owned()),
        _ => None,
    });
    names.collect()
}

fn span(item: &Item) -> Range<usize> {
    let mut trees = item.attributes.iter().copied().flatten().chain(item.rest);
    let Some(first) = trees.next() else { return 0..0 };
    first.start..trees.next_back().unwrap_or(first).end
}

fn starts_rust_test_code(item: &Item) -> bool {
    let says = |word| item.attribute_words().any(|said| said == word);
    let is_module = item.unexported().first().is_some_and(|word| word.is("mod"));
    let is_for_tests = says("cfg") && says("test") && !says("not") && !says("any");
    is_module && is_for_tests || roles::is_rust_test(item)
}

/// All attributes do but Rust's lints and a plain `#[cfg(test)]`.
fn bears_on_tests(attribute: &[Tree]) -> bool {
    let flat = flatten(attribute);
    let texts: Vec<_> = flat.iter().map(|tree| tree.text).collect();
    let is_lint =
        texts.starts_with(&["#"]) && flat.get(2).is_some_and(|word| word.is(roles::LINTS));
    !is_lint && texts != ["#", "[", "cfg", "(", "test"]
}

/// The words that are neither members of something else nor bound by the code itself.
fn free_names(trees: &[&Tree]) -> BTreeSet<String> {
    let flat: Vec<_> = trees.iter().flat_map(|&tree| flatten(std::slice::from_ref(tree))).collect();
    let text = |at: Option<usize>| at.and_then(|at| flat.get(at)).map_or("", |tree| tree.text);
    let (mut named, mut bound) = (BTreeSet::new(), BTreeSet::new());
    let mut is_importing = false;
    for (at, tree) in flat.iter().enumerate() {
        is_importing =
            tree.is("use import") || is_importing && tree.indent.is_none() && !tree.is(";");
        let before = (text(at.checked_sub(2)), text(at.checked_sub(1)));
        let after = (text(Some(at + 1)), text(Some(at + 2)));
        let is_assigned = matches!(after, (":", "=")) || after.0 == "=" && after.1 != "=";
        if tree.kind == Kind::Literal && (tree.text.starts_with('`') || before.1 == "f") {
            let holes = tree.text.split('{').skip(1).filter_map(|rest| rest.split('}').next());
            named.extend(
                holes.flat_map(|hole| hole.split(|c: char| !c.is_alphanumeric() && c != '_')),
            );
        }
        match before {
            _ if tree.kind != Kind::Word => false,
            _ if is_importing && after.0 != ":" => bound.insert(tree.text),
            ("self" | "this" | "cls", ".") | (".", ".") => named.insert(tree.text),
            (_, ".") | (":", ":") => false,
            (_, "let" | "const" | "var" | "val" | "for") | ("let", "mut") if at > 1 => {
                bound.insert(tree.text)
            }
            _ if is_assigned && tree.indent.is_some() && at > 0 => bound.insert(tree.text),
            _ if is_assigned => false,
            _ => named.insert(tree.text),
        };
    }
    named.difference(&bound).map(|&name| name.to_owned()).collect()
}
