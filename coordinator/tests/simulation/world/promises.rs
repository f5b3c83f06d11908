//! What must hold at each decision, at each landing, and at the end of a run.

use pleach_coordinator::core::{Event, Phase, Task, TaskState};
use pleach_coordinator::plan::TaskId;
use pleach_git::Oid;
use pleach_locks::PathPattern;

use super::super::scenario::Nature;
use super::World;

impl World {
    pub fn assert_promises_were_kept(&self) {
        let seed = self.scenario.seed;
        let mut on_target = Vec::new();
        let mut commits_by_hand = 0;
        for id in self.history.target_commits() {
            let commit = self.history.get(&id);
            if commit.is_by_hand {
                commits_by_hand += 1;
            } else {
                self.assert_is_sound(&id);
            }
            on_target.extend(&commit.tasks);
        }
        assert_eq!(
            commits_by_hand,
            1 + self.commits_by_hand,
            "seed {seed}: a user's commit is gone"
        );

        let tasks = self.state.board.tasks();
        let landed = tasks.filter(|task| task.state() == TaskState::Landed);
        let mut landed: Vec<&TaskId> = landed.map(|task| &task.spec.id).collect();
        on_target.sort();
        landed.sort();
        assert_eq!(on_target, landed, "seed {seed}: each landed task is on the target, once");

        for task in self.state.board.tasks() {
            let id = &task.spec.id;
            let nature = self.scenario.nature(id);
            let is_as_expected = self.expected_states(task, &landed).contains(&task.state());
            assert!(is_as_expected, "seed {seed}: {nature:?} task {id} ended {:?}", task.phase);
            let billed = self.billed.get(id).copied().unwrap_or(0);
            let cap = self.scenario.limits.worker_cap.tokens.unwrap();
            assert!(
                billed <= self.state.spend_of(id).tokens.total(),
                "seed {seed}: spend was forgotten"
            );
            assert!(billed <= cap, "seed {seed}: {id} exceeded its cap");
        }
        let exit_code = if landed.len() == self.scenario.tasks.len() {
            0
        } else if self.state.count(TaskState::Capped) > 0 {
            3
        } else {
            1
        };
        assert_eq!(self.state.exit_code, Some(exit_code), "seed {seed}");
        self.assert_score_is_the_targets();
    }

    pub(super) fn assert_decision_is_sound(&self, event: &Event) {
        match event {
            Event::Started { task, slot, .. } => self.assert_may_start(task, *slot),
            Event::BatchFormed { tasks, .. } if tasks.len() > 1 => {
                for id in tasks {
                    let edits_tests = &self.state.board.get(id).unwrap().spec.edits_tests;
                    let seed = self.scenario.seed;
                    assert!(edits_tests.is_empty(), "seed {seed}: {id} must be tested alone");
                }
            }
            _ => {}
        }
    }

    pub(super) fn assert_may_land(&self, commit: &Oid) {
        self.assert_is_sound(commit);
        let seed = self.scenario.seed;
        for task in &self.history.get(commit).tasks {
            let is_reviewed = self.reviewed.contains(task);
            assert_eq!(
                is_reviewed, self.scenario.has_reviewer,
                "seed {seed}: the review of {task}"
            );
        }
    }

    fn assert_is_sound(&self, id: &Oid) {
        let seed = self.scenario.seed;
        let commit = self.history.get(id);
        let parent = self.history.get(commit.parent.as_ref().unwrap());
        assert!(
            commit.has_passed && !commit.is_red,
            "seed {seed}: an untested or red commit lands"
        );
        assert!(commit.keeps_the_gains_of(parent), "seed {seed}: the ratchet slips");
    }

    fn assert_may_start(&self, id: &str, slot: usize) {
        let seed = self.scenario.seed;
        let board = &self.state.board;
        let task = board.get(id).unwrap();
        assert!(slot <= self.scenario.limits.workers, "seed {seed}");
        for prerequisite in &task.spec.after {
            assert_eq!(board.get(prerequisite).unwrap().state(), TaskState::Landed, "seed {seed}");
        }
        for other in board.holding().filter(|other| other.spec.id != task.spec.id) {
            assert_ne!(other.phase, Phase::Working { slot }, "seed {seed}: two tasks in one slot");
            let shares_a_path = PathPattern::any_overlap(&other.paths, &task.paths);
            assert!(!shares_a_path, "seed {seed}: two tasks on one path");
        }
    }

    /// The count that `status` shows is that of the last commit of the target that passed.
    fn assert_score_is_the_targets(&self) {
        let queue = &self.state.queue;
        if let Some(tally) = queue.score.as_ref().and_then(|score| score.tally) {
            let passing = self.history.get(&queue.tip).gained_tests().count_ones() as usize;
            assert_eq!(tally.passed, passing, "seed {}", self.scenario.seed);
        }
    }

    fn expected_states(&self, task: &Task, landed: &[&TaskId]) -> &'static [TaskState] {
        use TaskState::*;
        let id = &task.spec.id;
        let nature = self.scenario.nature(id);
        if task.spec.after.iter().any(|other| !landed.contains(&other)) {
            return &[Skipped, Waiting];
        }
        // Each call that a crash cuts off is charged in full, and enough of those use up the cap.
        let spend = self.state.spend_of(id).tokens.total();
        let charged_for_crashes = spend.saturating_sub(self.billed.get(id).copied().unwrap_or(0));
        let cap = self.scenario.limits.worker_cap.tokens.unwrap();
        if task.state() == Capped && charged_for_crashes > cap / 2 {
            return &[Capped];
        }
        let has_rival =
            landed.iter().any(|other| *other != id && self.scenario.nature(other) == nature);
        let gained_tests = self.history.get(&self.history.target).gained_tests();
        match nature {
            Nature::Red | Nature::Broken | Nature::RedInWholeSuite => &[Failed],
            Nature::Clashes(_) if has_rival => &[Failed],
            Nature::Endless => &[Capped],
            // It lands only while its test is red anyway, and then that test never passes.
            Nature::Breaks(test) if gained_tests & (1 << test) != 0 => &[Failed],
            Nature::Disliked if self.unreviewed.contains(id) => &[Landed, Failed],
            Nature::Disliked => &[Failed],
            _ => &[Landed],
        }
    }
}
