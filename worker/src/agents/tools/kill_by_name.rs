//! Detects scripts that kill processes by name. This catches a habit of models, and is no sandbox.

use pleach_text::shell;

/// Programs that run the command in their arguments.
const WRAPPERS: &[&str] = &["command", "env", "exec", "nohup", "sudo", "time", "timeout", "xargs"];
/// Programs that run a script that they get as one argument.
const SHELLS: &[&str] = &["bash", "dash", "eval", "sh", "trap", "zsh"];

/// A program that a script runs.
struct Invocation {
    program: String,
    has_arguments: bool,
}

/// Whether the script kills by name: with `pkill`, `killall`, or `kill` and a search for the id.
pub fn is_in(script: &str) -> bool {
    let mut runs_kill = false;
    let mut looks_up_ids = false;
    for invocation in invocations(script) {
        match invocation.program.as_str() {
            "pkill" | "killall" if invocation.has_arguments => return true,
            "kill" => runs_kill = true,
            "pgrep" | "pidof" => looks_up_ids = true,
            _ => {}
        }
    }
    runs_kill && looks_up_ids
}

fn invocations(script: &str) -> Vec<Invocation> {
    shell::commands(script).iter().flat_map(|words| invocations_in_command(words)).collect()
}

/// Looks past any wrappers for the program that a simple command runs, or into a shell's script.
fn invocations_in_command(words: &[String]) -> Vec<Invocation> {
    let mut follows_shell = false;
    for (index, word) in words.iter().enumerate() {
        if follows_shell && word.contains(char::is_whitespace) {
            return invocations(word);
        }
        let program = word.rsplit('/').next().unwrap_or(word);
        if SHELLS.contains(&program) {
            follows_shell = true;
        } else if !WRAPPERS.contains(&program) && !is_option_or_assignment(word) {
            let has_arguments = index + 1 < words.len();
            return vec![Invocation { program: program.to_owned(), has_arguments }];
        }
    }
    Vec::new()
}

/// A number counts as an option, as in `timeout 5`.
fn is_option_or_assignment(word: &str) -> bool {
    word.contains('=') || word.starts_with(|c: char| c == '-' || c == '{' || c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kill_by_name_is_detected() {
        for script in [
            "pkill -f node",
            "make && sudo /usr/bin/killall -9 node",
            "if true; then A=1 timeout 5 pkill node; fi",
            "sh -c 'pkill node'",
            "/bin/bash -c 'make; A=1 pkill node'",
            "trap 'rm log; pkill node' EXIT",
            "kill -9 $(pgrep -f node)",
            "pidof node | xargs kill",
        ] {
            assert!(is_in(script), "{script}");
        }
        for script in [
            "kill 123",
            "kill $!",
            "pgrep node",
            "grep -E 'a|pkill|killall' f",
            "man pkill",
            "echo 'make; pkill node'",
        ] {
            assert!(!is_in(script), "{script}");
        }
    }
}
