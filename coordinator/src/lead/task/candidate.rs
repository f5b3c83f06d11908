//! Presents a task's work to the gate, as a candidate.

use crate::core::{Task, Work};
use crate::gate::Candidate;
use crate::text::clip;

const MAX_BODY_CHARACTERS: usize = 2000;

/// An agent offers a commit subject with a line that starts like this, once a hook has refused the title.
const SUBJECT_PREFIX: &str = "Commit subject:";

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

/// The body is the task's prompt, which tells a later task that conflicts with it what was meant.
fn commit_message(task: &Task) -> String {
    let title = task.spec.title();
    let subject = offered_subject(&task.summary).unwrap_or(&title);
    let prompt = task.spec.prompt.trim();
    if prompt == title {
        return subject.to_owned();
    }
    format!("{subject}\n\n{}", clip(prompt, MAX_BODY_CHARACTERS))
}

fn offered_subject(last_message: &str) -> Option<&str> {
    let subject = last_message.lines().find_map(|line| line.trim().strip_prefix(SUBJECT_PREFIX))?;
    Some(subject.trim()).filter(|subject| !subject.is_empty())
}
