//! The only code in pleach that knows the API of GitHub, or of Gitea and Forgejo.
//!
//! It knows nothing of tasks, and retries nothing: an [`Error`] says whether a later try may succeed.

mod address;
mod checks;
mod comments;
mod http;
mod issues;
mod pulls;
mod token;

use std::time::Duration;

use serde::Deserialize;

pub use address::Address;
pub use checks::{Check, CheckState};
pub use comments::Comment;
pub use issues::Issue;
pub use pulls::{PullRequest, PullState, PullText};
pub use token::TOKEN_VARIABLES;

use self::http::Client;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    GitHub,
    /// Forgejo has the same API.
    Gitea,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An outage or a rate limit. `wait` is how long the forge has asked us to stay away.
    #[error("{cause}")]
    Temporary { cause: String, wait: Option<Duration> },
    /// The forge has refused the request, and would do so again.
    #[error("{cause}")]
    Refused { cause: String, status: u16 },
    /// The forge or its token can't be found.
    #[error("{cause}")]
    Setup { cause: String, fix: String },
}

pub type Result<T> = std::result::Result<T, Error>;

/// One repository on a forge.
pub struct Forge {
    kind: Kind,
    address: Address,
    token: String,
    client: Client,
}

#[derive(Deserialize)]
pub struct Repository {
    pub default_branch: String,
}

#[derive(Default, Deserialize)]
struct User {
    login: String,
}

impl Forge {
    /// Finds the forge's API and its token. `api_url` and `token_env` take the place of that search.
    pub fn find(address: Address, api_url: Option<&str>, token_env: Option<&str>) -> Result<Forge> {
        let (kind, api_url) = address.find_api(api_url)?;
        let token = token::find(kind, &api_url, token_env)?;
        let root = format!("{api_url}/repos/{}/{}", address.owner, address.name);
        let client = Client::new(kind, &root, &token)?;
        Ok(Forge { kind, address, token, client })
    }

    /// Git needs the token too, for a remote that it reaches over HTTP.
    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn repository(&self) -> Result<Repository> {
        self.client.get("", &[])
    }

    /// Whether this person may push to the repository. `None` if the token may not ask.
    pub fn has_write_access(&self, login: &str) -> Result<Option<bool>> {
        #[derive(Deserialize)]
        struct Access {
            permission: String,
        }
        // A deleted account has no name, and a bot's name has brackets.
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !login.starts_with(|c: char| c.is_ascii_alphanumeric()) || !login.chars().all(is_name) {
            return Ok(Some(false));
        }
        match self.client.get::<Access>(&format!("/collaborators/{login}/permission"), &[]) {
            Ok(access) => Ok(Some(["write", "admin", "owner"].contains(&&*access.permission))),
            Err(Error::Refused { status: 404, .. }) => Ok(Some(false)),
            Err(Error::Refused { status: 403, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Reads `null` as the default, since both forges write it for an empty text or list.
fn or_default<'de, D, T>(deserializer: D) -> std::result::Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
