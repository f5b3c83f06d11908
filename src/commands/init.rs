//! `pleach init`: writes down the commands that a run would find by itself.

use std::fs::File;
use std::io::{ErrorKind, Write};

use pleach_coordinator::settings::FILE_NAME;
use pleach_coordinator::{Problem, Result, lead, text};

use crate::terminal;

pub fn run() -> Result<u8> {
    let repo = crate::current_repo()?;
    let checkout = repo.checkout().ok_or_else(|| {
        Problem::new("this repository has no checkout", "Change to one of its worktrees.")
    })?;
    let (path, found) = (checkout.join(FILE_NAME), lead::detected_rule(&repo)?);
    let settings = settings(found.test.as_deref(), found.setup.as_deref());
    let written = File::create_new(&path).and_then(|mut file| file.write_all(settings.as_bytes()));
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Problem::new(
            format!("{} exists already", path.display()),
            "Edit it, or move it away and run `pleach init` again.",
        ),
        _ => Problem::at(&path)(error),
    })?;
    let test = found.test.map_or(
        "No test command was found in the committed files, so fill one in.".into(),
        |test| format!("Its test command is `{test}`."),
    );
    terminal::result(terminal::line(&format!("Wrote {}. {test}", path.display())));
    terminal::result("Next: pleach doctor");
    Ok(0)
}

fn settings(test: Option<&str>, setup: Option<&str>) -> String {
    let entry = |key, found: Option<&str>, example| match found {
        Some(command) => format!("{key} = {}", text::toml_string(command)),
        None => format!("# {key} = \"{example}\""),
    };
    let (test, setup) = (entry("test", test, "make test"), entry("setup", setup, "make deps"));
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
