//! Runs `kubectl` against the cluster that the settings name.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use pleach_text::from_output;
use pleach_worker::protocol::LOG_PREFIX;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::OWNER_LABEL;
use super::manifest::CONTAINER;
use super::status::PodStatus;
use crate::settings::Kubernetes;
use crate::{Problem, Result};

const TIME_LIMIT: Duration = Duration::from_secs(60);

impl Kubernetes {
    /// The names of the pods that were started for a repository.
    pub(crate) fn list_pods(&self, owner: &str) -> Result<Vec<String>> {
        let selector = format!("--selector={OWNER_LABEL}={owner}");
        let names = self.run_kubectl(&["get", "pods", "--output=name", &selector], "")?;
        Ok(names.lines().map(|name| name.trim_start_matches("pod/").to_owned()).collect())
    }

    /// Asks for a pod to be deleted, and does not wait until it is gone.
    pub(crate) fn delete(&self, pod: &str) -> Result<()> {
        self.run_kubectl(&["delete", "pod", pod, "--wait=false", "--ignore-not-found"], "")?;
        Ok(())
    }

    pub(super) fn create_pod(&self, manifest: &Value) -> Result<()> {
        self.run_kubectl(&["create", "--filename=-"], &manifest.to_string())?;
        Ok(())
    }

    pub(super) fn pod_status(&self, pod: &str) -> Result<PodStatus> {
        let args = ["get", "pod", pod, "--output=json", "--ignore-not-found"];
        // kubectl prints nothing for a pod that does not exist.
        let json = serde_json::from_str(&self.run_kubectl(&args, "")?).unwrap_or_else(|error| {
            tracing::debug!(pod, %error, "kubectl gave no JSON, so the pod counts as deleted");
            Value::Null
        });
        Ok(PodStatus::from_json(&json))
    }

    /// Runs a worker in a pod, on this process's stdin and stdout. Its log lines go to `pass_on` as
    /// they come, and the rest of its stderr is returned.
    pub(super) fn exec_worker(&self, pod: &str, pass_on: impl Fn(&str)) -> Result<String> {
        let mut kubectl = self
            .kubectl_command()
            .args(["exec", "--stdin", pod, "--container", CONTAINER, "--", "pleach", "worker"])
            .stdin(Stdio::inherit())
            .stdout(Stdio::inherit())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(could_not_run)?;
        let mut errors = Vec::new();
        if let Some(stderr) = kubectl.stderr.take() {
            for line in BufReader::new(stderr).split(b'\n') {
                let line = from_output(&line.map_err(could_not_run)?);
                if line.starts_with(LOG_PREFIX) {
                    pass_on(&line);
                } else {
                    errors.push(line);
                }
            }
        }
        kubectl.wait().map_err(could_not_run)?;
        Ok(errors.join("\n").trim().to_owned())
    }

    /// The user's pod template as JSON, or null if there is none.
    pub(super) fn read_template(&self) -> Result<Value> {
        let Some(path) = &self.template else { return Ok(Value::Null) };
        // An empty local patch makes kubectl convert the YAML without asking the cluster.
        let file = format!("--filename={}", path.display());
        let args = ["patch", "--local", &file, "--type=merge", "--patch={}", "--output=json"];
        match serde_json::from_str::<Value>(&self.run_kubectl(&args, "")?) {
            Ok(pod) if pod["kind"] == "Pod" => Ok(pod),
            _ => {
                let path = path.display();
                Err(Problem::plain(format!("{path} must hold one object, of the kind Pod")))
            }
        }
    }

    /// Runs kubectl with `input` on its stdin, and returns its stdout.
    fn run_kubectl(&self, args: &[&str], input: &str) -> Result<String> {
        let mut child = self
            .kubectl_command()
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(could_not_run)?;
        if let Some(mut stdin) = child.stdin.take()
            && let Err(error) = stdin.write_all(input.as_bytes())
        {
            // kubectl's own error, which is read below, says why it stopped.
            tracing::debug!(%error, "kubectl stopped reading its input");
        }
        let output = wait_with_time_limit(child).map_err(could_not_run)?;
        if !output.status.success() {
            let stderr = from_output(&output.stderr);
            let last_line = stderr.trim().lines().last().unwrap_or("kubectl failed");
            return Err(Problem::plain(last_line.trim_start_matches("error: ")));
        }
        Ok(from_output(&output.stdout).trim().to_owned())
    }

    fn kubectl_command(&self) -> Command {
        let mut command = Command::new("kubectl");
        if let Some(context) = &self.context {
            command.arg(format!("--context={context}"));
        }
        if let Some(namespace) = &self.namespace {
            command.arg(format!("--namespace={namespace}"));
        }
        command.stderr(Stdio::piped());
        command
    }
}

/// kubectl's own `--request-timeout` can't be used: it turns off the configuration of a pod's own cluster.
fn wait_with_time_limit(child: Child) -> io::Result<Output> {
    let pid = Pid::from_child(&child);
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait_with_output()));
    if let Ok(output) = receiver.recv_timeout(TIME_LIMIT) {
        return output;
    }
    kill_process(pid, Signal::KILL)?;
    Err(io::Error::other(format!("it gave no answer in {} seconds", TIME_LIMIT.as_secs())))
}

fn could_not_run(error: io::Error) -> Problem {
    Problem::plain(format!("kubectl could not be run: {error}"))
}
