//! Plays the lead's loop and all its effects, and checks the promises as it goes.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use pleach_coordinator::core::*;
use pleach_coordinator::plan::Plan;
use pleach_git::Oid;
use pleach_locks::PathPattern;
use pleach_meter::{Fact, Limit, Spend, Tokens};

use super::history::History;
use super::scenario::{Nature, Pace, Scenario};

const CALL_BOUND: u64 = 9_000;
const CALL_COST: u64 = 5_000;
const MOST_CRASHES: u32 = 40;

/// What an effect knew when it started.
enum Effect {
    Agent { task: TaskId, has_paid: bool },
    Call { task: TaskId, call: u64 },
    Check { task: TaskId },
    Build { batch: Batch, tip: Oid },
    Test { test: u64, commit: Oid },
    Land { batch: Batch },
}

pub struct World {
    pub scenario: Scenario,
    pub state: State,
    pub clock: u64,
    pub test_runs: usize,
    pub batch_sizes: Vec<usize>,
    rng: Rng,
    history: History,
    /// By when they end.
    effects: BTreeMap<(u64, u64), Effect>,
    /// The places in `effects` of the tests that are still wanted.
    tests: BTreeMap<u64, (u64, u64)>,
    /// Kept only where a crash could need it.
    journal: Vec<Event>,
    /// The base of each task's branch.
    branches: HashMap<TaskId, Oid>,
    /// By the provider's own count.
    billed: HashMap<TaskId, u64>,
    crashes: u32,
    commits_by_hand: usize,
}

impl World {
    pub fn new(scenario: Scenario) -> World {
        let history = History::new();
        let (rng, state) = (Rng::with_seed(scenario.seed), first_state(&history.target));
        let (
            clock,
            test_runs,
            batch_sizes,
            effects,
            tests,
            journal,
            branches,
            billed,
            crashes,
            commits_by_hand,
        ) = Default::default();
        World {
            scenario,
            state,
            clock,
            test_runs,
            batch_sizes,
            rng,
            history,
            effects,
            tests,
            journal,
            branches,
            billed,
            crashes,
            commits_by_hand,
        }
    }

    pub fn run(mut self) -> World {
        let tasks = self.scenario.tasks.iter().map(|task| task.spec.clone()).collect();
        self.transact(vec![
            self.lead_started(),
            Event::Planned { plan: Plan { tasks, ..Plan::default() } },
        ]);
        for _ in 0..2000 * self.scenario.tasks.len() {
            if self.state.exit_code.is_some()
                && self.state.paused.is_none()
                && self.stopped_by_hand().is_empty()
            {
                return self;
            }
            if self.scenario.outside_commits > 0 && self.rng.u8(0..40) == 0 {
                (self.scenario.outside_commits, self.commits_by_hand) =
                    (self.scenario.outside_commits - 1, self.commits_by_hand + 1);
                self.history.commit_by_hand();
            }
            self.steer();
            let facts = self.next_facts();
            // An effect has done its deed by now, but a crash keeps the journal from hearing of it.
            let crashes =
                self.crashes < MOST_CRASHES && self.rng.f64() < self.scenario.crash_chance;
            if crashes || self.state.exit_code.is_some() {
                self.resume()
            } else {
                self.transact(facts)
            }
        }
        panic!("seed {}: the run never ends", self.scenario.seed);
    }

    pub fn assert_promises_were_kept(&self) {
        let (seed, board) = (self.scenario.seed, &self.state.board);
        let line: Vec<_> =
            self.history.line(&self.history.target).map(|(_, commit)| commit).collect();
        assert!(
            line.iter().all(|commit| !commit.is_red && (commit.has_passed || commit.is_by_hand)),
            "seed {seed}"
        );
        assert_eq!(
            line.iter().filter(|commit| commit.is_by_hand).count(),
            1 + self.commits_by_hand,
            "seed {seed}"
        );

        let mut on_target: Vec<_> = line.iter().flat_map(|commit| &commit.tasks).collect();
        let mut landed: Vec<_> = board
            .tasks()
            .filter(|task| task.state() == TaskState::Landed)
            .map(|task| &task.spec.id)
            .collect();
        on_target.sort();
        landed.sort();
        assert_eq!(
            on_target, landed,
            "seed {seed}: each task that shows as landed is on the target, once"
        );

        for task in board.tasks() {
            let (id, nature) = (&task.spec.id, self.scenario.nature(&task.spec.id));
            let is_stranded = task.spec.after.iter().any(|other| !landed.contains(&other));
            let rival_landed =
                || landed.iter().any(|other| *other != id && self.scenario.nature(other) == nature);
            let expected: &[_] = match nature {
                _ if is_stranded => &[TaskState::Skipped, TaskState::Waiting],
                Nature::Red => &[TaskState::Failed],
                Nature::Clashes(_) if rival_landed() => &[TaskState::Failed],
                Nature::Endless => &[TaskState::Capped],
                _ => &[TaskState::Landed],
            };
            assert!(
                expected.contains(&task.state()),
                "seed {seed}: {nature:?} task {id} ended {:?}",
                task.phase
            );
            let billed = self.billed.get(id).copied().unwrap_or(0);
            assert!(
                billed <= self.state.spend_of(id).tokens.total(),
                "seed {seed}: spend was forgotten"
            );
            assert!(
                Some(billed) <= self.scenario.limits.worker_cap.tokens,
                "seed {seed}: {id} passed its cap"
            );
        }
        let is_capped = self.state.count(TaskState::Capped) > 0;
        let exit_code = if landed.len() == board.tasks().len() {
            0
        } else if is_capped {
            3
        } else {
            1
        };
        assert_eq!(self.state.exit_code, Some(exit_code), "seed {seed}");
    }

