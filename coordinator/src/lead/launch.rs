//! Starting a slot's worker: here at once, or elsewhere when its engine has a machine.
//!
//! No task is blamed for a launch that fails. It is tried again, or the run is paused.

use std::io;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pleach_worker::protocol::{RemoteSpec, SlotSpec, ToLead, ToWorker};
use rustix::process::Signal;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::context::{Context, blocking};
use super::freight::Freight;
use super::pool::Slot;
use super::process::Process;
use crate::core::{Event, LaunchNews, Reason, ReasonCode, TaskId};
use crate::settings::Launcher;
use crate::text::clip;

const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

/// For how long an engine that has worked before may fail before the run is paused.
const LONGEST_OUTAGE: Duration = Duration::from_secs(30 * 60);

/// How long a slot waits for a machine before an idle one is given up for it.
const TIME_TO_MAKE_ROOM: Duration = Duration::from_secs(10);

/// A gate's warm build is worth more, and the wait may only be for an image.
const TIME_TO_GIVE_UP_A_GATE: Duration = Duration::from_secs(300);

enum Failure {
    CalledOff,
    MayPass(String),
    /// Trying again can't help.
    Lasting(String),
}

pub(super) struct Launch<'a> {
    pub context: &'a Context,
    pub slot: Slot,
    /// Whose job waits for it.
    pub client: Option<TaskId>,
    pub cancel: &'a CancellationToken,
    pub began: Instant,
}

impl Launch<'_> {
    /// `None` if the job was called off meanwhile.
    pub async fn run(&self) -> Result<Option<Process>, String> {
        match self.slot.launcher(&self.context.settings) {
            None => self.here().await.map(Some),
            Some(launcher) => Ok(self.elsewhere(launcher).await),
        }
    }

    async fn here(&self) -> Result<Process, String> {
        let spawned = self.context.pool.spawn(self.slot, None, "");
        let mut process =
            spawned.map_err(|error| format!("a worker could not be started: {error}"))?;
        let opening = async {
            process.stream.greet().await?;
            process.stream.send(&ToWorker::Open(Box::new(self.spec())), &[]).await
        };
        match opening.await {
            Ok(()) => Ok(process),
            Err(error) => Err(process.bury(error).await),
        }
    }

    async fn elsewhere(&self, launcher: &Launcher) -> Option<Process> {
        let (pool, mut back_off) = (&self.context.pool, Duration::from_secs(1));
        if let Some(worker) = self.client.clone() {
            self.context
                .inbox
                .report(Event::Active { worker, activity: "waits for a machine".into() });
        }
        let lasting = loop {
            let why = match self.try_once(launcher).await {
                Ok(process) => return Some(process),
                Err(Failure::CalledOff) => break None,
                Err(Failure::Lasting(why)) => break Some(why),
                Err(Failure::MayPass(why)) => why,
            };
            let is_hopeless = match pool.has_launched.load(Ordering::Relaxed) {
                true => self.began.elapsed() > LONGEST_OUTAGE && pool.busy.is_zero(),
                false => pool.launching.is_zero(),
            };
            if is_hopeless {
                break Some(why);
            }
            self.report(LaunchNews::Waiting(why));
            self.make_room();
            if self.cancel.run_until_cancelled(sleep(back_off)).await.is_none() {
                break None;
            }
            back_off = LONGEST_BACK_OFF.min(back_off * 2);
        };
        self.report(LaunchNews::CalledOff);
        if let Some(why) = lasting {
            let text = format!("{} could not be launched: {why}", self.slot.name());
            self.context
                .inbox
                .report(Event::Paused { reason: Reason::new(ReasonCode::LaunchFailed, text) });
            self.cancel.cancelled().await;
        }
        None
    }

    async fn try_once(&self, launcher: &Launcher) -> Result<Process, Failure> {
        let (pool, _launching) = (&self.context.pool, self.context.pool.launching.join());
        let spawned = pool.spawn(self.slot, Some(launcher), &self.context.owner);
        let mut process = spawned.map_err(|error| Failure::MayPass(error.to_string()))?;
        let failure = match self.cancel.run_until_cancelled(self.open(&mut process)).await {
            Some(Ok(sandbox)) => {
                pool.has_launched.store(true, Ordering::Relaxed);
                self.report(LaunchNews::Ready(clip(&sandbox, 200)));
                return Ok(process);
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Failure::Lasting(clip(&error.to_string(), 400))
            }
            Some(Err(_)) => return Err(Failure::MayPass(process.end().await)),
            None => Failure::CalledOff,
        };
        if matches!(launcher, Launcher::Command(_)) {
            process.signal(Signal::TERM);
        }
        process.end().await;
        Err(failure)
    }

    /// Returns the sandbox that the slot has, in words.
    async fn open(&self, process: &mut Process) -> io::Result<String> {
        self.wait_for_greeting(process).await?;
        let Context { repo, settings, origin, .. } = self.context;
        let seed = blocking(|| repo.mirror_seed(origin)).map_err(io::Error::other)?;
        process.freight = Some(Freight::new(seed.tags.clone()));
        let spec =
            RemoteSpec { slot: self.spec(), seed, confinements: settings.confinements().to_vec() };
        process.stream.send(&ToWorker::OpenRemote(Box::new(spec)), &[]).await?;
        process.start_pulse();
        match process.stream.receive().await?.0 {
            ToLead::Ready(answer) => answer,
            _ => Err("it did not say whether it is ready".into()),
        }
        .map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))
    }

    /// A queue may take hours, so there is no time limit. The engine's words are passed on meanwhile.
    async fn wait_for_greeting(&self, process: &mut Process) -> io::Result<()> {
        let (mut greeting, said) = (pin!(process.stream.greet()), &mut process.said);
        loop {
            tokio::select! {
                biased;
                greeted = &mut greeting => return greeted,
                Ok(()) = said.changed() => {
                    let words = said.borrow().strip_suffix('\n').and_then(|all| Some(all.lines().last()?.trim().to_owned()));
                    words.into_iter().for_each(|words| self.report(LaunchNews::Waiting(words)));
                }
                () = sleep(self.began.elapsed().clamp(TIME_TO_MAKE_ROOM, LONGEST_BACK_OFF)) => self.make_room(),
            }
        }
    }

    /// Where there are fewer machines than slots, idle slots would otherwise keep this one out for ever.
    fn make_room(&self) {
        let (pool, waited) = (&self.context.pool, self.began.elapsed());
        if waited >= TIME_TO_MAKE_ROOM
            && pool.busy.is_zero()
            && let Some(spare) = pool.take_spare(waited >= TIME_TO_GIVE_UP_A_GATE)
        {
            tokio::spawn(spare.end());
        }
    }

    fn spec(&self) -> SlotSpec {
        let Context { repo, settings, slots, policy, .. } = self.context;
        SlotSpec {
            repository: repo.common_dir().to_owned(),
            checkout: repo.checkout().map(ToOwned::to_owned),
            included: None,
            dir: slots.join(self.slot.name()),
            number: self.slot.number(),
            keep_only: matches!(self.slot, Slot::Gate(_)).then(|| settings.keep()),
            policy: policy.clone(),
        }
    }

    fn report(&self, news: LaunchNews) {
        self.context.inbox.report(Event::Launch { slot: self.slot.name(), news });
    }
}
