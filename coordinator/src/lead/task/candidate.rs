//! Presents a task's work to the gate, as a candidate.

use crate::core::{HandOff, Task, Work};
use crate::gate::Candidate;
use crate::plan::TRAILER;
use crate::text::clip_at_word;

const MAX_PROMPT_CHARACTERS: usize = 2000;
const MAX_LINE_BYTES: usize = 72;

pub(in crate::lead) fn candidate_of(task: &Task, branch: String, work: Work) -> Candidate {
    let spec = &task.spec;
    let message = commit_message(task, spec.prompt.trim());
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
    }
}

/// The body has the task's prompt, which tells a later task that conflicts with it what was meant,
/// and then the agent's own account.
fn commit_message(task: &Task, prompt: &str) -> String {
    let hand_off = HandOff::parse(&task.summary);
    let subject = hand_off.subject.unwrap_or_else(|| task.spec.title());
    let mut paragraphs = Vec::new();
    if prompt != subject && !prompt.is_empty() {
        paragraphs.push(clip_at_word(prompt, MAX_PROMPT_CHARACTERS));
    }
    // A program's last lines of output are no summary, unless it shows that it has read its prompt.
    let is_program = task.agent.as_ref().is_some_and(|agent| agent.starts_with("command"));
    if !hand_off.summary.is_empty() && (!is_program || subject != task.spec.title()) {
        paragraphs.push(hand_off.summary);
    }
    if !hand_off.test_edits.is_empty() {
        paragraphs.push(format!("Why it edits tests:\n- {}", hand_off.test_edits.join("\n- ")));
    }
    if !hand_off.missing.is_empty() {
        paragraphs.push(format!("The agent left undone:\n- {}", hand_off.missing.join("\n- ")));
    }
    // Only the gate may write the trailer, by which landed tasks are found.
    let message = format!("{subject}\n\n{}", wrap(&paragraphs.join("\n\n")));
    message.trim_end().replace(&format!("\n{TRAILER}"), &format!("\n> {TRAILER}"))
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
