//! What the lead says to any agent.

use askama::Template;

/// Asks for a project's set-up and test commands.
#[derive(Template)]
#[template(path = "lead/propose_commands.md", escape = "none")]
pub struct ProposeCommands<'a> {
    pub file: &'a str,
    /// How the last commands failed, if any were tried.
    pub failure: Option<&'a str>,
}

/// The planner's job.
#[derive(Template)]
#[template(path = "lead/planner.md", escape = "none")]
pub struct Planner<'a> {
    pub goal: &'a str,
    pub file: &'a str,
    pub workers: usize,
    /// `None` in a project that has no tests yet.
    pub test: Option<&'a str>,
    pub may_be_red: bool,
    /// Workers may change the user's tests without a plan's leave.
    pub may_edit_tests: bool,
    pub instructions: Option<&'a str>,
    /// The roles that tasks may have, each with its instructions.
    pub roles: &'a [(String, String)],
    /// More rounds will follow, and no task may edit the user's tests.
    pub until_green: bool,
    /// The set-up command, which has been run in the planner's folder.
    pub setup: Option<&'a str>,
    /// The test command is known to pass on the target.
    pub passes: bool,
    pub passing_tests: Option<usize>,
}

/// The run so far, for the planner of a later round.
#[derive(Template)]
#[template(path = "lead/retrospect.md", escape = "none")]
pub struct Retrospect {
    /// A rendered [`RedSuite`], unless the tests pass.
    pub tests: Option<String>,
    pub landed_count: usize,
    pub landed: Vec<String>,
    pub under_way: Vec<String>,
    pub stopped: Vec<String>,
    pub contested: Vec<(String, u32)>,
    pub notes: Vec<String>,
    /// The goal is a better score, so it is never simply met.
    pub seeks_gains: bool,
}

#[derive(Template)]
#[template(path = "lead/red_suite.md", escape = "none")]
pub struct RedSuite<'a> {
    pub passed: usize,
    /// How many tests fail with one message, some of their names, and that message.
    pub groups: Vec<(usize, String, String)>,
    pub more_groups: usize,
    pub output: Option<&'a str>,
    pub has_log: bool,
}

/// The goal of a run that was given none but to get to green.
#[derive(Template)]
#[template(path = "lead/notices.md", block = "default_goal", escape = "none")]
pub struct DefaultGoal;

#[derive(Template)]
#[template(path = "lead/review.md", escape = "none")]
pub struct Review<'a> {
    pub id: &'a str,
    pub prompt: &'a str,
    pub diff: &'a str,
    pub file: &'a str,
    pub instructions: Option<&'a str>,
}

/// Why the planner's file was not accepted.
#[derive(Template)]
#[template(path = "lead/plan_rejected.md", escape = "none")]
pub struct PlanRejected<'a> {
    pub file: &'a str,
    pub cause: &'a str,
    pub mend: Option<&'a str>,
}

/// The faults of a planner's attempt that a person's plan could not have.
#[derive(Template)]
#[template(path = "lead/plan_faults.md", escape = "none")]
pub enum PlanFault<'a> {
    #[template(block = "no_file")]
    NoFile { file: &'a str },
    #[template(block = "no_test_command")]
    NoTestCommand,
    #[template(block = "edits_tests")]
    EditsTests { task: &'a str },
    #[template(block = "names_agent")]
    NamesAgent { task: &'a str },
    #[template(block = "needs_approval")]
    NeedsApproval { call: &'a str },
}

/// The whole prompt of a task, which starts a conversation.
#[derive(Template)]
#[template(path = "lead/task.md", escape = "none")]
pub struct Task<'a> {
    pub id: &'a str,
    /// It is empty if the task was given none.
    pub title: &'a str,
    pub prompt: &'a str,
    /// Those of the task's role.
    pub instructions: Option<&'a str>,
    pub goal: Option<&'a str>,
    /// The test command, and then the checks.
    pub commands: &'a [String],
    pub paths: &'a [String],
    pub edits_tests: &'a [String],
    pub test_rule: TestRule,
    /// The file of the task list that it comes from.
    pub list: Option<&'a str>,
    /// The suite is red, and a ratchet holds.
    pub starts_red: bool,
    pub adds_failing_tests: bool,
    /// Who else is at work, and on which paths.
    pub neighbours: &'a [(String, String)],
    /// The last messages of the tasks that it comes after.
    pub hand_offs: &'a [(String, String)],
    pub notes: &'a [String],
    /// The diff so far, where a new conversation takes over earlier work.
    pub earlier_work: Option<&'a str>,
    pub is_earlier_work_cut: bool,
    /// The tasks that have not begun, each with its title.
    pub to_come: &'a [(String, String)],
    /// Given if the agent is to write its commit's subject, in the style of these.
    pub recent_subjects: Option<&'a [String]>,
    pub max_hand_off_characters: usize,
    pub max_note_characters: usize,
}

/// What happens to a worker's edit of the user's tests.
#[derive(Clone, Copy, Default, Template)]
#[template(path = "lead/test_rule.md", escape = "none")]
pub enum TestRule {
    #[default]
    #[template(block = "hold")]
    Hold,
    #[template(block = "prove")]
    Prove,
    #[template(block = "flag")]
    Flag,
}

/// The user's refusal of what a task was held for.
#[derive(Template)]
#[template(
    source = "I don't allow what you were held for. Do the task without it.\
              {% if !reason.is_empty() %} {{ reason }}{% endif %}",
    ext = "txt"
)]
pub struct Rejection<'a> {
    pub reason: &'a str,
}

