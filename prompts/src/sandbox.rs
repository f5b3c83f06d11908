//! What a model or a person is told when the sandbox or the worker made a command fail.

use askama::Template;

/// How every [`Denial`] begins.
pub const DENIAL_START: &str = "[Sandbox: ";

/// What the sandbox may have kept from a command, and the user's setting that would allow it.
#[derive(Template)]
#[template(path = "sandbox/denials.md", escape = "none")]
pub enum Denial<'a> {
    #[template(block = "write")]
    Write { path: Option<&'a str> },
    /// A path was denied, and the error does not say whether to read or to write.
    #[template(block = "path")]
    Path { path: &'a str },
    #[template(block = "credentials")]
    Credentials,
    #[template(block = "network")]
    Network,
    #[template(block = "port")]
    Port { port: Option<u16> },
}

/// Added to the output of a command whose sandbox was killed while it ran.
#[derive(Template)]
#[template(path = "sandbox/lost.md", escape = "none")]
pub struct Lost;

/// Why the worker could not start a command or answer a tool call. Each is part of a longer message.
#[derive(Template)]
#[template(path = "sandbox/worker_errors.md", escape = "none")]
pub enum WorkerError<'a> {
    #[template(block = "sandbox_did_not_start")]
    SandboxDidNotStart { cause: &'a str },
    #[template(block = "sandbox_ended")]
    SandboxEnded,
    #[template(block = "lead_did_not_answer")]
    LeadDidNotAnswer,
}
