//! The commands of the command line, with their help texts.

mod help;
mod options;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use pleach_locks::PathPattern;

pub use help::command;
pub use options::Options;

const EXAMPLES: &str = "\
Examples:
  pleach demo
  pleach run \"Add CSV and JSON export\" --workers 4 --worker-tokens 5M
  pleach status
  pleach run --help";

const RUN_EXAMPLES_AND_EXIT_CODES: &str = "\
Examples:
  pleach run \"Add CSV and JSON export\" --workers 4 --worker-tokens 5M
  pleach run --goal-file GOAL.md --run-usd 20 --into nightly
  pleach run --plan pleach-plan.toml --model chat/qwen3 --base-url http://localhost:8080

Exit codes:
  0 every task landed    2 could not start      130 interrupted
  1 some work did not    3 a cap stopped work";

/// Runs coding agents in parallel git worktrees, and lands only what passes the tests.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a short pleach.toml with the test and set-up commands that were found
    #[command(after_help = "Examples:\n  pleach init\n  pleach init --ask --run-usd 2")]
    Init {
        /// If none are found or they fail, have an agent read the CI files and propose them
        #[arg(long)]
        ask: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Check this machine and repository, and try the tests; spends nothing
    #[command(
        after_help = "Examples:\n  pleach doctor\n  pleach doctor --live\n  pleach doctor --agent claude --test 'make check'"
    )]
    Doctor {
        /// Also make two short calls to each model, which costs a few cents
        #[arg(long)]
        live: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Split a goal into tasks, run them, and land what passes the tests
    #[command(after_help = RUN_EXAMPLES_AND_EXIT_CODES)]
    Run(RunArgs),
    /// Continue a run, with its own flags and any that you give now
    #[command(after_help = "Example:\n  pleach resume --worker-tokens 10M")]
    Resume {
        /// Use pleach.toml and your own settings as they are now, not as the run began with them
        #[arg(long)]
        reload_settings: bool,
        #[command(flatten)]
        which: WhichRun,
        #[command(flatten)]
        options: Options,
    },
    /// Write a plan for a goal, without running it
    #[command(
        after_help = "Example:\n  pleach plan \"Add CSV and JSON export\" -o plan.toml\n  pleach run --plan plan.toml"
    )]
    Plan(PlanArgs),
    /// Show the newest run
    #[command(after_help = "Examples:\n  pleach status\n  pleach status --watch")]
    Status {
        /// Keep the view live, with transcripts, diffs and keys to steer
        #[arg(short, long, conflicts_with = "json")]
        watch: bool,
        /// Print JSON, for programs
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Explain a task's state, with the diff or the failure behind it
    #[command(after_help = "Example:\n  pleach why parser")]
    Why {
        task: String,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Show what a task's agent, or the planner, was told, said and did
    #[command(after_help = "Examples:\n  pleach logs parser -f\n  pleach logs planner")]
    Logs {
        /// A task, or `planner`
        task: String,
        /// Show the task's reviewer instead
        #[arg(long)]
        review: bool,
        /// Go on printing until the task or the run ends
        #[arg(short, long)]
        follow: bool,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Show a task's change: the commit that landed, or its work so far
    #[command(after_help = "Example:\n  pleach diff parser | git apply")]
    Diff {
        task: String,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Sum up a run: on one screen, as a pull request's body, or as a web page
    #[command(
        after_help = "Examples:\n  pleach report -o report.html\n  pleach report --format markdown | gh pr create --fill --body-file -"
    )]
    Report {
        /// [default: by the name of FILE, or else text]
        #[arg(long)]
        format: Option<crate::report::Format>,
        /// Write the report to a file
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Print a run's journal as JSON Lines, for programs
    #[command(after_help = "Example:\n  pleach events -f | jq 'select(.event == \"landed\")'")]
    Events {
        /// Go on printing until the run ends
        #[arg(short, long)]
        follow: bool,
        #[command(flatten)]
        which: WhichRun,
    },
    /// List this repository's runs, newest first
    #[command(after_help = "Examples:\n  pleach runs\n  pleach report --run 2")]
    Runs,
    /// Allow the edits or the command that a task is held for
    #[command(after_help = "Example:\n  pleach why parser\n  pleach approve parser")]
    Approve {
        #[arg(required = true, value_name = "TASK")]
        tasks: Vec<String>,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Refuse what a task is held for, and send it back to its agent
    #[command(
        after_help = "Example:\n  pleach reject parser \"The old message is right; keep it.\""
    )]
    Reject {
        task: String,
        /// Your reason, for the agent
        text: Option<String>,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Give a task that has stopped a new set of attempts, from its saved work
    #[command(
        after_help = "To finish a task yourself, commit on its branch, then:\n  pleach retry parser --as-is"
    )]
    Retry {
        task: String,
        /// Send its branch through the gate as it stands, without its agent
        #[arg(long)]
        as_is: bool,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Stop one task, or the whole run; all work is saved
    #[command(after_help = "Examples:\n  pleach stop parser\n  pleach stop")]
    Stop {
        task: Option<String>,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Give a task up: its branch stays, and it no longer counts against the exit code
    #[command(after_help = "Example:\n  pleach drop parser")]
    Drop {
        task: String,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Wait until tasks, or the whole run, have landed or stopped; exits 0 if all landed
    #[command(after_help = "Examples:\n  pleach wait\n  pleach wait parser lexer --json")]
    Wait {
        #[arg(value_name = "TASK")]
        tasks: Vec<String>,
        /// Then print what `status --json` would
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Test branches and merge them if they pass; needs no model
    #[command(
        after_help = "Examples:\n  pleach submit fix-parser --into main\n  pleach submit agents-branch --test-edits hold"
    )]
    Submit {
        #[arg(required = true, value_name = "BRANCH")]
        branches: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Fetch the branch that the target follows, and merge it in through the gate
    #[command(after_help = "Examples:\n  pleach sync\n  pleach sync upstream/main")]
    Sync {
        /// What to merge [default: the target's upstream]
        #[arg(value_name = "REF")]
        reference: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Revert a task that has landed, through the gate
    #[command(after_help = "Example:\n  pleach undo parser")]
    Undo {
        task: String,
        #[command(flatten)]
        which: WhichRun,
        #[command(flatten)]
        options: Options,
    },
    /// Add a task to the run, or all the tasks of a plan
    #[command(
        after_help = "Examples:\n  pleach add \"Document the CSV format in README.md\" --after csv\n  pleach add --plan more.toml"
    )]
    Add {
        #[arg(required_unless_present = "plan")]
        text: Option<String>,
        /// Add this plan's tasks, whose `after` may name the run's own
        #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "after"])]
        plan: Option<PathBuf>,
        /// Start it only once this task has landed
        #[arg(long, value_name = "TASK")]
        after: Vec<String>,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Change workers, worker_tokens, run_tokens, worker_usd, run_usd, attempts or deadline
    #[command(after_help = "Examples:\n  pleach set workers 8\n  pleach set run_usd 50")]
    Set {
        key: String,
        value: String,
        #[command(flatten)]
        which: WhichRun,
    },
    /// Say something to a task's agent, or answer its question
    #[command(after_help = "Example:\n  pleach tell parser \"Keep the old syntax working too.\"")]
    Tell {
        task: String,
        text: String,
        #[command(flatten)]
        which: WhichRun,
    },
    /// List the locks that are held
    #[command(after_help = "Example:\n  pleach locks")]
    Locks,
    /// Hold paths while a command runs, so that no task starts on them
    #[command(after_help = "Example:\n  pleach lock 'src/parse/**' -- $EDITOR src/parse/mod.rs")]
    Lock {
        /// Files, folders or globs, from the top of the repository
        #[arg(required = true, value_name = "GLOB")]
        globs: Vec<PathPattern>,
        /// The command to run, once the paths are free
        #[arg(last = true, required = true, value_name = "CMD")]
        command: Vec<OsString>,
    },
    /// Remove pleach's worktrees, and the branches whose work has landed
    #[command(after_help = "Example:\n  pleach clean --dry-run")]
    Clean {
        /// Only say what would be done
        #[arg(long)]
        dry_run: bool,
        /// Also delete the branches of work that never landed, and the records of all runs
        #[arg(long)]
        unlanded: bool,
    },
    /// Watch scripted agents build a small compiler, with no key and no network
    #[command(after_help = "Examples:\n  pleach demo\n  pleach demo --minimize")]
    Demo {
        /// Have them make the finished compiler's code faster instead
        #[arg(long)]
        minimize: bool,
        /// Where to make the demo's repository [default: a new temporary folder]
        dir: Option<PathBuf>,
    },
    /// Print a script that completes pleach's commands in your shell
    #[command(
        after_help = "Examples:\n  source <(pleach completions bash)\n  pleach completions fish > ~/.config/fish/completions/pleach.fish"
    )]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { dir: PathBuf },
    /// Serve one slot for a lead, on stdin and stdout
    #[command(hide = true)]
    Worker,
    /// Start a worker in a new pod, on stdin and stdout
    #[command(hide = true)]
    Pod { owner: String, slot: String, cluster: String },
    /// Keep a pod for as long as its worker lives
    #[command(hide = true, name = "keeper")]
    PodSupervisor,
    /// Start a worker's commands, from inside its sandbox
    #[command(hide = true)]
    Confined,
}

#[derive(Args)]
pub struct WhichRun {
    /// A number from `pleach runs` [default: the newest, and one that is live first]
    #[arg(long, value_name = "N")]
    pub run: Option<u64>,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub goal: GoalArgs,
    /// Run this plan, and ask no planner
    #[arg(long, value_name = "FILE", conflicts_with_all = ["goal", "goal_file"])]
    pub plan: Option<PathBuf>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub goal: GoalArgs,
    /// With no model: make a task of each open item of a Markdown checklist
    #[arg(long, value_name = "FILE", conflicts_with_all = ["goal_source", "from_failures", "from_units"])]
    pub from: Option<PathBuf>,
    /// Run the tests, and plan one task for each cause of failure
    #[arg(long)]
    pub from_failures: bool,
    /// With no model: find which of the units in FILE, one on each line, make --with fail
    #[arg(long, value_name = "FILE", requires = "with", conflicts_with_all = ["goal_source", "from_failures"])]
    pub from_units: Option<PathBuf>,
    /// Builds the units on its stdin (also in the file $PLEACH_UNITS) with the new tool, and tests the result
    #[arg(long, value_name = "CMD", requires = "from_units")]
    pub with: Option<String>,
    /// Where to write the plan, or - for stdout [default: pleach-plan.toml]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
#[group(id = "goal_source", multiple = false)]
pub struct GoalArgs {
    /// What should be built, in your own words
    pub goal: Option<String>,
    /// Read the goal from a file
    #[arg(long, value_name = "FILE")]
    pub goal_file: Option<PathBuf>,
}