    /// A person stops some task, wherever it is, and soon thinks better of it.
    fn steer(&mut self) {
        if spend_one(&mut self.scenario.stops, &mut self.rng) {
            let task =
                self.scenario.tasks[self.rng.usize(..self.scenario.tasks.len())].spec.id.clone();
            if self.state.exit_code.is_none() {
                self.transact(vec![Event::StopAsked { task }]);
            }
        }
    }

    fn stopped_by_hand(&self) -> Vec<Event> {
        let is_stopped = |task: &&Task| {
            matches!(task.phase, Phase::Stopped(Reason { code: ReasonCode::Stopped, .. }))
        };
        let retry = |task: &Task| Event::Retried { task: task.spec.id.clone(), as_is: false };
        self.state.board.tasks().filter(is_stopped).map(retry).collect()
    }

    fn lead_started(&self) -> Event {
        let rule = Rule { test: Some("test".into()), ..Rule::default() };
        Event::LeadStarted(Box::new(Terms {
            rule,
            limits: self.scenario.limits.clone(),
            ..Terms::default()
        }))
    }

    /// Starts a new lead from what was stored: a snapshot at some point, and the events after it.
    fn resume(&mut self) {
        self.crashes += 1;
        self.effects.clear();
        if self.scenario.crash_chance > 0.0 {
            let (before, after) = self.journal.split_at(
                self.rng.usize(self.journal.len().saturating_sub(20)..=self.journal.len()),
            );
            let mut state = first_state(&self.state.run.origin);
            before.iter().for_each(|event| state.apply(0, event));
            self.state = stored(&state);
            after.iter().for_each(|event| self.state.apply(0, &stored(event)));
        }
        let landing =
            self.state.queue.landing().filter(|batch| self.is_on_target(batch)).map(landed);
        let tip = landing
            .as_ref()
            .and_then(|_| self.state.queue.stack[0].commit.clone())
            .unwrap_or(self.state.queue.tip.clone());
        let moved = (tip != self.history.target)
            .then(|| Event::TargetMoved { tip: self.history.target.clone() });
        let facts = landing
            .into_iter()
            .chain(self.stopped_by_hand())
            .chain([self.lead_started()])
            .chain(moved);
        self.transact(facts.collect());
    }

    fn is_on_target(&self, batch: &Batch) -> bool {
        self.history.line(&self.history.target).any(|(commit, _)| Some(commit) == batch.commit)
    }

    fn transact(&mut self, facts: Vec<Event>) {
        facts.into_iter().for_each(|fact| self.record(fact));
        while let Some(decision) = decide(&self.state) {
            self.record(decision);
        }
        let called_off: Vec<_> =
            self.tests.extract_if(.., |test, _| !self.state.wants_test(*test)).collect();
        for (_, end) in called_off {
            self.effects.remove(&end).into_iter().for_each(|effect| _ = self.schedule(0, effect));
        }
    }

