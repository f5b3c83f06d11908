//! The reviewer: an agent that can send work back. Only the gate can pass it.

use std::sync::Arc;

use pleach_prompts::lead as words;
use pleach_worker::protocol::Ending;

use super::attempt::Assignment;
use super::context::{Context, Reins, blocking};
use super::employ::{Engagement, Product};
use crate::core::{ReasonCode, Report, Setback};
use crate::settings::crew;
use crate::text::clip;
use crate::{Result, transcript};

/// Written only if the reviewer objects.
const FILE_NAME: &str = "pleach-review.md";

const MOST_DIFF_CHARACTERS: usize = 40_000;
const MOST_OBJECTION_CHARACTERS: usize = 6000;

pub(super) async fn run(
    assignment: &Assignment,
    context: &Arc<Context>,
    reins: &mut Reins,
) -> Result<Report> {
    let (task, repo) = (&assignment.task, &context.repo);
    let (Some(agent), Some(work)) = (context.crew.role(crew::REVIEWER), &task.work) else {
        return Ok(Report::Reviewed { missed: None });
    };
    let diff = clip(&blocking(|| repo.diff(&work.base, &work.commit, &[]))?, MOST_DIFF_CHARACTERS);
    let (id, instructions) = (&task.spec.id, agent.instructions.as_deref());
    let prompt = words::Review {
        id,
        prompt: task.spec.prompt.trim(),
        diff: &diff,
        file: FILE_NAME,
        instructions,
    };
    let engagement = Engagement {
        agent,
        account: id.clone(),
        cap: assignment.cap,
        transcript: transcript::of_review(id),
        tag: assignment.tag(),
        slot: assignment.slot,
        start: work.clone(),
        setup: assignment.rule.setup.clone(),
        failure_log: None,
        prompt: Some(prompt.to_string()),
        history: Vec::new(),
        product: Product::File(FILE_NAME),
        on_prompt: Vec::new(),
    };
    let (commit, ending) = engagement.run(context, reins).await?;
    if reins.cancel.is_cancelled() {
        return Ok(Report::CutShort);
    }
    // A reviewer that fails or runs out of money has raised no objection, and finished work still lands.
    let missed = |why: &str| Ok(Report::Reviewed { missed: Some(clip(why, 200)) });
    let written = match ending {
        Ending::Finished { .. } => repo.read_file(&commit, FILE_NAME)?,
        Ending::GaveUp { why } | Ending::CouldNotStart { why } => return missed(&why),
        _ => return missed("the reviewer was cut short, as by a cap"),
    };
    let written = written.filter(|text| {
        repo.read_file(&work.commit, FILE_NAME).ok().flatten().as_ref() != Some(text)
    });
    let objection = clip(
        String::from_utf8_lossy(&written.unwrap_or_default()).trim(),
        MOST_OBJECTION_CHARACTERS,
    );
    Ok(objection.lines().next().map_or(Report::Reviewed { missed: None }, |first_line| {
        let summary = format!("the reviewer objects: {}", clip(first_line, 200));
        Report::Setback(Setback::new(
            ReasonCode::ReviewFailed,
            summary,
            words::Setback::Objection { text: &objection },
        ))
    }))
}
