//! A model of git: commits that know what they hold, and a target that anyone can move.

use pleach_coordinator::core::TaskId;
use pleach_git::Oid;

use super::scenario::Nature;

#[derive(Clone, Default)]
pub struct Commit {
    pub parent: Option<Oid>,
    /// The tasks that it adds to its parent.
    pub tasks: Vec<TaskId>,
    pub is_red: bool,
    pub is_by_hand: bool,
    /// The gate has run on this very commit, and it passed.
    pub has_passed: bool,
    /// How many tasks of each group it holds.
    clashing: [u32; 2],
    conflicting: [u32; 2],
}

pub struct History {
    commits: Vec<Commit>,
    pub target: Oid,
}

impl Commit {
    /// Adds a task's work, unless it conflicts.
    pub fn replay(&mut self, task: &TaskId, nature: Nature, attempt: u32, base: &Commit) -> bool {
        match nature {
            Nature::Conflicts(group)
                if self.conflicting[group as usize] != base.conflicting[group as usize] =>
            {
                return false;
            }
            Nature::Conflicts(group) => self.conflicting[group as usize] += 1,
            Nature::Clashes(group) => self.clashing[group as usize] += 1,
            _ => {}
        }
        self.is_red |= nature == Nature::Red || (nature == Nature::RedOnce && attempt == 1);
        self.is_red |= self.clashing.iter().any(|count| *count > 1);
        self.tasks.push(task.clone());
        true
    }
}

impl History {
    pub fn new() -> History {
        History { commits: vec![Commit { is_by_hand: true, ..Commit::default() }], target: oid(0) }
    }

    pub fn get(&mut self, commit: &Oid) -> &mut Commit {
        &mut self.commits[index(commit)]
    }

    pub fn child_of(&self, parent: &Oid) -> Commit {
        let Commit { is_red, clashing, conflicting, .. } = self.commits[index(parent)];
        Commit { parent: Some(parent.clone()), is_red, clashing, conflicting, ..Commit::default() }
    }

    pub fn add(&mut self, commit: Commit) -> Oid {
        self.commits.push(commit);
        oid(self.commits.len() - 1)
    }

    pub fn commit_by_hand(&mut self) {
        self.target = self.add(Commit { is_by_hand: true, ..self.child_of(&self.target) });
    }

    /// The first parents of a commit, itself first.
    pub fn line(&self, from: &Oid) -> impl Iterator<Item = (Oid, &Commit)> {
        let ids = std::iter::successors(Some(from.clone()), |commit| {
            self.commits[index(commit)].parent.clone()
        });
        ids.map(|commit| (commit.clone(), &self.commits[index(&commit)]))
    }
}

fn oid(index: usize) -> Oid {
    format!("{index:040}").try_into().unwrap()
}

fn index(commit: &Oid) -> usize {
    commit.as_str().parse().unwrap()
}
