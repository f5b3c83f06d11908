//! The built-in agent's loop: ask the model, run its calls, and ask again until it makes none.

mod calls;
mod compaction;
mod conversation;
pub(super) mod explore;
pub(super) mod memory;
mod nudge;
mod repeats;

use pleach_prompts::agent::Nudge;
use pleach_prompts::lead::CapIsNear;

use self::calls::Caller;
use self::compaction::Compactor;
use self::conversation::Conversation;
use super::extensions::Extensions;
use super::tools::Toolbox;
use super::wire::{self, NoReply, Reply, Request, Stop};
use crate::link::Link;
use crate::protocol::{AgentJob, Ending, Model};
use crate::runner::Runner;

const DEFAULT_STEPS: u32 = 500;
const MAX_NUDGES_IN_A_ROW: u32 = 3;

pub async fn run(job: &AgentJob, model: &Model, runner: &Runner, link: &Link) -> Ending {
    let extensions = Extensions::start(&job.harness, runner, link).await;
    let tools = match Toolbox::new(model, &job.harness, &extensions, runner, link) {
        Ok(tools) => tools,
        Err(error) => return gave_up(format!("could not open the worktree: {error}")),
    };
    let mut agent = Builtin {
        conversation: Conversation::resume(&job.history, &tools),
        caller: Caller::new(&tools, tools.specs()),
        compactor: Compactor::new(&tools),
        tools: &tools,
        nudges_in_a_row: 0,
    };
    let steps = job.harness.steps.unwrap_or(DEFAULT_STEPS);
    match agent.work(job.prompt.as_deref(), steps).await {
        Ok(()) => gave_up(format!("the agent reached its limit of {steps} steps")),
        Err(ending) => ending,
    }
}

/// In each method, `Err` is the end of the attempt, whether good or bad.
struct Builtin<'a> {
    tools: &'a Toolbox<'a>,
    conversation: Conversation<'a>,
    caller: Caller<'a>,
    compactor: Compactor<'a>,
    nudges_in_a_row: u32,
}

impl Builtin<'_> {
    async fn work(&mut self, prompt: Option<&str>, steps: u32) -> Result<(), Ending> {
        match (prompt, self.conversation.last_words()) {
            (Some(prompt), _) => self.conversation.say(prompt),
            (None, Some(summary)) => self.finish(summary.to_owned()).await?,
            (None, None) if self.conversation.has_begun() => {}
            (None, None) => return Err(gave_up("there is no conversation to go on with")),
        }
        for _ in 0..steps {
            self.step().await?;
        }
        Ok(())
    }

    /// One reply and what follows from it.
    async fn step(&mut self) -> Result<(), Ending> {
        let Toolbox { model, link, .. } = self.tools;
        link.take_notices().iter().for_each(|notice| self.conversation.say(notice));
        self.compactor.make_room(&mut self.conversation).await?;

        link.activity("thinking");
        let reply = match wire::ask(&Request::new(model, self.conversation.entries()), link).await {
            Err(NoReply::Overflow(words)) => {
                return self.compactor.after_overflow(&mut self.conversation, words).await;
            }
            reply => reply?,
        };
        if reply.stop == Stop::Declined {
            return Err(gave_up("the model declined to answer"));
        }
        self.conversation.add(reply.to_entry(model));
        if reply.calls.is_empty() {
            return self.nudge_or_finish(reply).await;
        }
        self.nudges_in_a_row = 0;
        self.caller.run(&reply, &mut self.conversation).await
    }

    async fn nudge_or_finish(&mut self, reply: Reply) -> Result<(), Ending> {
        let Some(nudge) = nudge::needed_for(&reply, self.tools.specs()) else {
            return self.finish(reply.text).await;
        };
        self.nudges_in_a_row += 1;
        if self.nudges_in_a_row > MAX_NUDGES_IN_A_ROW {
            return Err(gave_up(match nudge {
                Nudge::CutOff => "the output limit cut off reply after reply",
                Nudge::CallAsText => {
                    "the model writes its tool calls as text; check that its server supports tools"
                }
            }));
        }
        self.conversation.say(&nudge.to_string());
        Ok(())
    }

    /// Accepts a final reply, unless the lead or a hook has more to say.
    async fn finish(&mut self, summary: String) -> Result<(), Ending> {
        let mut more = self.tools.link.take_notices();
        // It has wrapped up already, and one more call might not fit under the cap.
        more.retain(|notice| *notice != CapIsNear.to_string());
        if more.is_empty() {
            more.push(self.tools.extensions.at_stop().await.ok_or(Ending::Finished { summary })?);
        }
        more.iter().for_each(|text| self.conversation.say(text));
        Ok(())
    }
}

fn gave_up(why: impl Into<String>) -> Ending {
    Ending::GaveUp { why: why.into() }
}
