//! The commands that start a lead: `run`, `resume` and `plan`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use pleach_coordinator::core::State;
use pleach_coordinator::home::RunFiles;
use pleach_coordinator::lead::{Lead, Order, Request};
use pleach_coordinator::plan::{self, Plan};
use pleach_coordinator::settings::WithoutSandbox;
use pleach_coordinator::{Problem, Result, text};

use crate::args::{Goal, Options, PlanArgs, RunArgs};
use crate::look::Sight;
use crate::screens::{self, Progress};
use crate::terminal;

pub fn run(args: RunArgs) -> Result<u8> {
    let order = match &args.plan {
        Some(path) => Order::Plan(Plan::parse(&text::read(path)?, &path.display().to_string())?),
        None => Order::Goal(read_goal(args.goal)?),
    };
    lead_and_sum_up(request(crate::current_dir()?, order, &args.options))
}

pub fn resume(options: Options) -> Result<u8> {
    lead_and_sum_up(request(crate::current_dir()?, Order::Resume, &options))
}

pub fn plan(args: PlanArgs) -> Result<u8> {
    let output = args.output.clone().unwrap_or_else(|| plan::FILE_NAME.into());
    if args.output.is_none() && output.exists() {
        let cause = format!("{} exists already", output.display());
        return Err(Problem::new(cause, "Name a file with -o FILE, which is then overwritten."));
    }
    if let Some(folder) =
        output.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir())
    {
        return Err(Problem::new(
            format!("there is no folder {}", folder.display()),
            "Create it, or give -o another file.",
        ));
    }
    let request =
        request(crate::current_dir()?, Order::PlanOnly(read_goal(args.goal)?), &args.options);
    let lead = Lead::take_on(Request { confirm: None, ..request })?;
    let files = lead.files().clone();
    let state = lead.run(&mut Progress::default())?;
    if state.exit_code != Some(0) {
        terminal::complain(
            &screens::obstacle(&state, &files).unwrap_or_else(|| Problem::plain("interrupted")),
        );
        return Ok(exit_code(&state));
    }
    let written = text::read(&files.plan())?;
    if output == Path::new("-") {
        terminal::result(terminal::lines(written.trim_end()));
        return Ok(0);
    }
    std::fs::write(&output, written).map_err(|error| {
        Problem::new(
            format!("{}: {error}", output.display()),
            format!("The plan is kept in {}.", files.plan().display()),
        )
    })?;
    terminal::result(screens::plan(state.board.tasks().map(|task| &*task.spec)));
    terminal::result(format_args!(
        "Read and edit it, then: pleach run --plan {}",
        output.display()
    ));
    Ok(0)
}

pub fn request(dir: PathBuf, order: Order, options: &Options) -> Request {
    let can_ask = !options.yes && has_terminal();
    let (flags, into) = (options.layer(), options.into.clone());
    let without_sandbox = if has_terminal() {
        WithoutSandbox::Ask(|question| ask(question, false))
    } else {
        WithoutSandbox::Refuse
    };
    Request {
        without_sandbox,
        dir,
        flags,
        into,
        order,
        confirm: can_ask.then_some(confirm),
        ignores_user_file: false,
    }
}

pub fn lead_and_sum_up(request: Request) -> Result<u8> {
    let dir = request.dir.clone();
    let lead = Lead::take_on(request)?;
    let files = lead.files().clone();
    match lead.run(&mut Progress::default()) {
        Ok(state) => sum_up(&dir, state, files),
        Err(problem) => {
            terminal::complain(&problem);
            Ok(1)
        }
    }
}

fn sum_up(dir: &Path, state: State, files: RunFiles) -> Result<u8> {
    let exit_code = exit_code(&state);
    match screens::obstacle(&state, &files).filter(|_| exit_code == crate::COULD_NOT_START) {
        Some(problem) => terminal::complain(&problem),
        None => terminal::result(screens::summary(&Sight::of(
            pleach_git::Repo::discover(dir)?,
            files,
            state,
            false,
        )?)),
    }
    Ok(exit_code)
}

fn exit_code(state: &State) -> u8 {
    state.exit_code.unwrap_or(1)
}

fn read_goal(goal: Goal) -> Result<String> {
    let goal =
        goal.goal_file.as_deref().map(text::read).transpose()?.or(goal.goal).unwrap_or_default();
    if goal.trim().is_empty() {
        return Err(Problem::new(
            "there is no goal",
            "Say what to build, as in `pleach run \"Add CSV export\"`.",
        ));
    }
    Ok(goal.trim().to_owned())
}

fn confirm(plan: &Plan) -> bool {
    terminal::progress(format_args!("\n{}", screens::plan(plan.tasks.iter().map(|task| &**task))));
    for (name, command) in [("test", &plan.test), ("setup", &plan.setup)] {
        command.iter().for_each(|command| {
            terminal::progress(format_args!("Its {name} command: {}", terminal::line(command)))
        });
    }
    ask("Start the workers?", true)
}

fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

fn ask(question: &str, default: bool) -> bool {
    _ = write!(
        std::io::stderr(),
        "{} [{}] ",
        terminal::line(question),
        if default { "Y/n" } else { "y/N" }
    );
    let mut answer = String::new();
    let answered = std::io::stdin().read_line(&mut answer).is_ok_and(|bytes| bytes > 0);
    let answer = answer.trim().to_lowercase();
    answered && (matches!(answer.as_str(), "y" | "yes") || (default && answer.is_empty()))
}
