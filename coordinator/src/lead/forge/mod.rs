//! Follows the forge, on a thread of its own: writes what the run has done, and reads what people have.
//!
//! It works from the journal, and looks before it writes. So after a crash or an outage it carries
//! on from what the forge really has, and makes nothing twice.

mod feedback;
mod issues;
mod publish;
mod trouble;
mod watch;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use crossbeam::channel::{Receiver, RecvTimeoutError};
use pleach_forge::Forge;
use pleach_git::{Oid, Remote, Repo};
use tokio::sync::oneshot;

pub(super) use self::issues::closing_line;
use self::trouble::{Failure, Failures};
use super::Describe;
use super::context::Context;
use crate::Problem;
use crate::core::{Event, ForgeFact, ForgeTerms, Pull, PullState, Pulls, RunState};
use crate::home::RunFiles;
use crate::journal::{Inbox, Input, Journal};
use crate::plan::TaskId;
use crate::settings::Settings;

/// Everything that pleach posts starts with this, which a forge does not show.
const MARK: &str = "<!-- pleach";

type Result<T> = std::result::Result<T, Failure>;

pub(super) struct Connection {
    pub forge: Forge,
    pub remote: Remote,
}

pub(super) struct ForgePoller {
    forge: Forge,
    remote: Remote,
    repo: Arc<Repo>,
    files: RunFiles,
    settings: Settings,
    inbox: Inbox,
    describe: Option<Describe>,
    terms: ForgeTerms,
    signs_commits: bool,
    /// Only the lead's own thread writes to it.
    journal: Journal,
    /// The remote's base branch and the run's own, as they were last seen.
    branches: BTreeMap<String, Oid>,
    /// What the forge has said of each person's write access, since it was last asked for news.
    write_access: HashMap<String, Option<bool>>,
    /// The pairs of a pull request's head and its base that are known to merge cleanly.
    clean_merges: HashSet<(Oid, Oid)>,
    /// The commits that `with_squashed_parents` has made, by their parents.
    joined_bases: HashMap<Vec<Oid>, Oid>,
}

impl ForgePoller {
    /// Starts the thread. It ends with the run.
    pub fn spawn(
        context: &Context,
        connection: Connection,
        describe: Option<Describe>,
        wakes: Receiver<()>,
    ) -> crate::Result<()> {
        let journal = Journal::open(&context.files.journal())?;
        let Some(terms) = journal.state().terms.forge.clone() else { return Ok(()) };
        let follower = ForgePoller {
            forge: connection.forge,
            remote: connection.remote,
            repo: context.repo.clone(),
            files: context.files.clone(),
            settings: context.settings.clone(),
            inbox: context.inbox.clone(),
            describe,
            terms,
            signs_commits: context.signs_commits,
            journal,
            branches: BTreeMap::new(),
            write_access: HashMap::new(),
            clean_merges: HashSet::new(),
            joined_bases: HashMap::new(),
        };
        std::thread::Builder::new()
            .name("forge".into())
            .spawn(move || follower.run(&wakes))
            .map_err(Problem::plain)?;
        Ok(())
    }

    fn run(mut self, wakes: &Receiver<()>) {
        let poll = self.settings.forge_poll();
        let mut failures = Failures::new(poll);
        let mut next_read = Instant::now();
        while self.state().exit_code.is_none() {
            let reads = Instant::now() >= next_read || self.state().pulls.trouble.is_some();
            match self.take_round(reads) {
                Ok(()) if reads => {
                    failures = Failures::new(poll);
                    next_read = Instant::now() + poll;
                }
                Ok(()) => {}
                Err(failure) => {
                    let (trouble, wait) = failures.add(&failure, &self.state().pulls);
                    if trouble.is_some_and(|fact| self.record(fact).is_err()) {
                        return;
                    }
                    next_read = Instant::now() + wait;
                    // An outage is waited out. After a refusal, new work for other pull requests need not wait.
                    if !failure.is_refusal {
                        std::thread::sleep(wait);
                    }
                }
            }
            if let Some(wait) = self.time_left_for_checks_to_appear() {
                next_read = next_read.min(Instant::now() + wait);
            }
            if wakes.recv_deadline(next_read) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
        }
    }

