//! Finds the scripts, make rules, npm scripts and Python modules that a test command runs.

use pleach_text::shell::{self, Element, Word};

use super::files::file_name;

pub(super) const PACKAGE_JSON: &str = "package.json";
/// Every path that leads out of the repository resolves to this, which is no file's path.
pub(super) const OUTSIDE_REPOSITORY: &str = "/";

/// Keywords and wrappers that can come before the program that a command runs.
const COMMAND_PREFIXES: &[&str] = &[
    "!", "{", "if", "then", "elif", "else", "do", "while", "until", "env", "exec", "command",
    "time", "timeout", "nice", "xvfb-run", "uv", "poetry", "pipenv", "pdm", "hatch", "bundle",
    "run", "npx",
];
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh"];
/// Programs other than shells that run the file named by their first operand.
const INTERPRETERS: &[&str] = &[
    ".", "source", "python", "pypy", "node", "tsx", "ts-node", "deno", "bun", "ruby", "perl",
    "php", "lua", "Rscript", "pwsh",
];
/// Options of shells and interpreters whose value is not the script.
const INTERPRETER_OPTIONS: &[&str] = &["-o", "-W", "-X", "-r", "-I", "--require", "--import"];
/// Programs that read a script without running it.
const FILE_READERS: &[&str] =
    &["test", "[", "[[", "grep", "cat", "diff", "cmp", "wc", "echo", "shellcheck", "shfmt"];
/// The files that make looks for, in its order.
const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
/// How many levels of `sh -c` and here-documents are followed.
const MAX_NESTING: usize = 4;

/// Something that a command runs, or may run. Paths start at the top of the repository.
#[derive(Debug, PartialEq)]
pub(super) enum Reference {
    /// A file that is run.
    Script(String),
    /// An argument, which counts as a script if the file looks like one.
    Argument(String),
    /// A target, or else the default one, in the first of these files that exists.
    MakeRule { files: Vec<String>, target: Option<String> },
    /// A script in the `package.json` at `file`.
    NpmScript { file: String, name: String },
    /// A script in the `package.json` of each package of a workspace.
    WorkspaceScript { name: String },
    /// `python -m NAME`, and the path at which a local module would take its place.
    PythonModule { name: String, path: String },
}

pub(super) fn references(command: &str) -> Vec<Reference> {
    script_references(command, "", 0)
}

fn script_references(script: &str, start_dir: &str, nesting: usize) -> Vec<Reference> {
    let mut references = Vec::new();
    let mut dir = start_dir.to_owned();
    // A `cd` lasts only to the end of its subshell.
    let mut outer_dirs = Vec::new();
    for element in shell::parse(script) {
        match element {
            Element::SubshellStart => outer_dirs.push(dir.clone()),
            Element::SubshellEnd => dir = outer_dirs.pop().unwrap_or(dir),
            // The text may be a script, as in `sh <<END`.
            Element::HereDocument(text) => {
                if nesting < MAX_NESTING {
                    references.extend(script_references(&text, &dir, nesting + 1));
                }
            }
            Element::Command(words) => match program_and_arguments(&words).as_slice() {
                [] => {}
                // Where the new folder is unknown, assume that it is the same.
                ["cd"] | ["cd", .., shell::SUBSTITUTION] => {}
                ["cd", .., target] => dir = resolve(&dir, target),
                [program, arguments @ ..] => {
                    references.extend(command_references(program, arguments, &dir, nesting));
                }
            },
        }
    }
    references
}

/// A command's words from its program on. An input file counts as an argument, as in `sh < run.sh`.
fn program_and_arguments(words: &[Word]) -> Vec<&str> {
    // Besides the listed words, skip assignments and a wrapper's arguments, as in `timeout -v 60`.
    // Skip a substitution too, so that `$(which python3) ./run.py` names its script.
    let is_prefix = |word: &&str| {
        COMMAND_PREFIXES.contains(word)
            || *word == shell::SUBSTITUTION
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_numeric())
    };
    words.iter().map(|word| word.text.as_str()).skip_while(is_prefix).collect()
}

fn command_references(
    program_path: &str,
    arguments: &[&str],
    dir: &str,
    nesting: usize,
) -> Vec<Reference> {
    let program = match file_name(program_path) {
        name if name.starts_with("python") => "python",
        name => name,
    };
    let mut references = Vec::new();
    match program {
        "make" | "gmake" => references.extend(make_rules(arguments, dir)),
        "npm" | "pnpm" | "yarn" => references.extend(npm_script(arguments, dir)),
        "bun" if matches!(arguments, ["run", name, ..] if !name.contains('.')) => {
            references.extend(npm_script(arguments, dir));
        }
        "npm-run-all" | "run-s" | "run-p" => {
            for name in operands(arguments, &[]) {
                references.extend(npm_script(&[name], dir));
            }
        }
        "python" if let Some(module) = python_module(arguments) => {
            let name = module.split('.').next().unwrap_or(module);
            let path = resolve(dir, name);
            references.push(Reference::PythonModule { name: name.to_owned(), path });
        }
        _ if SHELLS.contains(&program)
            && nesting < MAX_NESTING
            && let Some(script) = inline_script(arguments) =>
        {
            references.extend(script_references(script, dir, nesting + 1));
        }
        _ if SHELLS.contains(&program) || INTERPRETERS.contains(&program) => {
            // `run` is the subcommand in `deno run FILE` and `bun run FILE`.
            let operands = operands(arguments, INTERPRETER_OPTIONS);
            if let Some(script) = operands.into_iter().find(|&word| word != "run") {
                references.push(Reference::Script(resolve(dir, script)));
            }
        }
        _ => {}
    }
    if program_path.contains('/') {
        references.push(Reference::Script(resolve(dir, program_path)));
    }
    if !FILE_READERS.contains(&program) {
        for operand in operands(arguments, &[]) {
            references.push(Reference::Argument(resolve(dir, operand)));
        }
    }
    references
}

