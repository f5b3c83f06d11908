//! `pleach plan`: writes a plan for a person to read, and stops there.

use std::path::{Path, PathBuf};

use pleach_coordinator::lead::{Lead, Order, Request};
use pleach_coordinator::plan::checklist::Checklist;
use pleach_coordinator::plan::split;
use pleach_coordinator::plan::{FILE_NAME, Plan};
use pleach_coordinator::{Problem, Result, text};

use super::run;
use crate::args::PlanArgs;
use crate::screens::{self, Progress};
use crate::terminal;

/// Starts a plan that was made from a checklist. A fingerprint of the rest follows.
const STAMP: &str = "# Made from a checklist. Until it is edited, `pleach plan` may replace it. ";

pub fn run(mut args: PlanArgs) -> Result<u8> {
    let output = output_file(args.output.take())?;
    args.options.allow_red |= args.from_failures;
    let into = args.options.into.iter().map(|into| format!(" --into {into}"));
    let flags: String = into.chain(args.options.allow_red.then(|| " --allow-red".into())).collect();
    let is_from_checklist = args.from.is_some();
    let plan = match (&args.from, args.from_units.as_ref().zip(args.with.as_ref())) {
        (Some(checklist), _) => from_checklist(checklist, &output, args.options.into.as_deref())?,
        (None, Some((units, command))) => from_units(units, command)?,
        (None, None) => match from_planner(args)? {
            Ok(plan) => plan,
            Err(exit_code) => return Ok(exit_code),
        },
    };
    let toml = if is_from_checklist { stamped(&plan.to_toml()?) } else { plan.to_toml()? };
    if plan.tasks.is_empty() {
        // Yesterday's plan would do it all again.
        if is_from_checklist && is_replaceable(&output) {
            std::fs::remove_file(&output).map_err(Problem::at(&output))?;
        }
        terminal::progress("There is nothing to do.");
    } else if output == Path::new("-") {
        terminal::result(terminal::lines(toml.trim_end()));
    } else if let Err(error) = std::fs::write(&output, &toml) {
        terminal::result(terminal::lines(&toml));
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

fn stamped(toml: &str) -> String {
    format!("{STAMP}{:016x}\n{toml}", text::fingerprint(toml.as_bytes()))
}

/// Whether the file holds nothing that could not be made again for free.
fn is_replaceable(path: &Path) -> bool {
    let plan = path.is_file().then(|| text::read(path).ok()).flatten().unwrap_or_default();
    plan.split_once('\n').is_some_and(|(_, toml)| stamped(toml) == plan)
}

/// Checked before anything is spent.
fn output_file(given: Option<PathBuf>) -> Result<PathBuf> {
    let usual = Path::new(FILE_NAME);
    if given.is_none() && usual.exists() && !is_replaceable(usual) {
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

fn from_checklist(path: &Path, output: &Path, into: Option<&str>) -> Result<Plan> {
    if path.canonicalize().is_ok_and(|path| output.canonicalize().ok() == Some(path)) {
        let cause = format!("the plan would overwrite the checklist {}", path.display());
        return Err(Problem::new(cause, "Give -o another file."));
    }
    let list = Checklist::read(path, &crate::current_repo()?, into)?;
    let left_out = [
        (list.ticked, "ticked"),
        (list.landed, "already landed"),
        (list.open_under_ticked, "open, but under a ticked item"),
        (list.without_box, "with no box"),
    ];
    for (count, why) in left_out.into_iter().filter(|(count, _)| *count > 0) {
        terminal::progress(format_args!("Left out: {} {why}.", text::counted(count, "item")));
    }
    Ok(list.plan)
}

fn from_units(units: &Path, command: &str) -> Result<Plan> {
    let (repo, here) = (crate::current_repo()?, crate::current_dir()?);
    let found = |units: &[&str]| {
        terminal::progress(terminal::line(&format!("fails: {}", units.join(" with "))))
    };
    // At the top of the repository, where the tasks' checks will run too.
    split::plan(&text::read(units)?, command, repo.checkout().unwrap_or(&here), found)
}
