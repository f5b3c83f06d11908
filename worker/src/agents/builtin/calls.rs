//! Running the calls of one reply. Those that only look run at once, and all others keep their order.

use futures_util::future::join_all;
use pleach_prompts::agent::ToolError;

use super::conversation::Conversation;
use super::repeats::Repeats;
use crate::agents::guides;
use crate::agents::tools::{Answer, Toolbox, only_looks};
use crate::agents::wire::Reply;
use crate::protocol::{Ending, ToolCall, ToolSpec};

const MOST_AT_ONCE: usize = 8;

pub struct Caller<'a> {
    tools: &'a Toolbox<'a>,
    offered: &'a [ToolSpec],
    repeats: Repeats,
}

impl<'a> Caller<'a> {
    /// Calls to any but the `offered` tools are refused.
    pub fn new(tools: &'a Toolbox<'a>, offered: &'a [ToolSpec]) -> Caller<'a> {
        Caller { tools, offered, repeats: Repeats::default() }
    }

    /// Gives every call a result, even after one has ended the attempt.
    pub async fn run(
        &mut self,
        reply: &Reply,
        conversation: &mut Conversation<'_>,
    ) -> Result<(), Ending> {
        let tools = self.tools;
        let calls = Vec::from_iter(reply.calls.iter().enumerate());
        let runs = calls.chunk_by(|(_, a), (_, b)| only_looks(&a.name) && only_looks(&b.name));
        let mut ending = None;
        for group in runs.flat_map(|run| run.chunks(MOST_AT_ONCE)) {
            let mut running = Vec::new();
            for &(index, call) in group {
                let permitted = match reply.fault_of_call(index) {
                    Some(fault) => Err(fault.into()),
                    None if ending.is_some() => Err(ToolError::Skipped.into()),
                    None => tools.permit(call, self.offered).await,
                };
                ending =
                    ending.or(permitted.as_ref().err().and_then(|answer| answer.ending.clone()));
                running.push(async move {
                    match permitted {
                        Ok(call) => tools.run(call).await,
                        Err(refusal) => refusal,
                    }
                });
            }
            for (&(_, call), mut answer) in group.iter().zip(join_all(running).await) {
                ending = ending.or(answer.ending.take());
                self.record(call, answer, conversation);
            }
        }
        let stuck = self.repeats.reason_to_stop().map(|why| Ending::GaveUp { why });
        ending.or(stuck).map_or(Ok(()), Err)
    }

    fn record(&mut self, call: &ToolCall, mut answer: Answer, conversation: &mut Conversation) {
        self.repeats.observe(call, &mut answer);
        if let Some(path) = answer.touched.take() {
            let (files, room) = (self.tools.files(), self.tools.result_bytes());
            for guide in guides::unseen(files, &path, conversation.entries(), room) {
                answer.note(format_args!("\n{guide}"));
            }
        }
        conversation.answer(&call.id, answer);
    }
}
