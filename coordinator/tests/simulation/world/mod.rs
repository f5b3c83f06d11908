//! Plays the lead's loop, its crashes and the user.

mod effects;
mod promises;

use std::collections::{BTreeMap, HashMap, HashSet};

use fastrand::Rng;
use pleach_coordinator::core::{Event, Phase, ReasonCode, Run, RunState, Terms, decide};
use pleach_coordinator::plan::{Plan, TaskId};
use pleach_coordinator::settings::Rule;
use pleach_git::Oid;

use self::effects::{Effect, landed};
use super::history::History;
use super::scenario::{Pace, Scenario};

const MAX_CRASHES: u32 = 40;

/// When an effect ends, and a random number that orders those which end together.
type EndTime = (u64, u64);

pub struct World {
    pub scenario: Scenario,
    pub state: RunState,
    pub clock: u64,
    /// The runs of the whole suite at the gate.
    pub test_runs: usize,
    /// The runs of only the failing tests.
    pub picked_runs: usize,
    pub batch_sizes: Vec<usize>,
    rng: Rng,
    history: History,
    effects: BTreeMap<EndTime, Effect>,
    /// When each test that is still wanted will end.
    tests: BTreeMap<u64, EndTime>,
    /// It is kept only where a crash could need it.
    journal: Vec<Event>,
    /// The base of each task's branch.
    branches: HashMap<TaskId, Oid>,
    /// The commits whose test results are stored.
    baselines: HashSet<Oid>,
    /// The commits that have passed under the current lead.
    passes: HashSet<Oid>,
    /// The tasks whose latest work has been through review.
    reviewed: HashSet<TaskId>,
    /// The tasks that went on without a review, because the reviewer failed.
    unreviewed: HashSet<TaskId>,
    /// The tokens that each task has used, by the provider's own count.
    billed: HashMap<TaskId, u64>,
    crashes: u32,
    commits_by_hand: usize,
}

impl World {
    pub fn new(scenario: Scenario) -> World {
        let history = History::new();
        World {
            state: first_state(&history.target),
            clock: 0,
            test_runs: 0,
            picked_runs: 0,
            batch_sizes: Vec::new(),
            rng: Rng::with_seed(scenario.seed),
            scenario,
            history,
            effects: BTreeMap::new(),
            tests: BTreeMap::new(),
            journal: Vec::new(),
            branches: HashMap::new(),
            baselines: HashSet::new(),
            passes: HashSet::new(),
            reviewed: HashSet::new(),
            unreviewed: HashSet::new(),
            billed: HashMap::new(),
            crashes: 0,
            commits_by_hand: 0,
        }
    }

    pub fn run(mut self) -> World {
        let tasks = self.scenario.tasks.iter().map(|task| task.spec.clone()).collect();
        let plan = Plan { tasks, ..Plan::default() };
        self.transact(vec![self.lead_started(), Event::Planned { plan }]);
        for _ in 0..2000 * self.scenario.tasks.len() {
            let has_ended = self.state.exit_code.is_some();
            if has_ended && self.state.paused.is_none() && self.retries().is_empty() {
                return self;
            }
            self.play_the_user();
            let facts = self.next_facts();
            // An effect has done its deed by now, but a crash keeps the journal from hearing of it.
            let crashes = self.crashes < MAX_CRASHES && self.rng.f64() < self.scenario.crash_chance;
            if crashes || self.state.exit_code.is_some() {
                self.resume();
            } else {
                self.transact(facts);
            }
        }
        panic!("seed {}: the run never ends", self.scenario.seed);
    }

    /// Now and then the user commits to the target, or stops a task wherever it is.
    fn play_the_user(&mut self) {
        if self.scenario.accidents.commits_by_hand > 0 && self.rng.u8(0..40) == 0 {
            self.scenario.accidents.commits_by_hand -= 1;
            self.commits_by_hand += 1;
            self.history.commit_by_hand();
        }
        if strikes(&mut self.scenario.accidents.stops, &mut self.rng) {
            let tasks = &self.scenario.tasks;
            let task = tasks[self.rng.usize(..tasks.len())].spec.id.clone();
            if self.state.exit_code.is_none() {
                self.transact(vec![Event::StopAsked { task }]);
            }
        }
    }

    /// The user retries every task that they have stopped.
    fn retries(&self) -> Vec<Event> {
        let mut retries = Vec::new();
        for task in self.state.board.tasks() {
            if matches!(&task.phase, Phase::Stopped(why) if why.code == ReasonCode::Stopped) {
                retries.push(Event::Retried { task: task.spec.id.clone(), as_is: false });
            }
        }
        retries
    }

    fn lead_started(&self) -> Event {
        let ratchet = self.scenario.ratchet;
        Event::LeadStarted(Box::new(Terms {
            rule: Rule {
                test: Some("test".into()),
                only: self.scenario.picks_tests.then(|| "only".into()),
                ratchet,
                ..Rule::default()
            },
            limits: self.scenario.limits.clone(),
            has_reviewer: self.scenario.has_reviewer,
            ..Terms::default()
        }))
    }

