//! Starting a slot's worker: on this machine at once, or on another when its launcher gets one.
//!
//! No task is blamed for a remote launch that fails. It is tried again, or the run is paused.

use std::io;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pleach_worker::protocol::{RemoteSpec, SlotSpec, ToLead, ToWorker};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Slots;
use super::process::WorkerProcess;
use super::remote_sync::RemoteSync;
use crate::core::{Event, LaunchNews, Reason, ReasonCode, SlotId};
use crate::plan::TaskId;
use crate::settings::Launcher;
use crate::text::clip;
use crate::{Problem, Result};

const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const MAX_BACK_OFF: Duration = Duration::from_secs(60);

/// How long a launcher that has worked before may keep failing before the run is paused.
const MAX_OUTAGE: Duration = Duration::from_secs(30 * 60);

/// How long a slot waits for a machine before an idle worker's machine is given up for it.
const WAIT_BEFORE_FREEING_A_WORKER: Duration = Duration::from_secs(10);

/// The same for an idle gate. Its warm build is worth more, and the wait may only be for an image.
const WAIT_BEFORE_FREEING_A_GATE: Duration = Duration::from_secs(300);

enum LaunchError {
    Cancelled,
    Temporary(String),
    /// Trying again can't help.
    Permanent(String),
}

type LaunchResult = std::result::Result<WorkerProcess, LaunchError>;

pub(super) struct Launch<'a> {
    slots: &'a Slots,
    slot: SlotId,
    cancel: &'a CancellationToken,
    began: Instant,
}

