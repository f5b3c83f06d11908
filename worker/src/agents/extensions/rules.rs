//! Checks tool calls against the deny, ask and allow rules.
//!
//! Rules guide a model that means well. They are not a security boundary: the sandbox is.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use pleach_text::shell;

use super::call::{ClaudeCall, absolute};
use crate::protocol::{Pattern, Permissions};

/// Programs that run the command in their arguments, after some options of their own.
const WRAPPERS: &[&str] =
    &["command", "env", "exec", "nice", "nohup", "setsid", "stdbuf", "sudo", "timeout", "xargs"];
/// How many words after a wrapper the wrapped command may start.
const MAX_WRAPPER_WORDS: usize = 12;
const SHELLS: &[&str] = &["bash", "dash", "sh", "zsh"];
/// How many levels of `sh -c` and `eval` are searched for commands.
const MAX_SHELL_DEPTH: usize = 2;

/// `Read` rules also apply to the arguments of these programs.
const FILE_READERS: &[&str] = &["cat", "grep", "head", "less", "more", "sed", "tail"];

/// What the rules decide about a call. The variants are ordered from the mildest to the strictest.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleDecision {
    Allow,
    /// The user lists the commands that may run, and this command is not among them.
    Unlisted,
    Ask {
        rule: String,
    },
    Deny {
        rule: String,
    },
}

pub struct RuleChecker {
    permissions: Permissions,
    tree: PathBuf,
}

impl RuleChecker {
    pub fn new(permissions: Permissions, tree: &Path) -> RuleChecker {
        RuleChecker { permissions, tree: tree.to_owned() }
    }

    pub fn check(&self, call: &ClaudeCall) -> RuleDecision {
        let Permissions { deny, ask, allow_only, .. } = &self.permissions;
        if let Some(rule) = self.first_match(deny, call) {
            return RuleDecision::Deny { rule: rule.to_string() };
        }
        if let Some(rule) = self.first_match(ask, call) {
            return RuleDecision::Ask { rule: rule.to_string() };
        }
        if let Some(allowed) = allow_only
            && let Some(script) = call.command()
            && !is_allowed(allowed, script)
        {
            return RuleDecision::Unlisted;
        }
        RuleDecision::Allow
    }

    /// Whether the pattern matches the call, or any command within it.
    pub fn matches(&self, pattern: &Pattern, call: &ClaudeCall) -> bool {
        self.first_match(std::slice::from_ref(pattern), call).is_some()
    }

    fn first_match<'a>(&self, patterns: &'a [Pattern], call: &ClaudeCall) -> Option<&'a Pattern> {
        if patterns.is_empty() {
            return None;
        }
        let Some(script) = call.command() else {
            return patterns.iter().find(|pattern| self.matches_tool_call(pattern, call));
        };
        let commands = command_forms(script, 0);
        patterns.iter().find(|pattern| self.matches_script(pattern, script, &commands))
    }

    /// Matches a pattern against a `Bash` call, whose [`command_forms`] are `commands`.
    fn matches_script(&self, pattern: &Pattern, script: &str, commands: &[Vec<String>]) -> bool {
        let Some(subject) = &pattern.subject else {
            return applies_to_tool(&pattern.tool, "Bash");
        };
        match pattern.tool.as_str() {
            "Bash" => {
                matches_command(subject, script.trim())
                    || commands.iter().any(|words| matches_command(subject, &words.join(" ")))
            }
            "Read" => commands
                .iter()
                .flat_map(|words| files_read_by(words))
                .any(|file| self.matches_path(subject, &absolute(&self.tree, file))),
            _ => false,
        }
    }

    /// Matches a pattern against a call that runs no script.
    fn matches_tool_call(&self, pattern: &Pattern, call: &ClaudeCall) -> bool {
        if !applies_to_tool(&pattern.tool, &call.tool) {
            return false;
        }
        let Some(subject) = &pattern.subject else { return true };
        match call.path() {
            Some(path) => self.matches_path(subject, &path),
            None => {
                call.string_argument("skill").is_some_and(|name| matches_command(subject, name))
            }
        }
    }

    /// Matches a file pattern against a path, both as it is written and with its links resolved.
    fn matches_path(&self, pattern: &str, path: &Path) -> bool {
        let (root, line) = self.gitignore_line(pattern);
        let glob = match compile_gitignore_line(&line) {
            Ok(glob) => glob,
            Err(error) => {
                tracing::warn!(%error, "a rule's file pattern is not valid, and matches nothing");
                return false;
            }
        };
        let matches = |path: &Path, tree: &Path| {
            // Patterns are written for the user's checkout, so the worktree stands in for it.
            let in_checkout = match path.strip_prefix(tree) {
                Ok(relative) => self.permissions.checkout.join(relative),
                Err(_) => path.to_owned(),
            };
            let Ok(relative) = in_checkout.strip_prefix(root) else { return false };
            glob.matched_path_or_any_parents(relative, path.is_dir()).is_ignore()
        };
        matches(path, &self.tree) || matches(&resolve_links(path), &resolve_links(&self.tree))
    }

    /// Splits a file pattern into the folder that it starts from and a `.gitignore` line.
    /// `//` starts at the file system's root, `~/` at the user's home, and the rest at the checkout.
    fn gitignore_line(&self, pattern: &str) -> (&Path, String) {
        let Permissions { checkout, home, .. } = &self.permissions;
        if let Some(rest) = pattern.strip_prefix("//") {
            (Path::new("/"), format!("/{rest}"))
        } else if let Some(rest) = pattern.strip_prefix("~/")
            && let Some(home) = home
        {
            (home, format!("/{rest}"))
        } else if let Some(rest) = pattern.strip_prefix("./") {
            (checkout, format!("/{rest}"))
        } else {
            (checkout, pattern.to_owned())
        }
    }
}

