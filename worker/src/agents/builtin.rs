//! The built-in agent's loop: ask the model, run its calls, and ask again until it makes none.

use std::io;

use pleach_prompts::agent::Nudge;

use super::conversation::Conversation;
use super::nudge;
use super::repeats::Repeats;
use super::tools::{Answer, Toolbox};
use super::wire::{self, Reply, Stop};
use crate::link::Link;
use crate::protocol::{Ending, Entry, Model};
use crate::runner::Runner;

const MAX_NUDGES_IN_A_ROW: u32 = 3;

pub async fn run(
    model: &Model,
    history: &[Entry],
    prompt: Option<&str>,
    max_steps: u32,
    runner: &Runner,
    link: &Link,
) -> Ending {
    let mut agent = match Builtin::new(model, history, runner, link) {
        Ok(agent) => agent,
        Err(error) => return gave_up(format!("could not open the worktree: {error}")),
    };
    match (prompt, agent.conversation.last_words()) {
        (Some(prompt), _) => agent.conversation.say(prompt),
        (None, Some(summary)) => return Ending::Finished { summary: summary.to_owned() },
        (None, None) if agent.conversation.has_begun() => {}
        (None, None) => return gave_up("there is no conversation to go on with"),
    }
    for _ in 0..max_steps {
        if let Err(ending) = agent.step().await {
            return ending;
        }
    }
    gave_up(format!("the agent reached its limit of {max_steps} steps"))
}

struct Builtin<'a> {
    model: &'a Model,
    link: &'a Link,
    conversation: Conversation<'a>,
    tools: Toolbox<'a>,
    repeats: Repeats,
    nudges_in_a_row: u32,
}

impl<'a> Builtin<'a> {
    fn new(
        model: &'a Model,
        history: &'a [Entry],
        runner: &'a Runner,
        link: &'a Link,
    ) -> io::Result<Builtin<'a>> {
        let tools = Toolbox::new(runner, link, model.context_window)?;
        let conversation = Conversation::resume(history, tools.files(), link);
        Ok(Builtin {
            model,
            link,
            conversation,
            tools,
            repeats: Repeats::default(),
            nudges_in_a_row: 0,
        })
    }

    /// One reply and what follows from it. `Err` is the end of the attempt, whether good or bad.
    async fn step(&mut self) -> Result<(), Ending> {
        self.link.activity("thinking");
        let request =
            wire::Request::new(self.model, self.conversation.entries(), self.tools.specs());
        let reply = wire::ask(&request, self.link).await?;
        if reply.stop == Stop::Declined {
            return Err(gave_up("the model declined to answer"));
        }
        self.conversation.add(reply.to_entry(self.model));
        if reply.calls.is_empty() {
            self.nudge_or_finish(reply)
        } else {
            self.run_calls(reply).await
        }
    }

    async fn run_calls(&mut self, reply: Reply) -> Result<(), Ending> {
        self.nudges_in_a_row = 0;
        for (index, call) in reply.calls.iter().enumerate() {
            let mut answer = match reply.fault_of_call(index) {
                Some(fault) => Answer::from(fault),
                None => self.tools.run(call).await,
            };
            self.repeats.observe(call, &mut answer);
            self.conversation.answer(&call.id, answer);
        }
        self.repeats.reason_to_stop().map_or(Ok(()), |why| Err(gave_up(why)))
    }

    fn nudge_or_finish(&mut self, reply: Reply) -> Result<(), Ending> {
        let Some(nudge) = nudge::needed_for(&reply, self.tools.specs()) else {
            return Err(Ending::Finished { summary: reply.text });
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
}

fn gave_up(why: impl Into<String>) -> Ending {
    Ending::GaveUp { why: why.into() }
}
