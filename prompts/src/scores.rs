//! What agents are told about a score, and about limits on other numbers.

use askama::Template;

/// `direction` is "lower" or "higher".
#[derive(Template)]
#[template(path = "lead/scores.md", escape = "none")]
pub enum Scores<'a> {
    /// Follows the planner's job. Each idea is a task, with what came of it.
    #[template(block = "planner")]
    Planner {
        command: &'a str,
        direction: &'a str,
        value: Option<String>,
        target: Option<String>,
        ideas: &'a [String],
    },
    #[template(block = "heading")]
    Heading,
    #[template(block = "must_gain")]
    MustGain { command: &'a str, direction: &'a str },
    #[template(block = "must_not_lose")]
    MustNotLose { command: &'a str, direction: &'a str, tolerance: &'a str },
    #[template(block = "no_gain")]
    NoGain { figures: &'a str },
    #[template(block = "worse")]
    Worse { figures: &'a str },
    #[template(block = "failed")]
    Failed { why: &'a str, output: &'a str },
}
