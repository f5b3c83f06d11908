//! The test results of commits that others build on. They are files, so the ratchet outlives a lead.

use std::fs;
use std::path::PathBuf;

use pleach_git::Oid;
use tokio::sync::watch;

use crate::core::State;
use crate::gate::Suite;
use crate::{Problem, Result};

pub(super) struct Baselines {
    dir: PathBuf,
    stored: watch::Sender<()>,
}

impl Baselines {
    pub fn new(dir: PathBuf) -> Baselines {
        Baselines { dir, stored: watch::Sender::new(()) }
    }

    /// What the test command `test` did on a commit.
    pub fn get(&self, commit: &Oid, test: &str) -> Option<Suite> {
        let suite: Suite =
            serde_json::from_slice(&fs::read(self.dir.join(commit.as_str())).ok()?).ok()?;
        (suite.command == test).then_some(suite)
    }

    /// For a batch that was tested on top of one whose own test may not have ended.
    pub async fn wait_for(&self, commit: &Oid, test: &str) -> Suite {
        let mut stored = self.stored.subscribe();
        loop {
            match self.get(commit, test) {
                Some(suite) => return suite,
                None => _ = stored.changed().await,
            }
        }
    }

    pub fn store(&self, commit: &Oid, suite: &Suite) -> Result<()> {
        let path = self.dir.join(commit.as_str());
        let (draft, json) =
            (path.with_extension("draft"), serde_json::to_vec(suite).map_err(Problem::plain)?);
        fs::write(&draft, json)
            .and_then(|()| fs::rename(&draft, &path))
            .map_err(Problem::at(&path))?;
        self.stored.send_replace(());
        Ok(())
    }

    /// Removes those that nothing builds on any more.
    pub fn prune(&self, state: &State) {
        let batches = state.queue.stack.iter().filter_map(|batch| batch.commit.as_ref());
        let bases = state.board.holding().filter_map(|task| task.base.as_ref());
        let wanted: Vec<_> =
            batches.chain(bases).chain([&state.queue.tip]).map(Oid::as_str).collect();
        for path in
            fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.path())
        {
            if !path.file_stem().is_some_and(|commit| wanted.iter().any(|wanted| commit == *wanted))
            {
                _ = fs::remove_file(path);
            }
        }
    }
}
