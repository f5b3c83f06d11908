//! What the built-in agent says to its model.

use askama::Template;

#[derive(Template)]
#[template(path = "agent/system.md", escape = "none")]
pub struct System<'a> {
    pub guide: Option<Guide<'a>>,
}

/// The project's own instructions for agents.
pub struct Guide<'a> {
    pub file: &'a str,
    pub text: &'a str,
    pub is_cut: bool,
}

/// A JSON list of the tools, each with a `name`, a `description` and a schema of `parameters`.
#[derive(Template)]
#[template(path = "agent/tools.json", escape = "none")]
pub struct Tools;

/// Said when a reply has no tool call but does not look like the end of the work.
#[derive(Template, Clone, Copy, Debug, PartialEq, Eq)]
#[template(path = "agent/nudges.md", escape = "none")]
pub enum Nudge {
    #[template(block = "cut_off")]
    CutOff,
    #[template(block = "call_as_text")]
    CallAsText,
}

/// A tool's result, or a remark beside it.
#[derive(Template)]
#[template(path = "agent/notes.md", escape = "none")]
pub enum Note<'a> {
    #[template(block = "omitted")]
    Omitted { bytes: u64 },
    #[template(block = "whole_output")]
    WholeOutput { path: &'a str },
    #[template(block = "no_output")]
    NoOutput,
    /// `how` continues the sentence "The command".
    #[template(block = "failed")]
    Failed { how: &'a str },
    #[template(block = "timed_out")]
    TimedOut { seconds: u64, most: u64 },
    #[template(block = "working_folder")]
    WorkingFolder { path: &'a str },
    #[template(block = "back_at_root")]
    BackAtRoot,
    #[template(block = "empty_file")]
    EmptyFile,
    #[template(block = "some_lines")]
    SomeLines { first: usize, last: usize, total: usize },
    #[template(block = "long_line")]
    LongLine { line: usize },
    #[template(block = "wrote")]
    Wrote { path: &'a str },
    #[template(block = "edited")]
    Edited { path: &'a str, line: usize },
    #[template(block = "claimed")]
    Claimed,
    #[template(block = "held")]
    Held { holders: &'a [String] },
    #[template(block = "repeating")]
    Repeating { times: u32 },
    /// Stands in for a reply that had no content, since providers refuse an empty message.
    #[template(block = "empty_reply")]
    EmptyReply,
}

/// Why a tool call did nothing, and what to do instead.
#[derive(Template, Debug, PartialEq, Eq)]
#[template(path = "agent/errors.md", escape = "none")]
pub enum ToolError {
    #[template(block = "interrupted")]
    Interrupted,
    #[template(block = "cut_off")]
    CutOff,
    #[template(block = "malformed")]
    Malformed { why: String },
    #[template(block = "not_an_object")]
    NotAnObject,
    #[template(block = "schema_failed")]
    SchemaFailed,
    #[template(block = "unknown_tool")]
    UnknownTool { name: String, known: Vec<String> },
    #[template(block = "unknown_argument")]
    UnknownArgument { name: String, known: Vec<String> },
    #[template(block = "missing_argument")]
    MissingArgument { name: String },
    /// `wanted` is a type of JSON Schema.
    #[template(block = "wrong_type")]
    WrongType { name: String, wanted: String },
    #[template(block = "outside")]
    Outside { path: String },
    #[template(block = "git_data")]
    GitData { path: String },
    #[template(block = "not_found")]
    NotFound { path: String },
    #[template(block = "not_a_file")]
    NotAFile { path: String },
    #[template(block = "too_large")]
    TooLarge { path: String },
    #[template(block = "binary")]
    Binary { path: String },
    #[template(block = "io")]
    Io { path: String, why: String },
    #[template(block = "past_the_end")]
    PastTheEnd { total: usize },
    #[template(block = "empty_old")]
    EmptyOld,
    #[template(block = "no_change")]
    NoChange,
    /// `nearest` is the most similar passage, with the number of its first line.
    #[template(block = "no_match")]
    NoMatch { nearest: Option<(usize, String)> },
    #[template(block = "ambiguous")]
    Ambiguous { lines: Vec<usize> },
    #[template(block = "unencodable")]
    Unencodable,
    #[template(block = "taken")]
    Taken { holders: Vec<String> },
    #[template(block = "claim_failed")]
    ClaimFailed { why: String },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn system_prompt() {
        let guide = Guide { file: "AGENTS.md", text: "Test with `make <suite>`.", is_cut: true };
        let with_guide = System { guide: Some(guide) }.to_string();
        assert!(with_guide.starts_with(&System { guide: None }.to_string()));
        insta::assert_snapshot!(with_guide);
    }

    #[test]
    fn the_fixed_prefix_is_small() {
        let bytes = System { guide: None }.to_string().len() + Tools.to_string().len();
        assert!(bytes < 5000, "{bytes} bytes");
    }
}
