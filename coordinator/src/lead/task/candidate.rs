//! Presents a task's work to the gate, as a candidate.

use crate::core::{HandOff, Task, Work};
use crate::gate::Candidate;
use crate::plan::TRAILER;
use crate::text::clip_at_word;

const MAX_PROMPT_CHARACTERS: usize = 2000;

pub(in crate::lead) fn candidate_of(task: &Task, branch: String, work: Work) -> Candidate {
    let spec = &task.spec;
    Candidate {
        id: spec.id.clone(),
        title: spec.title(),
        message: commit_message(task),
        branch,
        work,
        check: spec.check.clone(),
        edits_tests: spec.edits_tests.clone(),
        adds_failing_tests: spec.adds_failing_tests,
        waivers: task.waivers.clone(),
    }
}

/// The body has the task's prompt, which tells a later task that conflicts with it what was meant,
/// and then the agent's own account.
fn commit_message(task: &Task) -> String {
    let hand_off = HandOff::parse(&task.summary);
    let subject = hand_off.subject.unwrap_or_else(|| task.spec.title());
    let prompt = task.spec.prompt.trim();
    let mut paragraphs = vec![subject.clone()];
    if prompt != subject {
        paragraphs.push(clip_at_word(prompt, MAX_PROMPT_CHARACTERS));
    }
    // A program's last lines of output are no summary, unless it shows that it has read its prompt.
    let is_program = task.agent.as_ref().is_some_and(|agent| agent.starts_with("command"));
    if !hand_off.summary.is_empty() && (!is_program || subject != task.spec.title()) {
        paragraphs.push(hand_off.summary);
    }
    if !hand_off.missing.is_empty() {
        paragraphs.push(format!("The agent left undone:\n- {}", hand_off.missing.join("\n- ")));
    }
    // Only the gate may write the trailer, by which landed tasks are found.
    paragraphs.join("\n\n").replace(&format!("\n{TRAILER}"), &format!("\n> {TRAILER}"))
}
