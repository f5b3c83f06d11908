//! What an outside agent is told beside its task.

use askama::Template;

/// The first message of a conversation.
#[derive(Template)]
#[template(path = "outside/opening.md", escape = "none")]
pub struct Opening<'a> {
    /// The project's own instructions.
    pub guide: Option<String>,
    /// The task, and all that has been said about it since.
    pub prompts: Vec<&'a str>,
    /// An earlier conversation worked on it, and can't be resumed.
    pub has_begun: bool,
}

#[derive(Template)]
#[template(path = "outside/go_on.md", escape = "none")]
pub struct GoOn;
