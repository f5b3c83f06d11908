//! Reads which names an import binds, and where they come from.

use super::super::files::Language;
use super::lexer::{Token, TokenKind, contains_any, flatten};

/// One name that an import statement binds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    /// The name in the importing file, or `*`.
    pub name: String,
    /// The path of the module, followed by the item's own name in that module.
    pub source: Vec<String>,
}

impl Import {
    fn new(source: &[&str], alias: Option<&str>) -> Import {
        Import {
            name: alias.or(source.last().copied()).unwrap_or_default().to_owned(),
            source: source.iter().map(|&part| part.to_owned()).collect(),
        }
    }

    pub fn is_glob(&self) -> bool {
        self.name == "*"
    }

    pub fn module(&self) -> &[String] {
        self.source.split_last().map_or(&[], |(_, module)| module)
    }

    pub fn is_renamed(&self) -> bool {
        self.source.last() != Some(&self.name)
    }
}

/// Returns `None` if the item is not an import, and an empty list for one that binds no known name.
pub(super) fn parse(tokens: &[Token], language: Language) -> Option<Vec<Import>> {
    use Language::*;
    let (keyword, rest) = tokens.split_first()?;
    match (language, keyword.text) {
        (Rust, "use") | (Kotlin, "import") => Some(path_list(&[], rest)),
        (Rust, "extern") if rest.first()?.is("crate") => Some(path_list(&[], &rest[1..])),
        (Java, "import" | "using" | "use") if !contains_any(rest, &["="]) => {
            Some(path_list(&[], rest))
        }
        (Java, directive) if directive.starts_with("#include") => Some(Vec::new()),
        (Go | Java | Kotlin, "package") => Some(Vec::new()),
        (Ruby, "require" | "require_relative") => Some(Vec::new()),
        // A semicolon could put any statement on the import's line.
        (Python, _) if contains_any(rest, &[";"]) => None,
        (Python, "import") => Some(rest.split(|token| token.is(",")).map(python_module).collect()),
        (Python, "from") => {
            let import_index = rest.iter().position(|token| token.is("import"))?;
            let module: Vec<_> = rest[..import_index].iter().filter_map(Token::word).collect();
            Some(path_list(&module, &rest[import_index + 1..]))
        }
        (Go, "import") => Some(go_packages(rest)),
        (JavaScript, "import") => {
            let from_index = rest.iter().rposition(|token| token.is("from"))?;
            Some(javascript_bindings(&rest[..from_index], rest.get(from_index + 1)?))
        }
        (JavaScript, "const" | "let" | "var") => javascript_require(rest),
        _ => None,
    }
}

/// Reads a list such as `a::b, c::{self, d as e}`. Any symbol may separate the parts of a path.
fn path_list<'a>(prefix: &[&'a str], tokens: &[Token<'a>]) -> Vec<Import> {
    let mut imports = Vec::new();
    for entry in tokens.split(|token| token.is(",")).filter(|entry| !entry.is_empty()) {
        let mut around_as = entry.split(|token| token.is("as"));
        let path = around_as.next().unwrap_or_default();
        let alias = around_as.next().and_then(|alias| alias.first()?.word());

        let mut source = prefix.to_vec();
        for token in path {
            let is_name = token.kind == TokenKind::Word && !token.is_any(&["self", "static"]);
            if is_name || token.is("*") {
                source.push(token.text);
            }
        }
        match path.iter().find(|token| token.kind == TokenKind::Group) {
            Some(group) => imports.extend(path_list(&source, &group.children)),
            None => imports.push(Import::new(&source, alias)),
        }
    }
    imports
}

/// `import a.b` binds the name `a`, and `import a.b as c` binds `c` to `a.b`.
fn python_module(path: &[Token]) -> Import {
    let words: Vec<_> = path.iter().filter_map(Token::word).collect();
    match words.as_slice() {
        [source @ .., "as", alias] => Import::new(source, Some(alias)),
        [package, ..] => Import::new(&[package], None),
        [] => Import::new(&[], None),
    }
}

/// Reads quoted package paths, each of which may follow an alias, `.` or `_`.
fn go_packages(tokens: &[Token]) -> Vec<Import> {
    let mut imports = Vec::new();
    let mut alias = None;
    for token in flatten(tokens) {
        if token.is_literal() {
            let mut source: Vec<_> = token.unquoted().split('/').collect();
            if alias == Some("*") {
                source.push("*");
            }
            imports.push(Import::new(&source, alias));
        }
        alias = if token.is(".") { Some("*") } else { token.word() };
    }
    imports.retain(|import| import.name != "_");
    imports
}

/// Reads `names = require("module")`, with or without a semicolon.
fn javascript_require(tokens: &[Token]) -> Option<Vec<Import>> {
    match tokens {
        [names, _, callee, arguments] | [names, _, callee, arguments, _]
            if callee.is("require") =>
        {
            Some(javascript_bindings(std::slice::from_ref(names), arguments.children.first()?))
        }
        _ => None,
    }
}

/// Reads `a, { b, c as d }`, where `a` is the module's default export.
fn javascript_bindings(names: &[Token], module: &Token) -> Vec<Import> {
    let import = |item: &str, name: &str| {
        let source: Vec<_> = module.unquoted().split('/').chain([item]).collect();
        Import::new(&source, Some(name))
    };
    let mut imports = Vec::new();
    for token in names.iter().filter(|token| !token.is_any(&["type", "as"])) {
        if let Some(name) = token.word() {
            imports.push(import("default", name));
        }
        for entry in token.children.split(|token| token.is(",")) {
            let mut words = entry.iter().filter_map(Token::word).filter(|&word| word != "type");
            if let Some(item) = words.next() {
                imports.push(import(item, words.next_back().unwrap_or(item)));
            }
        }
    }
    imports
}