/// Tells an agent that files which it has seen have changed on the target.
#[derive(Template)]
#[template(
    source = "Other work has landed that changes {{ files }}. Your folder lacks it until you use `pull`.",
    ext = "txt"
)]
pub struct LandedMeanwhile<'a> {
    pub files: &'a str,
}

/// The answer to an agent's `pull`.
#[derive(Template)]
#[template(
    source = "{% if has_news %}The pull is done.{% else %}Nothing new has landed.{% endif %} Go on with your task.",
    ext = "txt"
)]
pub struct Pulled {
    pub has_news: bool,
}

/// Sends a task back to its agent.
#[derive(Template)]
#[template(path = "lead/comeback.md", escape = "none")]
pub struct Comeback<'a> {
    /// A rendered [`Setback`].
    pub setback: &'a str,
    /// Whether others' work has been merged into the worktree since.
    pub updated: bool,
    /// Git's account of each conflict in that merge.
    pub conflicts: &'a [String],
    /// The first files in conflict, each with its lines between markers.
    pub conflicting_lines: &'a [(String, String)],
    /// The messages of the commits that it conflicts with.
    pub their_intent: &'a [String],
    pub is_last_attempt: bool,
}

/// Names what the last save left out of the task's commit.
#[derive(Template)]
#[template(path = "lead/notices.md", block = "left_out", escape = "none")]
pub struct LeftOut<'a> {
    pub files: &'a [String],
}

/// What the user has said to a worker.
#[derive(Template)]
#[template(path = "lead/notices.md", block = "message", escape = "none")]
pub struct Message<'a> {
    pub text: &'a str,
}

#[derive(Template)]
#[template(path = "lead/notices.md", block = "cap_is_near", escape = "none")]
pub struct CapIsNear;

/// Why work was refused or held.
#[derive(Template)]
#[template(path = "lead/setbacks.md", escape = "none")]
pub enum Setback<'a> {
    #[template(block = "no_change")]
    NoChange,
    #[template(block = "gave_up")]
    GaveUp { why: &'a str },
    #[template(block = "asked")]
    Asked { question: &'a str },
    #[template(block = "call_refused")]
    CallRefused { call: &'a str },
    #[template(block = "call_allowed")]
    CallAllowed { call: &'a str },
    #[template(block = "objection")]
    Objection { text: &'a str },
    #[template(block = "conflict")]
    Conflict { files: &'a str },
    #[template(block = "markers")]
    Markers { files: &'a str },
    #[template(block = "hook_refused")]
    HookRefused {
        hook: &'a str,
        exit: &'a str,
        /// Given where the hook judges the commit's message.
        subject: Option<&'a str>,
        output: Option<String>,
    },
    #[template(block = "submodule_edited")]
    SubmoduleEdited { patches: &'a str },
    #[template(block = "mass_deletion")]
    MassDeletion { lost: usize, files: usize },
    #[template(block = "huge_files")]
    HugeFiles { files: &'a str },
    #[template(block = "left_out")]
    LeftOut,
    #[template(block = "flaky_tests")]
    FlakyTests { tests: &'a str },
    #[template(block = "command_failed")]
    CommandFailed {
        at_gate: bool,
        command: &'a str,
        exit: &'a str,
        /// Passed, failed and skipped.
        totals: Option<(usize, usize, usize)>,
        failing: &'a [String],
        more: usize,
        /// `None` where held-out tests ran.
        output: Option<String>,
    },
    #[template(block = "only_some_tests_ran")]
    OnlySomeTestsRan,
    #[template(block = "suite_broke")]
    SuiteBroke { command: &'a str, tests: &'a str, output: Option<String> },
    #[template(block = "originals_fail")]
    OriginalsFail { tests: &'a str, output: Option<String> },
    #[template(block = "settled_in_vain")]
    SettledInVain { files: &'a str, failure: &'a str },
    #[template(block = "no_tests")]
    NoTests { command: &'a str },
    #[template(block = "edits_refused")]
    EditsRefused { edits: &'a [String] },
    #[template(block = "users_tests_lost")]
    UsersTestsLost { tests: &'a str },
    #[template(block = "fewer_tests")]
    FewerTests { passed: usize, before: usize },
    #[template(block = "runs_tests_lost")]
    RunsTestsLost { tests: &'a str },
    #[template(block = "fewer_runs_tests")]
    FewerAgentTests { lost: usize, before: usize },
}

/// The prompt of a task that was split from one big failure.
#[derive(Template)]
#[template(path = "lead/failing_units.md", escape = "none")]
pub struct FailingUnits<'a> {
    pub units: &'a str,
    pub are_several: bool,
    pub check: &'a str,
    pub output: &'a str,
}
