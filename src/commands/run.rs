//! The commands that start a lead: `run` and `resume`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use pleach_coordinator::core::{Event, Planning, State};
use pleach_coordinator::home::RunFiles;
use pleach_coordinator::lead::{Lead, Observer, Order, Request};
use pleach_coordinator::plan::Plan;
use pleach_coordinator::settings::{Crew, WithoutSandbox};
use pleach_coordinator::{Problem, Result, text};
use pleach_git::Repo;
use pleach_worker::protocol::Policy;

use super::detach;
use crate::args::{Goal, Options, RunArgs};
use crate::screens::{self, Progress};
use crate::sight::Sight;
use crate::{terminal, watch};

pub fn run(args: RunArgs) -> Result<u8> {
    let order = match &args.plan {
        Some(path) => Order::Plan(Plan::parse(&text::read(path)?, &path.display().to_string())?),
        None => Order::Goal(read_goal(args.goal, args.options.until_green)?),
    };
    lead_and_sum_up(request(crate::current_dir()?, order, &args.options), &args.options)
}

pub fn resume(options: Options) -> Result<u8> {
    lead_and_sum_up(request(crate::current_dir()?, Order::Resume, &options), &options)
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

pub fn lead_and_sum_up(request: Request, options: &Options) -> Result<u8> {
    let (dir, asks) = (request.dir.clone(), request.confirm.is_some());
    let lead = Lead::take_on(request)?;
    if options.detach {
        return detach::hand_over(lead);
    }
    if options.detached {
        detach::take_over();
    }
    let files = lead.files().clone();
    let repo = Repo::discover(&dir)?;
    let progress = Progress::default();
    let outcome = lead.run(&mut Show { progress, repo: &repo, files: &files, asks, view: None });
    match outcome {
        Ok(state) => sum_up(repo, state, files),
        Err(problem) => {
            terminal::complain(&problem);
            Ok(1)
        }
    }
}

/// Plain lines, with the live view over them where there is a terminal for it.
struct Show<'a> {
    progress: Progress,
    repo: &'a Repo,
    files: &'a RunFiles,
    /// Each plan will be put to the person, which needs the terminal.
    asks: bool,
    view: Option<watch::Beside>,
}

impl Observer for Show<'_> {
    fn starting(&mut self, state: &State, crew: &Crew, policy: &Policy, notes: &[String]) {
        self.progress.starting(state, crew, policy, notes);
    }

    fn committed(&mut self) {
        self.progress.committed();
    }

    fn event(&mut self, event: &Event, state: &State) {
        self.progress.event(event, state);
        if self.asks && matches!(state.planning, Planning::UnderWay { .. }) {
            // A view that the person has left is kept, so that it is not opened again.
            self.view.take_if(|view| !view.was_left());
        } else if self.view.is_none() && state.has_begun && watch::is_possible() {
            self.view = Some(watch::Beside::open(self.repo, self.files.clone()));
        }
    }
}

fn sum_up(repo: Repo, state: State, files: RunFiles) -> Result<u8> {
    let exit_code = exit_code(&state);
    match screens::obstacle(&state, &files).filter(|_| exit_code == crate::COULD_NOT_START) {
        Some(problem) => terminal::complain(&problem),
        None => terminal::result(screens::summary(&Sight::of(repo, files, state, false)?)),
    }
    Ok(exit_code)
}

pub fn exit_code(state: &State) -> u8 {
    state.exit_code.unwrap_or(130)
}

pub fn read_goal(goal: Goal, is_optional: bool) -> Result<Option<String>> {
    let goal = goal.goal_file.as_deref().map(text::read).transpose()?.or(goal.goal);
    match goal.map(|goal| goal.trim().to_owned()).filter(|goal| !goal.is_empty()) {
        None if !is_optional => Err(Problem::new(
            "there is no goal",
            "Say what to build, as in `pleach run \"Add CSV export\"`.",
        )),
        goal => Ok(goal),
    }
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
