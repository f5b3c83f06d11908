//! The flags of every command that can start a lead.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use clap::Args;
use pleach_coordinator::amount::{Count, Dollars, Span};
use pleach_coordinator::settings::{
    AgentKind, Caps, Gate, Kubernetes, Layer, PullMode, RemoteSlots, Sandbox, SandboxMode,
    ScoreSettings, TestEdits, parse_choice,
};

#[derive(Args, Default)]
pub struct Options {
    /// How many agents work at once [default: 4]
    #[arg(long, value_name = "N")]
    pub workers: Option<NonZeroU16>,
    /// The branch on which work lands; it is created if need be [default: the current one]
    #[arg(long, value_name = "BRANCH")]
    pub into: Option<String>,
    /// The command that must pass before anything lands [default: found from the project's files]
    #[arg(long, value_name = "CMD")]
    pub test: Option<String>,
    /// When a task edits your tests: hold it for approval, land it if your original tests prove to pass, or land and flag it [default: hold]
    #[arg(long, value_name = "hold|prove|flag", value_parser = parse_test_edits)]
    pub test_edits: Option<TestEdits>,
    /// Go on even if the tests fail at the start; no test that passes may then be lost
    #[arg(long)]
    pub allow_red: bool,
    /// Keep planning until the tests pass and nothing is left; needs a cap on the run
    #[arg(long)]
    pub until_green: bool,
    /// Go on in the background, even if the terminal closes
    #[arg(long)]
    pub detach: bool,
    /// This process is the one that --detach started.
    #[arg(long, hide = true)]
    pub detached: bool,
    /// A folder of tests outside the repository, which the gate runs and no worker sees
    #[arg(long, value_name = "DIR")]
    pub held_out: Option<PathBuf>,
    /// Start the workers without asking about the plan
    #[arg(short, long)]
    pub yes: bool,
    /// When all is done, wait for more tasks, issues and reviews until `pleach stop`
    #[arg(long)]
    pub keep_open: bool,

    /// Land only work that makes the number on this command's last line lower
    #[arg(long, value_name = "CMD", help_heading = "Score")]
    pub minimize: Option<String>,
    /// Land only work that makes it higher
    #[arg(long, value_name = "CMD", conflicts_with = "minimize", help_heading = "Score")]
    pub maximize: Option<String>,
    /// End the run when the score reaches this
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = parse_finite, help_heading = "Score")]
    pub score_target: Option<f64>,

    /// Push what passes to a pull request: one for the whole run, or one for each task
    #[arg(long, value_name = "run|task", value_parser = parse_choice::<PullMode>, help_heading = "Pull requests")]
    pub pr: Option<PullMode>,
    /// Take the forge's open issues with this label as tasks
    #[arg(long, value_name = "LABEL", value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = "Pull requests")]
    pub issues: Option<String>,

    /// Such as anthropic/claude-sonnet-5-6, openai/gpt-6.2-sol or chat/NAME
    #[arg(long, value_name = "PROVIDER/NAME", help_heading = "Agents")]
    pub model: Option<String>,
    /// Where the provider's API is
    #[arg(long, value_name = "URL", help_heading = "Agents")]
    pub base_url: Option<String>,
    /// Which agent works: builtin, claude, codex or opencode [default: builtin]
    #[arg(long, value_name = "KIND", value_parser = parse_choice::<AgentKind>, help_heading = "Agents")]
    pub agent: Option<AgentKind>,
    /// Let claude, codex or opencode use its own login; the cap is then soft, and the network on
    #[arg(long, conflicts_with = "agent_command", help_heading = "Agents")]
    pub agent_login: bool,
    /// Use any program as the agent: run with `sh -c` in the worktree, with the prompt on stdin
    #[arg(long, value_name = "CMD", conflicts_with = "agent", help_heading = "Agents")]
    pub agent_command: Option<String>,

    /// Tokens for each task, over all its attempts [default: 25M]
    #[arg(long, value_name = "N", help_heading = "Caps")]
    pub worker_tokens: Option<Count>,
    /// Tokens for the whole run
    #[arg(long, value_name = "N", help_heading = "Caps")]
    pub run_tokens: Option<Count>,
    /// Dollars for each task
    #[arg(long, value_name = "X", help_heading = "Caps")]
    pub worker_usd: Option<Dollars>,
    /// Dollars for the whole run
    #[arg(long, value_name = "X", help_heading = "Caps")]
    pub run_usd: Option<Dollars>,
    /// Save and stop after this long, such as 8h
    #[arg(long, value_name = "TIME", help_heading = "Caps")]
    pub deadline: Option<Span>,

    /// Start each slot through this command, such as "srun --unbuffered" or "ssh HOST"
    #[arg(long, value_name = "CMD", help_heading = "Other machines")]
    pub launcher: Option<String>,
    /// Start each slot in a pod of this image, through kubectl
    #[arg(
        long,
        value_name = "IMAGE",
        conflicts_with = "launcher",
        help_heading = "Other machines"
    )]
    pub kubernetes: Option<String>,
    /// Which slots start that way: all, workers, gates or none [default: all]
    #[arg(long, value_name = "SLOTS", value_parser = parse_choice::<RemoteSlots>, help_heading = "Other machines")]
    pub remote: Option<RemoteSlots>,

    /// auto confines commands with bubblewrap, else Landlock; off runs them with your own rights
    #[arg(long, value_name = "auto|off", value_parser = parse_choice::<SandboxMode>, help_heading = "Safety")]
    pub sandbox: Option<SandboxMode>,
    /// Let commands in the sandbox use the network
    #[arg(long, help_heading = "Safety")]
    pub network: bool,
    /// Let the repository's own hooks and MCP servers use the network and your variables
    #[arg(long, help_heading = "Safety")]
    pub trust: bool,
}

