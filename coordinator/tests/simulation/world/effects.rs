//! Plays the effects: agents, the meter, own checks, reviews and the gate.

use pleach_coordinator::core::{
    Batch, Built, Event, ReasonCode, Report, Score, Setback, Step, Tally, TaskState, Verdict, Work,
};
use pleach_coordinator::plan::TaskId;
use pleach_git::Oid;
use pleach_meter::{Fact, Limit, Spend, Tokens};

use super::super::history::Commit;
use super::super::scenario::{Nature, Pace, RED_TESTS};
use super::{World, strikes};

/// The most that a model call could cost, and what it does cost.
const CALL_BOUND: u64 = 9_000;
const CALL_COST: u64 = 5_000;

/// An effect, with what it knew when it started.
pub enum Effect {
    Agent {
        task: TaskId,
        is_done: bool,
    },
    Call {
        task: TaskId,
        call: u64,
    },
    Check {
        task: TaskId,
        skips_tests: bool,
    },
    Review {
        task: TaskId,
    },
    Build {
        batch: Batch,
        tip: Oid,
    },
    /// `parent` is `None` for a test of the target. `is_on_tip` is false if it is another batch.
    Test {
        test: u64,
        commit: Oid,
        parent: Option<Oid>,
        is_on_tip: bool,
    },
    /// `picked` is `None` if it runs the whole suite.
    Probe {
        test: u64,
        tasks: Vec<TaskId>,
        picked: Option<Vec<String>>,
    },
    Land {
        batch: Batch,
    },
}

impl World {
    pub(super) fn effect_of(&mut self, event: &Event) -> Option<Effect> {
        let queue = &self.state.queue;
        let batch = |number: &u64| queue.batch(*number).unwrap().clone();
        let tip = queue.tip.clone();
        Some(match event {
            Event::Started { task, step: Step::Agent, .. } => {
                // A task that was sent back has the target merged into its branch.
                if !self.state.board.get(task).unwrap().briefed {
                    self.branches.remove(task);
                }
                self.branches.entry(task.clone()).or_insert(tip);
                self.reviewed.remove(task);
                Effect::Agent { task: task.clone(), is_done: self.scenario.pace == Pace::Lockstep }
            }
            Event::Started { task, step: Step::Review, .. } => {
                Effect::Review { task: task.clone() }
            }
            Event::Started { task, .. } => {
                let may_skip = self.state.may_skip_own_tests(self.state.board.get(task).unwrap());
                Effect::Check {
                    task: task.clone(),
                    skips_tests: may_skip && self.branches[task] == tip,
                }
            }
            Event::ProbeStarted { test, tasks, .. } => {
                let picked = queue.probed_tests().map(<[String]>::to_vec);
                self.test_runs += usize::from(picked.is_none());
                self.picked_runs += usize::from(picked.is_some());
                Effect::Probe { test: *test, tasks: tasks.clone(), picked }
            }
            Event::BatchFormed { batch: number, tasks } => {
                self.batch_sizes.push(tasks.len());
                Effect::Build { batch: batch(number), tip }
            }
            Event::TestStarted { test, batch: None, .. } => {
                self.test_runs += 1;
                Effect::Test { test: *test, commit: tip, parent: None, is_on_tip: true }
            }
            Event::TestStarted { test, batch: Some(number), .. } => {
                self.test_runs += 1;
                let Batch { commit, parent, .. } = batch(number);
                let is_on_tip = parent == tip;
                Effect::Test {
                    test: *test,
                    commit: commit.unwrap(),
                    parent: Some(parent),
                    is_on_tip,
                }
            }
            Event::LandingStarted { batch: number } => Effect::Land { batch: batch(number) },
            _ => return None,
        })
    }

    /// Ends an effect, and returns the facts that it reports.
    pub(super) fn finish(&mut self, effect: Effect) -> Vec<Event> {
        let reported = |task, report| vec![Event::Reported { task, report }];
        match effect {
            Effect::Agent { task, .. } | Effect::Check { task, .. } | Effect::Review { task }
                if strikes(&mut self.scenario.accidents.lost_workers, &mut self.rng) =>
            {
                reported(task, Report::Lost("killed".into()))
            }
            Effect::Agent { task, .. } | Effect::Review { task }
                if !self.state.wants_worker(&task) =>
            {
                reported(task, Report::CutShort)
            }
            Effect::Agent { task, is_done: true } => {
                reported(task, Report::Worked { summary: String::new() })
            }
            Effect::Agent { task, is_done: false } => self.reserve_call(task),
            Effect::Call { task, call } => vec![self.settle_call(task, call)],
            Effect::Check { task, skips_tests } => {
                reported(task.clone(), self.own_check(&task, skips_tests))
            }
            Effect::Probe { test, tasks, picked } => vec![self.probe(test, &tasks, picked)],
            Effect::Review { task } => reported(task.clone(), self.review(&task)),
            Effect::Build { batch, tip } => vec![self.build(&batch, &tip)],
            Effect::Test { test, commit, parent, is_on_tip } => {
                self.finish_test(test, &commit, parent, is_on_tip)
            }
            Effect::Land { batch } => vec![self.land(&batch)],
        }
    }

