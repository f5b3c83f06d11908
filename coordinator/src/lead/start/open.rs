//! Opens the journal of the run that a lead is to work on: a new one, or one that it resumes.

use pleach_git::Repo;
use pleach_prompts::lead::ProposeCommands;

use super::config::RunConfig;
use super::{forge, preflight, rescue, target};
use crate::core::{Batch, Event, LeadNumber, Run, RunState};
use crate::home::{Home, RunFiles, StartLock};
use crate::journal::Journal;
use crate::lead::forge::Connection;
use crate::lead::queue::BatchJob;
use crate::lead::task::purpose_of;
use crate::lead::{RunMode, RunRequest, submission_events};
use crate::on_target::{self, EarlierLandings};
use crate::plan::{self, Plan};
use crate::settings::Settings;
use crate::text::{counted, some_of};
use crate::{Problem, Result, branches};

/// A run whose journal has this lead's start in it.
pub(super) struct OpenRun {
    pub files: RunFiles,
    pub journal: Journal,
    pub config: RunConfig,
    pub forge: Option<Connection>,
}

pub(super) struct Opener<'a> {
    pub repo: &'a Repo,
    pub request: &'a RunRequest,
    pub start: &'a StartLock,
    pub lead: LeadNumber,
}

/// What only one lead at a time may work on.
pub(super) fn claim_of(state: &RunState) -> String {
    match &state.terms.forge {
        _ if state.run.plan_only => String::new(),
        Some(forge) if forge.has_own_target => {
            forge.label.as_deref().map_or(state.run.into.clone(), issues_claim)
        }
        _ => state.run.into.clone(),
    }
}

/// Two runs on the same issues would each open a pull request for them.
fn issues_claim(label: &str) -> String {
    format!("the issues labelled {label:?}")
}