impl Options {
    /// The flags, as the topmost layer of settings.
    pub fn layer(&self) -> Layer {
        let held_out = self.held_out.as_deref().and_then(absolute_path);
        Layer {
            workers: self.workers,
            model: self.model.clone(),
            base_url: self.base_url.clone(),
            agent: self.agent,
            agent_command: self.agent_command.clone(),
            caps: Caps {
                worker_tokens: self.worker_tokens,
                run_tokens: self.run_tokens,
                worker_usd: self.worker_usd,
                run_usd: self.run_usd,
                deadline: self.deadline,
                ..Caps::default()
            },
            agent_login: switch(self.agent_login),
            until_green: switch(self.until_green),
            keep_open: switch(self.keep_open),
            pr: self.pr,
            issues: self.issues.clone(),
            trust: switch(self.trust),
            launcher: self.launcher.clone(),
            remote: self.remote,
            kubernetes: Kubernetes { image: self.kubernetes.clone(), ..Kubernetes::default() },
            sandbox: Sandbox {
                mode: self.sandbox,
                network: switch(self.network),
                ..Sandbox::default()
            },
            score: ScoreSettings {
                minimize: self.minimize.clone(),
                maximize: self.maximize.clone(),
                target: self.score_target,
                ..ScoreSettings::default()
            },
            allow_red: switch(self.allow_red),
            gate: Gate {
                test: self.test.clone(),
                test_edits: self.test_edits,
                held_out,
                ..Gate::default()
            },
            ..Layer::default()
        }
    }
}

/// A switch that was not given sets nothing, so that the settings files still apply.
fn switch(is_given: bool) -> Option<bool> {
    is_given.then_some(true)
}

fn absolute_path(path: &Path) -> Option<PathBuf> {
    match std::path::absolute(path) {
        Ok(absolute) => Some(absolute),
        Err(error) => {
            tracing::warn!(path = %path.display(), %error, "could not make a path absolute");
            None
        }
    }
}

fn parse_test_edits(text: &str) -> Result<TestEdits, serde_json::Error> {
    serde_json::from_value(text.into())
}

fn parse_finite(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("it is not a number")
}
