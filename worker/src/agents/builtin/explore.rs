//! The `explore` tool: a read-only subagent that has its own context and shares its parent's cap.

use std::ops::ControlFlow::Break;

use pleach_prompts::agent::{Explore, GiveUpReason, ToolError};

use super::calls::CallRunner;
use super::compaction;
use super::conversation::Conversation;
use crate::agents::give_up;
use crate::agents::tools::{Effect, ToolOutput, Toolbox, only_reads_files};
use crate::agents::wire::{self, ModelRequest};
use crate::protocol::{Ending, ToolSpec, TranscriptEntry};

const MAX_STEPS: u32 = 30;

pub async fn run(question: &str, tools: &Toolbox<'_>) -> ToolOutput {
    match ask_subagent(question, tools).await {
        Ok(answer) if answer.trim().is_empty() => failed(GiveUpReason::SubagentEmptyReply),
        Ok(answer) => tools.truncated_output(&answer, Effect::Unchanged),
        Err(Ending::GaveUp { why }) => failed(why),
        // A cap, or a call that needs approval, stops the parent as well as the subagent.
        Err(ending) => failed(GiveUpReason::SubagentPaused).with_ending(ending),
    }
}

fn failed(reason: impl ToString) -> ToolOutput {
    ToolError::ExploreFailed { why: reason.to_string() }.into()
}

/// Gives the subagent's answer, or the ending that stopped it before it had one.
async fn ask_subagent(question: &str, tools: &Toolbox<'_>) -> Result<String, Ending> {
    let offered: Vec<ToolSpec> =
        tools.specs().iter().filter(|tool| only_reads_files(&tool.name)).cloned().collect();
    let system = TranscriptEntry::System {
        text: Explore::System.to_string(),
        tools: offered.clone(),
        memory: None,
    };
    let mut call_runner = CallRunner::new(tools, &offered);
    let mut conversation = Conversation::unrecorded(system);
    conversation.add_prompt(question);

    let max_tokens = compaction::token_limit(tools.model.context_window);
    for step in 1..=MAX_STEPS {
        let is_full = wire::conversation_tokens(conversation.entries()) >= max_tokens;
        let is_last_step = is_full || step == MAX_STEPS;
        if is_last_step {
            conversation.add_prompt(&Explore::AnswerNow.to_string());
        }
        let request = ModelRequest::new(tools.model, conversation.entries());
        let reply = wire::call_model(&request, tools.link).await?;
        if reply.calls.is_empty() {
            return Ok(reply.text);
        }
        if is_last_step {
            break;
        }
        conversation.add(reply.to_entry(tools.model));
        if let Break(ending) = call_runner.run(&reply, &mut conversation).await {
            return Err(ending);
        }
    }
    Err(give_up(GiveUpReason::SubagentOutOfRoom))
}
