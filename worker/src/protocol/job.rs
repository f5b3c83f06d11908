//! The jobs that a worker takes, and how they can end.

use std::path::PathBuf;
use std::time::Duration;

use pleach_git::{Hook, HookProgram, LeftOut, Oid};
use serde::{Deserialize, Serialize};

use super::{Billing, Extensions, Outside, Policy, TranscriptEntry};

/// The slot that a worker serves for its whole life.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlotSpec {
    /// The repository's shared git directory.
    pub repository: PathBuf,
    /// The user's checkout, from which included files and submodules come.
    pub checkout: Option<PathBuf>,
    /// Where there is no checkout: a folder that holds the included files, and no others.
    pub included: Option<PathBuf>,
    /// The slot's own folder, which holds its worktree and its private files.
    pub dir: PathBuf,
    /// Unique within the run, among workers and gates.
    pub number: usize,
    /// Gitignore patterns for what a gate slot keeps between checkouts. `None` in an agent's slot.
    pub keep_only: Option<Vec<String>>,
    pub policy: Policy,
    /// The name of the target branch, which commands can compare with.
    #[serde(default)]
    pub target: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    /// What to check out first.
    pub commit: Oid,
    /// The command that makes the worktree ready to build.
    pub setup: Option<String>,
    pub task: Option<TaskTag>,
    /// The whole log of the failure to be fixed. Commands find it at `$TMPDIR/failure.log`.
    pub failure_log: Option<String>,
    pub kind: JobKind,
}

impl Job {
    /// The commit that the job's change is measured from, and that commands see as HEAD.
    pub fn base(&self) -> &Oid {
        match &self.kind {
            JobKind::Agent(agent) => &agent.base,
            JobKind::Hooks(hooks) => &hooks.base,
            JobKind::Check(_) | JobKind::Edit(_) => &self.commit,
        }
    }

    /// The paths of the files and folders that the job needs from the lead's machine.
    pub fn outside_paths(&mut self) -> Vec<&mut PathBuf> {
        let mut paths = Vec::new();
        match &mut self.kind {
            JobKind::Agent(agent) => {
                // A skill with a relative path is in the worktree.
                for skill in &mut agent.harness.kit.skills {
                    if skill.folder.is_absolute() {
                        paths.push(&mut skill.folder);
                    }
                }
            }
            JobKind::Hooks(hooks) => {
                for (_, program) in &mut hooks.hooks {
                    match program {
                        // A hook with a relative path is in the worktree.
                        HookProgram::File(path) if path.is_relative() => {}
                        HookProgram::File(path)
                        | HookProgram::Command { script: Some(path), .. } => paths.push(path),
                        HookProgram::Command { script: None, .. } => {}
                    }
                }
                if let Some(folder) = &mut hooks.folder {
                    paths.push(folder);
                }
            }
            JobKind::Edit(_) => {}
            JobKind::Check(check) => {
                if let Some(folder) = &mut check.held_out {
                    paths.push(folder);
                }
            }
        }
        paths
    }
}

/// The task that a job belongs to. Commands find it in their environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskTag {
    pub id: String,
    pub attempt: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    Agent(Box<AgentJob>),
    Check(CheckJob),
    Hooks(HooksJob),
    Edit(EditJob),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AgentJob {
    pub agent: Agent,
    /// What the agent is told now. With `None`, it continues where `history` was cut off.
    pub prompt: Option<String>,
    /// The conversation so far, since the last [`TranscriptEntry::Restart`].
    pub history: Vec<TranscriptEntry>,
    /// The commit that the task's diff starts from. The agent sees it as HEAD.
    pub base: Oid,
    /// The branch on which the work is saved. The planner has none.
    pub branch: Option<String>,
    /// A file that is the job's whole product: saved even if ignored, and never taken from `base`.
    pub product: Option<String>,
    /// The task's agent may have left a stash or side branches, which it gets back.
    #[serde(default)]
    pub has_run_before: bool,
    pub time_limit: Duration,
    pub harness: Harness,
}

/// The settings of the built-in agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Harness {
    /// The limit on replies in one attempt, if not the default.
    pub steps: Option<u32>,
    /// The size in tokens at which the conversation is summarized, if not the default.
    pub compact_at: Option<u64>,
    /// Whether a question holds the task until a person answers. Otherwise the agent is told to decide.
    pub holds_for_answers: bool,
    /// The project's set-up command, which the agent may run again.
    pub setup: Option<String>,
    pub kit: Extensions,
    /// Calls that a rule or hook would ask about, and that a person has allowed.
    pub approved: Vec<String>,
    #[serde(default)]
    pub duty: AgentPurpose,
}

/// What an agent is there for. The built-in agent has a system prompt for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentPurpose {
    #[default]
    Task,
    Plan,
    Review,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Agent {
    Builtin {
        model: Model,
    },
    Outside {
        program: Outside,
        billing: Billing,
    },
    /// Any program, run with `sh -c` and given the prompt on stdin.
    Command {
        script: String,
        model: Option<Model>,
    },
}

