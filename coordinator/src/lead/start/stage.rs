//! Setting up what effects share: the runtime, the meter and the pool of workers.

use std::sync::Arc;

use crossbeam::channel::Receiver;
use pleach_git::Repo;
use pleach_meter::{Book, Meter};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, oneshot};

use super::choices::Choices;
use crate::core::{Event, State};
use crate::home::{Home, RunFiles};
use crate::lead::Confirm;
use crate::lead::baselines::Baselines;
use crate::lead::context::{Context, Inbox, Input};
use crate::lead::pool::Pool;
use crate::settings::Settings;
use crate::{Problem, Result};

/// What effects need in order to run, and where they report.
pub(super) struct Stage {
    pub context: Arc<Context>,
    pub inputs: Receiver<Input>,
    pub runtime: Runtime,
}

impl Stage {
    pub fn set(
        repo: Repo,
        files: RunFiles,
        choices: Choices,
        confirm: Option<Confirm>,
        state: &State,
    ) -> Result<Stage> {
        let Choices { settings, crew, policy, harness, signs_commits, .. } = choices;
        allow_many_files();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .map_err(Problem::plain)?;
        let (sender, inputs) = crossbeam::channel::unbounded();
        let inbox = Inbox(sender);
        let _entered = runtime.enter();
        forward_signals(&inbox).map_err(Problem::plain)?;
        let context = Arc::new(Context {
            blank_commit: state.terms.rule.new_project.then(|| state.run.origin.clone()),
            baselines: Baselines::new(files.results()),
            test_turns: Semaphore::new(settings.tests_at_once()),
            meter: meter(state, &settings, inbox.clone())?,
            pool: Pool::new(settings.key_variables(), &policy.variables).map_err(Problem::plain)?,
            slots: Home::of(&repo).slots()?,
            origin: state.run.origin.clone(),
            owner: Home::of(&repo).owner()?,
            repo,
            files,
            settings,
            crew,
            policy,
            harness,
            signs_commits,
            confirm,
            inbox,
        });
        Ok(Stage { context, inputs, runtime })
    }
}

/// A meter that goes on from what the journal says was spent, and writes to it.
fn meter(state: &State, settings: &Settings, inbox: Inbox) -> Result<Meter> {
    let book: Book = Arc::new(move |fact| {
        let (receipt, recorded) = oneshot::channel();
        inbox.send(Input::Fact(Event::Meter(fact), Some(receipt)));
        recorded
    });
    Ok(Meter::new(pleach_meter::Options {
        catalog: settings.catalog(),
        run_cap: state.terms.limits.run_cap,
        cache_read_weight: state.terms.limits.cache_read_weight,
        spent: state.workers.iter().map(|(id, worker)| (id.to_string(), worker.spend)).collect(),
        first_call: state.last_call + 1,
        book,
    })?)
}

/// A hang-up is left alone, since a handler would undo `nohup`.
fn forward_signals(inbox: &Inbox) -> std::io::Result<()> {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, inbox) = (signal(kind)?, inbox.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                inbox.send(Input::Signal);
            }
        });
    }
    Ok(())
}

/// Each worker takes six descriptors of the lead's, and the usual soft limit is 1,024 or less.
fn allow_many_files() {
    /// Commands inherit the limit, and some try to close every descriptor below it.
    const ENOUGH: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < ENOUGH) {
        let current = Some(limit.maximum.map_or(ENOUGH, |most| most.min(ENOUGH)));
        _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
