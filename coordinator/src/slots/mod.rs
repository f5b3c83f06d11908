//! Where a job runs: a worker process for each slot, on this machine or another.

mod calls;
pub mod kubernetes;
mod launch;
mod pool;
mod process;
mod remote_sync;
mod session;
mod stream;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use pleach_git::{Oid, Repo};
use pleach_meter::Meter;
use pleach_worker::protocol::{Job, Outcome, Policy};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

pub(crate) use session::{AgentLink, Notice};

use self::launch::Launch;
use self::pool::Pool;
use self::process::WorkerProcess;
use self::session::Session;
use crate::core::{Event, LaunchNews, LeadNumber, RunState, SlotId};
use crate::home::Home;
use crate::journal::Inbox;
use crate::plan::TaskId;
use crate::settings::Settings;
use crate::text::clip;
use crate::{Problem, Result};

const MAX_FAILURE_CHARACTERS: usize = 1000;

/// All of a run's slots.
pub(crate) struct Slots {
    repo: Arc<Repo>,
    /// The folder that holds the slots on this machine.
    dir: PathBuf,
    /// Where the target stood when the run began.
    origin: Oid,
    /// The name of the target branch.
    target: String,
    /// Labels the Kubernetes pods of this repository.
    owner: String,
    lead: LeadNumber,
    /// A job holds its slot's entry while it runs, since tasks can share a gate slot.
    turns: Mutex<HashMap<SlotId, Arc<tokio::sync::Mutex<()>>>>,
    settings: Settings,
    policy: Policy,
    meter: Meter,
    inbox: Inbox,
    pool: Pool,
}

/// Who a job is run for.
pub(crate) enum Client<'a> {
    /// The merge queue, which tests a batch or the target.
    Queue,
    /// A task whose work is being checked.
    Check(TaskId),
    /// An agent, which may call the model.
    Agent(Box<AgentLink<'a>>),
}

impl Client<'_> {
    /// The task or planner that `status` shows as using the slot.
    fn id(&self) -> Option<&TaskId> {
        match self {
            Client::Queue => None,
            Client::Check(id) => Some(id),
            Client::Agent(agent) => Some(&agent.id),
        }
    }
}

impl Slots {
    pub fn new(
        repo: Arc<Repo>,
        state: &RunState,
        settings: Settings,
        policy: Policy,
        meter: Meter,
        inbox: Inbox,
    ) -> Result<Slots> {
        let home = Home::of(&repo);
        let RunState { run, terms, .. } = state;
        let pool = Pool::new(terms.lead, settings.key_variables(), &policy.variables)
            .map_err(Problem::plain)?;
        let dir = home.slots()?;
        let owner = home.owner()?;
        Ok(Slots {
            repo,
            dir,
            origin: run.origin.clone(),
            target: state.destination().to_owned(),
            owner,
            lead: terms.lead,
            turns: Mutex::default(),
            settings,
            policy,
            meter,
            inbox,
            pool,
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Runs a job to its end. An error means that the worker or its slot failed. The files are
    /// saved even then.
    pub async fn run(
        &self,
        slot: SlotId,
        job: Job,
        client: Client<'_>,
        cancel: &CancellationToken,
    ) -> Result<Outcome> {
        let turn = self
            .turns
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(slot)
            .or_default()
            .clone();
        let Some(_turn) = cancel.run_until_cancelled(turn.lock()).await else {
            return Ok(Outcome::Cancelled);
        };
        let mut process = match self.pool.take(slot) {
            Some(process) => process,
            None => match Launch::new(self, slot, cancel).run(client.id()).await? {
                Some(process) => process,
                None => return Ok(Outcome::Cancelled),
            },
        };
        let _counted_as_busy = process.is_remote().then(|| self.pool.busy_remotes.enter());
        let watch = process.kill_if_stopped();
        let session = Session::run(self, &mut process, job, client, cancel);
        let result = tokio::select! { result = session => result, never = watch => match never {} };
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(error) => return Err(self.clean_up_lost_worker(slot, process, error).await),
        };
        self.pool.put_back(slot, process);
        if let Outcome::Broken(why) = outcome {
            tracing::warn!(slot = slot.name(), why, "a slot failed");
            let why = clip(&why, MAX_FAILURE_CHARACTERS);
            return Err(Problem::plain(format!("its slot failed: {why}")));
        }
        Ok(outcome)
    }

    /// Tells every idle worker to exit, and waits until they have.
    pub async fn shut_down(&self) {
        self.pool.shut_down().await;
    }

    /// Ends a worker whose stream has failed, saves its files, and returns what happened.
    async fn clean_up_lost_worker(
        &self,
        slot: SlotId,
        process: WorkerProcess,
        error: std::io::Error,
    ) -> Problem {
        let is_remote = process.is_remote();
        let why = clip(&process.end_after(error).await, MAX_FAILURE_CHARACTERS);
        tracing::warn!(slot = slot.name(), why, "a worker was lost");
        if is_remote {
            // Its files were saved here at its last checkpoint.
            let news = LaunchNews::Lost(why.clone());
            self.inbox.report(Event::Launch { slot: slot.name(), news });
            return Problem::plain(why);
        }
        let dir = self.dir.join(self.lead.slot_name(slot));
        match block_in_place(|| pleach_worker::rescue_slot(self.repo.common_dir(), &dir)) {
            Ok(_) => Problem::plain(why),
            Err(error) => {
                Problem::plain(format!("{why}, and its files could not be saved: {error}"))
            }
        }
    }
}
