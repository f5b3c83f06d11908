//! The built-in agent's prompts, tool descriptions and tool results.

use askama::Template;

/// The system prompt.
#[derive(Template)]
#[template(path = "agent/system.md", escape = "none")]
pub struct System<'a> {
    /// The instructions from the user's skills and MCP servers. May be empty.
    pub extensions: &'a str,
    pub guide: Option<&'a str>,
}

/// The project's own instructions for agents.
#[derive(Template)]
#[template(path = "agent/guide.md", escape = "none")]
pub struct Guide<'a> {
    pub file: &'a str,
    pub text: &'a str,
    /// Whether the guide is a subfolder's, which is attached to a tool's result.
    pub is_nested: bool,
    /// Whether `text` is only the start of the file.
    pub is_cut: bool,
}

/// A JSON list of the tools, each with a `name`, a `description` and a schema of `parameters`.
#[derive(Template)]
#[template(path = "agent/tools.json", escape = "none")]
pub struct Tools;

/// The prompts of the read-only subagent.
#[derive(Template)]
#[template(path = "agent/explore.md", escape = "none")]
pub enum Explore {
    #[template(block = "system")]
    System,
    #[template(block = "answer_now")]
    AnswerNow,
}

/// Asks the model to summarise a conversation that has grown too long.
#[derive(Template)]
#[template(path = "agent/compaction.md", block = "ask_for_summary", escape = "none")]
pub struct AskForSummary {
    pub words: usize,
}

/// The first prompt after a compaction, which restates the task and the progress so far.
#[derive(Template)]
#[template(path = "agent/compaction.md", block = "restatement", escape = "none")]
pub struct Restatement<'a> {
    pub task: &'a str,
    pub failure: Option<&'a str>,
    pub messages: &'a [String],
    pub summary: Option<&'a str>,
    /// Whether the summary is missing, or older than the agent's last steps.
    pub notes_lag: bool,
    pub diff: Option<&'a str>,
    pub todo: &'a [String],
}

/// The prompt after a reply that has no tool call but does not look like the end of the work.
#[derive(Template, Clone, Copy, Debug, PartialEq, Eq)]
#[template(path = "agent/nudges.md", escape = "none")]
pub enum Nudge {
    #[template(block = "cut_off")]
    CutOff,
    #[template(block = "call_as_text")]
    CallAsText,
    #[template(block = "unfinished")]
    Unfinished,
}

/// A tool's result, or a note that is appended to one.
#[derive(Template)]
#[template(path = "agent/notes.md", escape = "none")]
pub enum Note<'a> {
    #[template(block = "omitted")]
    Omitted { bytes: u64 },
    #[template(block = "omitted_lines")]
    OmittedLines { lines: usize },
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
    #[template(block = "pulling")]
    Pulling,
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
    /// An edit would match or insert non-ASCII text in a file whose encoding is unknown.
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

/// What the file tools say about a file that is not valid UTF-8.
#[derive(Template)]
#[template(path = "agent/not_utf8.md", escape = "none")]
pub enum NotUtf8 {
    /// Explains the replacement characters in the result of `read`.
    #[template(block = "bytes_replaced")]
    BytesReplaced,
    /// Refuses a `write` that would store those replacement characters in the file.
    #[template(block = "write_refused")]
    WriteRefused,
}

/// A task or person that holds a lock, and the paths that it covers.
#[derive(Template)]
#[template(path = "agent/lock_holder.md", escape = "none")]
pub struct LockHolder<'a> {
    pub name: &'a str,
    pub paths: &'a [String],
}

/// The name given to a tool call that came without one, since providers refuse an empty name.
#[derive(Template)]
#[template(path = "agent/unnamed_tool.md", escape = "none")]
pub struct UnnamedTool;

/// Why an agent or a subagent stopped early, as the end of a sentence.
///
/// The model reads this in its next attempt or in the result of `explore`. The user sees it too.
#[derive(Template)]
#[template(path = "agent/give_up_reasons.md", escape = "none")]
pub enum GiveUpReason<'a> {
    #[template(block = "time_limit")]
    TimeLimit { seconds: u64 },
    #[template(block = "step_limit")]
    StepLimit { steps: u32 },
    #[template(block = "worktree_unreadable")]
    WorktreeUnreadable { error: &'a str },
    #[template(block = "nothing_to_resume")]
    NothingToResume,
    #[template(block = "declined")]
    Declined,
    #[template(block = "replies_cut_off")]
    RepliesCutOff,
    #[template(block = "replies_unfinished")]
    RepliesUnfinished,
    #[template(block = "calls_as_text")]
    CallsAsText,
    #[template(block = "repeated_failure")]
    RepeatedFailure { times: u32, call: &'a str },
    #[template(block = "window_too_small")]
    WindowTooSmall { message: &'a str },
    #[template(block = "http_error")]
    HttpError { status: u16, message: &'a str },
    #[template(block = "broken_streams")]
    BrokenStreams { tries: u32, cause: &'a str },
    /// A `cause` of [`GiveUpReason::BrokenStreams`].
    #[template(block = "incomplete_reply")]
    IncompleteReply,
    /// A `cause` of [`GiveUpReason::BrokenStreams`].
    #[template(block = "invalid_json")]
    InvalidJson { error: &'a str },
    #[template(block = "subagent_empty_reply")]
    SubagentEmptyReply,
    #[template(block = "subagent_out_of_room")]
    SubagentOutOfRoom,
    #[template(block = "subagent_paused")]
    SubagentPaused,
}

#[derive(Template)]
#[template(path = "agent/images.md", escape = "none")]
pub enum ImageNote<'a> {
    #[template(block = "shown")]
    Shown { width: usize, height: usize },
    #[template(block = "too_large")]
    TooLarge { max_bytes: usize, max_pixels: usize },
    #[template(block = "from_tools")]
    FromTools,
    #[template(block = "rejected")]
    Rejected { why: &'a str },
}

/// What `pleach doctor --live` says to a model.
#[derive(Template)]
#[template(path = "agent/model_trial.md", escape = "none")]
pub enum ModelTrial {
    #[template(block = "ask")]
    Ask { lines: usize },
    #[template(block = "result")]
    Result,
}

/// The system prompt of a planner or a reviewer, whose whole product is one file.
#[derive(Template)]
#[template(path = "agent/system_for_one_file.md", escape = "none")]
pub struct SystemForOneFile<'a> {
    pub is_planner: bool,
    pub extensions: &'a str,
    pub guide: Option<&'a str>,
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