impl Opener<'_> {
    pub fn open(&self) -> Result<OpenRun> {
        match &self.request.order {
            RunMode::Goal(goal) | RunMode::PlanOnly(goal) => self.create(goal.clone(), None),
            RunMode::ProposeCommands { failure } => {
                let prompt = ProposeCommands { file: plan::FILE_NAME, failure: failure.as_deref() };
                self.create(Some(prompt.to_string()), None)
            }
            RunMode::Plan(plan) => self.create(plan.goal.clone(), Some(plan)),
            RunMode::Submit(_) => self.create(None, Some(&Plan::default())),
            RunMode::Resume | RunMode::ResumeReloading => self.resume(),
        }
    }

    fn create(&self, goal: Option<String>, plan: Option<&Plan>) -> Result<OpenRun> {
        let Opener { repo, request, start, lead } = *self;
        plan::check_goal_size(goal.as_deref(), "the goal")?;
        let plan_only = request.order.is_plan_only();
        let mut target = target::choose(repo, request.into.as_deref())?;
        let mut settings = Settings::load(repo, &request.flags, request.ignores_user_file)?;
        let mut notes = Vec::new();
        let forge = forge::for_new_run(repo, request, &mut settings, &mut target, &mut notes)?;
        match forge.as_ref().map(|(terms, _)| terms) {
            Some(terms) if terms.has_own_target => {
                if let Some(label) = &terms.label {
                    start.require_unclaimed(&issues_claim(label))?;
                }
            }
            _ if plan_only => {}
            _ => start.require_unclaimed(&target.name)?,
        }

        let mut config = RunConfig::for_new_run(repo, request, settings, &target.tip, plan)?;
        if plan.is_some() && config.terms.rule.test.is_none() {
            return Err(Problem::new(
                preflight::NO_TEST_COMMAND,
                "Give one with --test CMD, as `test` under [gate] in pleach.toml, or as `test` at the top of the plan.",
            ));
        }
        config.notes.extend(notes);
        // Rescued work gets branches, and the new run must not take their number.
        config.notes.extend(rescue::rescue_slots(repo, &start.idle_slots(lead)?)?);
        let (branch_folder, highest_run) = branches::branch_folder(repo, &target.name)?;
        let files = Home::of(repo).new_run(plan_only, highest_run)?;
        let branch_prefix = format!("{branch_folder}/{}/", files.number);
        let (forge_terms, connection) = forge.unzip();
        if forge_terms.as_ref().is_some_and(|terms| terms.has_own_target) {
            target.name = format!("{branch_prefix}all.tasks");
            target.is_new = true;
        }
        config.terms.forge = forge_terms;
        config.terms.lead = lead;
        let run = Run {
            id: files.number.to_string(),
            goal,
            into: target.name,
            origin: target.tip,
            branch_prefix,
            plan_only,
            makes_target: target.is_new && !plan_only,
        };
        let first_events = self.first_events(&run, plan, &mut config)?;
        let journal = Journal::create(&files.journal(), run, &first_events)?;
        Ok(OpenRun { files, journal, config, forge: connection })
    }

    fn first_events(
        &self,
        run: &Run,
        plan: Option<&Plan>,
        config: &mut RunConfig,
    ) -> Result<Vec<Event>> {
        let mut events = vec![Event::LeadStarted(Box::new(config.terms.clone()))];
        let Some(plan) = plan else { return Ok(events) };
        events.push(Event::Planned { plan: plan.clone() });
        if let RunMode::Submit(submissions) = &self.request.order {
            let mut state = RunState::new(run.clone(), 0);
            state.apply(0, &events[0]);
            events.extend(submission_events(self.repo, &state, submissions)?);
            return Ok(events);
        }
        let earlier = EarlierLandings::read(self.repo, &run.origin)?;
        let mut skipped = Vec::new();
        for task in &plan.tasks {
            if let Some(commit) = earlier.find(&task.id, &purpose_of(task, None))? {
                events.push(Event::FoundOnTarget { task: task.id.clone(), commit: commit.clone() });
                skipped.push(&task.id);
            }
        }
        if !skipped.is_empty() {
            let count = counted(skipped.len(), "task");
            config.notes.push(format!(
                "{count} landed in an earlier run, and will not run again: {}",
                some_of(&skipped, 5)
            ));
        }
        Ok(events)
    }

    fn resume(&self) -> Result<OpenRun> {
        let Opener { repo, request, start, lead } = *self;
        let (files, mut journal) = Home::of(repo).open_run(request.run)?;
        let state = journal.state();
        start.require_unclaimed(&claim_of(state))?;
        if request.into.as_ref().is_some_and(|into| into != state.destination()) {
            let cause = format!(
                "run {} lands on {}, and that can't change",
                state.run.id,
                state.destination()
            );
            return Err(Problem::new(cause, "Leave out --into, or start a new run."));
        }
        let tip = target::current_tip(repo, state)?;
        if let Some(Batch { parent, commit: Some(commit), .. }) = state.queue.landing()
            && *parent == tip
            && journal.has_first_format()?
        {
            repo.undo_half_landing(&state.run.into, parent, commit)?;
        }
        let mut config = RunConfig::for_resumed_run(repo, request, state)?;
        let (forge_terms, forge) =
            forge::for_resumed_run(repo, request, state, &mut config.settings)?.unzip();
        config.terms.forge = forge_terms;
        config.terms.lead = lead;
        config.notes.extend(rescue::rescue_slots(repo, &start.idle_slots(lead)?)?);

        journal.begin(|_, _| {})?;
        journal.upgrade()?;
        let state = journal.state();
        if let Some(batch) = state.queue.landing()
            && let Some(job) = BatchJob::new(state, batch.number)
            && let Some(landed) = job.recover_landing(repo)?
        {
            journal.record(&landed)?;
        }
        journal.record(&Event::LeadStarted(Box::new(config.terms.clone())))?;
        for event in on_target::catch_up(repo, journal.state(), &tip)? {
            journal.record(&event)?;
        }
        if tip != journal.state().queue.tip {
            journal.record(&Event::TargetMoved { tip, keeps_baseline: false })?;
        }
        journal.commit()?;
        Ok(OpenRun { files, journal, config, forge })
    }
}
