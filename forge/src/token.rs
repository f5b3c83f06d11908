//! Finds the user's token for a forge, where that forge's own tools would look.

use std::process::{Command, Stdio};

use reqwest::Url;

use crate::{Error, Kind, Result};

/// Every variable in which a token is looked for.
pub const TOKEN_VARIABLES: [&str; 6] = [
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITEA_TOKEN",
    "FORGEJO_TOKEN",
];

pub(crate) fn find(kind: Kind, api_url: &str, token_env: Option<&str>) -> Result<String> {
    let url = Url::parse(api_url).map_err(|error| Error::Setup {
        cause: format!("forge.api_url is not a URL: {error}"),
        fix: "Write it like https://HOST/api/v1.".into(),
    })?;
    let host = url.authority().trim_start_matches("api.");
    // A token for github.com must never go to another host.
    let variables = match (&token_env, kind) {
        (Some(name), _) => std::slice::from_ref(name),
        (None, Kind::GitHub) if host == "github.com" || host.ends_with(".ghe.com") => {
            &TOKEN_VARIABLES[..2]
        }
        (None, Kind::GitHub) => &TOKEN_VARIABLES[2..4],
        (None, Kind::Gitea) => &TOKEN_VARIABLES[4..],
    };
    for name in variables {
        if let Ok(token) = std::env::var(name)
            && !token.trim().is_empty()
        {
            return Ok(token.trim().to_owned());
        }
    }
    let mut fix = format!("Set {}", variables[0]);
    if kind == Kind::GitHub && token_env.is_none() {
        if let Some(token) = ask_gh(host) {
            return Ok(token);
        }
        fix += &format!(", or run `gh auth login --hostname {host}`");
    }
    Err(Error::Setup { cause: format!("there is no token for {host}"), fix: fix + "." })
}

fn ask_gh(host: &str) -> Option<String> {
    let mut gh = Command::new("gh");
    gh.args(["auth", "token", "--hostname", host]).stdin(Stdio::null());
    let output =
        gh.output().inspect_err(|error| tracing::debug!(%error, "gh could not be run")).ok()?;
    let token = pleach_text::from_output(&output.stdout).trim().to_owned();
    if output.status.success() && !token.is_empty() { Some(token) } else { None }
}
