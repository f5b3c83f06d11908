//! The results of CI on a commit: its statuses, and on GitHub its check runs too.

use serde::Deserialize;

use crate::{Error, Forge, Kind, Result, or_default};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckState {
    Pending,
    Failed,
    /// It has passed, or has ended in a way that no change to the code would help.
    Done,
}

pub struct Check {
    pub name: String,
    pub state: CheckState,
    /// What the check says of its result.
    pub text: String,
    /// The job of GitHub Actions that has its log.
    job: Option<u64>,
}

#[derive(Deserialize)]
struct Statuses {
    #[serde(default, deserialize_with = "or_default")]
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
}

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    output: Output,
    app: Option<App>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

impl Forge {
    /// The newest result of each check on a commit.
    pub fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        for page in self.client.pages(&format!("/commits/{commit}/status"), &[]) {
            checks.extend(page?.parse::<Statuses>()?.statuses.into_iter().map(Check::of_status));
        }
        if self.kind == Kind::GitHub {
            for page in self.client.pages(&format!("/commits/{commit}/check-runs"), &[]) {
                checks
                    .extend(page?.parse::<CheckRuns>()?.check_runs.into_iter().map(Check::of_run));
            }
        }
        Ok(checks)
    }

    /// A check's log. It is empty unless GitHub Actions ran the check, and the token may read it.
    pub fn log(&self, check: &Check) -> Result<String> {
        let Some(job) = check.job else { return Ok(String::new()) };
        match self.client.get_text(&format!("/actions/jobs/{job}/logs")) {
            Ok(log) => Ok(up_to_last_error(&log)),
            Err(error @ Error::Refused { .. }) => {
                tracing::warn!(%error, "a check's log can't be read");
                Ok(String::new())
            }
            Err(error) => Err(error),
        }
    }
}

impl Check {
    fn of_status(status: Status) -> Check {
        let state = match status.state.as_str() {
            "pending" => CheckState::Pending,
            "failure" | "error" => CheckState::Failed,
            _ => CheckState::Done,
        };
        Check {
            name: status.context,
            state,
            text: status.description.unwrap_or_default(),
            job: None,
        }
    }

    fn of_run(run: CheckRun) -> Check {
        let state = match run.conclusion.as_deref() {
            None => CheckState::Pending,
            Some("failure" | "timed_out") => CheckState::Failed,
            Some(_) => CheckState::Done,
        };
        let Output { title, summary, text } = run.output;
        let texts: Vec<String> = [title, summary, text].into_iter().flatten().collect();
        let is_job = run.app.is_some_and(|app| app.slug.as_deref() == Some("github-actions"));
        Check { name: run.name, state, text: texts.join("\n"), job: is_job.then_some(run.id) }
    }
}

/// A job's log without the time on each line, and without the clean-up that follows its last error.
fn up_to_last_error(log: &str) -> String {
    let mut lines = Vec::new();
    for line in log.lines() {
        match line.split_once("Z ") {
            Some((time, text)) if !time.contains(' ') => lines.push(text),
            _ => lines.push(line),
        }
    }
    if let Some(last_error) = lines.iter().rposition(|line| line.starts_with("##[error]")) {
        lines.truncate(last_error + 1);
    }
    lines.join("\n")
}
