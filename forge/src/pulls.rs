//! Finding, opening and editing pull requests.

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{Forge, Kind, Result, or_default};

/// Gitea can't search by branch, so this many pages of its newest pull requests are read.
const MAX_PAGES_SEARCHED: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PullState {
    Open,
    Merged,
    /// It was closed without a merge.
    Closed,
}

#[derive(Deserialize)]
pub struct PullRequest {
    pub number: u64,
    #[serde(rename = "html_url")]
    pub url: String,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    state: String,
    #[serde(default)]
    merged_at: Option<IgnoredAny>,
    head: End,
    base: End,
}

/// The head or the base of a pull request.
#[derive(Deserialize)]
struct End {
    #[serde(default, deserialize_with = "or_default")]
    label: String,
    #[serde(rename = "ref")]
    branch: String,
    sha: String,
    #[serde(default)]
    repo: Option<RepositoryId>,
}

#[derive(Deserialize, PartialEq)]
struct RepositoryId {
    id: u64,
}

pub struct PullText {
    pub title: String,
    pub body: String,
}

impl PullRequest {
    pub fn state(&self) -> PullState {
        if self.merged_at.is_some() {
            PullState::Merged
        } else if self.state == "open" {
            PullState::Open
        } else {
            PullState::Closed
        }
    }

    pub fn base_branch(&self) -> &str {
        &self.base.branch
    }

    pub fn head_commit(&self) -> &str {
        &self.head.sha
    }

    /// Anyone can open a pull request from a fork, with any branch name and text.
    fn is_from_fork(&self) -> bool {
        self.head.repo != self.base.repo
    }
}

impl Forge {
    pub fn pull_request(&self, number: u64) -> Result<PullRequest> {
        self.client.get(&format!("/pulls/{number}"), &[])
    }

    /// The open pull requests from the repository's own branches.
    pub fn open_pull_requests(&self) -> Result<Vec<PullRequest>> {
        let mut pulls: Vec<PullRequest> = self.client.list("/pulls", &[("state", "open")])?;
        pulls.retain(|pull| !pull.is_from_fork());
        Ok(pulls)
    }

    /// The newest pull request from this branch, in any state.
    pub fn find_pull_request(&self, branch: &str) -> Result<Option<PullRequest>> {
        let head = format!("{}:{branch}", self.address.owner);
        let mut query = vec![("state", "all")];
        if self.kind == Kind::GitHub {
            query.push(("head", &head));
        }
        for page in self.client.pages("/pulls", &query).take(MAX_PAGES_SEARCHED) {
            for pull in page?.parse::<Vec<PullRequest>>()? {
                // Once a branch is deleted, Gitea keeps its name only in the label.
                let is_from_branch = pull.head.branch == branch || pull.head.label == branch;
                if is_from_branch && !pull.is_from_fork() {
                    return Ok(Some(pull));
                }
            }
        }
        Ok(None)
    }

    pub fn open_pull_request(
        &self,
        branch: &str,
        base: &str,
        text: &PullText,
    ) -> Result<PullRequest> {
        let fields = json!({"head": branch, "base": base, "title": text.title, "body": text.body});
        self.client.write(Method::POST, "/pulls", &fields)
    }

    pub fn set_body(&self, number: u64, body: &str) -> Result<PullRequest> {
        self.client.write(Method::PATCH, &format!("/pulls/{number}"), &json!({"body": body}))
    }

    pub fn set_base(&self, number: u64, base: &str) -> Result<PullRequest> {
        self.client.write(Method::PATCH, &format!("/pulls/{number}"), &json!({"base": base}))
    }
}
