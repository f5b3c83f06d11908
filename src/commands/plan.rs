//! `pleach plan`: writes a plan for a person to read, and runs none of it.

use std::fs;
use std::path::{Path, PathBuf};

use pleach_coordinator::lead::{Lead, RunMode, RunRequest};
use pleach_coordinator::plan::checklist::Checklist;
use pleach_coordinator::plan::split;
use pleach_coordinator::plan::{FILE_NAME, Plan};
use pleach_coordinator::{Problem, Result, text};
use pleach_text::shell;

use super::run;
use crate::args::{Options, PlanArgs};
use crate::screens::{self, Progress};
use crate::{exit_code, terminal};

/// The first line of a plan that was made from a checklist. A fingerprint of the plan ends the
/// line.
const CHECKLIST_HEADER: &str =
    "# Made from a checklist. Until it is edited, `pleach plan` may replace it. ";

enum PlannerOutcome {
    Planned(Plan),
    Failed { problem: Problem, exit_code: u8 },
}

pub fn run(mut args: PlanArgs) -> Result<u8> {
    let output = choose_output(args.output.take())?;
    if args.from_failures {
        args.options.allow_red = true;
    }
    let plan = if let Some(checklist) = &args.from {
        from_checklist(checklist, &output, args.options.into.as_deref())?
    } else if let (Some(units), Some(command)) = (&args.from_units, &args.with) {
        from_units(units, command)?
    } else {
        match from_planner(&args)? {
            PlannerOutcome::Planned(plan) => plan,
            PlannerOutcome::Failed { problem, exit_code } => {
                terminal::print_error(&problem);
                return Ok(exit_code);
            }
        }
    };

    let is_from_checklist = args.from.is_some();
    if plan.tasks.is_empty() {
        // Remove the checklist's earlier plan, because running it would repeat finished work.
        if is_from_checklist && is_unedited_checklist_plan(&output) {
            fs::remove_file(&output).map_err(Problem::at(&output))?;
        }
        terminal::print_progress("There is nothing to do.");
        return Ok(exit_code::SUCCESS);
    }

    let mut toml = plan.to_toml()?;
    if is_from_checklist {
        toml = with_checklist_header(&toml);
    }
    if output == Path::new("-") {
        terminal::print(terminal::sanitize(toml.trim_end()));
    } else {
        write_or_print(&output, &toml)?;
        terminal::print(screens::plan(&plan));
        let command = run_command(&output, &args.options);
        terminal::print(format_args!("Read and edit it, then: {command}"));
    }
    Ok(exit_code::SUCCESS)
}

/// Prints the plan if it can't be written, so that what the planner cost is not lost.
fn write_or_print(output: &Path, toml: &str) -> Result<()> {
    if let Err(error) = fs::write(output, toml) {
        terminal::print(terminal::sanitize(toml));
        return Err(Problem::new(
            format!("{}: {error}", output.display()),
            "The plan is printed above instead.",
        ));
    }
    Ok(())
}

/// The command line that runs the plan under the flags with which it was made.
fn run_command(plan_file: &Path, options: &Options) -> String {
    let mut command =
        format!("pleach run --plan {}", shell::quote(&plan_file.display().to_string()));
    if let Some(into) = &options.into {
        command += &format!(" --into {}", shell::quote(into));
    }
    if options.allow_red {
        command += " --allow-red";
    }
    command
}

fn with_checklist_header(toml: &str) -> String {
    format!("{CHECKLIST_HEADER}{:016x}\n{toml}", text::fingerprint(toml.as_bytes()))
}

/// A checklist's plan that nobody has edited may be replaced, since it can be made again for free.
fn is_unedited_checklist_plan(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let content = match text::read(path) {
        Ok(content) => content,
        Err(error) => {
            tracing::debug!(path = %path.display(), %error, "could not read the earlier plan");
            return false;
        }
    };
    let Some((_header, toml)) = content.split_once('\n') else { return false };
    with_checklist_header(toml) == content
}

/// Chooses the plan's file, and checks it before anything is spent.
fn choose_output(given: Option<PathBuf>) -> Result<PathBuf> {
    let Some(output) = given else {
        let default = PathBuf::from(FILE_NAME);
        if default.exists() && !is_unedited_checklist_plan(&default) {
            return Err(Problem::new(
                format!("{FILE_NAME} exists already"),
                "Name a file with -o FILE, which is then overwritten.",
            ));
        }
        return Ok(default);
    };
    if let Some(folder) = output.parent()
        && !folder.as_os_str().is_empty()
        && !folder.is_dir()
    {
        return Err(Problem::new(
            format!("there is no folder {}", folder.display()),
            "Create it, or give -o another file.",
        ));
    }
    Ok(output)
}

fn from_planner(args: &PlanArgs) -> Result<PlannerOutcome> {
    let order = RunMode::PlanOnly(run::read_goal(&args.goal, args.from_failures)?);
    let lead = Lead::prepare(RunRequest {
        confirm: None,
        ..run::build_request(crate::current_dir()?, order, &args.options)
    })?;
    let files = lead.files().clone();
    let state = lead.run(&mut Progress::default())?;
    let exit_code = exit_code::of_run(&state);
    if exit_code != exit_code::SUCCESS {
        let problem =
            screens::obstacle(&state, &files).unwrap_or_else(|| Problem::plain("interrupted"));
        return Ok(PlannerOutcome::Failed { problem, exit_code });
    }
    if state.board.tasks().len() == 0 {
        return Ok(PlannerOutcome::Planned(Plan::default()));
    }
    let plan = Plan::parse(&text::read(&files.plan())?, FILE_NAME)?;
    Ok(PlannerOutcome::Planned(plan))
}

fn from_checklist(path: &Path, output: &Path, into: Option<&str>) -> Result<Plan> {
    if is_same_file(path, output) {
        let cause = format!("the plan would overwrite the checklist {}", path.display());
        return Err(Problem::new(cause, "Give -o another file."));
    }
    let checklist = Checklist::read(path, &crate::current_repo()?, into)?;
    let left_out = [
        (checklist.ticked, "ticked"),
        (checklist.landed, "already landed"),
        (checklist.open_under_ticked, "open, but under a ticked item"),
        (checklist.without_box, "with no box"),
    ];
    for (count, why) in left_out {
        if count > 0 {
            let items = text::counted(count, "item");
            terminal::print_progress(format_args!("Left out: {items} {why}."));
        }
    }
    for what in &checklist.left_out {
        terminal::print_progress(terminal::one_line(&format!("Left out: {what}.")));
    }
    let tasks = &checklist.plan.tasks;
    if tasks.len() > 1 && tasks.iter().all(|task| task.after.is_empty()) {
        terminal::print_progress("The tasks have no order. Where one needs another, add `after`.");
    }
    Ok(checklist.plan)
}

/// Whether both paths exist and lead to one file.
fn is_same_file(first: &Path, second: &Path) -> bool {
    match (first.canonicalize(), second.canonicalize()) {
        (Ok(first), Ok(second)) => first == second,
        _ => false,
    }
}

fn from_units(units_file: &Path, command: &str) -> Result<Plan> {
    let repo = crate::current_repo()?;
    let current_dir = crate::current_dir()?;
    // Run the command at the top of the checkout, because the tasks' checks will run there too.
    let dir = repo.checkout().unwrap_or(&current_dir);
    split::plan(&text::read(units_file)?, command, dir, print_failing_units)
}

fn print_failing_units(units: &[&str]) {
    terminal::print_progress(terminal::one_line(&format!("fails: {}", units.join(" with "))));
}
