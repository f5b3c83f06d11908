//! Reads from a test command which of the repository's files decide what it does.

use std::collections::BTreeMap;

use super::files::{Language, extension, file_name, is_among};

/// Words that only lead up to the program.
const PREAMBLE: &str = "! { if then else do while until env exec command time timeout nice \
    xvfb-run uv poetry pipenv pdm hatch bundle run npx";
const INTERPRETERS: &str = "sh bash dash zsh ksh . source python pypy node tsx ts-node deno bun \
    ruby perl php lua Rscript pwsh";
const SHELLS: &str = "sh bash dash zsh ksh";
/// Programs that read a script without running it.
const READERS: &str = "test [ [[ grep cat diff cmp wc echo shellcheck shfmt";
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const MANIFEST: &str = "package.json";
const MAX_NESTING: usize = 4;

#[derive(Debug, PartialEq)]
pub(super) enum Named {
    /// A file that is run.
    Script(String),
    /// An argument, which is a script if it looks like one.
    Argument(String),
    /// A target, or else the default one, in the first of these files that exists.
    MakeRule {
        files: Vec<String>,
        target: Option<String>,
    },
    PackageScript {
        file: String,
        name: String,
    },
    /// `python -m NAME`, and the path at which a local module would take its place.
    PythonModule {
        name: String,
        path: String,
    },
}

pub(super) fn named_by(command: &str) -> Vec<Named> {
    read(command, String::new(), 0)
}

fn read(command: &str, mut dir: String, nesting: usize) -> Vec<Named> {
    let mut named = Vec::new();
    let mut outer_dirs = Vec::new();
    for words in simple_commands(command) {
        let is_preamble = |word: &&str| {
            is_among(word, PREAMBLE)
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_numeric())
        };
        let words: Vec<_> = words.iter().map(String::as_str).skip_while(is_preamble).collect();
        let Some((&path, arguments)) = words.split_first() else { continue };
        let program = match file_name(path) {
            name if name.starts_with("python") => "python",
            name => name,
        };
        let option = |names| value_of(arguments, names);
        match program {
            "(" => outer_dirs.push(dir.clone()),
            ")" => dir = outer_dirs.pop().unwrap_or(dir),
            "cd" => dir = join(&dir, arguments.last().unwrap_or(&"")),
            "make" | "gmake" => named.extend(make(&dir, arguments)),
            "npm" | "pnpm" | "yarn" => named.extend(package_script(&dir, arguments)),
            "npm-run-all" | "run-s" | "run-p" => {
                named.extend(operands(arguments, "").filter_map(|it| package_script(&dir, &[it])));
            }
            "python" if let Some(module) = option("-m") => {
                let name = module.split('.').next().unwrap_or(module);
                named.push(Named::PythonModule { name: name.to_owned(), path: join(&dir, name) });
            }
            _ if is_among(program, SHELLS)
                && let Some(inner) = option("-c -ec -lc -euc")
                && nesting < MAX_NESTING =>
            {
                named.extend(read(inner, dir.clone(), nesting + 1));
            }
            _ if is_among(program, INTERPRETERS) => {
                let script = operands(arguments, "-o -W -X -r -I --require --import")
                    .find(|&word| word != "run");
                named.extend(script.map(|script| Named::Script(join(&dir, script))));
            }
            _ => {}
        }
        if path.contains('/') {
            named.push(Named::Script(join(&dir, path)));
        }
        if !is_among(program, READERS) {
            named.extend(operands(arguments, ">").map(|word| Named::Argument(join(&dir, word))));
        }
    }
    named
}

/// Whether a file that a command only mentions is one that it is likely to run.
pub(super) fn looks_like_script(path: &str, content: &[u8]) -> bool {
    is_among(extension(path), "sh bash zsh ps1 bat cmd")
        || content.starts_with(b"#!") && Language::of(path).is_none()
}

fn make(dir: &str, arguments: &[&str]) -> Vec<Named> {
    let dir = join(dir, value_of(arguments, "-C --directory").unwrap_or_default());
    let files = value_of(arguments, "-f --file").map_or(MAKEFILES.to_vec(), |file| vec![file]);
    let files: Vec<_> = files.iter().map(|file| join(&dir, file)).collect();
    let is_target = |word: &&str| !word.contains('=') && word.parse::<u32>().is_err();
    let targets = operands(arguments, "-C --directory -f --file").filter(is_target);
    let mut targets: Vec<_> = targets.map(|target| Some(target.to_owned())).collect();
    if targets.is_empty() {
        targets.push(None);
    }
    targets.into_iter().map(|target| Named::MakeRule { files: files.clone(), target }).collect()
}