    /// Reserves a call as the meter does, going by what the journal says was spent.
    fn reserve_call(&mut self, task: TaskId) -> Vec<Event> {
        let account = task.to_string();
        let cap = self.scenario.limits.worker_cap.tokens.unwrap();
        if self.state.spend_of(&task).tokens.total() + CALL_BOUND > cap {
            let capped = Event::Meter(Fact::Capped { account, limit: Limit::WorkerTokens });
            return vec![capped, Event::Reported { task, report: Report::CutShort }];
        }
        let call = self.state.last_call + 1;
        self.schedule(1, Effect::Call { task, call });
        vec![Event::Meter(Fact::Reserved { call, account, bound: spend(CALL_BOUND) })]
    }

    fn settle_call(&mut self, task: TaskId, call: u64) -> Event {
        *self.billed.entry(task.clone()).or_default() += CALL_COST;
        let settled = Fact::Settled {
            call,
            account: task.to_string(),
            spend: spend(CALL_COST),
            is_assumed: false,
        };
        let is_done = self.scenario.nature(&task) != Nature::Endless;
        self.schedule(1, Effect::Agent { task, is_done });
        Event::Meter(settled)
    }

    fn own_check(&self, task: &TaskId, is_untested: bool) -> Report {
        if !is_untested && self.scenario.nature(task) == Nature::Sloppy && self.attempt(task) == 1 {
            return Report::Setback(test_failure(ReasonCode::CheckFailed, "real"));
        }
        let base = self.branches[task].clone();
        Report::Passed { work: Work { commit: base.clone(), base }, flaked: None, is_untested }
    }

    fn review(&mut self, task: &TaskId) -> Report {
        if strikes(&mut self.scenario.accidents.failed_reviews, &mut self.rng) {
            self.reviewed.insert(task.clone());
            self.unreviewed.insert(task.clone());
            return Report::Reviewed { missed: Some("it gave up".into()) };
        }
        let objects = match self.scenario.nature(task) {
            Nature::Disliked => true,
            Nature::DislikedOnce => self.attempt(task) == 1,
            _ => false,
        };
        if objects {
            return Report::Setback(Setback::new(ReasonCode::ReviewFailed, "it objects", ""));
        }
        self.reviewed.insert(task.clone());
        Report::Reviewed { missed: None }
    }

    /// The user's commits change no test, so a green baseline still stands.
    fn target_moved(&self) -> Event {
        let keeps_baseline = self.state.queue.is_green();
        Event::TargetMoved { tip: self.history.target.clone(), keeps_baseline }
    }

    fn build(&mut self, batch: &Batch, tip: &Oid) -> Event {
        if *tip != self.history.target {
            return self.target_moved();
        }
        let mut built = Built::default();
        let mut commit = self.history.child_of(&batch.parent);
        for task in &batch.tasks {
            let nature = self.scenario.nature(task);
            if self.replay(task, &mut commit) {
                built.tasks.push((task.clone(), tip.clone()));
            } else if built.tasks.is_empty() && batch.parent == *tip {
                let names = vec![format!("{nature:?}")];
                let conflict =
                    Setback { names, ..Setback::new(ReasonCode::Conflict, "conflict", "") };
                built.conflicts.push((task.clone(), conflict));
            } else {
                built.deferred.push(task.clone());
            }
        }
        if !built.tasks.is_empty() {
            built.commit = Some(self.history.add(commit));
        }
        Event::BatchBuilt { batch: batch.number, built }
    }

    /// Returns false if the task conflicts.
    fn replay(&self, task: &TaskId, commit: &mut Commit) -> bool {
        let nature = self.scenario.nature(task);
        let base = &self.state.board.get(task).unwrap().work.as_ref().unwrap().base;
        match nature {
            Nature::ClashesOnceWith(other)
                if self.attempt(task) == 1 && self.holds(commit, other) =>
            {
                commit.fail(task.to_string())
            }
            Nature::Sloppy if self.attempt(task) == 1 => commit.fail(task.to_string()),
            _ => {}
        }
        commit.replay(task, nature, self.attempt(task), self.history.get(base))
    }

    /// Whether the task with this number is in the commit, or in any that it is built on.
    fn holds(&self, commit: &Commit, number: usize) -> bool {
        let id = &self.scenario.tasks[number].spec.id;
        let mut parents =
            std::iter::successors(commit.parent.clone(), |it| self.history.get(it).parent.clone())
                .take_while(|parent| *parent != self.state.queue.tip);
        commit.tasks.contains(id)
            || self.state.board.get(id).unwrap().state() == TaskState::Landed
            || parents.any(|parent| self.history.get(&parent).tasks.contains(id))
    }

