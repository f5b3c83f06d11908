//! A baseline: the test results of a commit that passed, which later commits are compared with.

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use super::results::{Outcome, Test};

/// It is stored in the run's folder, so its fields keep their names. The default knows of no test.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Baseline {
    /// Results can be compared only with those of the same command.
    pub command: String,
    pub green: bool,
    pub stopped_early: bool,
    /// The commit is a new project's first, so the next one must bring a test.
    pub awaits_tests: bool,
    /// Empty if the runner does not name every test.
    pub tests: Vec<BaselineTest>,
    /// The ids of the files and packages that could not be loaded.
    pub load_errors: Vec<String>,
    pub passed: usize,
    /// The number of failed tests and load errors together.
    pub failures: usize,
    /// How many of the user's tests run. It is for runners that give only totals.
    #[serde(rename = "floor")]
    pub user_test_count: usize,
    /// It is set once an edit of the user's tests has landed under `prove`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub originals: Option<Originals>,
}

/// The user's tests as they were before the run edited them, which go on guarding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Originals {
    /// A commit that has those tests.
    pub commit: Oid,
    /// The tests that must pass there. It is empty if the runner does not name them.
    pub tests: Vec<BaselineTest>,
    /// How many must pass, where the runner gives only totals.
    pub passed: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct BaselineTest {
    pub scope: String,
    pub name: String,
    pub outcome: Outcome,
    /// The test is the user's: it predates the run, or a person added it.
    pub is_users: bool,
}

impl BaselineTest {
    pub fn new(test: &Test, is_users: bool) -> BaselineTest {
        BaselineTest {
            scope: test.scope.clone(),
            name: test.name.clone(),
            outcome: test.outcome,
            is_users,
        }
    }

    /// The same id that [`Test::id`] gives.
    pub fn id(&self) -> String {
        let test = Test {
            scope: self.scope.clone(),
            name: self.name.clone(),
            outcome: self.outcome,
            reason: String::new(),
        };
        test.id()
    }
}