fn compile_gitignore_line(line: &str) -> Result<Gitignore, ignore::Error> {
    GitignoreBuilder::new(".").add_line(None, line)?.build()
}

/// Whether a rule that names `rule_tool` applies to a call of `called_tool`.
fn applies_to_tool(rule_tool: &str, called_tool: &str) -> bool {
    let is_implied =
        matches!((rule_tool, called_tool), ("Read", "Grep" | "Glob" | "Edit") | ("Edit", "Write"));
    // A rule for `mcp__server` applies to every `mcp__server__tool`.
    let is_servers_tool =
        called_tool.strip_prefix(rule_tool).is_some_and(|rest| rest.starts_with("__"));
    is_implied || is_servers_tool || matches_wildcard(rule_tool, called_tool)
}

/// Whether the allow list has the whole script, or covers each command in it. Commands are taken
/// exactly as written, so that allowing `git *` does not allow `PATH=. git status`.
fn is_allowed(allowed: &[Pattern], script: &str) -> bool {
    let mut subjects = Vec::new();
    for pattern in allowed.iter().filter(|pattern| pattern.tool == "Bash") {
        match &pattern.subject {
            Some(subject) => subjects.push(subject.as_str()),
            // A bare `Bash` allows every command.
            None => return true,
        }
    }
    if subjects.contains(&script.trim()) {
        return true;
    }
    shell::commands(script).iter().all(|words| {
        let command = words.join(" ");
        subjects.iter().any(|subject| matches_command(subject, &command))
    })
}

/// The commands of a script, in every form that a deny or ask rule should match: as written, and
/// without assignments, wrappers and folders. One form of `A=1 sudo /bin/rm x` is `rm x`.
fn command_forms(script: &str, depth: usize) -> Vec<Vec<String>> {
    let mut forms = Vec::new();
    for words in shell::commands(script) {
        for start in possible_starts(&words) {
            let program = program_name(&words[start]);
            let arguments = &words[start + 1..];
            if depth < MAX_SHELL_DEPTH
                && let Some(inner) = inner_script(program, arguments)
            {
                forms.extend(command_forms(&inner, depth + 1));
            }
            forms.push(words[start..].to_vec());
            forms.push([&[program.to_owned()], arguments].concat());
        }
        forms.push(words);
    }
    forms
}

/// The positions at which the program that really runs may stand. A wrapper's options are not
/// parsed, so any of the next words after a wrapper may be the program.
fn possible_starts(words: &[String]) -> std::ops::Range<usize> {
    let first = words.iter().take_while(|word| word.contains('=')).count();
    let is_wrapper = words.get(first).is_some_and(|word| WRAPPERS.contains(&program_name(word)));
    let last = if is_wrapper { first + MAX_WRAPPER_WORDS } else { first };
    first..words.len().min(last + 1)
}

/// A program's name without its folder.
fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// The script that `eval` or `sh -c` is given.
fn inner_script(program: &str, arguments: &[String]) -> Option<String> {
    if program == "eval" {
        return Some(arguments.join(" "));
    }
    if !SHELLS.contains(&program) {
        return None;
    }
    let flag = arguments.iter().position(|word| word.starts_with('-') && word.ends_with('c'))?;
    arguments.get(flag + 1).cloned()
}

/// The arguments of a command that reads files. Any of them may be a file.
fn files_read_by(command: &[String]) -> &[String] {
    match command {
        [program, arguments @ ..] if FILE_READERS.contains(&program.as_str()) => arguments,
        _ => &[],
    }
}

/// Matches a command pattern, in which a final ` *` or `:*` stands for any further words, or none.
fn matches_command(pattern: &str, command: &str) -> bool {
    if matches_wildcard(pattern, command) {
        return true;
    }
    match pattern.strip_suffix(" *").or_else(|| pattern.strip_suffix(":*")) {
        Some(prefix) => matches_wildcard(&format!("{prefix} *"), &format!("{command} ")),
        None => false,
    }
}

/// Matches a pattern in which `*` stands for any text, and no other character is special.
fn matches_wildcard(pattern: &str, text: &str) -> bool {
    let parts: Vec<&str> = pattern.split('*').collect();
    let [first, middle @ .., last] = &parts[..] else { return pattern == text };
    let Some(rest) = text.strip_prefix(first) else { return false };
    let Some(mut rest) = rest.strip_suffix(last) else { return false };
    for part in middle {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    true
}

/// Resolves the links in a path, even if its last components don't exist yet.
fn resolve_links(path: &Path) -> PathBuf {
    for ancestor in path.ancestors() {
        if let Ok(resolved) = ancestor.canonicalize()
            && let Ok(rest) = path.strip_prefix(ancestor)
        {
            return resolved.components().chain(rest.components()).collect();
        }
    }
    path.to_owned()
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
        RuleChecker::new(permissions, tree).check(&ClaudeCall::new(tool, arguments, tree))
            != RuleDecision::Allow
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
        let rules = RuleChecker::new(permissions, Path::new("/slot"));
        for (command, decision) in [
            ("git push; git push -f", RuleDecision::Deny { rule: "Bash(git push -f *)".into() }),
            ("git push", RuleDecision::Ask { rule: "Bash(git push *)".into() }),
            ("git status 2>&1 | ls", RuleDecision::Allow),
            ("git status && make", RuleDecision::Unlisted),
            ("ls $(make)", RuleDecision::Unlisted),
            ("PATH=. git status", RuleDecision::Unlisted),
        ] {
            let call = ClaudeCall::new("bash", &json!({"command": command}), Path::new("/slot"));
            assert_eq!(rules.check(&call), decision, "{command}");
        }
    }
}
