//! What the built-in agent says to its model.

use askama::Template;

#[derive(Template)]
#[template(path = "agent/system.md", escape = "none")]
pub struct System<'a> {
    /// What the user's skills and servers have to say, if anything.
    pub extensions: &'a str,
    pub guide: Option<&'a str>,
}

/// The project's own instructions for agents.
#[derive(Template)]
#[template(path = "agent/guide.md", escape = "none")]
pub struct Guide<'a> {
    pub file: &'a str,
    pub text: &'a str,
    /// It is for one folder, and comes with a tool's result.
    pub is_nested: bool,
    pub is_cut: bool,
}

/// A JSON list of the tools, each with a `name`, a `description` and a schema of `parameters`.
#[derive(Template)]
#[template(path = "agent/tools.json", escape = "none")]
pub struct Tools;

/// Said to the read-only subagent.
#[derive(Template)]
#[template(path = "agent/explore.md", escape = "none")]
pub enum Explore {
    #[template(block = "system")]
    System,
    #[template(block = "answer_now")]
    AnswerNow,
}

/// The last words of a conversation that has grown too long.
#[derive(Template)]
#[template(path = "agent/compaction.md", block = "ask_for_summary", escape = "none")]
pub struct AskForSummary {
    pub words: usize,
}

/// The first words of the conversation that takes its place.
#[derive(Template)]
#[template(path = "agent/compaction.md", block = "restatement", escape = "none")]
pub struct Restatement<'a> {
    pub task: &'a str,
    pub failure: Option<&'a str>,
    pub messages: &'a [String],
    pub summary: Option<&'a str>,
    /// The summary is missing, or older than the agent's last steps.
    pub notes_lag: bool,
    pub diff: Option<&'a str>,
    pub todo: &'a [String],
}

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
    #[template(block = "no_matches")]
    NoMatches,
    #[template(block = "more_matches")]
    MoreMatches,
    #[template(block = "job_started")]
    JobStarted { id: usize },
    #[template(block = "job_runs")]
    JobRuns { id: usize },
    #[template(block = "job_stopped")]
    JobStopped { id: usize },
    /// `how` continues the sentence "The job".
    #[template(block = "job_ended")]
    JobEnded { id: usize, how: &'a str },
    #[template(block = "ran")]
    Ran { command: &'a str },
    #[template(block = "todo_kept")]
    TodoKept,
    #[template(block = "decide")]
    Decide,
    #[template(block = "question_sent")]
    QuestionSent,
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
    #[template(block = "skipped")]
    Skipped,
    #[template(block = "bad_pattern")]
    BadPattern { why: String },
    #[template(block = "kills_by_name")]
    KillsByName,
    #[template(block = "no_such_job")]
    NoSuchJob { id: usize },
    #[template(block = "todo_too_long")]
    TodoTooLong { most: usize },
    #[template(block = "explore_failed")]
    ExploreFailed { why: String },
}

#[cfg(test)]
mod tests {
    use super::*;

    const BARE: System = System { extensions: "", guide: None };

    #[test]
    fn system_prompt() {
        let guide = Guide {
            file: "AGENTS.md",
            text: "Test with `make <suite>`.",
            is_nested: false,
            is_cut: true,
        };
        let whole =
            System { extensions: "Skills: none.", guide: Some(&guide.to_string()) }.to_string();
        assert!(whole.starts_with(&BARE.to_string()));
        insta::assert_snapshot!(whole);
    }

    #[test]
    fn the_fixed_prefix_is_small() {
        let tools: String = Tools.to_string().lines().map(str::trim).collect();
        let bytes = BARE.to_string().len() + tools.len();
        assert!(bytes < 7000, "{bytes} bytes");
    }
}
