//! Presents a task's work to the gate, as a candidate.

use crate::core::{HandOff, Submission, SubmissionKind, Task, Work};
use crate::gate::{Author, Candidate, Demand};
use crate::lead::forge::closing_line;
use crate::plan::{TRAILER, TaskSpec};
use crate::text::clip_at_word;

const MAX_PROMPT_CHARACTERS: usize = 2000;
const MAX_LINE_BYTES: usize = 72;

pub(in crate::lead) fn candidate_of(task: &Task, branch: String, work: Work) -> Candidate {
    let spec = &task.spec;
    let message = commit_message(task, &purpose(task));
    let submission = task.submission.as_deref();
    let test_edits = submission.and_then(|submission| submission.test_edits);
    let author = match submission {
        Some(_) if test_edits.is_some() => Author::Agent,
        Some(_) if task.has_no_agent => Author::Person,
        Some(_) => Author::Both,
        None => Author::Agent,
    };
    Candidate {
        id: spec.id.clone(),
        title: spec.title(),
        plain_message: Some(commit_message(task, "")).filter(|plain| *plain != message),
        message,
        branch,
        work,
        check: spec.check.clone(),
        edits_tests: spec.edits_tests.clone(),
        list: spec.list.clone(),
        adds_failing_tests: spec.adds_failing_tests,
        waivers: task.waivers.clone(),
        author,
        demand: demand_on(task),
        merges: submission.and_then(Submission::merged_commit).cloned(),
        may_fast_forward: submission
            .is_some_and(|it| !matches!(it.kind, SubmissionKind::Branch(_))),
        test_edits,
    }
}

/// Only an agent's first landing must gain. A fix after a review, or a person's branch, need not.
pub(super) fn demand_on(task: &Task) -> Demand {
    if task.is_exempt_from_measures() {
        Demand::Nothing
    } else if task.spec.improves == Some(false)
        || task.submission.is_some()
        || task.landed_before.is_some()
    {
        Demand::NoLoss
    } else {
        Demand::Gain
    }
}

/// What the commit of a task's first landing says that it is for. A later run knows the task by this.
pub(in crate::lead) fn purpose_of(spec: &TaskSpec, issue: Option<u64>) -> String {
    match issue {
        // The issue's own text could close other issues.
        Some(number) => closing_line(number),
        None => without_trailer(&clip_at_word(spec.prompt.trim(), MAX_PROMPT_CHARACTERS)),
    }
}

fn purpose(task: &Task) -> String {
    let is_merge = task.submission.as_ref().is_some_and(|it| it.merged_commit().is_some());
    if is_merge || task.landed_before.is_some() {
        String::new()
    } else {
        purpose_of(&task.spec, task.issue)
    }
}

/// Only the gate may write the trailer, by which landed tasks are found.
fn without_trailer(text: &str) -> String {
    text.replace(&format!("\n{TRAILER}"), &format!("\n> {TRAILER}"))
}

/// The body has the task's prompt, which tells a later task that conflicts with it what was meant,
/// and then the agent's own account.
fn commit_message(task: &Task, prompt: &str) -> String {
    let hand_off = HandOff::parse(&task.summary);
    let has_own_subject = hand_off.subject.as_ref().is_some_and(|it| *it != task.spec.title());
    let subject = match hand_off.subject {
        Some(subject) => subject,
        None if task.landed_before.is_some() => format!("Update the work of {}", task.spec.id),
        None => task.spec.title(),
    };
    let mut paragraphs = Vec::new();
    if prompt != subject && !prompt.is_empty() {
        paragraphs.push(prompt.to_owned());
    }
    // A program's last lines of output are no summary, unless it shows that it has read its prompt.
    if !hand_off.summary.is_empty() && (!task.runs_command() || has_own_subject) {
        paragraphs.push(hand_off.summary);
    }
    if !hand_off.test_edits.is_empty() {
        paragraphs.push(format!("Why it edits tests:\n- {}", hand_off.test_edits.join("\n- ")));
    }
    if !hand_off.missing.is_empty() {
        paragraphs.push(format!("The agent left undone:\n- {}", hand_off.missing.join("\n- ")));
    }
    let message = format!("{subject}\n\n{}", wrap(&paragraphs.join("\n\n")));
    without_trailer(message.trim_end())
}

/// Breaks long lines at spaces, as git's users and their hooks expect. Indented code stays as it is.
fn wrap(text: &str) -> String {
    let mut lines = Vec::new();
    for mut line in text.lines() {
        while line.len() > MAX_LINE_BYTES && !line.starts_with([' ', '\t']) {
            let fitting = &line[..line.floor_char_boundary(MAX_LINE_BYTES + 1)];
            let Some(space) = fitting.rfind(' ').or(line.find(' ')) else { break };
            lines.push(line[..space].trim_end());
            line = line[space..].trim_start();
        }
        lines.push(line);
    }
    lines.join("\n")
}
