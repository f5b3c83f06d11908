//! Deny, ask and allow rules. They steer a model that means well, and confine nothing.

use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;

use super::call::{Call, absolute};
use crate::protocol::{Pattern, Permissions};
use pleach_text::shell::{self, Words};

/// Programs that run the command in their arguments, after some options of their own.
const WRAPPERS: &[&str] =
    &["command", "env", "exec", "nice", "nohup", "setsid", "stdbuf", "sudo", "timeout", "xargs"];
const MAX_WRAPPER_WORDS: usize = 12;
const SHELLS: &[&str] = &["bash", "dash", "sh", "zsh"];
const MAX_SHELLS_IN_SHELLS: usize = 2;

/// `Read` rules also apply to the arguments of these.
const READERS: &[&str] = &["cat", "grep", "head", "less", "more", "sed", "tail"];

/// From the mildest to the strictest.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ruling {
    Runs,
    /// The user lists the commands that may run, and this is not among them.
    Unlisted,
    Ask {
        rule: String,
    },
    Deny {
        rule: String,
    },
}

pub struct Judge {
    permissions: Permissions,
    tree: PathBuf,
}

impl Judge {
    pub fn new(permissions: Permissions, tree: &Path) -> Judge {
        Judge { permissions, tree: tree.to_owned() }
    }

    pub fn rule_on(&self, call: &Call) -> Ruling {
        let Permissions { deny, ask, allow_only, .. } = &self.permissions;
        if let Some(rule) = self.first_match(deny, call) {
            return Ruling::Deny { rule: rule.to_string() };
        }
        if let Some(rule) = self.first_match(ask, call) {
            return Ruling::Ask { rule: rule.to_string() };
        }
        match (allow_only, call.command()) {
            (Some(allowed), Some(script)) if !is_listed(allowed, script) => Ruling::Unlisted,
            _ => Ruling::Runs,
        }
    }

    /// The first pattern that names the call, or any part of it.
    pub fn first_match<'a>(&self, patterns: &'a [Pattern], call: &Call) -> Option<&'a Pattern> {
        let script = call.command().filter(|_| !patterns.is_empty());
        let commands = script.map(|script| all_that_runs(script, 0)).unwrap_or_default();
        patterns.iter().find(|pattern| match (&pattern.subject, script) {
            (None, _) => covers(&pattern.tool, &call.tool),
            (Some(subject), Some(script)) => match pattern.tool.as_str() {
                "Bash" => {
                    fits_command(subject, script.trim())
                        || commands.iter().any(|words| fits_command(subject, &words.join(" ")))
                }
                "Read" => files_read(&commands)
                    .any(|file| self.fits_path(subject, &absolute(&self.tree, file))),
                _ => false,
            },
            (Some(subject), None) => {
                covers(&pattern.tool, &call.tool)
                    && match call.path() {
                        Some(path) => self.fits_path(subject, &path),
                        None => call.text("skill").is_some_and(|name| fits_command(subject, name)),
                    }
            }
        })
    }

    /// As in `.gitignore`, but `//` starts at the file system's root and `~/` at the user's home.
    fn fits_path(&self, pattern: &str, path: &Path) -> bool {
        let Permissions { checkout, home, .. } = &self.permissions;
        let (root, line) = match (pattern.split_once('/'), home) {
            (Some(("", rest)), _) if rest.starts_with('/') => (Path::new("/"), rest.to_owned()),
            (Some(("~", rest)), Some(home)) => (home.as_path(), format!("/{rest}")),
            (Some((".", rest)), _) => (checkout.as_path(), format!("/{rest}")),
            _ => (checkout.as_path(), pattern.to_owned()),
        };
        let Ok(glob) = GitignoreBuilder::new(".").add_line(None, &line).and_then(|it| it.build())
        else {
            return false;
        };
        let fits = |path: &Path, tree: &Path| {
            let seen = path.strip_prefix(tree).map_or(path.to_owned(), |rest| checkout.join(rest));
            seen.strip_prefix(root)
                .is_ok_and(|rest| glob.matched_path_or_any_parents(rest, path.is_dir()).is_ignore())
        };
        fits(path, &self.tree) || fits(&through_links(path), &through_links(&self.tree))
    }
}

/// Whether a rule for one tool applies to a call of another.
fn covers(ruled: &str, called: &str) -> bool {
    match (ruled, called) {
        ("Read", "Grep" | "Glob" | "Edit") | ("Edit", "Write") => true,
        _ => {
            fits(ruled, called) || called.strip_prefix(ruled).is_some_and(|it| it.starts_with("__"))
        }
    }
}

/// Unlike a denial, this takes each command just as it is written.
fn is_listed(allowed: &[Pattern], script: &str) -> bool {
    let subjects = || allowed.iter().filter(|it| it.tool == "Bash").map(|it| it.subject.as_deref());
    subjects().any(|subject| subject == Some(script.trim()))
        || shell::commands(script).iter().all(|words| {
            subjects().any(|subject| subject.is_none_or(|it| fits_command(it, &words.join(" "))))
        })
}

