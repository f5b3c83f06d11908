//! Puts an agent to work in a slot, whether it plans, does a task or reviews one.

use std::sync::Arc;

use pleach_meter::{Cap, Fact};
use pleach_worker::protocol::{AgentJob, Ending, Entry, Harness, Job, JobKind, Outcome, TaskTag};

use super::context::{Context, Reins};
use super::pool::Slot;
use super::session::{self, Client};
use crate::core::{Event, TaskId, Work};
use crate::settings::AgentChoice;
use crate::text::{clip, tail};
use crate::transcript::Transcript;
use crate::{Problem, Result, journal};

/// In milliseconds: how long to wait out a usage limit whose end was not named, and the least wait.
const UNKNOWN_RESET: u64 = 30 * 60_000;
const SOONEST_RESET: u64 = 2 * 60_000;

/// One go of an agent.
pub(super) struct Engagement<'a> {
    pub agent: &'a AgentChoice,
    /// Who pays, and up to what.
    pub account: TaskId,
    pub cap: Cap,
    /// The name of its transcript.
    pub transcript: String,
    pub tag: TaskTag,
    pub slot: Slot,
    pub start: Work,
    pub setup: Option<String>,
    pub failure_log: Option<String>,
    /// `None` goes on where the conversation was cut off.
    pub prompt: Option<String>,
    /// Empty for a new conversation.
    pub history: Vec<Entry>,
    pub product: Product,
    /// Reported once the prompt is in the transcript.
    pub on_prompt: Vec<Event>,
}

pub(super) enum Product {
    /// A task's work.
    Branch { name: String, approved: Vec<String> },
    /// One file, from a tree that is then thrown away.
    File(&'static str),
}

impl Engagement<'_> {
    /// The commit that holds the agent's files, and why it stopped. An error means that its worker was lost.
    pub async fn run(
        self,
        context: &Arc<Context>,
        reins: &mut Reins,
    ) -> Result<(pleach_git::Oid, Ending)> {
        let Engagement { agent, account, start, prompt, history, .. } = self;
        let path = context.files.transcript(&self.transcript);
        let mut transcript = Transcript::open(&path, agent.key()).map_err(Problem::at(&path))?;
        if history.is_empty() {
            transcript.append(&Entry::Restart).map_err(Problem::at(&path))?;
        }
        let (setup, failure_log, time_limit) =
            (self.setup, self.failure_log, context.settings.attempt_time());
        let harness = Harness { setup: setup.clone(), ..context.harness.clone() };
        let (branch, product, harness) = match self.product {
            Product::Branch { name, approved } => {
                (Some(name), None, Harness { approved, ..harness })
            }
            Product::File(file) => {
                (None, Some(file.to_owned()), Harness { holds_for_answers: false, ..harness })
            }
        };
        let setup = setup.filter(|_| context.blank_commit.as_ref() != Some(&start.commit));
        let work = AgentJob {
            agent: agent.agent.clone(),
            prompt,
            history,
            base: start.base,
            branch,
            product,
            time_limit,
            harness,
        };
        let job = Job {
            commit: start.commit.clone(),
            setup,
            task: Some(self.tag),
            failure_log,
            kind: JobKind::Agent(Box::new(work)),
        };

        context.meter.set_cap(&account, self.cap);
        if agent.has_login() && !context.meter.charge_reported(&account, Default::default()).await {
            return Ok((start.commit, Ending::Refused));
        }
        let client = Client {
            id: account,
            transcript: Some(transcript),
            provider: agent.model.as_ref().map(|model| model.provider.clone()),
            on_prompt: self.on_prompt,
            notices: Some(&mut reins.notices),
        };
        match session::run(context, self.slot, job, Some(client), &reins.cancel)
            .await
            .map_err(Problem::plain)?
        {
            Outcome::Worked { commit, ending: Ending::UsageLimit { resets_at, notice } } => {
                let now = journal::now();
                let until_ms = resets_at.map_or(now + UNKNOWN_RESET, |at| {
                    at.saturating_mul(1000).max(now + SOONEST_RESET)
                });
                context
                    .inbox
                    .report(Event::Meter(Fact::Throttled { until_ms, why: clip(&notice, 200) }));
                Ok((commit, Ending::Refused))
            }
            Outcome::Worked { commit, ending } => Ok((commit, ending)),
            Outcome::SetupFailed(ran) => Err(Problem::plain(format!(
                "set-up `{}` {}: {}",
                ran.command,
                ran.exit,
                tail(&ran.output, 200)
            ))),
            _ => Ok((start.commit, Ending::Cancelled)),
        }
    }
}
