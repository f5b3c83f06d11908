//! Starting or resuming a run, and running it to its end.

mod checkout_paths;
mod config;
mod doctor;
mod live_check;
mod preflight;
mod rescue;
mod rule;
mod services;
mod target;
mod trial;

use pleach_git::Repo;
use pleach_locks::FileLock;
use pleach_prompts::lead::ProposeCommands;

pub use doctor::{Finding, doctor};
pub(super) use preflight::require_program;
pub use rule::detected_rule;

use self::config::RunConfig;
use self::services::Services;
use super::dispatch::Dispatcher;
use super::locks::TaskLocks;
use super::queue::BatchJob;
use super::{Confirm, Observer, RunMode, RunRequest};
use crate::core::{Batch, Event, Run, RunState};
use crate::home::{Home, RunFiles};
use crate::journal::{Input, Journal};
use crate::plan::{self, Plan};
use crate::{Problem, Result, branches, diagnostics, on_target};

/// A process that has become a repository's lead, with a run that is ready to go.
pub struct Lead {
    repo: Repo,
    run: OpenRun,
    confirm: Option<Confirm>,
    _lead_lock: FileLock,
}

/// A run whose journal has this lead's start in it.
struct OpenRun {
    files: RunFiles,
    journal: Journal,
    config: RunConfig,
}

impl Lead {
    /// Checks all that can be checked for free. After an error, nothing has been started or spent.
    pub fn prepare(request: RunRequest) -> Result<Lead> {
        let repo = Repo::discover(&request.dir)?;
        repo.require_supported_git()?;
        let home = Home::of(&repo);
        let lock = home.become_lead()?;
        repo.wait_for_landing()?;
        let run = match &request.order {
            RunMode::Goal(goal) | RunMode::PlanOnly(goal) => {
                create_run(&repo, &request, goal.clone(), None)?
            }
            RunMode::ProposeCommands { failure } => {
                let prompt = ProposeCommands { file: plan::FILE_NAME, failure: failure.as_deref() };
                create_run(&repo, &request, Some(prompt.to_string()), None)?
            }
            RunMode::Plan(plan) => create_run(&repo, &request, plan.goal.clone(), Some(plan))?,
            RunMode::Resume | RunMode::ResumeReloading => resume_run(&repo, &request)?,
        };
        home.announce(&lock, &run.files)?;
        Ok(Lead { repo, run, confirm: request.confirm, _lead_lock: lock })
    }

    pub fn files(&self) -> &RunFiles {
        &self.run.files
    }

    /// What the user should know before the run starts.
    pub fn notes(&self) -> &[String] {
        &self.run.config.notes
    }

    /// Runs until no task can move without a person.
    pub fn run(self, observer: &mut dyn Observer) -> Result<RunState> {
        let OpenRun { files, journal, config } = self.run;
        let home = Home::of(&self.repo);
        diagnostics::log_to(files.debug_log(), config.secrets());
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            pid = std::process::id(),
            "lead started"
        );
        observer.starting(journal.state(), &config.crew, &config.policy, &config.notes);

        let Services { context, inputs, runtime } =
            Services::start(self.repo, files, config, self.confirm, journal.state())?;
        let _in_runtime = runtime.enter();
        target::create_if_new(&context.repo, journal.state())?;
        let inbox = context.inbox.clone();
        let steering_watcher = context.files.on_wake(move || inbox.send(Input::Wake));
        if let Err(error) = &steering_watcher {
            tracing::warn!(%error, "steering commands will be noticed only once a second");
        }

        let locks = TaskLocks::new(home.locks(), context.inbox.clone());
        let result =
            Dispatcher::new(context.clone(), journal, locks, observer).run(&inputs, &runtime);
        match &result {
            Ok(state) if state.exit_code.is_some() => {
                tracing::info!(exit_code = state.exit_code, "the run has ended");
                runtime.block_on(context.slots.shut_down());
                if let Err(problem) = target::delete_if_unused(&context.repo, state) {
                    tracing::warn!(%problem, "could not delete the unused target branch");
                }
            }
            // In these cases the workers save their files by themselves, once the lead has exited.
            Ok(_) => tracing::info!("exiting at a second signal"),
            Err(problem) => tracing::error!(%problem, "the lead has failed"),
        }
        // Do not wait for blocking tasks: one may still be asking the user about a plan.
        runtime.shutdown_background();
        result
    }
}

fn create_run(
    repo: &Repo,
    request: &RunRequest,
    goal: Option<String>,
    plan: Option<&Plan>,
) -> Result<OpenRun> {
    plan::check_goal_size(goal.as_deref(), "the goal")?;
    let target = target::choose(repo, request.into.as_deref())?;
    let mut config = RunConfig::for_new_run(repo, request, &target.tip, plan)?;
    if plan.is_some() && config.terms.rule.test.is_none() {
        return Err(Problem::new(
            preflight::NO_TEST_COMMAND,
            "Give one with --test CMD, as `test` under [gate] in pleach.toml, or as `test` at the top of the plan.",
        ));
    }
    // Rescued work gets branches, and the new run must not take their number.
    config.notes.extend(rescue::rescue_slots(repo)?);
    let plan_only = request.order.is_plan_only();
    let (branch_folder, highest_run) = branches::branch_folder(repo, &target.name)?;
    let files = Home::of(repo).new_run(plan_only, highest_run)?;
    let run = Run {
        id: files.number.to_string(),
        goal,
        into: target.name,
        origin: target.tip,
        branch_prefix: format!("{branch_folder}/{}/", files.number),
        plan_only,
        makes_target: target.is_new && !plan_only,
    };
    let mut first_events = vec![Event::LeadStarted(Box::new(config.terms.clone()))];
    if let Some(plan) = plan {
        first_events.push(Event::Planned { plan: plan.clone() });
    }
    let journal = Journal::create(&files.journal(), run, &first_events)?;
    Ok(OpenRun { files, journal, config })
}

fn resume_run(repo: &Repo, request: &RunRequest) -> Result<OpenRun> {
    let (files, mut journal) = Home::of(repo).current_run()?;
    let state = journal.state();
    if request.into.as_ref().is_some_and(|into| *into != state.run.into) {
        let cause =
            format!("run {} lands on {}, and that can't change", state.run.id, state.run.into);
        return Err(Problem::new(cause, "Leave out --into, or start a new run."));
    }
    let tip = target::current_tip(repo, state)?;
    if let Some(Batch { parent, commit: Some(commit), .. }) = state.queue.landing()
        && *parent == tip
        && journal.has_first_format()?
    {
        repo.undo_half_landing(&state.run.into, parent, commit)?;
    }
    let mut config = RunConfig::for_resumed_run(repo, request, state)?;
    config.notes.extend(rescue::rescue_slots(repo)?);

    journal.begin(|_, _| {})?;
    journal.upgrade()?;
    let state = journal.state();
    if let Some(batch) = state.queue.landing()
        && let Some(job) = BatchJob::new(state, batch.number)
        && let Some(landed) = job.recover_landing(repo)?
    {
        journal.record(&landed)?;
    }
    journal.record(&Event::LeadStarted(Box::new(config.terms.clone())))?;
    for event in on_target::catch_up(repo, journal.state(), &tip)? {
        journal.record(&event)?;
    }
    if tip != journal.state().queue.tip {
        journal.record(&Event::TargetMoved { tip, keeps_baseline: false })?;
    }
    journal.commit()?;
    Ok(OpenRun { files, journal, config })
}