    fn probe(&mut self, test: u64, tasks: &[TaskId], picked: Option<Vec<String>>) -> Event {
        if !self.state.wants_test(test) {
            return Event::TestEnded { test, verdict: None };
        }
        if strikes(&mut self.scenario.accidents.lost_gates, &mut self.rng) {
            return Event::TestLost { test, failure: test_failure(ReasonCode::GateFailed, "lost") };
        }
        let tip = self.state.queue.tip.clone();
        let mut commit = self.history.child_of(&tip);
        for task in tasks {
            self.replay(task, &mut commit);
        }
        let failure = match picked {
            None => self.failure_of(&commit, Some(&tip)),
            Some(_) if commit.is_broken => Some(Vec::new()),
            Some(picked) => {
                if !commit.keeps_the_gains_of(self.history.get(&tip)) {
                    commit.failing.push("gain".into());
                }
                if self.is_flaky_now() {
                    commit.failing.push("flaky".into());
                }
                commit.failing.retain(|test| picked.contains(test));
                Some(commit.failing).filter(|tests| !tests.is_empty())
            }
        };
        let verdict = failure.map_or(Verdict::Pass(Score::default()), failed);
        Event::TestEnded { test, verdict: Some(verdict) }
    }

    /// The tests that fail in a run of the whole suite, if that fails.
    fn failure_of(&mut self, commit: &Commit, parent: Option<&Oid>) -> Option<Vec<String>> {
        let mut failing = commit.failing.clone();
        if parent.is_some_and(|parent| !commit.keeps_the_gains_of(self.history.get(parent))) {
            failing.push("gain".into());
        }
        if commit.is_broken {
            Some(Vec::new())
        } else if !failing.is_empty() {
            Some(failing)
        } else if commit.is_red {
            Some(vec!["only with the others".into()])
        } else {
            self.is_flaky_now().then(|| vec!["flaky".into()])
        }
    }

    fn is_flaky_now(&mut self) -> bool {
        strikes(&mut self.scenario.accidents.flakes, &mut self.rng)
            || self.rng.f64() < self.scenario.flake_chance
    }

    fn finish_test(
        &mut self,
        test: u64,
        commit: &Oid,
        parent: Option<Oid>,
        is_on_tip: bool,
    ) -> Vec<Event> {
        let cut_short = Event::TestEnded { test, verdict: None };
        if !self.state.wants_test(test) {
            return vec![cut_short];
        }
        if strikes(&mut self.scenario.accidents.lost_gates, &mut self.rng) {
            let failure = test_failure(ReasonCode::GateFailed, "lost");
            return vec![Event::TestLost { test, failure }];
        }
        if let Some(parent) = &parent
            && is_on_tip
        {
            if strikes(&mut self.scenario.accidents.lost_baselines, &mut self.rng) {
                self.baselines.remove(parent);
            }
            if !self.baselines.contains(parent) {
                return vec![Event::BaselineLost { commit: parent.clone() }, cut_short];
            }
        }
        vec![Event::TestEnded { test, verdict: Some(self.judge(commit, parent.as_ref())) }]
    }

    fn judge(&mut self, id: &Oid, parent: Option<&Oid>) -> Verdict {
        let commit = self.history.get(id).clone();
        if let Some(tests) = self.failure_of(&commit, parent) {
            return failed(tests);
        }
        let mut score = Score { green: true, ..Score::default() };
        if self.scenario.ratchet {
            let passed = commit.gained_tests().count_ones() as usize;
            let failed = usize::from(RED_TESTS) - passed;
            score.green = failed == 0;
            score.tally = Some(Tally { passed, failed, skipped: 0 });
        }
        self.history.mark_passed(id);
        self.baselines.insert(id.clone());
        self.passes.insert(id.clone());
        Verdict::Pass(score)
    }

    fn land(&mut self, batch: &Batch) -> Event {
        let commit = batch.commit.as_ref().unwrap();
        self.assert_may_land(commit);
        if !self.passes.remove(commit) {
            return Event::PassExpired { batch: batch.number };
        }
        if batch.parent != self.history.target {
            return self.target_moved();
        }
        self.history.target = commit.clone();
        landed(batch)
    }

    fn attempt(&self, task: &str) -> u32 {
        self.state.board.get(task).unwrap().attempts
    }
}

pub fn landed(batch: &Batch) -> Event {
    Event::Landed { commit: batch.commit.clone().unwrap(), tasks: batch.tasks.clone() }
}

fn failed(names: Vec<String>) -> Verdict {
    Verdict::Fail(Setback { names, ..test_failure(ReasonCode::GateFailed, "") })
}

fn test_failure(code: ReasonCode, test: &str) -> Setback {
    Setback { names: vec![test.into()], doubts_target: true, ..Setback::new(code, "red", "") }
}

fn spend(input: u64) -> Spend {
    Spend { tokens: Tokens { input, ..Tokens::default() }, nano_usd: None }
}
