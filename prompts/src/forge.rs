//! What an agent is told about issues, pull requests and other people's branches.

use askama::Template;

#[derive(Template)]
#[template(path = "lead/forge.md", escape = "none")]
pub enum Forge<'a> {
    /// The prompt of a task that comes from an issue.
    #[template(block = "issue")]
    Issue { title: &'a str, body: &'a str, comments: &'a [String] },
    /// Each remark has its file, the lines that it is about, and its text.
    #[template(block = "review")]
    Review { text: &'a str, remarks: &'a [(String, String, String)] },
    /// Each check has its name and its output.
    #[template(block = "checks_failed")]
    ChecksFailed { checks: &'a [(String, String)] },
    /// Goes before the feedback for a task that had landed.
    #[template(block = "reopened")]
    Reopened,
    #[template(block = "branches_conflict")]
    BranchesConflict { files: &'a str },
    /// The prompt of a task that merges a branch.
    #[template(block = "merge")]
    Merge { name: &'a str },
}