/// Each command as written, and also without what only leads up to it: `A=1 sudo /bin/rm` is `rm`.
fn all_that_runs(script: &str, depth: usize) -> Vec<Words> {
    let mut all = Vec::new();
    for words in shell::commands(script) {
        let start = words.iter().take_while(|word| word.contains('=')).count();
        let is_wrapped = words.get(start).is_some_and(|word| WRAPPERS.contains(&program(word)));
        let starts = start..=start + if is_wrapped { MAX_WRAPPER_WORDS } else { 0 };
        for (first, rest) in starts.filter_map(|start| words.get(start..)?.split_first()) {
            if let Some(inner) = script_of(program(first), rest)
                && depth < MAX_SHELLS_IN_SHELLS
            {
                all.extend(all_that_runs(&inner, depth + 1));
            }
            all.extend([first, program(first)].map(|first| [&[first.to_owned()], rest].concat()));
        }
        all.push(words);
    }
    all
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn script_of(program: &str, arguments: &[String]) -> Option<String> {
    if program == "eval" {
        return Some(arguments.join(" "));
    }
    let mut from_flag =
        arguments.iter().skip_while(|it| !(it.starts_with('-') && it.ends_with('c')));
    from_flag.nth(1).filter(|_| SHELLS.contains(&program)).cloned()
}

fn files_read(commands: &[Words]) -> impl Iterator<Item = &String> {
    let commands = commands.iter().filter_map(|words| words.split_first());
    commands.filter(|(first, _)| READERS.contains(&first.as_str())).flat_map(|(_, rest)| rest)
}

/// An ending of ` *` or `:*` stands for any further words, or none.
fn fits_command(pattern: &str, command: &str) -> bool {
    let start = pattern.strip_suffix(" *").or_else(|| pattern.strip_suffix(":*"));
    fits(pattern, command)
        || start.is_some_and(|start| fits(&format!("{start} *"), &format!("{command} ")))
}

/// `*` stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between
        .and_then(|text| middle.split('*').try_fold(text, |text, it| Some(text.split_once(it)?.1)))
        .is_some()
}

/// Where a path leads, even if its last parts don't exist yet.
fn through_links(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        let rest = path.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn patterns(texts: &[&str]) -> Vec<Pattern> {
        texts.iter().map(|text| Pattern::parse(text).unwrap()).collect()
    }

    fn denies(tree: &Path, rule: &str, tool: &str, arguments: &Value) -> bool {
        let permissions = Permissions {
            deny: patterns(&[rule]),
            checkout: "/home/me/app".into(),
            home: Some("/home/me".into()),
            ..Permissions::default()
        };
        Judge::new(permissions, tree).rule_on(&Call::new(tool, arguments, tree)) != Ruling::Runs
    }

    #[test]
    fn a_command_is_denied_wherever_it_stands() {
        for (rule, command, is_denied) in [
            ("Bash(git push:*)", "git push", true),
            ("Bash(git push *)", "make && git  'push' origin >log", true),
            ("Bash(git push *)", "echo \"$(git push)\"", true),
            ("Bash(git push *)", "A=1 timeout -k 1 5 /usr/bin/git push", true),
            ("Bash(git push *)", "bash -lc 'cd x; git push'", true),
            ("Bash(git push *)", "git pushy; echo git push 'a; git push'", false),
            ("Bash(git push)", "git push origin", false),
            ("Bash(git * --force*)", "git push origin --force-with-lease", true),
            ("Bash(npm run test:*)", "npm run test:unit", true),
            ("Bash(./deploy.sh *)", "A=1 ./deploy.sh now", true),
            ("Bash(curl * | sh)", "curl x | sh", true),
            ("Bash", "ls", true),
            ("Read(./.env)", "ls && cat ./.env", true),
            ("Read(./.env)", "echo .env", false),
        ] {
            let arguments = json!({"command": command});
            assert_eq!(
                denies(Path::new("/slot"), rule, "bash", &arguments),
                is_denied,
                "{command}"
            );
        }
    }

    #[test]
    fn paths_are_matched_as_if_the_tree_were_the_checkout() {
        let tree = tempfile::tempdir().unwrap();
        std::fs::create_dir(tree.path().join("secrets")).unwrap();
        std::os::unix::fs::symlink("secrets", tree.path().join("link")).unwrap();
        for (rule, tool, path, is_denied) in [
            ("Read(./.env)", "read", "src/../.env", true),
            ("Read(./.env)", "read", "src/.env", false),
            ("Read(.env)", "grep", "src/.env", true),
            ("Read(./secrets/**)", "read", "link/new/key", true),
            ("Read(~/app/*.pem)", "read", "a.pem", true),
            ("Read(//**/*.pem)", "read", "keys/a.pem", true),
            ("Read(~/.ssh/**)", "read", ".ssh/a", false),
            ("Edit(/docs)", "write", "docs/a.md", true),
            ("Edit(/docs)", "read", "docs/a.md", false),
            ("mcp__db", "mcp__db__query", "", true),
            ("mcp__db__*", "mcp__db__query", "", true),
            ("mcp__db", "mcp__dbx__query", "", false),
        ] {
            let arguments = json!({"path": path});
            assert_eq!(denies(tree.path(), rule, tool, &arguments), is_denied, "{rule} {path}");
        }
    }

    #[test]
    fn deny_comes_before_ask_and_ask_before_allow() {
        let permissions = Permissions {
            deny: patterns(&["Bash(git push -f *)"]),
            ask: patterns(&["Bash(git push *)"]),
            allow_only: Some(patterns(&["Bash(git *)", "Bash(ls *)"])),
            ..Permissions::default()
        };
        let judge = Judge::new(permissions, Path::new("/slot"));
        for (command, ruling) in [
            ("git push; git push -f", Ruling::Deny { rule: "Bash(git push -f *)".into() }),
            ("git push", Ruling::Ask { rule: "Bash(git push *)".into() }),
            ("git status 2>&1 | ls", Ruling::Runs),
            ("git status && make", Ruling::Unlisted),
            ("ls $(make)", Ruling::Unlisted),
            ("PATH=. git status", Ruling::Unlisted),
        ] {
            let call = Call::new("bash", &json!({"command": command}), Path::new("/slot"));
            assert_eq!(judge.rule_on(&call), ruling, "{command}");
        }
    }
}
