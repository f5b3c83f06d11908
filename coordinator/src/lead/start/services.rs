//! Starts what effects need: the runtime, the meter, the slots and the gate.

use std::sync::Arc;

use crossbeam::channel::Receiver;
use pleach_git::Repo;
use pleach_meter::{FactSink, Meter};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::config::RunConfig;
use crate::core::{Event, RunState};
use crate::gate::Gate;
use crate::home::RunFiles;
use crate::journal::{Inbox, Input};
use crate::lead::Confirm;
use crate::lead::context::Context;
use crate::settings::Settings;
use crate::slots::Slots;
use crate::{Problem, Result};

/// The limit on open files is raised no higher. Commands inherit it, and some close every
/// descriptor up to it, one by one.
const OPEN_FILES_WANTED: u64 = 10_240;

pub(super) struct Services {
    pub context: Arc<Context>,
    /// What effects report.
    pub inputs: Receiver<Input>,
    pub runtime: Runtime,
    /// The other end of [`Context::forge_bell`].
    pub forge_wakes: Receiver<()>,
}

impl Services {
    pub fn start(
        repo: Repo,
        files: RunFiles,
        config: RunConfig,
        confirm: Option<Confirm>,
        state: &RunState,
    ) -> Result<Services> {
        let RunConfig { settings, crew, policy, harness, signs_commits, .. } = config;
        raise_open_file_limit();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .map_err(Problem::plain)?;
        let _in_runtime = runtime.enter();
        let (inbox, inputs) = Inbox::new();
        forward_signals(&inbox).map_err(Problem::plain)?;

        let repo = Arc::new(repo);
        let origin = &state.run.origin;
        let meter = start_meter(state, &settings, inbox.clone())?;
        let slots = Arc::new(Slots::new(
            repo.clone(),
            state,
            settings.clone(),
            policy,
            meter.clone(),
            inbox.clone(),
        )?);
        let gate = Gate::new(repo.clone(), slots.clone(), files.clone(), &settings);
        let (forge_bell, forge_wakes) = crossbeam::channel::bounded(1);
        let context = Arc::new(Context {
            repo,
            files,
            settings,
            crew,
            harness,
            blank_commit: state.terms.rule.new_project.then(|| origin.clone()),
            signs_commits,
            confirm,
            meter,
            slots,
            gate,
            inbox,
            forge_bell,
        });
        Ok(Services { context, inputs, runtime, forge_wakes })
    }
}

/// The meter goes on from what the journal says was spent, and records each call there.
fn start_meter(state: &RunState, settings: &Settings, inbox: Inbox) -> Result<Meter> {
    let book: FactSink = Arc::new(move |fact| {
        let (sender, committed) = oneshot::channel();
        inbox.send(Input::AwaitedFact(Event::Meter(fact), sender));
        committed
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

/// SIGHUP is left alone, since a handler for it would undo `nohup`.
fn forward_signals(inbox: &Inbox) -> std::io::Result<()> {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = signal(kind)?;
        let inbox = inbox.clone();
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                inbox.send(Input::Signal);
            }
        });
    }
    Ok(())
}

/// Each worker takes six of the lead's descriptors, and the usual soft limit is 1,024 or less.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    // `None` means that there is no limit.
    if limit.current.is_none_or(|current| current >= OPEN_FILES_WANTED) {
        return;
    }
    let wanted = OPEN_FILES_WANTED.min(limit.maximum.unwrap_or(u64::MAX));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }) {
        tracing::warn!(%error, "could not raise the limit on open files");
    }
}
