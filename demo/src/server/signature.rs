//! Signatures that tie reasoning to its conversation.
//!
//! A signature holds all that is needed to check it, so a conversation can move to another server.

use super::prompt::digest;

/// The text of all of the scripted model's reasoning.
pub const REASONING_TEXT: &str = "Let me work out the next step.";

/// The suffix of the id of a tool call that came after reasoning.
const AFTER_REASONING_SUFFIX: &str = "_r";

/// Signs a piece of reasoning. The signature starts with the prompt's hash, in 16 hex digits.
pub fn sign(prompt_hash: u64, reasoning: &str) -> String {
    format!("{prompt_hash:016x}{:016x}", digest((prompt_hash, reasoning)))
}

/// Checks reasoning that a client sent back after the prompt with this hash.
pub fn verify(signature: &str, prompt_hash: u64, reasoning: &str) -> Result<(), &'static str> {
    let Some(signed_hash) = signature.get(..16).and_then(|hex| u64::from_str_radix(hex, 16).ok())
    else {
        return Err("has no valid signature");
    };
    if signature != sign(signed_hash, reasoning) {
        return Err("has been modified");
    }
    if signed_hash != prompt_hash {
        return Err("is bound to a different conversation");
    }
    Ok(())
}

/// Makes the id of a tool call, which records whether reasoning came before the call.
pub fn call_id(completion_id: &str, index: usize, is_after_reasoning: bool) -> String {
    let suffix = if is_after_reasoning { AFTER_REASONING_SUFFIX } else { "" };
    format!("{completion_id}_{index}{suffix}")
}

/// Whether a client that sends this call back must also send the reasoning before it.
pub fn needs_reasoning(call_id: &str) -> bool {
    call_id.ends_with(AFTER_REASONING_SUFFIX)
}