    /// Starts a new lead, as `pleach resume` does.
    fn resume(&mut self) {
        self.crashes += 1;
        self.effects.clear();
        self.passes.clear();
        if self.scenario.crash_chance > 0.0 {
            self.reload_state();
        }
        let mut facts = Vec::new();
        let mut known_tip = self.state.queue.tip.clone();
        if let Some(batch) = self.state.queue.landing()
            && let Some(commit) = &batch.commit
            && self.history.target_commits().contains(commit)
        {
            facts.push(landed(batch));
            known_tip = commit.clone();
        }
        facts.extend(self.retries());
        facts.push(self.lead_started());
        if known_tip != self.history.target {
            facts.push(Event::TargetMoved {
                tip: self.history.target.clone(),
                keeps_baseline: false,
            });
        }
        self.transact(facts);
    }

    /// Rebuilds the state from a snapshot at some recent event, and the events after it.
    fn reload_state(&mut self) {
        let length = self.journal.len();
        let (before, after) =
            self.journal.split_at(self.rng.usize(length.saturating_sub(20)..=length));
        let mut snapshot = first_state(&self.state.run.origin);
        for event in before {
            snapshot.apply(0, event);
        }
        self.state = through_json(&snapshot);
        for event in after {
            self.state.apply(0, &through_json(event));
        }
    }

    fn transact(&mut self, facts: Vec<Event>) {
        for fact in facts {
            self.record(fact);
        }
        while let Some(decision) = decide(&self.state) {
            self.record(decision);
        }
        // A test that is no longer wanted is cancelled, and so ends at once.
        let cancelled = self.tests.extract_if(.., |test, _| !self.state.wants_test(*test));
        for (_, end) in cancelled.collect::<Vec<_>>() {
            if let Some(effect) = self.effects.remove(&end) {
                self.schedule(0, effect);
            }
        }
    }

    fn record(&mut self, event: Event) {
        if !matches!(self.scenario.pace, Pace::Steady { .. }) {
            self.assert_decision_is_sound(&event);
        }
        self.state.apply(self.clock, &event);
        if let Some(effect) = self.effect_of(&event) {
            let ticks = self.duration_of(&effect);
            let end = self.schedule(ticks, effect);
            if let Event::TestStarted { test, .. } | Event::ProbeStarted { test, .. } = &event {
                self.tests.insert(*test, end);
            }
        }
        if self.scenario.crash_chance > 0.0 {
            self.journal.push(event);
        }
    }

    fn duration_of(&mut self, effect: &Effect) -> u64 {
        match (self.scenario.pace, effect) {
            (Pace::Random, _) => self.rng.u64(0..10),
            (Pace::Lockstep, Effect::Test { .. } | Effect::Probe { .. }) => 1,
            (Pace::Steady { .. }, Effect::Check { skips_tests: true, .. }) => 0,
            (Pace::Steady { test, .. }, Effect::Probe { picked: Some(_), .. }) => test / 10,
            (Pace::Steady { agent, .. }, Effect::Agent { .. }) => {
                self.rng.u64(agent / 2..agent * 3 / 2)
            }
            (
                Pace::Steady { test, .. },
                Effect::Test { .. } | Effect::Probe { .. } | Effect::Check { .. },
            ) => test,
            _ => 0,
        }
    }

    fn schedule(&mut self, ticks: u64, effect: Effect) -> EndTime {
        let end = (self.clock + ticks, self.rng.u64(..));
        self.effects.insert(end, effect);
        end
    }

    /// Ends the next effect. In lockstep all workers report at once, which gives the queue a backlog.
    fn next_facts(&mut self) -> Vec<Event> {
        let mut facts = Vec::new();
        while let Some(((time, _), effect)) = self.effects.pop_first() {
            let is_of_worker = matches!(effect, Effect::Agent { .. } | Effect::Check { .. });
            self.clock = time;
            facts.extend(self.finish(effect));
            if !is_of_worker || self.scenario.pace != Pace::Lockstep {
                return facts;
            }
        }
        let seed = self.scenario.seed;
        assert!(!facts.is_empty() || self.state.exit_code.is_some(), "seed {seed}: the run hangs");
        facts
    }
}

fn first_state(origin: &Oid) -> RunState {
    let run = Run {
        id: "1".into(),
        goal: None,
        into: "main".into(),
        origin: origin.clone(),
        branch_prefix: "pleach/1/".into(),
        plan_only: false,
        makes_target: false,
    };
    RunState::new(run, 0)
}

/// Now and then, uses up one of the accidents that are left, and returns true.
fn strikes(accidents_left: &mut u32, rng: &mut Rng) -> bool {
    if *accidents_left == 0 || rng.u8(0..6) != 0 {
        return false;
    }
    *accidents_left -= 1;
    true
}

fn through_json<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}
