//! Taking on a run, new or old, and seeing it through.

mod choices;
mod doctor;
mod preflight;
mod stage;
mod target;
mod trial_slot;

use pleach_git::Repo;
use pleach_locks::FileLock;

use self::choices::Choices;
use self::stage::Stage;
use super::claims::Claims;
use super::context::Input;
use super::dispatch::Dispatcher;
use super::{Confirm, Observer, Order, Request, landing};
use crate::core::{Event, Rule, Run, State};
use crate::home::{Home, RunFiles};
use crate::journal::Journal;
use crate::plan;
use crate::{Problem, Result};

pub use choices::detected_rule;
pub use doctor::{Finding, examine};
pub(super) use preflight::require_program;

/// A process that has become a repository's lead, with a run that is ready to go.
pub struct Lead {
    repo: Repo,
    files: RunFiles,
    journal: Journal,
    choices: Choices,
    confirm: Option<Confirm>,
    _lock: FileLock,
}

impl Lead {
    /// Checks all that can be checked for nothing. After an error, nothing has been started or spent.
    pub fn take_on(request: Request) -> Result<Lead> {
        let repo = Repo::discover(&request.dir)?;
        repo.require_supported_git()?;
        let home = Home::of(&repo);
        let lock = home.become_lead()?;
        let (files, journal, choices) = match request.order {
            Order::Resume => resume(&repo, &home, &request)?,
            _ => begin(&repo, &home, &request)?,
        };
        home.announce(&lock, &files)?;
        Ok(Lead { repo, files, journal, choices, confirm: request.confirm, _lock: lock })
    }

    pub fn files(&self) -> &RunFiles {
        &self.files
    }

    /// Runs until no task can move without a person.
    pub fn run(self, observer: &mut dyn Observer) -> Result<State> {
        let Lead { repo, files, journal, mut choices, confirm, _lock } = self;
        let home = Home::of(&repo);
        // A dead lead's workers may still be saving, and tasks must go on from what they save.
        let slots = std::fs::read_dir(home.slots()?).into_iter().flatten().flatten();
        for slot in slots.filter(|slot| slot.path().is_dir()) {
            pleach_worker::rescue_slot(repo.common_dir(), &slot.path())?;
        }
        choices.notes.extend(preflight::unseen_files(&repo)?);
        observer.starting(journal.state(), &choices.crew, &choices.policy, &choices.notes);

        let Stage { context, inputs, runtime } =
            Stage::set(repo, files, choices, confirm, journal.state())?;
        target::make(&context.repo, journal.state())?;
        let _entered = runtime.enter();
        let claims = Claims::new(home.locks(), context.inbox.clone());
        let _bell = context.files.on_ring({
            let inbox = context.inbox.clone();
            move || inbox.send(Input::Wake)
        });

        let ended =
            Dispatcher::new(context.clone(), journal, claims, observer).run(&inputs, &runtime);
        // Otherwise the workers save their files by themselves, once this process has gone.
        if ended.as_ref().is_ok_and(|state| state.exit_code.is_some()) {
            runtime.block_on(context.pool.shut_down());
        }
        // A question to the user may still be waiting for its answer.
        runtime.shutdown_background();
        // A branch that stays behind does no harm.
        _ = ended.as_ref().map(|state| target::take_back(&context.repo, state));
        ended
    }
}

fn begin(repo: &Repo, home: &Home, request: &Request) -> Result<(RunFiles, Journal, Choices)> {
    let (goal, plan) = match &request.order {
        Order::Goal(goal) | Order::PlanOnly(goal) => (goal.clone(), None),
        Order::Plan(plan) => (plan.goal.clone(), Some(plan)),
        Order::Resume => (None, None),
    };
    plan::require_short_goal(goal.as_deref(), "the goal")?;
    let target = target::choose(repo, request.into.as_deref())?;
    let from_plan = plan.map(|plan| Rule {
        test: plan.test.clone(),
        setup: plan.setup.clone(),
        ..Rule::default()
    });
    let choices = Choices::check(
        repo,
        request,
        &request.flags,
        &target.tip,
        &from_plan.unwrap_or_default(),
        plan.iter().flat_map(|plan| &plan.tasks).map(|task| &**task),
    )?;
    if plan.is_some() && choices.terms.rule.test.is_none() {
        return Err(Problem::new(
            preflight::NO_TEST_COMMAND,
            "Give one with --test CMD, as `test` under [gate] in pleach.toml, or as `test` at the top of the plan.",
        ));
    }
    let plan_only = matches!(request.order, Order::PlanOnly(_));
    let makes_target = target.is_new && !plan_only;
    let (folder, highest) = target::branch_folder(repo, &target.name)?;
    let files = home.new_run(plan_only, highest)?;
    let (id, branch_prefix) = (files.number.to_string(), format!("{folder}/{}/", files.number));
    let (into, origin) = (target.name, target.tip);
    let run = Run { id, goal, into, origin, branch_prefix, plan_only, makes_target };
    let mut first = vec![Event::LeadStarted(Box::new(choices.terms.clone()))];
    first.extend(plan.map(|plan| Event::Planned { plan: plan.clone() }));
    let journal = Journal::create(&files.journal(), run, &first)?;
    Ok((files, journal, choices))
}

fn resume(repo: &Repo, home: &Home, request: &Request) -> Result<(RunFiles, Journal, Choices)> {
    let (files, mut journal) = home.current_run()?;
    let state = journal.state();
    if request.into.as_ref().is_some_and(|into| *into != state.run.into) {
        let cause =
            format!("run {} lands on {}, and that can't change", state.run.id, state.run.into);
        return Err(Problem::new(cause, "Leave out --into, or start a new run."));
    }
    repo.wait_for_landing()?;
    let tip = match target::is_unused(state) {
        true => repo.branch_tip(&state.run.into)?.unwrap_or(state.run.origin.clone()),
        false => landing::target_tip(repo, &state.run.into)?,
    };
    let choices = Choices::check(
        repo,
        request,
        &request.flags.over(&state.terms.flags)?,
        &state.run.origin,
        &state.terms.rule,
        state.board.tasks().map(|task| &*task.spec),
    )?;

    journal.begin(|_, _| {})?;
    let state = journal.state();
    let landing = state.queue.landing().and_then(|batch| landing::Plot::new(state, batch.number));
    if let Some(landed) = landing.map(|plot| plot.recover(repo)).transpose()?.flatten() {
        journal.record(&landed)?;
    }
    journal.record(&Event::LeadStarted(Box::new(choices.terms.clone())))?;
    if tip != journal.state().queue.tip {
        journal.record(&Event::TargetMoved { tip })?;
    }
    journal.commit()?;
    Ok((files, journal, choices))
}
