//! The commands that start a lead: `run` and `resume`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use pleach_coordinator::core::{Event, Planning, RunState};
use pleach_coordinator::home::RunFiles;
use pleach_coordinator::lead::{Confirm, Lead, Observer, RunMode, RunRequest};
use pleach_coordinator::plan::Plan;
use pleach_coordinator::settings::{Crew, WithoutSandbox};
use pleach_coordinator::{Problem, Result, text};
use pleach_git::Repo;
use pleach_worker::protocol::Policy;

use super::detach;
use crate::args::{GoalArgs, Options, RunArgs};
use crate::run_status::RunStatus;
use crate::screens::{self, Progress};
use crate::watch::{self, ViewThread};
use crate::{exit_code, terminal};

pub fn run(args: RunArgs) -> Result<u8> {
    let order = match &args.plan {
        Some(path) => RunMode::Plan(Plan::parse(&text::read(path)?, &path.display().to_string())?),
        None => {
            let Options { until_green, keep_open, issues, .. } = &args.options;
            match read_goal(&args.goal, *until_green || *keep_open || issues.is_some())? {
                // Its tasks will come from issues, or from `pleach add`.
                None if !until_green => RunMode::Plan(Plan::default()),
                goal => RunMode::Goal(goal),
            }
        }
    };
    let request = build_request(crate::current_dir()?, order, &args.options);
    run_lead(request, &args.options)
}

pub fn resume(run: Option<u64>, options: Options, reload_settings: bool) -> Result<u8> {
    let mode = if reload_settings { RunMode::ResumeReloading } else { RunMode::Resume };
    let request = RunRequest { run, ..build_request(crate::current_dir()?, mode, &options) };
    run_lead(request, &options)
}

pub fn build_request(dir: PathBuf, order: RunMode, options: &Options) -> RunRequest {
    let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
    let confirm: Option<Confirm> = if can_ask && !options.yes { Some(confirm_plan) } else { None };
    let without_sandbox = if can_ask {
        WithoutSandbox::Ask(|question| ask_yes_or_no(question, false))
    } else {
        WithoutSandbox::Refuse
    };
    RunRequest {
        dir,
        flags: options.layer(),
        into: options.into.clone(),
        order,
        confirm,
        ignores_user_file: false,
        without_sandbox,
        checks_providers: options.detach,
        run: None,
        describe: Some(crate::report::pull_request_body),
    }
}

/// Leads the run to its end, prints its summary, and returns its exit code.
pub fn run_lead(request: RunRequest, options: &Options) -> Result<u8> {
    let repo = Repo::discover(&request.dir)?;
    let parent = if options.detached { Some(detach::Parent::leave()?) } else { None };
    lead_to_end(Lead::prepare(request)?, repo, options, parent)
}

pub(super) fn lead_to_end(
    lead: Lead,
    repo: Repo,
    options: &Options,
    parent: Option<detach::Parent>,
) -> Result<u8> {
    if options.detach {
        return detach::hand_over(lead);
    }
    let files = lead.files().clone();
    let confirms_plans = lead.confirms_plans();
    let mut observer = TerminalObserver {
        progress: Progress::default(),
        repo: &repo,
        files: &files,
        confirms_plans,
        view: None,
        parent,
        has_started: false,
    };
    let outcome = lead.run(&mut observer);
    // Close the live view, so that the summary is printed on the ordinary screen.
    drop(observer);
    match outcome {
        Ok(state) => print_summary(repo, state, files),
        Err(problem) => {
            terminal::print_error(&problem);
            Ok(exit_code::FAILURE)
        }
    }
}

/// Prints progress lines, and opens the live view over them if there is a terminal for it.
struct TerminalObserver<'a> {
    progress: Progress,
    repo: &'a Repo,
    files: &'a RunFiles,
    /// Whether the user is asked to confirm each plan.
    confirms_plans: bool,
    /// A view that the user has left stays here, so that it is not opened again.
    view: Option<ViewThread>,
    /// Under `--detach`, the process that waits for the run to start.
    parent: Option<detach::Parent>,
    has_started: bool,
}

impl Observer for TerminalObserver<'_> {
    fn starting(&mut self, state: &RunState, crew: &Crew, policy: &Policy, notes: &[String]) {
        self.progress.starting(state, crew, policy, notes);
        self.has_started = has_started(state);
    }

    fn committed(&mut self) {
        self.progress.committed();
        if self.has_started
            && let Some(parent) = self.parent.take()
        {
            parent.release();
        }
    }

    fn event(&mut self, event: &Event, state: &RunState) {
        self.progress.event(event, state);
        self.has_started = has_started(state);
        if self.confirms_plans && matches!(state.planning, Planning::UnderWay { .. }) {
            // Close the view, because the question about the plan needs the terminal.
            if self.view.as_ref().is_some_and(ViewThread::is_open) {
                self.view = None;
            }
        } else if self.view.is_none()
            && state.has_begun
            && !state.terms.is_for_submissions
            && watch::is_available()
        {
            self.view = Some(ViewThread::spawn(self.repo, self.files.clone()));
        }
    }
}

/// Whether the target has passed. A project with no tests yet starts with its planner, and
/// submissions need only be queued.
fn has_started(state: &RunState) -> bool {
    let is_under_way = state.queue.score.is_some()
        || state.terms.is_for_submissions
        || matches!(state.planning, Planning::UnderWay { .. });
    is_under_way && state.exit_code.is_none() && state.paused.is_none()
}

fn print_summary(repo: Repo, state: RunState, files: RunFiles) -> Result<u8> {
    let code = exit_code::of_run(&state);
    if code == exit_code::COULD_NOT_START
        && let Some(problem) = screens::obstacle(&state, &files)
    {
        terminal::print_error(&problem);
    } else {
        terminal::print(screens::summary(
            &RunStatus::new(repo, files, state, false)?.naming_its_run(),
        ));
    }
    Ok(code)
}

/// Reads the goal from its file or from the command line.
pub fn read_goal(args: &GoalArgs, is_optional: bool) -> Result<Option<String>> {
    let goal = match &args.goal_file {
        Some(path) => text::read(path)?,
        None => args.goal.clone().unwrap_or_default(),
    };
    let goal = goal.trim();
    if !goal.is_empty() {
        Ok(Some(goal.to_owned()))
    } else if is_optional {
        Ok(None)
    } else {
        Err(Problem::new(
            "there is no goal",
            "Say what to build, as in `pleach run \"Add CSV export\"`.",
        ))
    }
}

fn confirm_plan(plan: &Plan) -> bool {
    terminal::print_progress(format_args!("\n{}", screens::plan(plan)));
    for (name, command) in [("test", &plan.test), ("setup", &plan.setup)] {
        if let Some(command) = command {
            let command = terminal::one_line(command);
            terminal::print_progress(format_args!("Its {name} command: {command}"));
        }
    }
    ask_yes_or_no("Start the workers?", true)
}

/// An empty line chooses the default. The end of the input always means no.
pub fn ask_yes_or_no(question: &str, default: bool) -> bool {
    let choices = if default { "Y/n" } else { "y/N" };
    if let Err(error) = write!(io::stderr(), "{} [{choices}] ", terminal::one_line(question)) {
        tracing::debug!(%error, "could not print a question");
    }
    let mut answer = String::new();
    match io::stdin().read_line(&mut answer) {
        Ok(0) => false,
        Ok(_) => match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => true,
            "" => default,
            _ => false,
        },
        Err(error) => {
            tracing::debug!(%error, "could not read an answer");
            false
        }
    }
}
