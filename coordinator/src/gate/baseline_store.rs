//! The stored baselines, one file for each commit. Files let the ratchet outlive a lead.

use std::collections::HashSet;
use std::path::PathBuf;
use std::{fs, io};

use pleach_git::Oid;
use tokio::sync::watch;

use super::baseline::Baseline;
use crate::{Problem, Result};

pub(super) struct BaselineStore {
    dir: PathBuf,
    /// The commits whose baseline this lead has stored.
    stored: watch::Sender<HashSet<Oid>>,
}

impl BaselineStore {
    pub fn new(dir: PathBuf) -> BaselineStore {
        BaselineStore { dir, stored: watch::Sender::default() }
    }

    /// The results of the command `test` on a commit. `None` if they are missing or damaged.
    pub fn read(&self, commit: &Oid, test: &str) -> Option<Baseline> {
        match self.read_file(commit) {
            Ok(baseline) if baseline.command == test => Some(baseline),
            Ok(_) => None,
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                tracing::warn!(commit = commit.short(), %error, "a baseline is damaged");
                None
            }
        }
    }

    /// Waits until this lead has stored the commit's baseline.
    pub async fn wait_for(&self, commit: &Oid) {
        let mut stored = self.stored.subscribe();
        while !stored.borrow_and_update().contains(commit) {
            if stored.changed().await.is_err() {
                return;
            }
        }
    }

    pub fn store(&self, commit: &Oid, baseline: &Baseline) -> Result<()> {
        let path = self.dir.join(commit.as_str());
        let draft = path.with_extension("draft");
        let json = serde_json::to_vec(baseline).map_err(Problem::plain)?;
        fs::create_dir_all(&self.dir).map_err(Problem::at(&self.dir))?;
        fs::write(&draft, json).map_err(Problem::at(&draft))?;
        fs::rename(&draft, &path).map_err(Problem::at(&path))?;
        self.stored.send_modify(|stored| {
            stored.insert(commit.clone());
        });
        Ok(())
    }

    pub fn keep_only(&self, commits: &[&Oid]) {
        self.stored.send_modify(|stored| stored.retain(|commit| commits.contains(&commit)));
        if let Err(error) = self.remove_files_except(commits) {
            tracing::warn!(%error, "could not remove old baselines");
        }
    }

    fn read_file(&self, commit: &Oid) -> io::Result<Baseline> {
        let json = fs::read(self.dir.join(commit.as_str()))?;
        Ok(serde_json::from_slice(&json)?)
    }

    fn remove_files_except(&self, commits: &[&Oid]) -> io::Result<()> {
        for entry in fs::read_dir(&self.dir)? {
            let path = entry?.path();
            let name = path.file_stem().unwrap_or_default();
            if !commits.iter().any(|commit| name == commit.as_str()) {
                fs::remove_file(&path)?;
            }
        }
        Ok(())
    }
}
