//! The report's page in real Chromium, which is driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Project, TAP_RUNNER, assert_has, task};
use crate::tools::tool;

/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(100);

const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

#[test]
fn the_page_opens_with_no_error_and_no_request() {
    let project = Project::tested_by(TAP_RUNNER);
    project.commit(&[("tests/first.sh", "true")]);
    let title = "</title></svg><img src=x><script>console.error(1)</script>";
    let tasks = [
        task("a", "echo true > tests/a.sh").with(&format!("title = '{title}'")),
        task("b", "echo false > tests/b.sh").with("after = ['a']"),
    ];
    project.run_tasks(&tasks, &[]).exits(1);
    project.pleach(&["report", "-o", "report.html"]).exits(0);

    let mut browser = Browser::start(&project);
    let url = |name| format!("file://{}", project.dir.join(name).display());
    assert_eq!(browser.open(&url("report.html")), [format!("request {}", url("report.html"))]);
    let text = browser.evaluate("document.body.innerText");
    assert_has(text.as_str().unwrap(), &[title, "Needs you", "Tests passing", "Timeline"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('img, script').length"), 0);
    let backgrounds = ["light", "dark"].map(|scheme| {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.call("Emulation.setEmulatedMedia", features);
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);

    // Were markup ever to get in, the page's policy would stop it, and this test would see that.
    project.write("spoilt.html", project.read("report.html") + title);
    assert_has(&browser.open(&url("spoilt.html")).join("\n"), &["Content Security Policy"]);
}

struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    events: Vec<Value>,
}

impl Browser {
    fn start(project: &Project) -> Browser {
        let mut command = project.command("sh");
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 >/dev/null 2>&1"#]);
        command.arg(tool("chromium/bin/chromium")).args(FLAGS);
        command.arg(format!("--user-data-dir={}", project.outside("profile").display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (frames, (sender, messages)) =
            (BufReader::new(child.stdout.take().unwrap()).split(0), mpsc::channel());
        std::thread::spawn(move || {
            frames
                .map_while(|frame| serde_json::from_slice(&frame.ok()?).ok())
                .try_for_each(|one| sender.send(one))
        });

        let mut browser = Browser { child, messages, session: None, events: Vec::new() };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let tab = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", tab)["sessionId"].take());
        for domain in ["Page", "Network", "Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// Every request that the page made, and all that it had the console say.
    fn open(&mut self, url: &str) -> Vec<String> {
        self.events.clear();
        self.call("Page.navigate", json!({"url": url}));
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            self.events.push(self.messages.recv_timeout(PATIENCE).unwrap());
        }
        self.evaluate("document.readyState");
        let describe = |event: &Value| match event["method"].as_str()? {
            "Network.requestWillBeSent" => {
                Some(format!("request {}", event["params"]["request"]["url"].as_str()?))
            }
            "Log.entryAdded" | "Runtime.consoleAPICalled" | "Runtime.exceptionThrown" => {
                Some(event.to_string())
            }
            _ => None,
        };
        self.events.iter().filter_map(describe).collect()
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression}))["result"]["value"].take()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut call = json!({"id": 1, "method": method, "params": params});
        self.session.iter().for_each(|session| call["sessionId"] = session.clone());
        write!(self.child.stdin.as_ref().unwrap(), "{call}\0").unwrap();
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).unwrap();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }
}

impl Drop for Browser {
    /// Waiting closes its pipe, at which Chromium ends.
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}
