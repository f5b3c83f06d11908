//! Tries a model with two calls, made as the built-in agent makes them. No tool is really run.

use pleach_prompts::agent::{ModelTrial, System};

use super::tools::builtin_specs;
use super::wire::{self, ModelError, ModelRequest, Reply};
use crate::link::ToMeter;
use crate::protocol::{Model, TranscriptEntry};

/// The prompt is padded to about 5,000 tokens, since providers cache nothing under 1,024 to 4,096.
const PADDING_LINES: usize = 300;

/// Asks for a tool call, and answers it. Returns whether the model made one, or else why a call failed.
pub async fn try_model(model: &Model, meter: impl ToMeter) -> Result<bool, String> {
    let mut history = vec![
        TranscriptEntry::System {
            text: System { extensions: "", guide: None }.to_string(),
            tools: builtin_specs().map_err(|error| error.to_string())?,
            memory: None,
        },
        TranscriptEntry::Prompt { text: ModelTrial::Ask { lines: PADDING_LINES }.to_string() },
    ];
    let reply = call(model, &history, meter).await?;
    if reply.calls.is_empty() {
        return Ok(false);
    }
    history.push(reply.to_entry(model));
    for call in reply.calls {
        history.push(TranscriptEntry::ToolResult {
            id: call.id,
            text: ModelTrial::Result.to_string(),
            is_error: false,
            images: Vec::new(),
        });
    }
    call(model, &history, meter).await?;
    Ok(true)
}

async fn call(
    model: &Model,
    history: &[TranscriptEntry],
    meter: impl ToMeter,
) -> Result<Reply, String> {
    match wire::call_model(&ModelRequest::new(model, history), meter).await {
        Ok(reply) => Ok(reply),
        Err(ModelError::Refused) => Err("the meter refused the call".into()),
        Err(ModelError::Overflow(why) | ModelError::Rejected(why) | ModelError::Failed(why)) => {
            Err(why)
        }
    }
}