/// The module in `python -m NAME`. An `-m` after a script's name is that script's own option.
fn python_module<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    let position = arguments.iter().position(|word| *word == "-m")?;
    if !operands(&arguments[..position], INTERPRETER_OPTIONS).is_empty() {
        return None;
    }
    arguments.get(position + 1).copied()
}

/// The script in `sh -c SCRIPT`, where `c` may be joined with other options, as in `-xc`.
fn inline_script<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    let is_option =
        |word: &&str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    arguments.get(arguments.iter().position(is_option)? + 1).copied()
}

fn make_rules(arguments: &[&str], dir: &str) -> Vec<Reference> {
    const DIR_OPTIONS: &[&str] = &["-C", "--directory"];
    const FILE_OPTIONS: &[&str] = &["-f", "--file"];
    let dir = resolve(dir, option_value(arguments, DIR_OPTIONS).unwrap_or_default());
    let files = match option_value(arguments, FILE_OPTIONS) {
        Some(file) => vec![resolve(&dir, file)],
        None => MAKEFILES.iter().map(|file| resolve(&dir, file)).collect(),
    };
    let mut rules = Vec::new();
    for operand in operands(arguments, &[DIR_OPTIONS, FILE_OPTIONS].concat()) {
        // Neither `NAME=value` nor the number in `-j 4` is a target.
        if !operand.contains('=') && operand.parse::<u32>().is_err() {
            rules.push(Reference::MakeRule {
                files: files.clone(),
                target: Some(operand.to_owned()),
            });
        }
    }
    if rules.is_empty() {
        rules.push(Reference::MakeRule { files, target: None });
    }
    rules
}

fn npm_script(arguments: &[&str], dir: &str) -> Option<Reference> {
    const DIR_OPTIONS: &[&str] = &["--prefix", "-C", "--dir", "--cwd"];
    let dir = resolve(dir, option_value(arguments, DIR_OPTIONS).unwrap_or_default());
    let operands = operands(arguments, DIR_OPTIONS);
    let name = operands.into_iter().find(|&word| word != "run" && word != "run-script")?;
    // `npm t` is short for `npm test`.
    let name = if name == "t" { "test" } else { name };
    if arguments.iter().any(|word| ["-r", "--recursive", "--workspaces", "-ws"].contains(word)) {
        return Some(Reference::WorkspaceScript { name: name.to_owned() });
    }
    Some(Reference::NpmScript { file: resolve(&dir, PACKAGE_JSON), name: name.to_owned() })
}

/// The value of the first of `options` in the arguments, given as `OPTION VALUE` or `OPTION=VALUE`.
fn option_value<'a>(arguments: &[&'a str], options: &[&str]) -> Option<&'a str> {
    for (index, argument) in arguments.iter().enumerate() {
        if options.contains(argument) {
            return arguments.get(index + 1).copied();
        }
        if let Some((option, value)) = argument.split_once('=')
            && options.contains(&option)
        {
            return Some(value);
        }
    }
    None
}

/// The arguments that are not options, values of `options_with_value` or substitutions.
fn operands<'a>(arguments: &[&'a str], options_with_value: &[&str]) -> Vec<&'a str> {
    let mut operands = Vec::new();
    let mut is_option_value = false;
    for &argument in arguments {
        if !is_option_value && !argument.starts_with('-') && argument != shell::SUBSTITUTION {
            operands.push(argument);
        }
        is_option_value = options_with_value.contains(&argument);
    }
    operands
}

/// Turns a path that is relative to `dir` into one that starts at the top of the repository.
fn resolve(dir: &str, path: &str) -> String {
    if path.starts_with('/') || dir == OUTSIDE_REPOSITORY {
        return OUTSIDE_REPOSITORY.to_owned();
    }
    let mut components = Vec::new();
    for component in dir.split('/').chain(path.trim_start_matches("$PWD").split('/')) {
        match component {
            "" | "." => {}
            ".." => {
                if components.pop().is_none() {
                    return OUTSIDE_REPOSITORY.to_owned();
                }
            }
            name => components.push(name),
        }
    }
    components.join("/")
}
