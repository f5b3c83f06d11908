//! `pleach init`: writes a settings file with the commands that a run would detect by itself.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use pleach_coordinator::settings::FILE_NAME;
use pleach_coordinator::{Problem, Result, lead, text};

use super::propose;
use crate::args::Options;
use crate::{exit_code, terminal};

pub fn run(asks_agent: bool, options: &Options) -> Result<u8> {
    let repo = crate::current_repo()?;
    let Some(checkout) = repo.checkout() else {
        return Err(Problem::new(
            "this repository has no checkout",
            "Change to one of its worktrees.",
        ));
    };
    let path = checkout.join(FILE_NAME);
    let detected = lead::detected_rule(&repo)?;
    let content = settings_file(detected.test.as_deref(), detected.setup.as_deref());
    if asks_agent {
        return propose::run(&path, &content, options);
    }
    write_new_file(&path, &content)?;

    let test_note = match detected.test {
        Some(test) => format!("Its test command is `{test}`."),
        None => "No test command was found in the committed files, so fill one in. \
                 `pleach init --ask` has an agent propose one."
            .into(),
    };
    terminal::print(terminal::one_line(&format!("Wrote {}. {test_note}", path.display())));
    terminal::print("Next: pleach doctor");
    Ok(exit_code::SUCCESS)
}

fn write_new_file(path: &Path, content: &str) -> Result<()> {
    match File::create_new(path) {
        Ok(mut file) => file.write_all(content.as_bytes()).map_err(Problem::at(path)),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Problem::new(
            format!("{} exists already", path.display()),
            "Edit it, or move it away and run `pleach init` again.",
        )),
        Err(error) => Err(Problem::at(path)(error)),
    }
}

/// The setting for a command that was detected, or else an example in a comment.
fn command_setting(key: &str, detected: Option<&str>, example: &str) -> String {
    match detected {
        Some(command) => format!("{key} = {}", text::toml_string(command)),
        None => format!("# {key} = \"{example}\""),
    }
}

fn settings_file(test: Option<&str>, setup: Option<&str>) -> String {
    let test = command_setting("test", test, "make test");
    let setup = command_setting("setup", setup, "make deps");
    format!(
        r#"# Settings for pleach. Each is optional, and a flag overrides it.

# How many agents work at once.
# workers = 4

[gate]
# Nothing lands unless this passes.
{test}

[worktree]
# Makes a fresh worktree ready to build. List ignored files that it needs in .worktreeinclude.
{setup}

[caps]
# Tokens for each task, and dollars for a whole run.
# worker_tokens = "25M"
# run_usd = 20
"#
    )
}
