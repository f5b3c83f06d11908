//! Works out a repository's forge from the URL of its git remote.

use reqwest::Url;

use crate::{Error, Kind, Result, http};

const API_URL_FIX: &str = "Set forge.api_url in your own settings file, such as \
    https://HOST/api/v1 for Gitea or Forgejo, or https://HOST/api/v3 for GitHub Enterprise.";

/// Where a repository is.
#[derive(Debug, PartialEq)]
pub struct Address {
    /// The forge's web address. A remote that is a folder has none.
    site: Option<String>,
    pub(crate) owner: String,
    pub(crate) name: String,
}

impl Address {
    pub fn of_remote(remote_url: &str) -> Result<Address> {
        let (origin, path) = split_remote(remote_url);
        let mut parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
        let (Some(name), Some(owner)) = (parts.pop(), parts.pop()) else {
            return Err(Error::Setup {
                cause: "the remote's URL does not end in OWNER/NAME".into(),
                fix: "Name another remote with forge.remote in your own settings file.".into(),
            });
        };
        // Gitea can be served under a folder, which only an HTTP remote shows.
        let folder = if remote_url.starts_with("http") { parts.join("/") } else { String::new() };
        Ok(Address {
            site: origin
                .map(|origin| format!("{origin}/{folder}").trim_end_matches('/').to_owned()),
            owner: owner.to_owned(),
            name: name.strip_suffix(".git").unwrap_or(name).to_owned(),
        })
    }

    /// The web address under which git may be given the forge's token.
    pub fn site(&self) -> Option<&str> {
        self.site.as_deref()
    }

    /// Asks an unknown host which forge it is. No token is sent, so that none goes to the wrong one.
    pub(crate) fn find_api(&self, api_url: Option<&str>) -> Result<(Kind, String)> {
        if let Some(url) = api_url {
            let url = url.trim_end_matches('/');
            let kind = if url.ends_with("/api/v1") { Kind::Gitea } else { Kind::GitHub };
            return Ok((kind, url.to_owned()));
        }
        let unknown = |cause: String| Error::Setup { cause, fix: API_URL_FIX.into() };
        let Some(site) = &self.site else {
            return Err(unknown(
                "the remote is a folder, and so has no pull requests or issues".into(),
            ));
        };
        if let Some(host) = site.strip_prefix("https://")
            && (host == "github.com" || host.ends_with(".ghe.com"))
        {
            return Ok((Kind::GitHub, format!("https://api.{host}")));
        }
        let enterprise = http::get_without_token(&format!("{site}/api/v3/meta"))?;
        if enterprise.headers().contains_key("x-github-enterprise-version") {
            return Ok((Kind::GitHub, format!("{site}/api/v3")));
        }
        let gitea = http::get_without_token(&format!("{site}/api/v1/version"))?;
        let is_json = gitea
            .headers()
            .get("content-type")
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        // A private Gitea refuses even this request.
        if is_json && [200, 401, 403].contains(&gitea.status().as_u16()) {
            return Ok((Kind::Gitea, format!("{site}/api/v1")));
        }
        Err(unknown(format!("{site} does not answer as GitHub, Gitea or Forgejo would")))
    }
}

/// The scheme and host at which the forge is expected, and the repository's path.
fn split_remote(remote_url: &str) -> (Option<String>, String) {
    let over_ssh = |host: &str| {
        let host = if host == "ssh.github.com" { "github.com" } else { host };
        Some(format!("https://{}", host.to_lowercase()))
    };
    if remote_url.contains("://")
        && let Ok(url) = Url::parse(remote_url)
    {
        let origin = match url.scheme() {
            "http" | "https" => Some(url.origin().ascii_serialization()),
            _ => url.host_str().and_then(over_ssh),
        };
        return (origin, url.path().to_owned());
    }
    match remote_url.split_once(':') {
        Some((login, path)) if !login.contains('/') => {
            (over_ssh(login.rsplit('@').next().unwrap_or(login)), path.to_owned())
        }
        _ => (None, remote_url.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_remote_gives_its_site_owner_and_name() {
        for (remote, site) in [
            ("https://github.com/team/app.git", Some("https://github.com")),
            ("https://me:secret@GitHub.com/team/app/", Some("https://github.com")),
            ("git@github.com:team/app.git", Some("https://github.com")),
            ("ssh://git@ssh.github.com:443/team/app.git", Some("https://github.com")),
            ("ssh://git@git.example.com:2222/team/app", Some("https://git.example.com")),
            ("http://localhost:3000/code/team/app.git", Some("http://localhost:3000/code")),
            ("/srv/git/team/app.git", None),
        ] {
            let expected =
                Address { site: site.map(str::to_owned), owner: "team".into(), name: "app".into() };
            assert_eq!(Address::of_remote(remote).unwrap(), expected, "{remote}");
        }
        assert!(Address::of_remote("host:app").is_err());
    }

    #[test]
    fn githubs_own_hosts_are_known_without_asking() {
        for (remote, api) in [
            ("git@github.com:team/app", "https://api.github.com"),
            ("https://acme.ghe.com/team/app", "https://api.acme.ghe.com"),
        ] {
            let found = Address::of_remote(remote).unwrap().find_api(None).unwrap();
            assert_eq!(found, (Kind::GitHub, api.to_owned()));
        }
    }
}
