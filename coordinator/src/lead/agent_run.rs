//! One run of an agent in a slot, whether it plans, does a task or reviews one.

use pleach_git::{LeftOut, Oid};
use pleach_meter::{Cap, Fact, Tokens, Trouble};
use pleach_worker::protocol::{
    AgentJob, AgentPurpose, Ending, Job, JobKind, Outcome, TaskTag, TranscriptEntry,
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use crate::core::{Event, SlotId, Work};
use crate::plan::TaskId;
use crate::settings::AgentChoice;
use crate::slots::{AgentLink, Client, Notice};
use crate::text::{clip, tail};
use crate::transcript::Transcript;
use crate::{Problem, Result, journal};

/// How long to wait for a usage limit to reset, if the agent does not say when it will.
const DEFAULT_USAGE_WAIT_MS: u64 = 30 * 60_000;
const MIN_USAGE_WAIT_MS: u64 = 2 * 60_000;

/// How the lead reaches an effect that runs in a worker's slot.
pub(super) struct JobControl {
    pub cancel: CancellationToken,
    pub notices: mpsc::UnboundedReceiver<Notice>,
}

pub(super) struct AgentRun<'a> {
    pub agent: &'a AgentChoice,
    /// The task or planner that pays.
    pub account: TaskId,
    pub cap: Cap,
    pub transcript_name: String,
    pub tag: TaskTag,
    pub slot: SlotId,
    /// The files that the agent starts with.
    pub start: Work,
    pub setup: Option<String>,
    /// The whole log of the failure that the prompt summarises.
    pub failure_log: Option<String>,
    /// `None` continues the conversation where it was cut off.
    pub prompt: Option<String>,
    /// Empty for a new conversation.
    pub history: Vec<TranscriptEntry>,
    pub output: AgentOutput,
    pub duty: AgentPurpose,
    /// The events to report once the prompt is in the transcript.
    pub on_prompt: Vec<Event>,
}

/// What is kept of the agent's files.
pub(super) enum AgentOutput {
    /// All of them, on a task's branch.
    Branch { name: String, approved_calls: Vec<String>, has_run_before: bool },
    /// Only this file.
    File(&'static str),
}

pub(super) struct AgentResult {
    /// The commit that holds the agent's files.
    pub commit: Oid,
    pub ending: Ending,
    pub left_out: Vec<LeftOut>,
}

impl AgentRun<'_> {
    /// An error means that the worker, the slot or the set-up failed.
    pub async fn run(self, context: &Context, control: &mut JobControl) -> Result<AgentResult> {
        let start = self.start.commit.clone();
        let not_started = |ending| AgentResult { commit: start, ending, left_out: Vec::new() };
        let transcript = self.open_transcript(context)?;
        context.meter.set_cap(&self.account, self.cap);
        // The meter can't refuse an agent that uses its own login, so its cap is checked beforehand.
        if self.agent.has_login() {
            let is_under_cap =
                context.meter.charge_reported(&self.account, Tokens::default()).await;
            if !is_under_cap {
                return Ok(not_started(Ending::Refused));
            }
        }
        let client = Client::Agent(Box::new(AgentLink {
            id: self.account.clone(),
            transcript,
            provider: self.agent.model.as_ref().map(|model| model.provider.clone()),
            on_prompt: self.on_prompt.clone(),
            notices: &mut control.notices,
        }));
        let (slot, agent, account) = (self.slot, self.agent, self.account.clone());
        let outcome =
            context.slots.run(slot, self.into_job(context), client, &control.cancel).await;
        let mut trouble = None;
        if let Some(model) = &agent.model {
            trouble = context.meter.take_trouble(&account, &model.provider);
        }
        match outcome? {
            Outcome::Worked {
                commit,
                ending: Ending::UsageLimit { resets_at, notice },
                left_out,
            } => {
                context.inbox.report(usage_limit_event(resets_at, &notice));
                Ok(AgentResult { commit, ending: Ending::Refused, left_out })
            }
            Outcome::Worked { commit, ending, left_out } => {
                Ok(AgentResult { commit, ending: true_ending(ending, trouble), left_out })
            }
            Outcome::SetupFailed(ran) => {
                let output = tail(&ran.output, 200);
                Err(Problem::plain(format!("set-up `{}` {}: {output}", ran.command, ran.exit)))
            }
            Outcome::Cancelled => Ok(not_started(Ending::Cancelled)),
            _ => Err(Problem::plain("its worker did not run the agent")),
        }
    }

    fn open_transcript(&self, context: &Context) -> Result<Transcript> {
        let path = context.files.transcript(&self.transcript_name);
        let mut transcript =
            Transcript::open(&path, self.agent.key()).map_err(Problem::at(&path))?;
        if self.history.is_empty() {
            transcript.append(&TranscriptEntry::Restart).map_err(Problem::at(&path))?;
        }
        Ok(transcript)
    }

    fn into_job(self, context: &Context) -> Job {
        let mut job = AgentJob {
            agent: self.agent.agent.clone(),
            prompt: self.prompt,
            history: self.history,
            base: self.start.base,
            branch: None,
            product: None,
            has_run_before: false,
            time_limit: context.settings.attempt_time(),
            harness: context.harness.clone(),
        };
        job.harness.duty = self.duty;
        job.harness.setup = self.setup.clone();
        match self.output {
            AgentOutput::Branch { name, approved_calls, has_run_before } => {
                job.has_run_before = has_run_before;
                job.branch = Some(name);
                job.harness.approved = approved_calls;
            }
            AgentOutput::File(file) => {
                job.product = Some(file.to_owned());
                // Only a task can be held until the user answers its question.
                job.harness.holds_for_answers = false;
            }
        }
        let is_blank = context.blank_commit.as_ref() == Some(&self.start.commit);
        let setup = match self.setup {
            Some(setup) if !is_blank => Some(setup),
            // Set-up may need files that the first task has yet to write, so here it may fail.
            Some(setup) if self.duty == AgentPurpose::Plan => {
                Some(format!("(\n{setup}\n) || true"))
            }
            _ => None,
        };
        Job {
            commit: self.start.commit,
            setup,
            task: Some(self.tag),
            failure_log: self.failure_log,
            kind: JobKind::Agent(Box::new(job)),
        }
    }
}

/// An agent can't be relied on to say that the provider stopped it, so the meter's record decides.
fn true_ending(ending: Ending, trouble: Option<Trouble>) -> Ending {
    match (ending, trouble) {
        (_, Some(Trouble::Declined(why))) => Ending::Declined { why },
        (Ending::GaveUp { .. }, Some(Trouble::Interrupted(why))) => Ending::Interrupted { why },
        (Ending::GaveUp { why: given }, Some(Trouble::Rejected(why))) => {
            // The agent's own words are kept if they quote the error, since they may add its cause.
            let quotes_error = why.rsplit(": ").next().is_some_and(|error| given.contains(error));
            Ending::Rejected { why: if quotes_error { given } else { why } }
        }
        (ending, _) => ending,
    }
}

/// `resets_at` is in seconds since 1970.
fn usage_limit_event(resets_at: Option<u64>, notice: &str) -> Event {
    let now = journal::now();
    let until_ms = match resets_at {
        Some(seconds) => seconds.saturating_mul(1000).max(now + MIN_USAGE_WAIT_MS),
        None => now + DEFAULT_USAGE_WAIT_MS,
    };
    Event::Meter(Fact::Throttled { until_ms, why: clip(notice, 200) })
}
