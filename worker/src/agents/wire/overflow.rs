//! Recognises the error for a conversation that is too long, which each server words differently.

const CONTENT_TOO_LARGE: u16 = 413;

const PHRASES: [&str; 12] = [
    "context length",
    "context limit",
    "context size",
    "context window",
    "context_length",
    "context_size",
    "exceeds the maximum number of tokens",
    "input is too long",
    "maximum model length",
    "maximum prompt length",
    "prompt is too long",
    "request too large",
];

pub fn is_in_response(status: u16, message: &str) -> bool {
    status == CONTENT_TOO_LARGE || is_in_message(message)
}

pub fn is_in_message(message: &str) -> bool {
    let message = message.to_lowercase();
    PHRASES.iter().any(|phrase| message.contains(phrase))
}
