//! The list of commands in `pleach --help`, grouped by purpose.

use clap::CommandFactory;

use super::Cli;
use crate::terminal::wrap;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Get started", &["demo", "init", "doctor"]),
    ("Run agents", &["run", "plan", "resume", "stop", "wait"]),
    ("See what happened", &["status", "why", "logs", "diff", "report", "runs", "events"]),
    ("Steer a run", &["approve", "reject", "tell", "retry", "drop", "add", "set"]),
    ("Land your own changes", &["submit", "sync", "undo"]),
    ("Housekeeping", &["locks", "lock", "clean", "completions"]),
];

/// The columns before a command's description.
const INDENT: usize = 15;
const WIDTH: usize = 100;

/// The parser, with our own list in its help, since clap can't group commands.
pub fn command() -> clap::Command {
    let command = Cli::command();
    let header = command.get_styles().get_header();
    let literal = command.get_styles().get_literal();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        template += &format!("\n{header}{title}:{header:#}\n");
        for name in names {
            let about = command.find_subcommand(name).and_then(clap::Command::get_about);
            let about = about.map(ToString::to_string).unwrap_or_default();
            let lines = wrap(&about, WIDTH - INDENT).join(&format!("\n{:INDENT$}", ""));
            template += &format!("  {literal}{name:0$}{literal:#}{lines}\n", INDENT - 2);
        }
    }
    template += &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_visible_command_is_in_one_group() {
        let command = Cli::command();
        let visible = command.get_subcommands().filter(|it| !it.is_hide_set());
        let mut visible: Vec<&str> = visible.map(clap::Command::get_name).collect();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        visible.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, visible);
    }
}
