//! Starting or resuming a run, and running it to its end.

mod checkout_paths;
mod config;
mod doctor;
mod forge;
mod keep_awake;
mod live_check;
mod open;
mod preflight;
mod rescue;
mod rule;
mod services;
mod target;
mod trial;

use pleach_git::Repo;

pub use doctor::{Finding, doctor};
pub(super) use preflight::require_program;
pub use rule::detected_rule;
pub(crate) use target::{Target, choose as choose_target};

use self::open::{OpenRun, Opener};
use self::services::Services;
use super::dispatch::Dispatcher;
use super::forge::ForgePoller;
use super::locks::TaskLocks;
use super::{Confirm, Describe, Observer, RunRequest};
use crate::core::RunState;
use crate::home::{Home, LeadLock, RunFiles};
use crate::journal::Input;
use crate::{Result, diagnostics};

/// A process that has become a lead, with a run that is ready to go.
pub struct Lead {
    repo: Repo,
    run: OpenRun,
    confirm: Option<Confirm>,
    describe: Option<Describe>,
    _lead_lock: LeadLock,
}

impl Lead {
    /// Checks all that can be checked for free. After an error, nothing has been started or spent.
    pub fn prepare(request: RunRequest) -> Result<Lead> {
        let repo = Repo::discover(&request.dir)?;
        repo.require_supported_git()?;
        let start = Home::of(&repo).lock_start()?;
        let lock = start.become_lead()?;
        repo.wait_for_landing()?;
        let run =
            Opener { repo: &repo, request: &request, start: &start, lead: lock.number }.open()?;
        lock.announce(&run.files, &open::claim_of(run.journal.state()))?;
        Ok(Lead {
            repo,
            run,
            confirm: request.confirm,
            describe: request.describe,
            _lead_lock: lock,
        })
    }

    /// Whether the user will be asked to confirm the plan.
    pub fn confirms_plans(&self) -> bool {
        self.confirm.is_some()
    }

    pub fn state(&self) -> &RunState {
        self.run.journal.state()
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
        let OpenRun { files, journal, config, forge } = self.run;
        let home = Home::of(&self.repo);
        let mut secrets = config.secrets();
        secrets.extend(forge.iter().map(|connection| connection.forge.token().to_owned()));
        diagnostics::log_to(files.debug_log(), secrets);
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            pid = std::process::id(),
            "lead started"
        );
        observer.starting(journal.state(), &config.crew, &config.policy, &config.notes);

        let Services { context, inputs, runtime, forge_wakes } =
            Services::start(self.repo, files, config, self.confirm, journal.state())?;
        let _in_runtime = runtime.enter();
        let _awake = keep_awake::start();
        target::create_if_new(&context.repo, journal.state())?;
        let inbox = context.inbox.clone();
        let steering_watcher = context.files.on_wake(move || inbox.send(Input::Wake));
        if let Err(error) = &steering_watcher {
            tracing::warn!(%error, "steering commands will be noticed only once a second");
        }

        if let Some(connection) = forge {
            ForgePoller::spawn(&context, connection, self.describe, forge_wakes)?;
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
