//! Signatures that tie reasoning to its conversation.
//!
//! They carry all that is needed to check them, so a conversation can move to another server.

use super::prompt::digest;

/// All that the scripted model ever thinks.
pub const THOUGHT: &str = "Let me work out the next step.";

/// Ends the id of a tool call that came after reasoning.
const REASONED: &str = "_r";

/// Signs a piece of reasoning that follows the prompt with this hash.
pub fn sign(prompt: u64, reasoning: &str) -> String {
    format!("{prompt:016x}{:016x}", digest((prompt, reasoning)))
}

/// Checks a signature that came back after the prompt with this hash.
pub fn verify(signature: &str, prompt: u64, reasoning: &str) -> Result<(), &'static str> {
    match signature.get(..16).and_then(|hex| u64::from_str_radix(hex, 16).ok()) {
        Some(signed) if signature != sign(signed, reasoning) => Err("has been modified"),
        Some(signed) if signed != prompt => Err("is bound to a different conversation"),
        Some(_) => Ok(()),
        None => Err("has no valid signature"),
    }
}

/// Makes the id of a tool call, which records whether reasoning came before it.
pub fn call_id(reply: &str, index: usize, reasoned: bool) -> String {
    format!("{reply}_{index}{}", if reasoned { REASONED } else { "" })
}

/// Whether the turn that made this call must come back with its reasoning.
pub fn needs_reasoning(call_id: &str) -> bool {
    call_id.ends_with(REASONED)
}
