//! Starts and steers the mock in `github.py`. `lead` and `ann` may write to its repository.

use serde_json::{Value, json};

use super::call;
use crate::support::{Live, Project};
use crate::tools::tool;

pub const TOKEN: &str = "dummy-github-token";

pub struct GitHub {
    pub server: Live,
    site: String,
}

impl GitHub {
    pub fn start(project: &mut Project) -> GitHub {
        project.sh("git clone -q --bare . ../github/team/app.git");
        let mut python = project.command(&tool("openapi/bin/python3").display().to_string());
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside/forges/github.py"));
        let mut server =
            Live::start(python.arg(tool("openapi/api.json")).arg(project.outside("github")));
        server.wait_for("listening");
        let site = format!("http://127.0.0.1:{}", project.lines("github/port")[0]);
        project.git(&format!("remote add origin {site}/team/app.git"));
        project.set_user_settings("forge = { poll = '0.3s', wait_for_checks = '0.1s' }");
        GitHub { server, site }
    }

    /// Gives the mock an order, and returns all that it knows.
    pub fn control(&self, order: Value) -> Value {
        call("POST", &format!("{}/control", self.site), "", &order).1
    }

    pub fn add(&self, list: &str, entry: Value) {
        self.control(json!({"list": list, "entry": entry}));
    }

    pub fn list(&self, list: &str) -> Vec<Value> {
        self.control(json!({}))["lists"][list].as_array().cloned().unwrap_or_default()
    }

    pub fn add_issue(&self, number: u64, author: &str, body: &str) -> Value {
        let issue = json!({
            "number": number, "title": format!("Add part {number}"), "body": body, "state": "open",
            "user": {"login": author}, "labels": [{"name": "agent"}],
            "html_url": format!("https://example.com/team/app/issues/{number}"),
        });
        self.add("/issues", issue.clone());
        issue
    }

    /// Checks that every request and reply was as described, and that each failure asked for was met.
    #[track_caller]
    pub fn finish(self) -> Vec<String> {
        let state = self.control(json!({}));
        assert_eq!(state["violations"], json!([]));
        assert_eq!(state["failures"], json!([]));
        serde_json::from_value(state["operations"].clone()).unwrap()
    }
}
