//! `pleach plan`: writes a plan for a person to read, and stops there.

use std::path::{Path, PathBuf};

use pleach_coordinator::lead::{Lead, Order, Request};
use pleach_coordinator::plan::{FILE_NAME, Plan};
use pleach_coordinator::{Problem, Result, split, text};

use crate::args::PlanArgs;
use crate::screens::{self, Progress};
use crate::{run, terminal};

pub fn run(mut args: PlanArgs) -> Result<u8> {
    let output = output_file(args.output.take())?;
    args.options.allow_red |= args.from_failures;
    let flags = if args.options.allow_red { " --allow-red" } else { "" };
    let plan = match args.from_units.as_ref().zip(args.with.as_ref()) {
        Some((units, command)) => from_units(units, command)?,
        None => match from_planner(args)? {
            Ok(plan) => plan,
            Err(exit_code) => return Ok(exit_code),
        },
    };
    if plan.tasks.is_empty() {
        terminal::progress("There is nothing to do.");
    } else if output == Path::new("-") {
        terminal::result(terminal::lines(plan.to_toml()?.trim_end()));
    } else if let Err(error) = std::fs::write(&output, plan.to_toml()?) {
        terminal::result(terminal::lines(&plan.to_toml()?));
        return Err(Problem::new(
            format!("{}: {error}", output.display()),
            "The plan is printed above instead.",
        ));
    } else {
        terminal::result(screens::plan(plan.tasks.iter().map(|task| &**task)));
        terminal::result(format_args!(
            "Read and edit it, then: pleach run --plan {}{flags}",
            output.display()
        ));
    }
    Ok(0)
}

/// Checked before anything is spent.
fn output_file(given: Option<PathBuf>) -> Result<PathBuf> {
    if given.is_none() && Path::new(FILE_NAME).exists() {
        return Err(Problem::new(
            format!("{FILE_NAME} exists already"),
            "Name a file with -o FILE, which is then overwritten.",
        ));
    }
    let output = given.unwrap_or_else(|| FILE_NAME.into());
    match output.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        Some(folder) => Err(Problem::new(
            format!("there is no folder {}", folder.display()),
            "Create it, or give -o another file.",
        )),
        None => Ok(output),
    }
}

/// The plan, or the exit code of a planner that made none.
fn from_planner(args: PlanArgs) -> Result<std::result::Result<Plan, u8>> {
    let order = Order::PlanOnly(run::read_goal(args.goal, args.from_failures)?);
    let lead = Lead::take_on(Request {
        confirm: None,
        ..run::request(crate::current_dir()?, order, &args.options)
    })?;
    let files = lead.files().clone();
    let state = lead.run(&mut Progress::default())?;
    if state.exit_code != Some(0) {
        terminal::complain(
            &screens::obstacle(&state, &files).unwrap_or_else(|| Problem::plain("interrupted")),
        );
        return Ok(Err(run::exit_code(&state)));
    }
    if state.board.tasks().len() == 0 {
        return Ok(Ok(Plan::default()));
    }
    Plan::parse(&text::read(&files.plan())?, FILE_NAME).map(Ok)
}

fn from_units(units: &Path, command: &str) -> Result<Plan> {
    let (repo, here) = (crate::current_repo()?, crate::current_dir()?);
    let found = |units: &[&str]| {
        terminal::progress(terminal::line(&format!("fails: {}", units.join(" with "))))
    };
    // At the top of the repository, where the tasks' checks will run too.
    split::plan(&text::read(units)?, command, repo.checkout().unwrap_or(&here), found)
}
