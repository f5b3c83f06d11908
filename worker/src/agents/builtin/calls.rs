//! Runs the tool calls of one reply: neighbouring read-only calls at once, all others in order.

use std::ops::ControlFlow::{self, Break, Continue};

use futures_util::future::join_all;
use pleach_prompts::agent::ToolError;

use super::conversation::Conversation;
use super::repeats::RepeatedFailures;
use crate::agents::guides;
use crate::agents::tools::{PermittedCall, ToolOutput, Toolbox, can_run_concurrently};
use crate::agents::wire::Reply;
use crate::protocol::{Ending, ToolCall, ToolSpec};

const MAX_CONCURRENT_CALLS: usize = 8;

pub struct CallRunner<'a> {
    tools: &'a Toolbox<'a>,
    /// The tools that the model may call. A call to any other is refused.
    offered: &'a [ToolSpec],
    failures: RepeatedFailures,
}

impl<'a> CallRunner<'a> {
    pub fn new(tools: &'a Toolbox<'a>, offered: &'a [ToolSpec]) -> CallRunner<'a> {
        CallRunner { tools, offered, failures: RepeatedFailures::default() }
    }

    /// Adds a result for every call, even for those that are skipped because the attempt is ending.
    pub async fn run(
        &mut self,
        reply: &Reply,
        conversation: &mut Conversation<'_>,
    ) -> ControlFlow<Ending> {
        let mut ending = None;
        for batch in batches(&reply.calls) {
            let mut running = Vec::new();
            for call in batch {
                let permission = if let Some(error) = reply.reason_not_to_run(call) {
                    Err(error.into())
                } else if ending.is_some() {
                    Err(ToolError::Skipped.into())
                } else {
                    self.tools.permit(call, self.offered).await
                };
                if let Err(refusal) = &permission {
                    ending = ending.or(refusal.ending.clone());
                }
                running.push(run_if_permitted(self.tools, permission));
            }

            let outputs = join_all(running).await;
            for (call, mut output) in batch.iter().zip(outputs) {
                ending = ending.or(output.ending.take());
                self.record(call, output, conversation);
            }
        }
        match ending.or_else(|| self.failures.ending()) {
            Some(ending) => Break(ending),
            None => Continue(()),
        }
    }

    /// Adds a call's result to the conversation, with any warning or guide that belongs to it.
    fn record(&mut self, call: &ToolCall, mut output: ToolOutput, conversation: &mut Conversation) {
        self.failures.observe(call, &mut output);
        if let Some(path) = output.touched_file.take() {
            let history = conversation.entries();
            let max_bytes = self.tools.max_result_bytes();
            for guide in guides::unseen(self.tools.files(), &path, history, max_bytes) {
                output.add_line(format_args!("\n{guide}"));
            }
        }
        conversation.add_result(&call.id, output);
    }
}

/// Splits calls into batches that run one after another. The calls within a batch run at once.
fn batches(calls: &[ToolCall]) -> Vec<&[ToolCall]> {
    calls
        .chunk_by(|a, b| can_run_concurrently(&a.name) && can_run_concurrently(&b.name))
        .flat_map(|group| group.chunks(MAX_CONCURRENT_CALLS))
        .collect()
}

async fn run_if_permitted(
    tools: &Toolbox<'_>,
    permission: Result<PermittedCall<'_>, ToolOutput>,
) -> ToolOutput {
    match permission {
        Ok(call) => tools.run(call).await,
        Err(refusal) => refusal,
    }
}
