//! A task's agent step: one attempt at the work.

use pleach_git::{Oid, Repo};
use pleach_prompts::lead::Setback as SetbackText;
use pleach_worker::protocol::{AgentPurpose, Ending};
use tokio::task::block_in_place;

use super::briefing::Briefing;
use super::{TaskStep, left_out};
use crate::Result;
use crate::core::{Event, HandOff, Reason, ReasonCode, Report, Setback, Waiver, Work};
use crate::gate::logs;
use crate::lead::agent_run::{AgentOutput, AgentResult, AgentRun, JobControl};
use crate::lead::context::Context;
use crate::text::{clip, one_line};

/// Each pull starts a new job, with a new limit on its steps and its time.
const MAX_PULLS: u32 = 20;

pub(super) async fn run(
    step: &TaskStep,
    context: &Context,
    control: &mut JobControl,
) -> Result<Report> {
    let task = &step.task;
    let id = &task.spec.id;
    control.cancel.run_until_cancelled(tokio::time::sleep(task.back_off())).await;

    if block_in_place(|| is_checked_out(&context.repo, &step.branch))? {
        return Ok(branch_in_use(&step.branch, ""));
    }

    let is_last_retry = task.failures > 0 && task.is_on_last_attempt(&step.limits);
    let agent = context.crew.for_task(&task.spec, is_last_retry)?;
    let briefing = block_in_place(|| Briefing::prepare(step, agent, context))?;
    let base = briefing.start.base.clone();
    let mut on_prompt =
        vec![Event::Briefed { task: id.clone(), base: base.clone(), agent: agent.identity() }];
    if task.heard < task.messages.len() {
        on_prompt.push(Event::Heard { task: id.clone(), messages: task.messages.len() });
    }
    let mut approved_calls = Vec::new();
    for waiver in &task.waivers {
        if let Waiver::ToolCall(call) = waiver {
            approved_calls.push(call.clone());
        }
    }

    let run = AgentRun {
        agent,
        account: id.clone(),
        cap: step.cap,
        transcript_name: id.to_string(),
        tag: step.tag(),
        slot: step.slot,
        start: briefing.start,
        setup: step.rule.setup.clone(),
        failure_log: failure_log(step, context),
        prompt: briefing.prompt,
        history: briefing.history,
        output: AgentOutput::Branch {
            name: step.branch.clone(),
            approved_calls,
            has_run_before: task.agent.is_some(),
        },
        duty: AgentPurpose::Task,
        on_prompt,
    };
    let result = run.run(context, control).await?;
    block_in_place(|| conclude(step, context, base, result))
}

/// Records what the save left out, and says how the step ended.
fn conclude(step: &TaskStep, context: &Context, base: Oid, result: AgentResult) -> Result<Report> {
    let repo = &context.repo;
    let task = &step.task;
    let AgentResult { commit, ending, left_out: newly_left_out } = result;
    let work = Work { base, commit };
    let files = left_out::updated(repo, &work, &task.left_out, newly_left_out)?;
    if files != task.left_out {
        context
            .inbox
            .report(Event::FilesLeftOut { task: task.spec.id.clone(), files: files.clone() });
    }
    let is_on_branch = repo.branch_tip(&step.branch)?.is_none_or(|tip| tip == work.commit);
    if !is_on_branch && repo.is_checked_out(&step.branch)? {
        let newest_work = format!(", so its newest work is in commit {}", work.commit.short());
        return Ok(branch_in_use(&step.branch, &newest_work));
    }
    if matches!(ending, Ending::Finished { .. })
        && !task.sent_back_for.contains(&ReasonCode::FilesLeftOut)
        && let Some(setback) = left_out::setback(repo, &work, &files)?
    {
        return Ok(Report::Setback(setback));
    }
    if matches!(ending, Ending::Pulls) && task.pulls >= MAX_PULLS {
        return Ok(report_of(Ending::GaveUp {
            why: format!("it used `pull` over {MAX_PULLS} times"),
        }));
    }
    Ok(report_of(ending))
}

/// A task has no branch before its first save, and asking git would cost a process.
fn is_checked_out(repo: &Repo, branch: &str) -> Result<bool> {
    Ok(repo.branch_tip(branch)?.is_some() && repo.is_checked_out(branch)?)
}

fn branch_in_use(branch: &str, consequence: &str) -> Report {
    let text = format!("you have its branch {branch} checked out{consequence}");
    Report::Blocked(Reason::new(ReasonCode::CheckoutInTheWay, text))
}

fn failure_log(step: &TaskStep, context: &Context) -> Option<String> {
    let name = step.task.setback.as_ref()?.log.as_ref()?;
    // A gate's log would give the held-out tests away.
    if step.rule.held_out.is_some() && logs::is_of_gate(name) {
        return None;
    }
    logs::read(&context.files, name)
}

fn report_of(ending: Ending) -> Report {
    match ending {
        Ending::Finished { summary } => {
            Report::Worked { summary: HandOff::parse(&summary).to_string() }
        }
        Ending::Refused | Ending::UsageLimit { .. } | Ending::Cancelled => Report::CutShort,
        Ending::GaveUp { why } | Ending::CouldNotStart { why } => {
            let text = SetbackText::GaveUp { why: &clip(&why, 4000) };
            Report::Setback(Setback::new(ReasonCode::AgentFailed, one_line(&why, 300), text))
        }
        Ending::Pulls => Report::Pulls,
        Ending::Interrupted { why } => Report::Interrupted(why),
        Ending::Rejected { why } => conversation_ended(ReasonCode::RequestRejected, &why),
        Ending::Declined { why } => conversation_ended(ReasonCode::ModelRefused, &why),
        Ending::Asked { question } => {
            let question = clip(&question, 2000);
            let text = SetbackText::Asked { question: &question };
            Report::Setback(Setback::new(
                ReasonCode::Question,
                format!("it asks: {question}"),
                text,
            ))
        }
        Ending::NeedsApproval { call } => {
            let shown = clip(&call, 500);
            let summary = format!("it wants to run: {shown}");
            let text = SetbackText::CallRefused { call: &shown };
            let setback = Setback::new(ReasonCode::CommandApproval, summary, text);
            Report::Setback(setback.waivable_by([Waiver::ToolCall(call)]))
        }
    }
}

fn conversation_ended(code: ReasonCode, why: &str) -> Report {
    Report::Setback(Setback::new(code, one_line(why, 500), SetbackText::GaveUp { why }))
}
