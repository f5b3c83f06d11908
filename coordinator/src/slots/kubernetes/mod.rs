//! Pods as slots: a thin launcher over `kubectl`.
//!
//! The launcher is a process of its own, so that it outlives a killed lead and deletes its pod.

mod manifest;
mod status;

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use crate::settings::Kubernetes;
use crate::{Problem, Result};
use status::Standing;

const OWNER_LABEL: &str = "pleach/repository";

const FIRST_LOOK: Duration = Duration::from_millis(250);
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(5);

/// A pod that starts sooner is not worth a word.
const USUAL_START: Duration = Duration::from_secs(5);

/// The kubelet tries a failed pull again by itself.
const TIME_TO_PULL_AGAIN: Duration = Duration::from_secs(120);

/// For the kubelet to report why a container has ended.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(15);

/// The hidden `pleach pod` command: connects stdin and stdout to a worker in a new pod.
/// `say` is given the cluster's words while the pod is not yet running.
pub fn launch(cluster: &str, owner: &str, slot: &str, say: impl Fn(&str)) -> Result<()> {
    let cluster: Kubernetes = serde_json::from_str(cluster).map_err(Problem::plain)?;
    let name = format!("pleach-{owner}-{slot}-{:04x}", fastrand::u16(..));
    let manifest = manifest::of_pod(&cluster, cluster.read_template()?, &name, owner);
    cluster.ask(&["create", "--filename=-"], &manifest.to_string())?;
    let served = cluster.serve(&name, say);
    let deleted = cluster.delete(&name);
    served.and(deleted)
}

impl Kubernetes {
    /// The pods that were started for a repository.
    pub(crate) fn pods_of(&self, owner: &str) -> Result<Vec<String>> {
        let names = self.ask(
            &["get", "pods", "--output=name", &format!("--selector={OWNER_LABEL}={owner}")],
            "",
        )?;
        Ok(names.lines().map(|name| name.trim_start_matches("pod/").to_owned()).collect())
    }

    pub(crate) fn delete(&self, pod: &str) -> Result<()> {
        self.ask(&["delete", "pod", pod, "--wait=false", "--ignore-not-found"], "").map(drop)
    }

    fn serve(&self, pod: &str, say: impl Fn(&str)) -> Result<()> {
        if !self.wait_until_running(pod, say)? {
            return Ok(());
        }
        let mut exec = self.kubectl(&[
            "exec",
            "--stdin",
            pod,
            "--container",
            manifest::CONTAINER,
            "--",
            "pleach",
            "worker",
        ]);
        let ended =
            exec.stdin(Stdio::inherit()).stdout(Stdio::inherit()).output().map_err(missing)?;
        // A worker that is evicted ends in good order too, so only the pod can tell.
        let (began, mut words) =
            (Instant::now(), String::from_utf8_lossy(&ended.stderr).trim().to_owned());
        while began.elapsed() < TIME_TO_EXPLAIN && !lead_goes_within(FIRST_LOOK) {
            if let Standing::Over(why) = self.standing(pod)? {
                words = [why, words]
                    .iter()
                    .filter(|part| !part.is_empty())
                    .cloned()
                    .collect::<Vec<_>>()
                    .join("; ");
                break;
            }
        }
        if words.is_empty() { Ok(()) } else { Err(Problem::plain(words)) }
    }

    /// `false` if the lead no longer wants it.
    fn wait_until_running(&self, pod: &str, say: impl Fn(&str)) -> Result<bool> {
        let (began, mut pause, mut said) = (Instant::now(), FIRST_LOOK, String::new());
        let mut failing_since = None;
        while !lead_goes_within(pause) {
            let words = match self.standing(pod)? {
                Standing::Running => return Ok(true),
                Standing::Over(why) => return Err(Problem::plain(why)),
                Standing::Starting(_) if began.elapsed() < USUAL_START => continue,
                Standing::Starting(words) | Standing::Unplaced(words) => words,
                Standing::Failing(words)
                    if failing_since.get_or_insert_with(Instant::now).elapsed()
                        > TIME_TO_PULL_AGAIN =>
                {
                    return Err(Problem::plain(words));
                }
                Standing::Failing(words) => words,
            };
            if words != said {
                say(&words);
            }
            (said, pause) = (words, LONGEST_BETWEEN_LOOKS.min(pause * 2));
        }
        Ok(false)
    }

    fn standing(&self, pod: &str) -> Result<Standing> {
        let json = self.ask(&["get", "pod", pod, "--output=json", "--ignore-not-found"], "")?;
        Ok(status::of(&serde_json::from_str(&json).unwrap_or_default()))
    }

    /// kubectl reads the YAML, without asking the cluster.
    fn read_template(&self) -> Result<Value> {
        let Some(path) = &self.template else { return Ok(Value::Null) };
        let file = format!("--filename={}", path.display());
        let json = self
            .ask(&["patch", "--local", &file, "--type=merge", "--patch={}", "--output=json"], "")?;
        serde_json::from_str(&json).ok().filter(|pod: &Value| pod["kind"] == "Pod").ok_or_else(
            || Problem::plain(format!("{} must hold one object, of the kind Pod", path.display())),
        )
    }

    fn ask(&self, args: &[&str], input: &str) -> Result<String> {
        let mut command = self.kubectl(&[&["--request-timeout=30s"], args].concat());
        let mut kubectl =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(missing)?;
        // If it stops reading, it will say why.
        _ = kubectl.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let output = kubectl.wait_with_output().map_err(missing)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        match output.status.success() {
            true => Ok(text(&output.stdout)),
            false => Err(Problem::plain(
                text(&output.stderr)
                    .lines()
                    .last()
                    .unwrap_or("kubectl failed")
                    .trim_start_matches("error: "),
            )),
        }
    }

    fn kubectl(&self, args: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        command.args(self.context.iter().map(|context| format!("--context={context}")));
        command.args(self.namespace.iter().map(|namespace| format!("--namespace={namespace}")));
        command.args(args).stderr(Stdio::piped());
        command
    }
}

/// Whether stdin is closed by the end of this time. Nothing is read from it.
fn lead_goes_within(time: Duration) -> bool {
    let stdin = std::io::stdin();
    let time = Timespec::try_from(time).ok();
    poll(&mut [PollFd::new(&stdin, PollFlags::HUP)], time.as_ref()).is_ok_and(|events| events > 0)
}

fn missing(error: std::io::Error) -> Problem {
    Problem::plain(format!("kubectl could not be run: {error}"))
}
