//! The settings for pull requests and issues. Only flags and the user's own file can have them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Settings, TestEdits};
use crate::amount::Span;

const DEFAULT_POLL: Duration = Duration::from_secs(60);
const DEFAULT_WAIT_FOR_CHECKS: Duration = Duration::from_secs(60);

/// What gets a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullMode {
    Run,
    Task,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Forge {
    pub remote: Option<String>,
    pub api_url: Option<String>,
    pub token_env: Option<String>,
    pub poll: Option<Span>,
    pub wait_for_checks: Option<Span>,
}

impl Settings {
    /// How often the forge is asked for news.
    pub(crate) fn forge_poll(&self) -> Duration {
        self.all.forge.poll.map_or(DEFAULT_POLL, |span| span.0)
    }

    /// How long after a push the first check may take to appear.
    pub(crate) fn wait_for_checks(&self) -> Duration {
        self.all.forge.wait_for_checks.map_or(DEFAULT_WAIT_FOR_CHECKS, |span| span.0)
    }

    /// The variables that may hold the token of a forge that the run uses.
    pub(super) fn token_variables(&self) -> Vec<String> {
        if self.all.pr.is_none() && self.all.issues.is_none() {
            return Vec::new();
        }
        let usual = pleach_forge::TOKEN_VARIABLES.map(str::to_owned);
        usual.into_iter().chain(self.all.forge.token_env.clone()).collect()
    }

    /// Makes the settings agree with how the run really uses its forge.
    pub(crate) fn use_forge(&mut self, pull_requests: Option<PullMode>, label: Option<String>) {
        self.all.pr = pull_requests;
        self.all.issues = label;
    }

    /// Lets edits of tests land, since a person will review them. A setting that says otherwise wins.
    pub(crate) fn flag_test_edits_by_default(&mut self) {
        if self.users.gate.test_edits.is_none() {
            self.all.gate.test_edits = self.project.gate.test_edits.or(Some(TestEdits::Flag));
        }
    }
}
