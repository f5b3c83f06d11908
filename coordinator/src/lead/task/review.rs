//! A task's review step. The reviewer is an agent that can send work back, but never pass it.

use pleach_git::{Oid, Repo};
use pleach_prompts::lead as prompts;
use pleach_worker::protocol::{AgentPurpose, Ending};
use tokio::task::block_in_place;

use super::TaskStep;
use crate::core::{ReasonCode, Report, Setback, Work};
use crate::lead::agent_run::{AgentOutput, AgentResult, AgentRun, JobControl};
use crate::lead::context::Context;
use crate::settings::crew;
use crate::text::clip;
use crate::{Result, transcript};

/// The reviewer writes this file only if it objects.
const FILE_NAME: &str = "pleach-review.md";

const MAX_DIFF_CHARACTERS: usize = 40_000;
const MAX_OBJECTION_CHARACTERS: usize = 6000;

pub(super) async fn run(
    step: &TaskStep,
    context: &Context,
    control: &mut JobControl,
) -> Result<Report> {
    let (Some(agent), Some(work)) = (context.crew.role(crew::REVIEWER), &step.task.work) else {
        return Ok(Report::Reviewed { missed: None });
    };
    let spec = &step.task.spec;
    let diff = block_in_place(|| context.repo.diff(&work.base, &work.commit, &[]))?;
    let prompt = prompts::Review {
        id: &spec.id,
        prompt: spec.prompt.trim(),
        diff: &clip(&diff, MAX_DIFF_CHARACTERS),
        file: FILE_NAME,
        instructions: agent.instructions.as_deref(),
    };
    let run = AgentRun {
        agent,
        account: spec.id.clone(),
        cap: step.cap,
        transcript_name: transcript::of_review(&spec.id),
        tag: step.tag(),
        slot: step.slot,
        start: work.clone(),
        setup: step.rule.setup.clone(),
        failure_log: None,
        prompt: Some(prompt.to_string()),
        history: Vec::new(),
        output: AgentOutput::File(FILE_NAME),
        duty: AgentPurpose::Review,
        on_prompt: Vec::new(),
    };
    let AgentResult { commit, ending, .. } = run.run(context, control).await?;
    if control.cancel.is_cancelled() {
        return Ok(Report::CutShort);
    }
    // A reviewer that fails or runs out of money has raised no objection, so the work goes on.
    let why_missed = match ending {
        Ending::Finished { .. } => return read_review(&context.repo, work, &commit),
        Ending::Interrupted { why } => return Ok(Report::Interrupted(why)),
        Ending::GaveUp { why }
        | Ending::CouldNotStart { why }
        | Ending::Rejected { why }
        | Ending::Declined { why } => clip(&why, 200),
        _ => "the reviewer was cut short, as by a cap".to_owned(),
    };
    Ok(Report::Reviewed { missed: Some(why_missed) })
}

/// `reviewed` is the commit that holds the reviewer's files.
fn read_review(repo: &Repo, work: &Work, reviewed: &Oid) -> Result<Report> {
    let no_objection = Ok(Report::Reviewed { missed: None });
    let Some(written) = repo.load_file(reviewed, FILE_NAME)? else { return no_objection };
    // The task's own work may have a file of that name.
    if repo.load_file(&work.commit, FILE_NAME)?.as_ref() == Some(&written) {
        return no_objection;
    }
    let objection = clip(pleach_text::from_output(&written).trim(), MAX_OBJECTION_CHARACTERS);
    let Some(first_line) = objection.lines().next() else { return no_objection };
    let summary = format!("the reviewer objects: {}", clip(first_line, 200));
    let text = prompts::Setback::Objection { text: &objection };
    Ok(Report::Setback(Setback::new(ReasonCode::ReviewFailed, summary, text)))
}
