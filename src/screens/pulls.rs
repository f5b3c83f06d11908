//! What screens say of a run's pull requests, and of the issues and comments that it has passed over.

use pleach_coordinator::core::{ForgeFact, Pull, PullState, Pulls, RunState};
use pleach_coordinator::text::clip;

use crate::terminal::{WIDTH, one_line, wrap};

const MAX_PULLS_LISTED: usize = 20;
const MAX_PASSED_OVER: usize = 10;

/// For example, "Pull requests: 2 open, 1 merged". The only one is given by its address.
pub fn overview(state: &RunState) -> Option<String> {
    let pulls: Vec<&Pull> = state.pulls.iter().map(|(_, pull)| pull).collect();
    if let [Pull { url: Some(url), .. }] = pulls[..] {
        return Some(format!("Pull request: {}, {}", one_line(url), state_name(pulls[0])));
    }
    let mut counts = Vec::new();
    for name in ["open", "waiting for CI", "not yet opened", "merged", "closed"] {
        let count = pulls.iter().filter(|pull| state_name(pull) == name).count();
        if count > 0 {
            counts.push(format!("{count} {name}"));
        }
    }
    if counts.is_empty() { None } else { Some(format!("Pull requests: {}", counts.join(", "))) }
}

/// The lines for a run's summary.
pub(super) fn lines(state: &RunState) -> Vec<String> {
    let mut lines: Vec<String> = overview(state).into_iter().collect();
    if state.pulls.iter().count() > 1 {
        let open = state.pulls.iter().filter(|(_, pull)| pull.state == PullState::Open);
        for (name, pull) in open.take(MAX_PULLS_LISTED) {
            lines.extend(pull.url.iter().map(|url| format!("  {name}: {}", one_line(url))));
        }
    }
    let passed_over = &state.pulls.passed_over;
    for why in passed_over.values().take(MAX_PASSED_OVER) {
        lines.extend(wrap(why, WIDTH));
    }
    if passed_over.len() > MAX_PASSED_OVER {
        lines.push(format!(
            "and {} more; `pleach status --json` has them all",
            passed_over.len() - MAX_PASSED_OVER
        ));
    }
    lines
}

/// The subject and the text of a progress line.
pub(super) fn progress(fact: &ForgeFact) -> Option<(&str, String)> {
    let (subject, text): (&str, String) = match fact {
        ForgeFact::IssueTaken { task, .. } => (&task.id, format!("was added: {}", task.title())),
        ForgeFact::Pushed { pull, commit } => (pull, format!("pushed {}", commit.short())),
        ForgeFact::Opened { pull, url, .. } => {
            (pull, format!("opened {url}; waiting for its CI, if any"))
        }
        ForgeFact::HeadMoved { pull, head } => {
            (pull, format!("someone else has pushed {}", head.short()))
        }
        ForgeFact::Outdated { task, commit } => (task, format!("must merge {} in", commit.short())),
        ForgeFact::Feedback { task, is_from_ci: true, .. } => {
            (task, "has failed the forge's CI".into())
        }
        ForgeFact::Feedback { task, .. } => (task, "has a comment".into()),
        ForgeFact::Replied { task, .. } => (task, "has replied".into()),
        ForgeFact::Merged { pull, .. } => (pull, "was merged".into()),
        ForgeFact::Closed { pull } => (pull, "was closed without a merge".into()),
        ForgeFact::PassedOver { why, .. } if !why.is_empty() => ("forge", why.clone()),
        ForgeFact::Trouble { reason, .. } => {
            ("forge", format!("{}; trying again", clip(&reason.text, 300)))
        }
        _ => return None,
    };
    Some((if subject == Pulls::OF_RUN { "pull request" } else { subject }, text))
}

fn state_name(pull: &Pull) -> &'static str {
    match pull.state {
        PullState::Open if pull.number.is_none() => "not yet opened",
        PullState::Open if pull.is_checking => "waiting for CI",
        PullState::Open => "open",
        PullState::Merged => "merged",
        PullState::Closed => "closed",
    }
}
