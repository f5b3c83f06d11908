//! What is added to the output of a confined command that failed, for model and person.

use askama::Template;

/// How every [`Denial`] begins.
pub const DENIAL_START: &str = "[Sandbox: ";

/// What the sandbox may have kept from a command, and the user's setting that would allow it.
#[derive(Template)]
#[template(path = "sandbox/denials.md", escape = "none")]
pub enum Denial<'a> {
    #[template(block = "write")]
    Write { path: Option<&'a str> },
    /// To read or to write: the error does not tell.
    #[template(block = "path")]
    Path { path: &'a str },
    #[template(block = "credentials")]
    Credentials,
    #[template(block = "network")]
    Network,
    #[template(block = "port")]
    Port { port: Option<u16> },
}

#[derive(Template)]
#[template(path = "sandbox/lost.md", escape = "none")]
pub struct Lost;
