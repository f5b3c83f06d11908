//! A model of git: commits that know what they hold, and a target that anyone can move.

use pleach_coordinator::plan::TaskId;
use pleach_git::Oid;

use super::scenario::Nature;

#[derive(Clone, Default)]
pub struct Commit {
    pub parent: Option<Oid>,
    /// The tasks that it adds to its parent.
    pub tasks: Vec<TaskId>,
    /// A test fails that has always passed.
    pub is_red: bool,
    /// The tests that its own tasks break, and that fail when they are run alone too.
    pub failing: Vec<String>,
    /// It does not compile.
    pub is_broken: bool,
    pub is_by_hand: bool,
    /// The gate has run on this very commit, and it passed.
    pub has_passed: bool,
    /// How many tasks of each group it holds.
    clashing: [u32; 2],
    conflicting: [u32; 2],
    /// One bit for each of the tests that fail at the start of a run under the ratchet.
    fixed: u8,
    broken: u8,
}

pub struct History {
    commits: Vec<Commit>,
    pub target: Oid,
}

impl Commit {
    /// Adds a task's work. Returns false if it conflicts.
    pub fn replay(&mut self, task: &TaskId, nature: Nature, attempt: u32, base: &Commit) -> bool {
        match nature {
            Nature::Conflicts(group) if self.conflicting[group] != base.conflicting[group] => {
                return false;
            }
            Nature::Conflicts(group) => self.conflicting[group] += 1,
            Nature::Clashes(group) => {
                self.clashing[group] += 1;
                if self.clashing[group] > 1 {
                    self.fail(format!("clash {group}"));
                }
            }
            Nature::Red => self.fail(task.to_string()),
            Nature::RedOnce if attempt == 1 => self.fail(task.to_string()),
            Nature::RedInWholeSuite => self.is_red = true,
            Nature::BrokenOnce if attempt > 1 => {}
            Nature::Broken | Nature::BrokenOnce => (self.is_red, self.is_broken) = (true, true),
            Nature::Fixes(test) => self.fixed |= 1 << test,
            Nature::Breaks(test) => self.broken |= 1 << test,
            _ => {}
        }
        self.tasks.push(task.clone());
        true
    }

    pub fn fail(&mut self, test: String) {
        self.is_red = true;
        self.failing.push(test);
    }

    /// One bit for each of the tests that failed at the start, and pass here.
    pub fn gained_tests(&self) -> u8 {
        self.fixed & !self.broken
    }

    pub fn keeps_the_gains_of(&self, parent: &Commit) -> bool {
        parent.gained_tests() & !self.gained_tests() == 0
    }
}

impl History {
    pub fn new() -> History {
        History { commits: vec![Commit { is_by_hand: true, ..Commit::default() }], target: oid(0) }
    }

    pub fn get(&self, commit: &Oid) -> &Commit {
        &self.commits[index(commit)]
    }

    pub fn mark_passed(&mut self, commit: &Oid) {
        self.commits[index(commit)].has_passed = true;
    }

    /// A new commit with the same files as its parent.
    pub fn child_of(&self, parent: &Oid) -> Commit {
        Commit {
            parent: Some(parent.clone()),
            tasks: Vec::new(),
            failing: Vec::new(),
            is_by_hand: false,
            has_passed: false,
            ..*self.get(parent)
        }
    }

    pub fn add(&mut self, commit: Commit) -> Oid {
        self.commits.push(commit);
        oid(self.commits.len() - 1)
    }

    pub fn commit_by_hand(&mut self) {
        self.target = self.add(Commit { is_by_hand: true, ..self.child_of(&self.target) });
    }

    /// The target and its first parents, newest first.
    pub fn target_commits(&self) -> Vec<Oid> {
        let parent_of = |commit: &Oid| self.get(commit).parent.clone();
        std::iter::successors(Some(self.target.clone()), parent_of).collect()
    }
}

fn oid(index: usize) -> Oid {
    format!("{index:040}").try_into().unwrap()
}

fn index(commit: &Oid) -> usize {
    commit.as_str().parse().unwrap()
}
