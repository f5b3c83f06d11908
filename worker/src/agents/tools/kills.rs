//! Spotting commands that end processes by name. This catches a habit: it confines nothing.

/// Words after which a command's program is still to come.
const LEADS: &str =
    "! bash command do elif else env exec if nohup sh sudo then time timeout until while xargs";

pub fn by_name(script: &str) -> bool {
    let programs =
        Vec::from_iter(script.split([';', '&', '|', '\n', '(', ')', '`']).filter_map(program));
    let runs = |names: &[&str]| programs.iter().any(|(name, _)| names.contains(name));
    // Without an argument it is more likely a word in a pattern, and would end nothing.
    programs.iter().any(|program| matches!(program, ("pkill" | "killall", true)))
        || (runs(&["kill"]) && runs(&["pgrep", "pidof"]))
}

/// A simple command's program, and whether it has arguments.
fn program(command: &str) -> Option<(&str, bool)> {
    let leads = |word: &&str| {
        LEADS.split(' ').any(|lead| lead == *word)
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c == '{' || c.is_ascii_digit())
    };
    let words = command.split_whitespace().map(|word| word.trim_start_matches(['"', '\'']));
    let mut words = words.skip_while(leads);
    Some((words.next()?.rsplit('/').next()?, words.next().is_some()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kill_by_name_is_spotted() {
        for script in [
            "pkill -f node",
            "make && sudo /usr/bin/killall -9 node",
            "if true; then A=1 timeout 5 pkill node; fi",
            "sh -c 'pkill node'",
            "kill -9 $(pgrep -f node)",
            "pidof node | xargs kill",
        ] {
            assert!(by_name(script), "{script}");
        }
        for script in
            ["kill 123", "kill $!", "pgrep node", "grep -E 'a|pkill|killall' f", "man pkill"]
        {
            assert!(!by_name(script), "{script}");
        }
    }
}
