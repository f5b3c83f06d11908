//! What an agent is given for its next attempt: which files, which conversation and which prompt.

use pleach_git::Repo;
use pleach_prompts::forge::Forge as ForgeText;
use pleach_prompts::lead as prompts;
use pleach_prompts::scores::Scores as ScoreText;
use pleach_worker::protocol::TranscriptEntry;

use super::TaskStep;
use super::candidate::demand_on;
use crate::core::{HandOff, ReasonCode, RunState, Setback, Task, TaskState, Waiver, Work};
use crate::gate::{self, Demand};
use crate::lead::context::Context;
use crate::settings::{AgentChoice, Measure, TestEdits, Tolerance};
use crate::text::clip;
use crate::{Result, transcript};

const MAX_DIFF_CHARACTERS: usize = 16_000;
const MAX_NEIGHBOURS: usize = 16;
const MAX_PATHS_PER_NEIGHBOUR: usize = 8;
const MAX_HAND_OFFS: usize = 8;
const MAX_TASKS_TO_COME: usize = 20;
const MAX_RECENT_SUBJECTS: usize = 5;
const MAX_LEFT_OUT: usize = 12;
const MAX_FILES_QUOTED: usize = 3;
const MAX_QUOTED_BYTES: usize = 1500;
const MAX_CONFLICTS: usize = 30;
const MAX_CONFLICTING_COMMITS: usize = 4;
const MAX_COMMIT_MESSAGE_CHARACTERS: usize = 1500;

pub(super) struct Briefing {
    pub start: Work,
    /// `None` continues the conversation where it was cut off.
    pub prompt: Option<String>,
    /// Empty for a new conversation.
    pub history: Vec<TranscriptEntry>,
}

/// What an agent is told about the rest of the run.
pub(super) struct Background {
    goal: Option<String>,
    is_target_green: bool,
    /// The other tasks that hold paths, each with a list of them.
    neighbours: Vec<(String, String)>,
    /// The tasks that this one comes after, each with its agent's last message.
    hand_offs: Vec<(String, String)>,
    notes: Vec<String>,
    /// Tasks that have not begun, each with its title.
    to_come: Vec<(String, String)>,
}

/// What came of merging the target into a task's branch.
#[derive(Default)]
struct TargetMerge {
    /// The first files in conflict, each with its lines between markers.
    conflicting_lines: Vec<(String, String)>,
    /// Git's description of each conflict.
    conflicts: Vec<String>,
    /// The messages of the landed commits that changed the conflicting files.
    commit_messages: Vec<String>,
}

impl Background {
    pub fn of(task: &Task, state: &RunState) -> Background {
        let mut neighbours = Vec::new();
        let is_neighbour = |other: &&Task| other.spec.id != task.spec.id && !other.paths.is_empty();
        for other in state.board.holding().filter(is_neighbour).take(MAX_NEIGHBOURS) {
            let paths = other.paths.iter().take(MAX_PATHS_PER_NEIGHBOUR);
            let paths: Vec<&str> = paths.map(|path| path.as_str()).collect();
            neighbours.push((other.spec.id.to_string(), paths.join(", ")));
        }
        let mut hand_offs = Vec::new();
        for id in &task.spec.after {
            let Some(before) = state.board.get(id) else { continue };
            let mut hand_off = HandOff::parse(&before.summary);
            // Of many hand-offs, the later ones give only their gaps.
            if hand_offs.len() >= MAX_HAND_OFFS {
                hand_off.summary.clear();
            }
            let text = hand_off.for_another_agent();
            if !text.is_empty() {
                hand_offs.push((id.to_string(), text));
            }
        }
        Background {
            goal: state.run.goal.as_ref().map(|goal| goal.trim().to_owned()),
            is_target_green: state.queue.is_green(),
            neighbours,
            hand_offs,
            notes: state.notes.clone(),
            to_come: tasks_to_come(task, state),
        }
    }
}

/// The tasks that build on this one, and then others that wait: those nearest in the plan first.
fn tasks_to_come(task: &Task, state: &RunState) -> Vec<(String, String)> {
    let mut to_come: Vec<(String, String)> = Vec::new();
    let board = &state.board;
    let next_in_plan = board.tasks_after(&task.spec.id).take(MAX_TASKS_TO_COME);
    for other in board.dependents(task).chain(next_in_plan).chain(board.ready()) {
        if to_come.len() == MAX_TASKS_TO_COME {
            break;
        }
        let id = &other.spec.id;
        if other.state() == TaskState::Waiting && to_come.iter().all(|(listed, _)| **listed != **id)
        {
            to_come.push((id.to_string(), other.spec.whole_title().to_owned()));
        }
    }
    to_come
}

