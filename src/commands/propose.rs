//! `pleach init --ask`: has an agent propose the set-up and test commands, and tries them.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::Path;

use pleach_coordinator::lead::{self, Finding, Lead, RunMode, RunRequest};
use pleach_coordinator::plan::Plan;
use pleach_coordinator::{Problem, Result, text};
use toml_edit::{DocumentMut, table, value};

use super::run::{ask_yes_or_no, build_request};
use crate::args::Options;
use crate::screens::{self, Progress};
use crate::{exit_code, terminal};

const MAX_PROPOSALS: usize = 3;

/// `path` is the project's settings file, and `template` its text if it does not exist yet.
pub fn run(path: &Path, template: &str, options: &Options) -> Result<u8> {
    if !options.yes && !io::stdin().is_terminal() {
        return Err(Problem::new(
            "there is no terminal on which to confirm the agent's commands",
            "Add --yes to accept them once they pass their trial.",
        ));
    }
    let settings = if path.exists() { text::read(path)? } else { template.to_owned() };
    let Some(mut failure) = trial(RunMode::Goal(None), options)? else {
        terminal::print("The commands that are set or found pass already, so no agent was asked.");
        return Ok(exit_code::SUCCESS);
    };
    for _ in 0..MAX_PROPOSALS {
        let plan = ask_agent(&failure, options)?;
        let commands = describe(&plan);
        terminal::print(terminal::sanitize(&format!("Trying in a fresh worktree:\n{commands}")));
        let Some(new_failure) = trial(RunMode::Plan(plan.clone()), options)? else {
            let question = format!("They pass. Write them to {}?", path.display());
            if !options.yes && !ask_yes_or_no(&question, true) {
                return Ok(exit_code::FAILURE);
            }
            fs::write(path, with_commands(&settings, &plan)?).map_err(Problem::at(path))?;
            terminal::print(terminal::one_line(&format!("Wrote them to {}.", path.display())));
            return Ok(exit_code::SUCCESS);
        };
        failure = format!("{failure}\n\n{new_failure}").trim().to_owned();
    }
    Err(Problem::new(
        format!("none of {MAX_PROPOSALS} proposals passed its trial:\n{failure}"),
        "Install what is missing, or set the commands yourself. `pleach doctor` tries them.",
    ))
}

/// Runs the doctor's checks. Returns `None` if the trial passed, and otherwise what went wrong.
/// That text is empty if there is no command to try.
fn trial(order: RunMode, options: &Options) -> Result<Option<String>> {
    let request = build_request(crate::current_dir()?, order, options);
    let mut lines = Vec::new();
    let mut has_test = false;
    let mut is_broken = false;
    lead::doctor(&request, &mut |check, finding| match (check, finding) {
        ("setup" | "test", Finding::Fine(command)) => {
            has_test |= check == "test";
            lines.push(format!("{check}: {command}"));
        }
        ("settings" | "sandbox" | "setup" | "trial", Finding::Broken(problem)) => {
            is_broken = true;
            lines.push(problem.cause);
        }
        ("trial", Finding::Fine(result) | Finding::Doubtful(Problem { cause: result, .. }))
            if has_test =>
        {
            terminal::print(terminal::one_line(&format!("Trial: {result}.")));
        }
        _ => {}
    })?;
    if !has_test {
        return Ok(Some(String::new()));
    }
    Ok(is_broken.then(|| lines.join("\n")))
}

fn ask_agent(failure: &str, options: &Options) -> Result<Plan> {
    let failure = if failure.is_empty() { None } else { Some(failure.to_owned()) };
    let order = RunMode::ProposeCommands { failure };
    let request = build_request(crate::current_dir()?, order, options);
    let lead = Lead::prepare(RunRequest { confirm: None, ..request })?;
    let files = lead.files().clone();
    let state = lead.run(&mut Progress::default())?;
    if exit_code::of_run(&state) != exit_code::SUCCESS {
        let cause = screens::obstacle(&state, &files).map_or("interrupted".into(), |it| it.cause);
        return Err(Problem::new(cause, "Try another --model, or set the commands yourself."));
    }
    let rule = state.terms.rule;
    Ok(Plan { test: rule.test, setup: rule.setup, ..Plan::default() })
}

fn describe(plan: &Plan) -> String {
    let setup = plan.setup.as_deref().unwrap_or("(none)");
    format!("  setup  {setup}\n  test   {}", plan.test.as_deref().unwrap_or_default())
}

/// Changes the two settings, and keeps the rest of the file as it is.
fn with_commands(settings: &str, plan: &Plan) -> Result<String> {
    let mut document: DocumentMut = settings.parse().map_err(Problem::plain)?;
    // An empty set-up command keeps pleach from detecting one.
    for (section, key, command) in
        [("gate", "test", &plan.test), ("worktree", "setup", &plan.setup)]
    {
        document.entry(section).or_insert(table())[key] =
            value(command.as_deref().unwrap_or_default());
    }
    Ok(document.to_string())
}
