//! Reads which names an import brings in, and from where.

use super::super::files::Language;
use super::lexer::{Kind, Tree, flatten};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    /// The name that it binds, or `*`.
    pub name: String,
    /// The path to the module, and then the item's own name there.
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

/// `None` if the item is not an import.
pub(super) fn read(trees: &[Tree], language: Language) -> Option<Vec<Import>> {
    let (first, rest) = trees.split_first()?;
    Some(match (language, first.text) {
        (Language::Rust, "use") | (Language::Kotlin, "import") => paths(&[], rest),
        (Language::Rust, "extern") if rest.first()?.is("crate") => paths(&[], rest.get(1..)?),
        (Language::Java, "import" | "using" | "use") if !rest.iter().any(|tree| tree.is("=")) => {
            paths(&[], rest)
        }
        (Language::Java, text) if text.starts_with("#include") => Vec::new(),
        (Language::Go | Language::Java | Language::Kotlin, "package") => Vec::new(),
        (Language::Ruby, "require" | "require_relative") => Vec::new(),
        (Language::Python, _) if rest.iter().any(|tree| tree.is(";")) => return None,
        (Language::Python, "import") => {
            rest.split(|tree| tree.is(",")).map(python_module).collect()
        }
        (Language::Python, "from") => {
            let (module, names) = rest.split_at(rest.iter().position(|tree| tree.is("import"))?);
            let module: Vec<_> = module.iter().filter_map(Tree::word).collect();
            paths(&module, names.get(1..)?)
        }
        (Language::Go, "import") => go(rest),
        (Language::JavaScript, "import") => {
            let (names, from) = rest.split_at(rest.iter().rposition(|tree| tree.is("from"))?);
            javascript(names, from.get(1)?)
        }
        (Language::JavaScript, "const" | "let" | "var") => match rest {
            [names, _, call, module] | [names, _, call, module, _] if call.is("require") => {
                javascript(std::slice::from_ref(names), module.inner.first()?)
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// Lists such as `a::b, c::{self, d as e}`, whatever parts the names of a path.
fn paths<'a>(prefix: &[&'a str], trees: &[Tree<'a>]) -> Vec<Import> {
    let mut imports = Vec::new();
    for path in trees.split(|tree| tree.is(",")).filter(|path| !path.is_empty()) {
        let mut halves = path.split(|tree| tree.is("as"));
        let path = halves.next().unwrap_or_default();
        let alias = halves.next().and_then(|alias| alias.first()?.word());
        let is_name =
            |tree: &&Tree| tree.is("*") || tree.kind == Kind::Word && !tree.is("self static");
        let mut source = prefix.to_vec();
        source.extend(path.iter().filter(is_name).map(|tree| tree.text));
        match path.iter().find(|tree| tree.kind == Kind::Group) {
            Some(group) => imports.extend(paths(&source, &group.inner)),
            None => imports.push(Import::new(&source, alias)),
        }
    }
    imports
}

/// `import a.b` binds `a`, and `import a.b as c` binds `a.b`.
fn python_module(path: &[Tree]) -> Import {
    let words: Vec<_> = path.iter().filter_map(Tree::word).collect();
    match words.as_slice() {
        [source @ .., "as", alias] => Import::new(source, Some(alias)),
        source => Import::new(source.get(..1).unwrap_or_default(), None),
    }
}

fn go(trees: &[Tree]) -> Vec<Import> {
    let (mut imports, mut alias) = (Vec::new(), None);
    for tree in flatten(trees) {
        if tree.kind == Kind::Literal {
            let mut source: Vec<_> = tree.unquoted().split('/').collect();
            source.extend(alias.filter(|&alias| alias == "*"));
            imports.push(Import::new(&source, alias));
        }
        alias = if tree.is(".") { Some("*") } else { tree.word() };
    }
    imports.retain(|import| import.name != "_");
    imports
}

fn javascript(names: &[Tree], module: &Tree) -> Vec<Import> {
    let module: Vec<_> = module.unquoted().split('/').collect();
    let mut imports = Vec::new();
    let mut bind = |item: &str, alias| {
        imports.push(Import::new(&[module.as_slice(), &[item]].concat(), Some(alias)));
    };
    for tree in names.iter().filter(|tree| !tree.is("type as")) {
        if let Some(name) = tree.word() {
            bind("default", name);
        }
        for entry in tree.inner.split(|tree| tree.is(",")) {
            let mut words = entry.iter().filter_map(Tree::word).filter(|&word| word != "type");
            if let Some(item) = words.next() {
                bind(item, words.next_back().unwrap_or(item));
            }
        }
    }
    imports
}