/// All that a worker knows of a model. The address and the key stay with the meter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub name: String,
    pub wire: Wire,
    pub context_window: Option<u64>,
    pub max_output: Option<u64>,
    /// The output limit that the user has set, which replaces the built-in agent's default.
    #[serde(default)]
    pub output_limit: Option<u64>,
    /// The reasoning effort, as its provider names it.
    pub effort: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wire {
    Messages,
    Responses,
    Chat,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckJob {
    pub commands: Vec<String>,
    /// The commit that commands see as the target branch, if that is not the checked commit itself.
    #[serde(default)]
    pub parent: Option<Oid>,
    /// The ids of the tests that the commands find in the file `$PLEACH_TESTS`.
    #[serde(default)]
    pub picked_tests: Option<Vec<String>>,
    /// Which shard of the suite the first command runs, from 1, and of how many.
    #[serde(default)]
    pub shard: Option<(usize, usize)>,
    /// A glob for the results files that the commands write.
    pub results: Option<String>,
    /// A regular expression for the lines that must be kept of a huge output.
    #[serde(default)]
    pub result_lines: String,
    /// A folder whose files are copied over the worktree first.
    pub held_out: Option<PathBuf>,
    /// Set-up is known to read only the project's manifests, so its last result can be reused.
    #[serde(default)]
    pub setup_reads_only_manifests: bool,
    /// The limit for each command.
    pub time_limit: Duration,
}

/// A command that has the network, and whose changes to the files are saved on no branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EditJob {
    pub command: String,
    pub time_limit: Duration,
}

/// The user's commit hooks, run on the change from `base`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HooksJob {
    pub hooks: Vec<(Hook, HookProgram)>,
    /// The folder of the scripts that the hooks call.
    pub folder: Option<PathBuf>,
    pub base: Oid,
    /// Where the files are saved if a hook changes them. It is empty if they are not to be kept.
    pub branch: String,
    pub message: String,
    /// The user's git settings that the hooks see, in the syntax of a config file.
    #[serde(default)]
    pub git_settings: String,
    /// Folders of programs that the hooks start, in the user's checkout or home folder.
    #[serde(default)]
    pub tools: Vec<PathBuf>,
    /// The limit for each hook.
    pub time_limit: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The command ended, and the files are in `commit`.
    Edited {
        commit: Oid,
        result: CommandResult,
    },
    /// The agent ended, and its files are in `commit`.
    Worked {
        commit: Oid,
        ending: Ending,
        #[serde(default)]
        left_out: Vec<LeftOut>,
    },
    /// One result for each command. The lead judges them.
    Checked(Vec<CommandResult>),
    /// The files as the hooks left them, with the commit message or the result of the hook that refused.
    Hooked {
        commit: Oid,
        message: Result<String, CommandResult>,
    },
    SetupFailed(CommandResult),
    /// The slot itself failed: git, the disk.
    Broken(String),
    Cancelled,
}

/// Why an agent stopped. It says nothing of whether the work is good.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The agent considers itself done. `summary` is its last message.
    Finished {
        summary: String,
    },
    /// The meter refused a call. The meter's own record says why.
    Refused,
    /// The agent can't go on: a limit of steps or time, a rejected request, a program's exit code.
    GaveUp {
        why: String,
    },
    /// The agent needs a person's answer.
    Asked {
        question: String,
    },
    /// A rule or hook wants a person to allow this call, given as it goes into [`Harness::approved`].
    NeedsApproval {
        call: String,
    },
    /// The agent wants the target merged in, and will then go on.
    Pulls,
    /// The agent's own login has reached a usage limit. `resets_at` is in seconds since 1970.
    UsageLimit {
        resets_at: Option<u64>,
        notice: String,
    },
    /// The agent's program does not exist or can't be run.
    CouldNotStart {
        why: String,
    },
    Cancelled,
    /// The agent gave up after the provider had failed its last call. Only the lead sets this.
    Interrupted {
        why: String,
    },
    /// The agent gave up after its last request was found at fault. Only the lead sets this.
    Rejected {
        why: String,
    },
    /// The model or its provider refuses what the conversation holds. Only the lead sets this.
    Declined {
        why: String,
    },
}

/// The raw result of one command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandResult {
    pub command: String,
    pub exit: Exit,
    /// Stdout and stderr as they were interleaved, with the middle cut out of a huge one.
    pub output: String,
    /// The content of each results file that this command wrote.
    pub reports: Vec<String>,
    /// The paths of those files, in the same order.
    #[serde(default)]
    pub report_paths: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    NotStarted(String),
}

impl Exit {
    pub fn is_success(&self) -> bool {
        *self == Exit::Code(0)
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Exit::Code(code) => write!(f, "exited with code {code}"),
            Exit::Signal(signal) => write!(f, "was ended by signal {signal}"),
            Exit::TimedOut => write!(f, "ran out of time"),
            Exit::NotStarted(why) => write!(f, "could not be started: {why}"),
        }
    }
}
