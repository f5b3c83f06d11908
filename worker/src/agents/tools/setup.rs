//! The `setup` tool: runs the project's set-up command, changed so that it may update the lock file.

use pleach_prompts::agent::Note;

use super::bash::run_command;
use super::{ToolOutput, Toolbox};
use crate::runner::Command;

const TIMEOUT_SECONDS: u64 = 30 * 60;

/// The commands and flags that refuse to update a lock file, each with its replacement.
const REPLACEMENTS: [(&str, &str); 6] = [
    ("npm ci", "npm install"),
    ("npm clean-install", "npm install"),
    (" --locked", ""),
    (" --frozen-lockfile", ""),
    (" --frozen", ""),
    (" --immutable", ""),
];

pub async fn run(tools: &Toolbox<'_>) -> ToolOutput {
    let script = allow_lock_file_updates(tools.harness.setup.as_deref().unwrap_or_default());
    let command = Command::sh(&script).with_network();
    let mut output = run_command(command, TIMEOUT_SECONDS, TIMEOUT_SECONDS, tools).await;
    output.add_line(Note::Ran { command: &script });
    output
}

fn allow_lock_file_updates(script: &str) -> String {
    let mut script = script.to_owned();
    for (strict, lenient) in REPLACEMENTS {
        script = replace_at_word_end(&script, strict, lenient);
    }
    script
}

/// Replaces `from`, except where it is only the start of a longer word or flag.
fn replace_at_word_end(text: &str, from: &str, to: &str) -> String {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(from) {
        let word_continues = after.starts_with(|c: char| c.is_alphanumeric() || "-=".contains(c));
        result += before;
        result += if word_continues { from } else { to };
        rest = after;
    }
    result + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_freezes_the_lock_file_is_replaced() {
        for (strict, lenient) in [
            (
                "npm ci --silent && cargo fetch --locked; ./x",
                "npm install --silent && cargo fetch; ./x",
            ),
            ("pnpm install --frozen-lockfile", "pnpm install"),
            ("uv sync --frozen --locked --dev", "uv sync --dev"),
            ("yarn --immutable --immutable-cache", "yarn --immutable-cache"),
            ("npm cit", "npm cit"),
        ] {
            assert_eq!(allow_lock_file_updates(strict), lenient);
        }
    }
}