    fn record(&mut self, event: Event) {
        if let Event::Started { task, slot, .. } = &event
            && !matches!(self.scenario.pace, Pace::Steady { .. })
        {
            self.assert_may_start(task, *slot);
        }
        self.state.apply(self.clock, &event);
        let (queue, lockstep) = (&self.state.queue, self.scenario.pace == Pace::Lockstep);
        let batch = |number: &u64| queue.batch(*number).unwrap().clone();
        let effect = match &event {
            Event::Started { task, step: Step::Agent, .. } => {
                let is_brought_up_to_date = !self.state.board.get(task).unwrap().briefed;
                if is_brought_up_to_date {
                    self.branches.remove(task);
                }
                self.branches.entry(task.clone()).or_insert(queue.tip.clone());
                Some(Effect::Agent { task: task.clone(), has_paid: lockstep })
            }
            Event::Started { task, .. } => Some(Effect::Check { task: task.clone() }),
            Event::BatchFormed { batch: number, tasks } => {
                self.batch_sizes.push(tasks.len());
                Some(Effect::Build { batch: batch(number), tip: queue.tip.clone() })
            }
            Event::TestStarted { test, batch: number, .. } => {
                let commit = number
                    .as_ref()
                    .map_or(queue.tip.clone(), |number| batch(number).commit.unwrap());
                self.test_runs += 1;
                Some(Effect::Test { test: *test, commit })
            }
            Event::LandingStarted { batch: number } => Some(Effect::Land { batch: batch(number) }),
            _ => None,
        };
        if let Some(effect) = effect {
            let ticks = match (self.scenario.pace, &effect) {
                (Pace::Random, _) => self.rng.u64(0..10),
                (Pace::Lockstep, Effect::Test { .. }) => 1,
                (Pace::Steady { agent, .. }, Effect::Agent { .. }) => {
                    self.rng.u64(agent / 2..agent * 3 / 2)
                }
                (Pace::Steady { test, .. }, Effect::Test { .. } | Effect::Check { .. }) => test,
                _ => 0,
            };
            let end = self.schedule(ticks, effect);
            if let Event::TestStarted { test, .. } = &event {
                self.tests.insert(*test, end);
            }
        }
        if self.scenario.crash_chance > 0.0 {
            self.journal.push(event);
        }
    }

    fn assert_may_start(&self, id: &str, slot: usize) {
        let (seed, board) = (self.scenario.seed, &self.state.board);
        let task = board.get(id).unwrap();
        assert!(slot <= self.scenario.limits.workers, "seed {seed}");
        assert!(
            task.spec
                .after
                .iter()
                .all(|other| board.get(other).unwrap().state() == TaskState::Landed),
            "seed {seed}"
        );
        for other in board.holding().filter(|other| other.spec.id != task.spec.id) {
            assert_ne!(other.phase, Phase::Working { slot }, "seed {seed}: two tasks in one slot");
            assert!(
                !PathPattern::any_overlap(&other.paths, &task.paths),
                "seed {seed}: two tasks on one path"
            );
        }
    }

    fn schedule(&mut self, ticks: u64, effect: Effect) -> (u64, u64) {
        let end = (self.clock + ticks, self.rng.u64(..));
        self.effects.insert(end, effect);
        end
    }

    /// In lockstep, all workers report at once, so that the queue starts with a backlog.
    fn next_facts(&mut self) -> Vec<Event> {
        let mut facts = Vec::new();
        while let Some(((ends, _), effect)) = self.effects.pop_first() {
            let goes_on = self.scenario.pace == Pace::Lockstep
                && matches!(effect, Effect::Agent { .. } | Effect::Check { .. });
            self.clock = ends;
            facts.extend(self.finish(effect));
            if !goes_on {
                return facts;
            }
        }
        assert!(
            !facts.is_empty() || self.state.exit_code.is_some(),
            "seed {}: the run hangs",
            self.scenario.seed
        );
        facts
    }

