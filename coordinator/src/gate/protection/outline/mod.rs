//! Splits a file's test code into blocks that can be compared, whatever their layout.
//!
//! A line diff can't do this job: an added `return`, a shadowing function and a new test are all
//! just added lines, while a move or a reformat removes lines. Tree-sitter would replace only the
//! lexer and the item splitter, at the cost of a large C grammar for each language. The rules for
//! roles, imports and names would stay, and would have to be written once for each grammar.

mod builder;
mod containers;
mod free_names;
mod imports;
mod items;
mod lexer;
mod normalize;
mod roles;
mod tables;

use std::collections::BTreeSet;
use std::ops::Range;

use pleach_git::{Oid, Repo};

pub(super) use imports::Import;

use self::tables::Tables;
use super::files::{Language, is_test_file};
use crate::Result;

/// A larger file is compared as a whole.
const MAX_PARSED_BYTES: usize = 4 << 20;

/// The test code of one file.
#[derive(Debug, Default)]
pub(super) struct Outline {
    pub blocks: Vec<Block>,
    /// The names that a Rust source file defines outside its test code.
    pub non_test_names: BTreeSet<String>,
    /// The macros that a Rust file defines, at any depth.
    pub macros: BTreeSet<String>,
    /// The byte ranges of the test code in a Rust source file, after CRLF has become LF.
    pub test_spans: Vec<Range<usize>>,
}

/// A test, helper, import or statement, with its attributes.
#[derive(Debug, Default)]
pub(super) struct Block {
    pub role: Role,
    /// The code without its layout, prefixed by whatever affects it in the enclosing headers, such
    /// as a class's `@skip`. Two blocks are the same code if this is equal.
    pub normalized: Vec<u8>,
    /// The names of the enclosing modules, classes or suites, from the outside in.
    pub scope: Vec<String>,
    /// The names that the block defines, or a test's title.
    pub defines: Vec<String>,
    pub imports: Vec<Import>,
    /// The names that the block uses but does not bind itself.
    pub uses: BTreeSet<String>,
    /// The start of the block's first line, for messages.
    pub first_line: String,
    tables: Tables,
}

/// What a block does for the tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    Test,
    /// A function, type or constant.
    Helper,
    /// Rust's `mod name;`.
    ModuleDeclaration,
    /// The header of a module, class or suite. The items in its body are blocks of their own.
    Header,
    Import,
    /// Code that can't affect a test, such as a docstring or a lint attribute.
    NoEffect,
    /// The call that runs a script's tests, such as `unittest.main()`.
    MainCall,
    /// Code that runs when its scope is loaded.
    Statement,
    /// Code that runs before or after the tests in its scope.
    Hook,
    /// Code that can stop or alter tests outside its scope, such as `exit()` or `it.only`.
    GlobalEffect,
    /// Data, or code that can't be parsed.
    #[default]
    WholeFile,
}

impl Block {
    /// The name by which messages refer to the block.
    pub fn name(&self) -> &str {
        match self.defines.first() {
            Some(name) => name.trim_matches(['"', '\'', '`']),
            None => &self.first_line,
        }
    }

    pub fn defines_name(&self, name: &str) -> bool {
        self.defines.iter().any(|defined| defined == name)
    }

    /// Whether the block itself must stay unchanged if it is the user's. Headers and imports may
    /// change: they are checked through the blocks that depend on them.
    pub fn needs_protection(&self) -> bool {
        !matches!(self.role, Role::Header | Role::Import | Role::NoEffect)
    }
}

impl Outline {
    /// The outline of a file in a commit. It is empty if there is no such file.
    pub fn read(repo: &Repo, commit: &Oid, path: &str) -> Result<Outline> {
        match repo.load_file(commit, path)? {
            Some(content) => Ok(Outline::of(path, &content)),
            None => Ok(Outline::default()),
        }
    }

    pub fn of(path: &str, content: &[u8]) -> Outline {
        let is_test_file = is_test_file(path);
        let language = Language::of(path);
        // Only Rust keeps tests in ordinary source files.
        if !is_test_file && language != Some(Language::Rust) {
            return Outline::default();
        }
        let source = decode(content);
        if let Some(language) = language
            && content.len() <= MAX_PARSED_BYTES
            && !content.contains(&0)
            && let Some(tokens) = lexer::lex(&source, language)
        {
            return builder::build(&source, &tokens, language, is_test_file);
        }

        let mut outline = Outline::default();
        if is_test_file || source.contains("#[test]") {
            let normalized = content.to_vec();
            outline.blocks.push(Block { role: Role::WholeFile, normalized, ..Block::default() });
            outline.test_spans.push(0..source.len());
        }
        outline
    }

    /// Makes each block that has only gained rows in its tables of cases equal to its earlier form.
    pub fn overlook_new_rows(&mut self, before: &Outline) {
        for block in &mut self.blocks {
            if !before.contains(block)
                && let Some(old) =
                    before.blocks.iter().find(|old| block.tables.only_adds_rows_to(&old.tables))
            {
                block.normalized = old.normalized.clone();
                block.uses = old.uses.clone();
            }
        }
    }

    pub fn imports(&self) -> impl Iterator<Item = &Import> {
        self.blocks.iter().flat_map(|block| &block.imports)
    }

    /// Whether the file has a block with the same code as `block`.
    pub fn contains(&self, block: &Block) -> bool {
        self.blocks.iter().any(|own| own.normalized == block.normalized)
    }
}

/// Reads a file that is not UTF-8 as one character for each byte. A lossy decoding would make all
/// invalid bytes equal, and so hide an edit to a string in a Latin-1 file.
fn decode(content: &[u8]) -> String {
    match str::from_utf8(content) {
        Ok(text) => text.replace("\r\n", "\n"),
        Err(_) => content.iter().copied().map(char::from).collect(),
    }
}
