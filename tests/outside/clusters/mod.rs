//! Real Kubernetes and real Slurm. Each test runs itself again, beside a cluster of its own.

mod kubernetes;
mod slurm;

use std::process::Command;
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::{Duration, Instant};

use pleach_demo::{Options, Reply, Server};

use crate::support::{Ended, KEY, Live, PLEACH, Project, write};
use crate::tools;

const WORKER_TOKENS: u64 = 60_000;

/// Runs `test` inside the namespaces of a new cluster.
fn beside(engine: &str, test: fn()) {
    if std::env::var_os("CLUSTER").is_some() {
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut start =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside/clusters/start"));
    start.arg(engine).arg(std::env::current_exe().unwrap()).args(["--exact", &name, "--nocapture"]);
    let output =
        start.env("PLEACH", PLEACH).env("PLEACH_TEST_TOOLS", tools::folder()).output().unwrap();
    println!("{}", Ended::from(output).exits(0).says(&["1 passed"]).stdout);
}

/// A project that can reach the cluster, with the sandbox on.
fn project() -> Project {
    let mut project = Project::simple();
    project.set_sandbox("");
    for name in ["PATH", "KUBECONFIG", "SLURM_CONF"] {
        std::env::var(name).iter().for_each(|value| project.set_variable(name, value));
    }
    project
}

/// An engine offers nothing else to wait on.
#[track_caller]
fn until(what: &str, holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(100), "never: {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// A model for eight tasks. Each saves its variables. `t3` then runs a command that never ends.
struct Scene {
    server: Server,
    /// The machine on which `t3` is stuck, as `whereabouts` prints it.
    stuck_on: mpsc::Receiver<String>,
}

impl Scene {
    fn new(project: &mut Project, whereabouts: &'static str) -> Scene {
        project.set_variable("ANTHROPIC_API_KEY", KEY);
        let (stuck, stuck_on) = mpsc::channel();
        let at_work = Arc::new((Mutex::new(0), Condvar::new()));
        let options = Options { key: Some(KEY.into()), ..Options::default() };
        let server = Server::start_with(options, move |request| {
            let id = request.task().unwrap();
            let save = format!("{{ env; id -u; ls /var/run/secrets; }} > {id}.txt 2>&1");
            match request.last_result().map(|result| (result, result.split_once("on="))) {
                None => {
                    // No task ends before four workers have come.
                    let (count, changed) = &*at_work;
                    *count.lock().unwrap() += 1;
                    changed.notify_all();
                    drop(changed.wait_while(count.lock().unwrap(), |count| *count < 4));
                    Reply::bash(format!("{save}; echo on=$({whereabouts})"))
                }
                Some((_, Some((_, place)))) if id == "t3" => {
                    stuck.send(place.split_whitespace().next().unwrap().to_owned()).unwrap();
                    Reply::bash("echo more > late.txt; sleep 4321")
                }
                Some((result, None)) if !result.contains("saved again") => {
                    Reply::bash(format!("{save}; echo saved again"))
                }
                _ => Reply::text("Done."),
            }
        });
        Scene { server: server.unwrap(), stuck_on }
    }

    /// Starts the run, and waits until `t3` is stuck.
    fn start(&self, project: &Project, flags: &[&str]) -> (Live, String) {
        let plan = (1..=8).map(|n| format!("[[task]]\nid = 't{n}'\nprompt = 'Do it.'\n"));
        write(&project.outside("plan.toml"), plan.collect::<String>());
        let (url, cap) = (self.server.url(), format!("--worker-tokens={WORKER_TOKENS}"));
        let run = [
            "run",
            "--plan=../plan.toml",
            "--model=anthropic/claude-sonnet-5-5",
            "--base-url",
            &url,
            &cap,
        ];
        let lead = project.start(&[&run[..], &["--workers=4"], flags].concat());
        let Ok(place) = self.stuck_on.recv_timeout(Duration::from_secs(100)) else {
            lead.signal(rustix::process::Signal::INT);
            panic!("t3 never got going: {}", lead.finish());
        };
        until("t3 runs its command", || processes(project).contains("\nsleep 4321"));
        (lead, place)
    }

    #[track_caller]
    fn assert_all_landed(&self, project: &Project) {
        assert_eq!(project.landed().len(), 8);
        for task in project.status()["tasks"].as_array().unwrap() {
            let id = task["id"].as_str().unwrap();
            assert!(self.server.usage_of(id).total() <= WORKER_TOKENS);
            assert_eq!(task["attempts"], 1, "{id}");
            assert!(!project.read(&format!("{id}.txt")).contains(KEY));
        }
    }
}

/// Every process of the cluster shows in this namespace.
fn processes(project: &Project) -> String {
    project.sh(
        "for file in /proc/[0-9]*/cmdline; do tr '\\0' ' ' < $file || true; echo; done 2>/dev/null",
    )
}

#[track_caller]
fn assert_nothing_stays_running(project: &Project) {
    let ours = ["pleach worker", "pleach keeper", "pleach pod", "pleach confined", "sleep 4321"];
    until("no process is left", || {
        let all = processes(project);
        !ours.iter().any(|name| all.contains(name))
    });
}