impl<'a> Launch<'a> {
    pub fn new(slots: &'a Slots, slot: SlotId, cancel: &'a CancellationToken) -> Launch<'a> {
        Launch { slots, slot, cancel, began: Instant::now() }
    }

    /// Starts the worker for a job of the task `waiting`. `None` if the job was cancelled meanwhile.
    pub async fn run(&self, waiting: Option<&TaskId>) -> Result<Option<WorkerProcess>> {
        let Some(launcher) = self.launcher() else { return self.start_local().await.map(Some) };
        if let Some(worker) = waiting.cloned() {
            let activity = "waits for a machine".into();
            self.slots.inbox.report(Event::Active { worker, activity });
        }
        let error = match self.start_remote(launcher).await {
            Ok(process) => return Ok(Some(process)),
            Err(error) => error,
        };
        self.report(LaunchNews::CalledOff);
        if let LaunchError::Temporary(why) | LaunchError::Permanent(why) = error {
            let text = format!("{} could not be launched: {why}", self.slot.name());
            let reason = Reason::new(ReasonCode::LaunchFailed, text);
            self.slots.inbox.report(Event::Paused { reason });
            // The pause cancels every job, and so this one costs its task nothing.
            self.cancel.cancelled().await;
        }
        Ok(None)
    }

    /// `None` if this slot runs on this machine.
    fn launcher(&self) -> Option<&'a Launcher> {
        let settings = &self.slots.settings;
        let is_local = match self.slot {
            SlotId::Worker(_) => settings.has_local_workers(),
            SlotId::Gate(_) => settings.has_local_gates(),
        };
        if is_local { None } else { Some(&settings.remote.as_ref()?.launcher) }
    }

    async fn start_local(&self) -> Result<WorkerProcess> {
        let spawned = self.slots.pool.spawn_local(self.slot);
        let mut process = spawned
            .map_err(|error| Problem::plain(format!("a worker could not be started: {error}")))?;
        let opening = async {
            process.stream.greet().await?;
            process.stream.send(&ToWorker::Open(Box::new(self.spec())), &[]).await
        };
        match opening.await {
            Ok(()) => Ok(process),
            Err(error) => Err(Problem::plain(process.end_after(error).await)),
        }
    }

    /// Runs the launcher until it gives a worker, or there is no more hope that it will.
    async fn start_remote(&self, launcher: &Launcher) -> LaunchResult {
        let mut back_off = FIRST_BACK_OFF;
        loop {
            match self.try_launcher(launcher).await {
                Err(LaunchError::Temporary(why)) if !self.should_give_up() => {
                    self.report(LaunchNews::Waiting(why));
                }
                result => return result,
            }
            self.free_a_machine();
            if self.cancel.run_until_cancelled(sleep(back_off)).await.is_none() {
                return Err(LaunchError::Cancelled);
            }
            back_off = MAX_BACK_OFF.min(back_off * 2);
        }
    }

    /// A launcher that has never worked is given up as soon as every slot's try has failed.
    fn should_give_up(&self) -> bool {
        let pool = &self.slots.pool;
        if pool.has_launched.load(Ordering::Relaxed) {
            self.began.elapsed() > MAX_OUTAGE && pool.busy_remotes.is_zero()
        } else {
            pool.pending_launches.is_zero()
        }
    }

    async fn try_launcher(&self, launcher: &Launcher) -> LaunchResult {
        let pool = &self.slots.pool;
        let _counted_as_pending = pool.pending_launches.enter();
        let spawned = pool.spawn_remote(self.slot, launcher, &self.slots.owner);
        let mut process = spawned.map_err(|error| LaunchError::Temporary(error.to_string()))?;
        let error = match self.cancel.run_until_cancelled(self.open_remote(&mut process)).await {
            Some(Ok(sandbox)) => {
                pool.has_launched.store(true, Ordering::Relaxed);
                self.report(LaunchNews::Ready(clip(&sandbox, 200)));
                return Ok(process);
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                LaunchError::Permanent(clip(&error.to_string(), 400))
            }
            // The launcher has exited, and its stderr says why.
            Some(Err(_)) => return Err(LaunchError::Temporary(process.end().await)),
            None => LaunchError::Cancelled,
        };
        if matches!(launcher, Launcher::Command(_)) {
            process.terminate();
        }
        process.end().await;
        Err(error)
    }

    /// Has the remote worker open its slot, and returns the description of its sandbox.
    async fn open_remote(&self, process: &mut WorkerProcess) -> io::Result<String> {
        self.wait_for_greeting(process).await?;
        let Slots { repo, settings, origin, .. } = self.slots;
        let seed = block_in_place(|| repo.mirror_seed(origin)).map_err(io::Error::other)?;
        let remote = RemoteSync::new(seed.tags.clone());
        let confinements = settings.confinements().to_vec();
        let spec = RemoteSpec { slot: self.spec(), seed, confinements };
        process.stream.send(&ToWorker::OpenRemote(Box::new(spec)), &[]).await?;
        process.mark_running(remote);
        let answer = match process.stream.receive().await? {
            (ToLead::Ready(answer), _) => answer,
            _ => Err("it did not say whether it is ready".into()),
        };
        answer.map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))
    }

    /// Passes on the launcher's messages meanwhile. There is no time limit, as a queue may take hours.
    async fn wait_for_greeting(&self, process: &mut WorkerProcess) -> io::Result<()> {
        let mut greeting = pin!(process.stream.greet());
        let stderr = &mut process.stderr;
        loop {
            let pause = self.began.elapsed().clamp(WAIT_BEFORE_FREEING_A_WORKER, MAX_BACK_OFF);
            tokio::select! {
                biased;
                greeted = &mut greeting => return greeted,
                Ok(()) = stderr.changed() => {
                    if let Some(line) = stderr.borrow().lines().last() {
                        self.report(LaunchNews::Waiting(line.trim().to_owned()));
                    }
                }
                () = sleep(pause) => self.free_a_machine(),
            }
        }
    }

    /// Ends an idle remote worker. With fewer machines than slots, this slot would never get one.
    fn free_a_machine(&self) {
        let pool = &self.slots.pool;
        let waited = self.began.elapsed();
        if waited >= WAIT_BEFORE_FREEING_A_WORKER
            && pool.busy_remotes.is_zero()
            && let Some(idle) = pool.take_idle_remote(waited >= WAIT_BEFORE_FREEING_A_GATE)
        {
            tokio::spawn(idle.end());
        }
    }

    fn spec(&self) -> SlotSpec {
        let Slots { repo, settings, dir, policy, lead, .. } = self.slots;
        let keep_only = match self.slot {
            SlotId::Gate(_) => Some(settings.keep()),
            SlotId::Worker(_) => None,
        };
        SlotSpec {
            repository: repo.common_dir().to_owned(),
            checkout: repo.checkout().map(ToOwned::to_owned),
            included: None,
            dir: dir.join(lead.slot_name(self.slot)),
            number: lead.slot_number(self.slot),
            keep_only,
            policy: policy.clone(),
            target: self.slots.target.clone(),
        }
    }

    fn report(&self, news: LaunchNews) {
        self.slots.inbox.report(Event::Launch { slot: self.slot.name(), news });
    }
}
