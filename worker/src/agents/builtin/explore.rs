//! The `explore` tool: a subagent that can only look, with a context of its own and its parent's cap.

use pleach_prompts::agent::{Explore, ToolError};

use super::calls::Caller;
use super::compaction;
use super::conversation::Conversation;
use crate::agents::tools::{Answer, Effect, Toolbox, reads_files};
use crate::agents::wire::{self, Request};
use crate::protocol::{Ending, Entry};

const MAX_STEPS: u32 = 30;

pub async fn run(question: &str, tools: &Toolbox<'_>) -> Answer {
    let failed = |why: &str| Answer::from(ToolError::ExploreFailed { why: why.to_owned() });
    match converse(question, tools).await {
        Ok(summary) if summary.trim().is_empty() => failed("its reply was empty"),
        Ok(summary) => tools.shorten(&summary, Effect::Looked),
        Err(Ending::GaveUp { why }) => failed(&why),
        // What stops the subagent from outside stops its parent too.
        Err(ending) => failed("your work was paused").ending(ending),
    }
}

async fn converse(question: &str, tools: &Toolbox<'_>) -> Result<String, Ending> {
    let offered =
        Vec::from_iter(tools.specs().iter().filter(|tool| reads_files(&tool.name)).cloned());
    let prefix =
        Entry::System { text: Explore::System.to_string(), tools: offered.clone(), memory: None };
    let (mut conversation, mut caller) =
        (Conversation::off_the_record(prefix), Caller::new(tools, &offered));
    conversation.say(question);

    let room = compaction::share_of(tools.model.context_window);
    for step in 1..=MAX_STEPS {
        let is_last = step == MAX_STEPS || wire::tokens(conversation.entries()) >= room;
        if is_last {
            conversation.say(&Explore::AnswerNow.to_string());
        }
        let reply =
            wire::ask(&Request::new(tools.model, conversation.entries()), tools.link).await?;
        if reply.calls.is_empty() {
            return Ok(reply.text);
        }
        if is_last {
            break;
        }
        conversation.add(reply.to_entry(tools.model));
        caller.run(&reply, &mut conversation).await?;
    }
    Err(Ending::GaveUp { why: "it ran out of room".into() })
}