fn package_script(dir: &str, arguments: &[&str]) -> Option<Named> {
    const FOLDER_OPTIONS: &str = "--prefix -C --dir --cwd";
    let dir = join(dir, value_of(arguments, FOLDER_OPTIONS).unwrap_or_default());
    let name =
        operands(arguments, FOLDER_OPTIONS).find(|word| !is_among(word, "run run-script"))?;
    let name = if name == "t" { "test" } else { name };
    Some(Named::PackageScript { file: join(&dir, MANIFEST), name: name.to_owned() })
}

/// The scripts that a package manager runs for `name`, and those that they run in turn, but for
/// builds. None, where `npm init` left its stand-in.
pub(super) fn package_scripts(manifest: &str, name: &str) -> BTreeMap<String, String> {
    let manifest: serde_json::Value =
        serde_json::from_str(manifest.trim_start_matches('\u{feff}')).unwrap_or_default();
    let scripts = manifest.get("scripts").and_then(serde_json::Value::as_object);
    let (mut found, mut pending) = (BTreeMap::new(), vec![name.to_owned()]);
    while let Some(wanted) = pending.pop() {
        for (name, script) in scripts.into_iter().flatten() {
            let script = script.as_str().unwrap_or_default();
            let is_wanted = match wanted.split_once('*') {
                Some((start, _)) => name.starts_with(start),
                None => {
                    name.strip_suffix(&wanted).is_some_and(|it| matches!(it, "pre" | "" | "post"))
                }
            };
            if is_wanted
                && !script.contains("no test specified")
                && found.insert(name.clone(), script.to_owned()).is_none()
            {
                pending.extend(named_by(script).into_iter().filter_map(|named| match named {
                    Named::PackageScript { file, name } if file == MANIFEST => {
                        Some(name).filter(|name| !name.starts_with("build"))
                    }
                    _ => None,
                }));
            }
        }
    }
    found
}

fn value_of<'a>(arguments: &[&'a str], options: &str) -> Option<&'a str> {
    arguments.iter().enumerate().find_map(|(at, word)| match word.split_once('=') {
        Some((option, value)) if is_among(option, options) => Some(value),
        _ => arguments.get(at + 1).copied().filter(|_| is_among(word, options)),
    })
}

/// The arguments that are neither options nor the values of `options`.
fn operands<'a>(arguments: &[&'a str], options: &str) -> impl Iterator<Item = &'a str> {
    let previous = std::iter::once(&"").chain(arguments);
    let is_operand = move |(word, previous): &(&&str, &&str)| {
        !word.starts_with(['-', '>']) && !is_among(previous, options) && **previous != ">"
    };
    arguments.iter().zip(previous).filter(is_operand).map(|(&word, _)| word)
}

/// The words of each command, unquoted. A parenthesis is a command of its own.
fn simple_commands(command: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let mut quote = None;
    let mut characters = command.chars().chain(['\n']);
    while let Some(c) = characters.next() {
        match c {
            _ if quote == Some(c) => quote = None,
            '\\' if quote != Some('\'') => word.extend(characters.next().filter(|&c| c != '\n')),
            _ if quote.is_some() => word.push(c),
            '"' | '\'' => quote = Some(c),
            ' ' | '\t' | '<' | '>' | '\n' | ';' | '&' | '|' | '(' | ')' | '`' => {
                words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty()));
                words.extend((c == '>').then(|| c.to_string()));
                if !" \t<>".contains(c) {
                    commands.push(std::mem::take(&mut words));
                }
                commands.extend("()".contains(c).then(|| vec![c.to_string()]));
            }
            _ => word.push(c),
        }
    }
    commands
}

/// A path from the top of the repository. One that leads outside it comes out as no file's path.
fn join(dir: &str, path: &str) -> String {
    if path.starts_with('/') || dir.starts_with('/') {
        return "/".to_owned();
    }
    let mut names = Vec::new();
    for name in dir.split('/').chain(path.trim_start_matches("$PWD").split('/')) {
        match name {
            "" | "." => {}
            ".." if names.pop().is_none() => return "/".to_owned(),
            ".." => {}
            _ => names.push(name),
        }
    }
    names.join("/")
}