    /// Writes whatever is due. If it `reads`, it also takes in all that is new on the forge.
    fn take_round(&mut self, reads: bool) -> Result<()> {
        self.journal.catch_up(|_, _| {})?;
        let mut refusal = None;
        if reads {
            self.write_access.clear();
            trouble::defer_refusal(self.take_issues(), &mut refusal)?;
        }
        if self.terms.pull_requests.is_some() && (reads || self.state().has_news_for_forge()) {
            self.fetch_branches()?;
            for name in self.open_pulls() {
                trouble::defer_refusal(self.publish(&name), &mut refusal)?;
            }
        }
        if reads {
            for name in self.open_pulls() {
                trouble::defer_refusal(self.watch(&name), &mut refusal)?;
            }
        }
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        let pulls = &self.state().pulls;
        if reads && (!pulls.has_read_forge || pulls.trouble.is_some()) {
            self.record(ForgeFact::InStep)?;
        }
        Ok(())
    }

    /// The names of the open pull requests. Each comes after those that it is stacked on.
    fn open_pulls(&self) -> Vec<TaskId> {
        let state = self.state();
        let open = state.pulls.iter().filter(|(_, pull)| pull.state == PullState::Open);
        let mut names: Vec<TaskId> = open.map(|(name, _)| name.clone()).collect();
        names.sort_by_cached_key(|name| {
            std::iter::successors(Some(name), |name| state.stacked_on(name)).count()
        });
        names
    }

    fn fetch_branches(&mut self) -> Result<()> {
        let patterns = [self.terms.base.clone(), format!("{}*", self.terms.branch_prefix)];
        self.branches = self.repo.fetch_branches(&self.remote, &patterns)?;
        if let Some(tip) = self.branches.get(&self.terms.base).cloned()
            && self.state().pulls.base_tip.as_ref() != Some(&tip)
        {
            self.record(ForgeFact::BaseMoved { tip })?;
        }
        Ok(())
    }

    fn state(&self) -> &RunState {
        self.journal.state()
    }

    fn pull(&self, name: &str) -> Pull {
        self.state().pulls.get(name).cloned().unwrap_or_default()
    }

    /// The remote's branch for a pull request.
    fn branch_of(&self, name: &str) -> String {
        let name = if name == Pulls::OF_RUN { "all" } else { name };
        format!("{}{name}", self.terms.branch_prefix)
    }

    /// The branch that a pull request should ask to be merged into.
    fn base_of(&self, name: &str) -> String {
        self.state().stacked_on(name).map_or(self.terms.base.clone(), |below| self.branch_of(below))
    }

    fn record(&mut self, fact: ForgeFact) -> Result<()> {
        self.record_event(Event::Forge(fact))
    }

    /// Returns once the event is in the journal, and in [`ForgePoller::state`].
    fn record_event(&mut self, event: Event) -> Result<()> {
        let (sender, committed) = oneshot::channel();
        self.inbox.send(Input::AwaitedFact(event, sender));
        committed.blocking_recv().map_err(|_| Problem::plain("the run has ended"))?;
        Ok(self.journal.catch_up(|_, _| {})?)
    }

    /// Says why this person's text may not reach an agent, if it may not.
    fn why_untrusted(&mut self, login: &str) -> Result<Option<String>> {
        let access = match self.write_access.get(login) {
            Some(access) => *access,
            None => self.forge.has_write_access(login)?,
        };
        self.write_access.insert(login.to_owned(), access);
        Ok(match access {
            Some(true) => None,
            Some(false) if login.is_empty() => Some("its author has no account here".into()),
            Some(false) => Some(format!("its author, {login}, has no write access")),
            None => Some(format!(
                "the token may not ask whether {login} has write access; on Gitea that takes an admin of the repository"
            )),
        })
    }

    /// Records that something is not used, unless the same has been said before.
    fn record_ignored(&mut self, key: String, why: String) -> Result<()> {
        let pulls = &self.state().pulls;
        if pulls.seen.contains(&key)
            && pulls.passed_over.get(&key).map_or("", String::as_str) == why
        {
            return Ok(());
        }
        self.record(ForgeFact::PassedOver { key, why })
    }
}
