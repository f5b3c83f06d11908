//! A real Gitea, with one repository. `lead` owns it, `ann` may write to it, and `eve` may not.

use std::collections::HashMap;
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::{ask_until, call};
use crate::support::{Live, Project, write};
use crate::tools::tool;

pub struct Gitea {
    /// The lock only lets a second thread share this.
    _server: Mutex<Live>,
    site: String,
    tokens: HashMap<&'static str, String>,
}

impl Gitea {
    /// Pushes the project to it, as `origin`, and gives pleach the owner's token.
    pub fn start(project: &mut Project) -> Gitea {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let site = format!("http://127.0.0.1:{port}");
        let dir = project.outside("gitea");
        let settings = format!(
            "RUN_USER = {user}\nI_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {site}\nOFFLINE_MODE = true\nDISABLE_SSH = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 30000\n\
             [security]\nINSTALL_LOCK = true\n[cron]\nENABLED = false\n[cron.update_checker]\nENABLED = false\n\
             [actions]\nENABLED = false\n[api]\nMAX_RESPONSE_ITEMS = 5\n\
             [log]\nLEVEL = Warn\nMODE = file\n",
            user = project.sh("id -un"),
        );
        write(&dir.join("app.ini"), settings);
        let gitea = format!(
            "env USER=$(id -un) {} -w {dir} -c {dir}/app.ini",
            tool("gitea/bin/gitea").display(),
            dir = dir.display()
        );
        project.sh(&format!("{gitea} migrate"));
        let mut tokens = HashMap::new();
        for user in ["lead", "ann", "eve"] {
            let printed = project.sh(&format!(
                "{gitea} admin user create --username {user} --email {user}@example.com --password dummy-password \
                 --must-change-password=false --access-token --access-token-scopes all | grep -oE '[0-9a-f]{{40}}'"
            ));
            tokens.insert(user, printed);
        }
        let server = Live::start(project.command("sh").args(["-c", &format!("exec {gitea} web")]));
        ask_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());

        let gitea = Gitea { _server: Mutex::new(server), site, tokens };
        let created = call(
            "POST",
            &format!("{}/api/v1/user/repos", gitea.site),
            &gitea.tokens["lead"],
            &json!({"name": "app"}),
        );
        assert_eq!(created.0, 201, "{}", created.1);
        gitea.send("lead", "PUT", "/collaborators/ann", json!({"permission": "write"}));
        project.sh(&format!(
            "git remote add origin {}/lead/app.git; git push -q {} main",
            gitea.site,
            gitea.url_for("lead")
        ));
        project.set_variable("GITEA_TOKEN", &gitea.tokens["lead"]);
        project.set_user_settings("forge = { poll = '0.3s', wait_for_checks = '0.1s' }");
        gitea
    }

    /// The URL with which this person uses git.
    pub fn url_for(&self, user: &str) -> String {
        self.site.replace("://", &format!("://{user}:{}@", self.tokens[user])) + "/lead/app.git"
    }

    pub fn try_send(&self, user: &str, method: &str, path: &str, body: Value) -> (u16, Value) {
        call(
            method,
            &format!("{}/api/v1/repos/lead/app{path}", self.site),
            &self.tokens[user],
            &body,
        )
    }

    #[track_caller]
    pub fn send(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.try_send(user, method, path, body);
        assert!(status < 300, "{method} {path}: {status} {answer}");
        answer
    }

    /// Gitea answers 404 to a list of pull requests while it deletes the branch of one.
    pub fn get(&self, path: &str) -> Value {
        let mut answer = (0, Value::Null);
        ask_until(|| {
            answer = self.try_send("lead", "GET", path, Value::Null);
            answer.0 != 404
        });
        assert_eq!(answer.0, 200, "GET {path}: {}", answer.1);
        answer.1
    }

    /// All pages of a list. `path` must have a query already.
    pub fn list(&self, path: &str) -> Vec<Value> {
        let pages =
            (1..).map(|page| self.get(&format!("{path}&page={page}")).as_array().unwrap().clone());
        pages.take_while(|entries| !entries.is_empty()).flatten().collect()
    }

    pub fn comment(&self, user: &str, number: u64, text: &str) {
        self.send(user, "POST", &format!("/issues/{number}/comments"), json!({"body": text}));
    }

    /// What pleach has posted on a pull request.
    pub fn replies(&self, number: u64) -> Vec<String> {
        let comments = self.get(&format!("/issues/{number}/comments"));
        let own = comments
            .as_array()
            .unwrap()
            .iter()
            .filter(|comment| comment["user"]["login"] == "lead");
        own.map(|comment| comment["body"].as_str().unwrap().to_owned()).collect()
    }

    pub fn review(&self, number: u64, path: &str, text: &str) {
        let remark = json!({"path": path, "body": text, "new_position": 1});
        let review =
            json!({"event": "REQUEST_CHANGES", "body": "One thing.", "comments": [remark]});
        self.send("ann", "POST", &format!("/pulls/{number}/reviews"), review);
    }

    pub fn set_status(&self, commit: &str, state: &str, text: &str) {
        let status = json!({"context": "lint", "state": state, "description": text});
        self.send("ann", "POST", &format!("/statuses/{commit}"), status);
    }

    /// Returns false if Gitea will not merge this commit now.
    pub fn try_merge(&self, number: u64, head: &str, deletes_branch: bool) -> bool {
        let fields = json!({"Do": "merge", "head_commit_id": head, "delete_branch_after_merge": deletes_branch});
        self.try_send("ann", "POST", &format!("/pulls/{number}/merge"), fields).0 == 200
    }
}
