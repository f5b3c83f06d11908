//! The built-in agent's loop: ask the model, run its calls, and ask again until it makes none.

mod calls;
mod compaction;
mod conversation;
pub(super) mod explore;
mod landings;
pub(super) mod memory;
mod nudge;
mod repeats;

use std::ops::ControlFlow::{self, Break, Continue};

use pleach_prompts::agent::{GiveUpReason, Nudge};
use pleach_prompts::lead::CapIsNear;

use self::calls::CallRunner;
use self::compaction::Compactor;
use self::conversation::Conversation;
use super::extensions::ActiveExtensions;
use super::give_up;
use super::tools::Toolbox;
use super::wire::{self, ModelError, ModelRequest, Reply, StopReason};
use crate::link::Link;
use crate::protocol::{AgentJob, Ending, Model, TranscriptEntry};
use crate::runner::Runner;

const DEFAULT_MAX_STEPS: u32 = 500;
const MAX_NUDGES_IN_A_ROW: u32 = 3;

pub async fn run(job: &AgentJob, model: &Model, runner: &Runner, link: &Link) -> Ending {
    let extensions = ActiveExtensions::start(&job.harness, runner, link).await;
    let tools = match Toolbox::new(model, &job.harness, &extensions, runner, link) {
        Ok(tools) => tools,
        Err(error) => {
            return give_up(GiveUpReason::WorktreeUnreadable { error: &error.to_string() });
        }
    };
    let mut agent = BuiltinAgent {
        conversation: Conversation::resume(&job.history, &tools),
        call_runner: CallRunner::new(&tools, tools.specs()),
        compactor: Compactor::new(&tools),
        tools: &tools,
        nudges_in_a_row: 0,
    };

    if let Break(ending) = agent.start(job.prompt.as_deref()).await {
        return ending;
    }
    let max_steps = job.harness.steps.unwrap_or(DEFAULT_MAX_STEPS);
    for _ in 0..max_steps {
        if let Break(ending) = agent.step().await {
            return ending;
        }
    }
    give_up(GiveUpReason::StepLimit { steps: max_steps })
}

struct BuiltinAgent<'a> {
    tools: &'a Toolbox<'a>,
    conversation: Conversation<'a>,
    call_runner: CallRunner<'a>,
    compactor: Compactor<'a>,
    nudges_in_a_row: u32,
}

impl BuiltinAgent<'_> {
    /// Adds the attempt's prompt. Without one, the agent resumes where it was interrupted.
    async fn start(&mut self, prompt: Option<&str>) -> ControlFlow<Ending> {
        if let Some(prompt) = prompt {
            self.conversation.add_prompt(prompt);
            return Continue(());
        }
        if let Some(summary) = self.conversation.final_reply() {
            return self.try_to_finish(summary.to_owned()).await;
        }
        if !self.conversation.has_prompt() {
            return Break(give_up(GiveUpReason::NothingToResume));
        }
        Continue(())
    }

    /// Asks the model for one reply, and acts on it.
    async fn step(&mut self) -> ControlFlow<Ending> {
        let Toolbox { model, link, .. } = self.tools;
        for notice in link.take_notices() {
            self.conversation.add_prompt(&notice);
        }
        if let Some(notice) = landings::notice(self.tools, self.conversation.entries()) {
            self.conversation.add_prompt(&notice);
        }
        if let Err(error) = self.compactor.compact_if_due(&mut self.conversation).await {
            return Break(error.into());
        }

        link.report_activity("thinking");
        let request = ModelRequest::new(model, self.conversation.entries());
        match wire::call_model(&request, *link).await {
            Ok(reply) => self.handle_reply(reply).await,
            // Many models take no images, and each server words that differently.
            Err(ModelError::Rejected(why)) if self.conversation.has_new_images() => {
                self.conversation.add(TranscriptEntry::ImagesRejected { why });
                Continue(())
            }
            Err(ModelError::Overflow(message)) => {
                match self.compactor.compact_after_overflow(&mut self.conversation, message).await {
                    Ok(()) => Continue(()),
                    Err(error) => Break(error.into()),
                }
            }
            Err(error) => Break(error.into()),
        }
    }

    async fn handle_reply(&mut self, reply: Reply) -> ControlFlow<Ending> {
        if reply.stop_reason == StopReason::Declined {
            return Break(give_up(GiveUpReason::Declined));
        }
        self.conversation.add(reply.to_entry(self.tools.model));
        if !reply.calls.is_empty() {
            self.nudges_in_a_row = 0;
            return self.call_runner.run(&reply, &mut self.conversation).await;
        }
        match nudge::needed_for(&reply, self.tools.specs()) {
            Some(nudge) => self.nudge(nudge),
            None => self.try_to_finish(reply.text).await,
        }
    }

    fn nudge(&mut self, nudge: Nudge) -> ControlFlow<Ending> {
        self.nudges_in_a_row += 1;
        if self.nudges_in_a_row > MAX_NUDGES_IN_A_ROW {
            let reason = match nudge {
                Nudge::CutOff => GiveUpReason::RepliesCutOff,
                Nudge::CallAsText => GiveUpReason::CallsAsText,
                Nudge::Unfinished => GiveUpReason::RepliesUnfinished,
            };
            return Break(give_up(reason));
        }
        self.conversation.add_prompt(&nudge.to_string());
        Continue(())
    }

    /// Accepts a final reply, unless a notice from the lead is waiting or a stop hook objects.
    async fn try_to_finish(&mut self, summary: String) -> ControlFlow<Ending> {
        let mut notices = self.tools.link.take_notices();
        // Drop the cap warning: the agent is done, and one more call might exceed the cap.
        notices.retain(|notice| *notice != CapIsNear.to_string());
        if !notices.is_empty() {
            for notice in &notices {
                self.conversation.add_prompt(notice);
            }
            return Continue(());
        }
        if let Some(objection) = self.tools.extensions.at_stop().await {
            self.conversation.add_prompt(&objection);
            return Continue(());
        }
        Break(Ending::Finished { summary })
    }
}
