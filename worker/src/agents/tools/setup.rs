//! The `setup` tool: the project's set-up command, in a form that takes a changed manifest.

use pleach_prompts::agent::Note;

use super::bash::outcome;
use super::{Answer, Toolbox};
use crate::runner::Command;

const SECONDS: u64 = 30 * 60;

/// Each way to insist on the lock file, and what to say instead.
const STRICT: [(&str, &str); 6] = [
    ("npm ci", "npm install"),
    ("npm clean-install", "npm install"),
    (" --locked", ""),
    (" --frozen-lockfile", ""),
    (" --frozen", ""),
    (" --immutable", ""),
];

pub async fn run(tools: &Toolbox<'_>) -> Answer {
    let command = relaxed(tools.harness.setup.as_deref().unwrap_or_default());
    let mut answer = outcome(Command::sh(&command).network(), SECONDS, SECONDS, tools).await;
    answer.note(Note::Ran { command: &command });
    answer
}

fn relaxed(command: &str) -> String {
    STRICT.iter().fold(command.to_owned(), |command, (strict, lenient)| {
        let mut parts = command.split(strict);
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |before, after| {
            let word_goes_on = after.starts_with(|c: char| c.is_alphanumeric() || "-=".contains(c));
            before + if word_goes_on { strict } else { lenient } + after
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_insists_on_the_lock_file_goes() {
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
            assert_eq!(relaxed(strict), lenient);
        }
    }
}
