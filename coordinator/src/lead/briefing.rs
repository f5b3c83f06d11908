//! What an agent is given for its next go: which files, which conversation, and which words.

use pleach_git::{Merge, Repo};
use pleach_prompts::lead as words;
use pleach_worker::protocol::Entry;

use super::attempt::Assignment;
use super::context::Context;
use crate::core::{ReasonCode, Work};
use crate::settings::AgentChoice;
use crate::text::clip;
use crate::{Result, transcript};

/// A conversation that has failed this often is more likely to mislead than to help.
const FAILURES_BEFORE_FRESH_START: u32 = 2;

const MOST_DIFF_CHARACTERS: usize = 16_000;
const MOST_GOAL_CHARACTERS: usize = 8_000;

pub(super) struct Briefing {
    pub start: Work,
    /// `None` goes on where the conversation was cut off.
    pub prompt: Option<String>,
    /// Empty for a new conversation.
    pub history: Vec<Entry>,
}

/// A merge of the tip into a task's work.
struct Update {
    merge: Merge,
    their_intent: Vec<String>,
}

impl Briefing {
    pub fn prepare(
        assignment: &Assignment,
        agent: &AgentChoice,
        context: &Context,
    ) -> Result<Briefing> {
        let Assignment { task, tip, .. } = assignment;
        let repo = &context.repo;
        let mut start = assignment
            .saved_work(repo)?
            .unwrap_or_else(|| Work { base: tip.clone(), commit: tip.clone() });
        let news = task.setback.as_ref().filter(|_| !task.briefed);
        let update = (news.is_some() && start.base != *tip)
            .then(|| bring_up_to_date(repo, assignment, &mut start));
        let comeback = comeback(assignment, update.transpose()?.as_ref());

        let is_spent = news.is_some_and(|setback| match setback.code {
            ReasonCode::AgentFailed => true,
            code if code == ReasonCode::Conflict || code.is_agents_request() => false,
            _ => task.failures >= FAILURES_BEFORE_FRESH_START,
        });
        let messages = |from: usize| {
            task.messages.iter().skip(from).map(|text| words::Message { text }.to_string())
        };
        if agent.remembers() && task.agent == Some(agent.identity()) && !is_spent {
            let history = transcript::conversation(&context.files.transcript(&task.spec.id));
            if history.iter().any(|entry| matches!(entry, Entry::Prompt { .. })) {
                let parts: Vec<_> = comeback
                    .filter(|_| news.is_some())
                    .into_iter()
                    .chain(messages(task.heard))
                    .collect();
                return Ok(Briefing {
                    start,
                    prompt: (!parts.is_empty()).then(|| parts.join("\n\n")),
                    history,
                });
            }
        }
        let diff = (start.commit != start.base)
            .then(|| repo.diff(&start.base, &start.commit, &[]))
            .transpose()?;
        let parts: Vec<_> = std::iter::once(whole_task(assignment, agent, diff))
            .chain(comeback)
            .chain(messages(0))
            .collect();
        Ok(Briefing { start, prompt: Some(parts.join("\n\n")), history: Vec::new() })
    }
}

/// A task that comes back must see what it clashed with, so the tip is merged in, conflicts and all.
fn bring_up_to_date(repo: &Repo, assignment: &Assignment, work: &mut Work) -> Result<Update> {
    let Assignment { tip, branch, .. } = assignment;
    let merge = repo.replay(&work.base, &work.commit, tip)?;
    let their_intent = if merge.is_clean {
        Vec::new()
    } else {
        repo.messages(&work.base, tip, &merge.conflicts, 4)?
    };
    let commit = repo.commit(&merge.tree, &[&work.commit, tip], "Merge what has landed")?;
    repo.set_branch(branch, &commit)?;
    *work = Work { base: tip.clone(), commit };
    Ok(Update {
        merge,
        their_intent: their_intent.iter().map(|message| clip(message, 1500)).collect(),
    })
}

fn whole_task(assignment: &Assignment, agent: &AgentChoice, diff: Option<String>) -> String {
    let spec = &assignment.task.spec;
    let words = words::Task {
        id: &spec.id,
        title: &spec.title(),
        prompt: spec.prompt.trim(),
        instructions: agent.instructions.as_deref(),
        goal: None,
        commands: &assignment.commands(),
        paths: &spec.paths.iter().map(ToString::to_string).collect::<Vec<_>>(),
        edits_tests: &spec.edits_tests.iter().map(ToString::to_string).collect::<Vec<_>>(),
        starts_red: assignment.rule.ratchet && !assignment.is_green,
        adds_failing_tests: assignment.rule.ratchet && spec.adds_failing_tests,
        neighbours: &assignment.neighbours,
        hand_offs: &assignment.hand_offs,
        notes: &assignment.notes,
        earlier_work: None,
    };
    let goal = assignment.goal.as_ref().map(|goal| clip(goal.trim(), MOST_GOAL_CHARACTERS));
    let diff = diff.filter(|diff| !diff.is_empty()).map(|diff| clip(&diff, MOST_DIFF_CHARACTERS));
    words::Task { goal: goal.as_deref(), earlier_work: diff.as_deref(), ..words }.to_string()
}

fn comeback(assignment: &Assignment, update: Option<&Update>) -> Option<String> {
    let (task, setback) = (&assignment.task, assignment.task.setback.as_ref()?);
    let allowed = setback
        .waivers
        .first()
        .filter(|call| setback.code == ReasonCode::CommandApproval && task.waived.contains(*call));
    let words = words::Comeback {
        setback: &allowed.map_or(setback.detail.clone(), |call| {
            words::Setback::CallAllowed { call }.to_string()
        }),
        updated: update.is_some(),
        conflicts: update
            .map_or(&[], |update| &update.merge.notes[..update.merge.notes.len().min(30)]),
        their_intent: update.map_or(&[], |update| &update.their_intent),
        is_last_attempt: assignment.is_last_attempt(),
    };
    Some(words.to_string())
}