impl Briefing {
    pub fn prepare(step: &TaskStep, agent: &AgentChoice, context: &Context) -> Result<Briefing> {
        let task = &step.task;
        let mut start = step.saved_work(&context.repo)?;
        // A task that is sent back must see what it clashed with, so the target is merged in first.
        let mut merge = None;
        if (task.untold_setback().is_some() || task.wants_pull) && start.base != step.tip {
            merge = Some(merge_target(&context.repo, step, &mut start)?);
        }

        // A conversation that goes on is told only what is new. A new one is told everything.
        let history = conversation_to_continue(task, agent, context);
        let mut parts = Vec::new();
        let (setback, messages) = if history.is_empty() {
            parts.push(task_prompt(step, agent, &context.repo, &start)?);
            parts.extend(rules_on_numbers(step));
            (task.setback.as_ref(), &task.messages[..])
        } else {
            (task.untold_setback(), &task.messages[task.heard.min(task.messages.len())..])
        };
        if let Some(setback) = setback {
            parts.push(comeback(step, &setback_text(step, setback), merge));
        } else if task.wants_pull {
            let text = prompts::Pulled { has_news: merge.is_some() }.to_string();
            parts.push(comeback(step, &text, merge));
        }
        if setback.is_some() && !task.left_out.is_empty() {
            let listed = task.left_out.iter().take(MAX_LEFT_OUT);
            let files: Vec<String> = listed.map(ToString::to_string).collect();
            parts.push(prompts::LeftOut { files: &files }.to_string());
        }
        if let Some(pull) = step.pull.as_ref().filter(|pull| !pull.conflicts().is_empty())
            && start.commit == start.base
            && setback.is_none_or(|setback| setback.code != ReasonCode::Conflict)
        {
            parts.push(
                ForgeText::BranchesConflict { files: &pull.conflicts().join(", ") }.to_string(),
            );
        }
        for text in messages {
            parts.push(prompts::Message { text }.to_string());
        }
        let prompt = if parts.is_empty() { None } else { Some(parts.join("\n\n")) };
        Ok(Briefing { start, prompt, history })
    }
}

/// Empty if the agent must start a new conversation.
fn conversation_to_continue(
    task: &Task,
    agent: &AgentChoice,
    context: &Context,
) -> Vec<TranscriptEntry> {
    let is_same_agent = task.agent == Some(agent.identity());
    if !agent.keeps_conversation() || !is_same_agent || task.needs_new_conversation() {
        return Vec::new();
    }
    let history = transcript::conversation(&context.files.transcript(&task.spec.id));
    let has_prompt = history.iter().any(|entry| matches!(entry, TranscriptEntry::Prompt { .. }));
    if has_prompt { history } else { Vec::new() }
}

/// Merges the target into the task's branch and `work`. Conflicts are committed with their markers.
fn merge_target(repo: &Repo, step: &TaskStep, work: &mut Work) -> Result<TargetMerge> {
    let tip = &step.tip;
    let own = gate::without_own_ticks(repo, step.task.spec.list.as_deref(), work)?;
    let merge = repo.replay(&work.base, &own, tip)?;
    let mut commit_messages = Vec::new();
    if !merge.is_clean {
        for message in repo.messages(&work.base, tip, &merge.conflicts, MAX_CONFLICTING_COMMITS)? {
            commit_messages.push(clip(&message, MAX_COMMIT_MESSAGE_CHARACTERS));
        }
    }
    let commit = repo.commit(&merge.tree, &[&work.commit, tip], "Merge what has landed")?;
    repo.move_task_branch(&step.branch, &commit)?;
    *work = Work { base: tip.clone(), commit };
    let mut conflicting_lines = Vec::new();
    for path in merge.conflicts.iter().take(MAX_FILES_QUOTED) {
        let text =
            pleach_text::from_output(&repo.load_file(&merge.tree, path)?.unwrap_or_default());
        let lines = gate::first_conflicts(&text, MAX_QUOTED_BYTES);
        if !lines.is_empty() {
            conflicting_lines.push((path.clone(), lines));
        }
    }
    let conflicts = merge.notes.into_iter().take(MAX_CONFLICTS).collect();
    Ok(TargetMerge { conflicts, conflicting_lines, commit_messages })
}

