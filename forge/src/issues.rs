//! Issues, and the issues that block them.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Error, Forge, Kind, Result, User, or_default};

#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    /// Its web page, which tells it from an issue of another repository with the same number.
    #[serde(rename = "html_url")]
    pub url: String,
    state: String,
    #[serde(default, deserialize_with = "or_default")]
    user: User,
    /// Gitea sets this for text that was migrated, and names the migrating user as its author.
    #[serde(default, deserialize_with = "or_default")]
    original_author: String,
    #[serde(default, deserialize_with = "or_default")]
    labels: Vec<Label>,
    /// Both forges list pull requests among the issues.
    #[serde(default)]
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Label {
    Name(String),
    Whole { name: String },
}

impl Issue {
    /// It is empty if the author has no account here.
    pub fn author(&self) -> &str {
        if self.original_author.is_empty() { &self.user.login } else { "" }
    }

    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    fn has_label(&self, wanted: &str) -> bool {
        self.labels.iter().any(|(Label::Name(name) | Label::Whole { name })| {
            name.to_lowercase() == wanted.to_lowercase()
        })
    }
}

impl Forge {
    /// The open issues with this label, oldest first.
    pub fn open_issues(&self, label: &str) -> Result<Vec<Issue>> {
        let mut issues: Vec<Issue> =
            self.client.list("/issues", &[("state", "open"), ("labels", label)])?;
        // Gitea ignores a label that it does not know, and lists every issue.
        issues.retain(|issue| issue.pull_request.is_none() && issue.has_label(label));
        issues.sort_by_key(|issue| issue.number);
        issues.dedup_by_key(|issue| issue.number);
        Ok(issues)
    }

    /// `None` if there is no issue or pull request with this number.
    pub fn issue(&self, number: u64) -> Result<Option<Issue>> {
        match self.client.get(&format!("/issues/{number}"), &[]) {
            Ok(issue) => Ok(Some(issue)),
            Err(Error::Refused { status: 404 | 410, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The issues that the forge itself says must be closed before this one.
    pub fn blockers(&self, number: u64) -> Result<Vec<Issue>> {
        let path = match self.kind {
            Kind::GitHub => format!("/issues/{number}/dependencies/blocked_by"),
            Kind::Gitea => format!("/issues/{number}/dependencies"),
        };
        match self.client.list(&path, &[]) {
            // GitHub Enterprise Server has no dependencies, and Gitea can turn them off.
            Err(Error::Refused { status: 404, .. }) => Ok(Vec::new()),
            result => result,
        }
    }
}