    fn finish(&mut self, effect: Effect) -> Vec<Event> {
        let report = |task, report| vec![Event::Reported { task, report }];
        match effect {
            Effect::Agent { task, .. } | Effect::Check { task }
                if spend_one(&mut self.scenario.lost_workers, &mut self.rng) =>
            {
                report(task, Report::Lost("killed".into()))
            }
            Effect::Agent { task, .. } if !self.state.wants_worker(&task) => {
                report(task, Report::CutShort)
            }
            Effect::Agent { task, has_paid: true } => {
                report(task, Report::Worked { summary: String::new() })
            }
            Effect::Agent { task, .. } => self.reserve(task),
            Effect::Call { task, call } => {
                *self.billed.entry(task.clone()).or_default() += CALL_COST;
                let has_paid = self.scenario.nature(&task) != Nature::Endless;
                let settled =
                    Fact::Settled { call, account: task.to_string(), spend: spend(CALL_COST) };
                self.schedule(1, Effect::Agent { task, has_paid });
                vec![Event::Meter(settled)]
            }
            Effect::Check { task }
                if self.scenario.nature(&task) == Nature::Sloppy && self.attempt(&task) == 1 =>
            {
                report(task, Report::Setback(failure(ReasonCode::CheckFailed, "real")))
            }
            Effect::Check { task } => {
                let work = Work {
                    base: self.branches[&task].clone(),
                    commit: self.branches[&task].clone(),
                };
                report(task, Report::Passed { work, flaked: None })
            }
            Effect::Build { tip, .. } if tip != self.history.target => {
                vec![Event::TargetMoved { tip: self.history.target.clone() }]
            }
            Effect::Build { batch, tip } => {
                vec![Event::BatchBuilt { batch: batch.number, built: self.build(&batch, &tip) }]
            }
            Effect::Test { test, commit } => vec![Event::TestEnded {
                test,
                verdict: self.state.wants_test(test).then(|| self.test(&commit)),
            }],
            Effect::Land { batch } if batch.parent != self.history.target => {
                vec![Event::TargetMoved { tip: self.history.target.clone() }]
            }
            Effect::Land { batch } => {
                self.history.target = batch.commit.clone().unwrap();
                let commit = self.history.get(batch.commit.as_ref().unwrap());
                assert!(
                    commit.has_passed && !commit.is_red,
                    "seed {}: an untested commit landed",
                    self.scenario.seed
                );
                vec![landed(&batch)]
            }
        }
    }

    /// As the meter does, from what the journal says was spent.
    fn reserve(&mut self, task: TaskId) -> Vec<Event> {
        let (account, call) = (task.to_string(), self.state.last_call + 1);
        if Some(self.state.spend_of(&task).tokens.total() + CALL_BOUND)
            > self.scenario.limits.worker_cap.tokens
        {
            let capped = Event::Meter(Fact::Capped { account, limit: Limit::WorkerTokens });
            return vec![capped, Event::Reported { task, report: Report::CutShort }];
        }
        self.schedule(1, Effect::Call { task, call });
        vec![Event::Meter(Fact::Reserved { call, account, bound: spend(CALL_BOUND) })]
    }

    fn build(&mut self, batch: &Batch, tip: &Oid) -> Built {
        let (mut built, mut commit) = (Built::default(), self.history.child_of(&batch.parent));
        for task in &batch.tasks {
            let base = self
                .history
                .child_of(&self.state.board.get(task).unwrap().work.as_ref().unwrap().base);
            if commit.replay(task, self.scenario.nature(task), self.attempt(task), &base) {
                built.tasks.push((task.clone(), tip.clone()));
            } else if built.tasks.is_empty() && batch.parent == *tip {
                let conflict = Setback::new(ReasonCode::Conflict, "conflict", "");
                built.conflicts.push((
                    task.clone(),
                    Setback {
                        names: vec![format!("{:?}", self.scenario.nature(task))],
                        ..conflict
                    },
                ));
            } else {
                built.deferred.push(task.clone());
            }
        }
        Built { commit: (!built.tasks.is_empty()).then(|| self.history.add(commit)), ..built }
    }

    fn test(&mut self, commit: &Oid) -> Verdict {
        if self.history.get(commit).is_red {
            return Verdict::Fail(failure(ReasonCode::GateFailed, "real"));
        }
        if spend_one(&mut self.scenario.flakes, &mut self.rng) {
            return Verdict::Fail(failure(ReasonCode::GateFailed, "flaky"));
        }
        self.history.get(commit).has_passed = true;
        Verdict::Pass(Score { green: true, ..Score::default() })
    }

    fn attempt(&self, task: &str) -> u32 {
        self.state.board.get(task).unwrap().attempts
    }
}

fn first_state(origin: &Oid) -> State {
    let (id, into, branch_prefix) = ("1".into(), "main".into(), "pleach/1/".into());
    State::new(
        Run {
            id,
            goal: None,
            into,
            origin: origin.clone(),
            branch_prefix,
            plan_only: false,
            makes_target: false,
        },
        0,
    )
}

/// Now and then, uses up one of a scenario's mishaps.
fn spend_one(mishaps: &mut u32, rng: &mut Rng) -> bool {
    let strikes = *mishaps > 0 && rng.u8(0..6) == 0;
    *mishaps -= u32::from(strikes);
    strikes
}

fn stored<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

fn landed(batch: &Batch) -> Event {
    Event::Landed { commit: batch.commit.clone().unwrap(), tasks: batch.tasks.clone() }
}

fn failure(code: ReasonCode, test: &str) -> Setback {
    Setback { names: vec![test.into()], doubts_target: true, ..Setback::new(code, "red", "") }
}

fn spend(input: u64) -> Spend {
    Spend { tokens: Tokens { input, ..Tokens::default() }, nano_usd: None }
}