fn task_prompt(step: &TaskStep, agent: &AgentChoice, repo: &Repo, start: &Work) -> Result<String> {
    let TaskStep { task, rule, background, .. } = step;
    let spec = &task.spec;
    let mut diff = String::new();
    if start.commit != start.base {
        diff = repo.diff(&start.base, &start.commit, &[])?;
    }
    let is_diff_cut = diff.len() > MAX_DIFF_CHARACTERS;
    if is_diff_cut {
        let end = diff.floor_char_boundary(MAX_DIFF_CHARACTERS);
        diff.truncate(diff[..end].rfind('\n').unwrap_or(end));
    }
    let mut commands: Vec<String> = Vec::new();
    for command in rule.own_check_command().into_iter().chain(&spec.check).chain(&step.kept_checks)
    {
        if !commands.contains(command) {
            commands.push(command.clone());
        }
    }
    let mut recent_subjects = None;
    if !spec.has_subject() {
        recent_subjects = Some(repo.recent_subjects(&step.origin, MAX_RECENT_SUBJECTS)?);
    }
    let prompt = prompts::Task {
        id: &spec.id,
        title: if spec.has_subject() { spec.whole_title() } else { "" },
        prompt: spec.prompt.trim(),
        instructions: agent.instructions.as_deref(),
        goal: background.goal.as_deref(),
        commands: &commands,
        paths: &spec.paths.iter().map(ToString::to_string).collect::<Vec<_>>(),
        edits_tests: &spec.edits_tests.iter().map(ToString::to_string).collect::<Vec<_>>(),
        test_rule: match rule.test_edits {
            TestEdits::Hold => prompts::TestRule::Hold,
            TestEdits::Prove => prompts::TestRule::Prove,
            TestEdits::Flag => prompts::TestRule::Flag,
        },
        list: spec.list.as_deref(),
        starts_red: rule.ratchet && !background.is_target_green,
        adds_failing_tests: rule.ratchet && spec.adds_failing_tests,
        neighbours: &background.neighbours,
        hand_offs: &background.hand_offs,
        notes: &background.notes,
        earlier_work: if diff.is_empty() { None } else { Some(&diff) },
        is_earlier_work_cut: is_diff_cut,
        to_come: &background.to_come,
        recent_subjects: recent_subjects.as_deref(),
        max_hand_off_characters: HandOff::MAX_SUMMARY_CHARACTERS,
        max_note_characters: HandOff::MAX_NOTE_CHARACTERS,
    };
    Ok(prompt.to_string())
}

/// A paragraph for the score, and one for each limit.
fn rules_on_numbers(step: &TaskStep) -> Vec<String> {
    let demand = demand_on(&step.task);
    if demand == Demand::Nothing || !step.rule.has_measures() {
        return Vec::new();
    }
    let mut paragraphs = vec![ScoreText::Heading.to_string()];
    for measure in step.rule.measures() {
        let Measure { command, better, tolerance } = measure;
        if demand == Demand::Gain && step.rule.score.as_ref() == Some(measure) {
            paragraphs.push(ScoreText::MustGain { command, direction: better.name() }.to_string());
        } else {
            let tolerance = if *tolerance == Tolerance::default() {
                String::new()
            } else {
                tolerance.to_string()
            };
            paragraphs.push(
                ScoreText::MustNotLose {
                    command,
                    direction: better.opposite().name(),
                    tolerance: &tolerance,
                }
                .to_string(),
            );
        }
    }
    paragraphs
}

fn setback_text(step: &TaskStep, setback: &Setback) -> String {
    if let [waiver @ Waiver::ToolCall(call)] = setback.needed_waivers().as_slice()
        && step.task.waivers.contains(waiver)
    {
        return prompts::Setback::CallAllowed { call }.to_string();
    }
    setback.detail.clone()
}

fn comeback(step: &TaskStep, text: &str, merge: Option<TargetMerge>) -> String {
    let was_merged = merge.is_some();
    let merge = merge.unwrap_or_default();
    let prompt = prompts::Comeback {
        setback: text,
        updated: was_merged,
        conflicts: &merge.conflicts,
        conflicting_lines: &merge.conflicting_lines,
        their_intent: &merge.commit_messages,
        is_last_attempt: step.task.is_on_last_attempt(&step.limits),
    };
    prompt.to_string()
}
