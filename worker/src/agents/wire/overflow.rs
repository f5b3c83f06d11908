//! Telling a conversation that is too long from other errors. No two servers say it alike.

const TOO_LARGE: u16 = 413;

const SIGNS: [&str; 12] = [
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

pub fn is_meant(status: u16, message: &str) -> bool {
    status == TOO_LARGE || is_named_in(message)
}

pub fn is_named_in(message: &str) -> bool {
    let message = message.to_lowercase();
    SIGNS.iter().any(|sign| message.contains(sign))
}
