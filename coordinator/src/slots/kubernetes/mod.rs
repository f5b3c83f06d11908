//! Runs a slot in a Kubernetes pod, from the pod's creation to its deletion.
//!
//! This launcher is a process of its own, so that it outlives a killed lead and deletes its pod.

mod kubectl;
mod manifest;
mod status;

use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::settings::Kubernetes;
use crate::{Problem, Result};
use status::PodStatus;

/// The label that says which repository a pod was started for.
const OWNER_LABEL: &str = "pleach/repository";

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// No progress is reported for a pod that starts within this time.
const USUAL_START_TIME: Duration = Duration::from_secs(5);

/// How long the kubelet may keep retrying a failed start, such as a failed pull of the image.
const MAX_RETRY_TIME: Duration = Duration::from_secs(120);

/// How long to wait for the kubelet to report why a container has ended.
const MAX_WAIT_FOR_END_REASON: Duration = Duration::from_secs(15);

/// How the wait for a pod to start has ended.
enum PodStart {
    Running,
    LeadDisconnected,
}

/// The hidden `pleach pod` command: connects stdin and stdout to a worker in a new pod.
///
/// `cluster` is the Kubernetes settings as JSON. `report_progress` is given the cluster's messages
/// while the pod is not yet running, and then the worker's log lines.
pub fn launch(
    cluster: &str,
    owner: &str,
    slot: &str,
    report_progress: impl Fn(&str),
) -> Result<()> {
    let cluster: Kubernetes = serde_json::from_str(cluster).map_err(Problem::plain)?;
    let pod = format!("pleach-{owner}-{slot}-{:04x}", fastrand::u16(..));
    let template = cluster.read_template()?;
    cluster.create_pod(&manifest::build(&cluster, template, &pod, owner))?;

    // The pod is deleted even if the worker fails.
    let worker_result = run_worker(&cluster, &pod, report_progress);
    let delete_result = cluster.delete(&pod);
    worker_result.and(delete_result)
}

fn run_worker(cluster: &Kubernetes, pod: &str, report_progress: impl Fn(&str)) -> Result<()> {
    match wait_until_running(cluster, pod, &report_progress)? {
        PodStart::Running => {}
        PodStart::LeadDisconnected => return Ok(()),
    }
    let stderr = cluster.exec_worker(pod, report_progress)?;

    // An evicted worker exits normally too, so only the pod's status shows an eviction.
    let mut errors = Vec::new();
    if let Some(reason) = wait_for_end_reason(cluster, pod)? {
        errors.push(reason);
    }
    errors.push(stderr);
    errors.retain(|error| !error.is_empty());
    if errors.is_empty() { Ok(()) } else { Err(Problem::plain(errors.join("; "))) }
}

fn wait_until_running(
    cluster: &Kubernetes,
    pod: &str,
    report_progress: impl Fn(&str),
) -> Result<PodStart> {
    let started = Instant::now();
    let mut interval = MIN_POLL_INTERVAL;
    let mut last_message = String::new();
    let mut first_failure = None;
    while !lead_disconnects_within(interval) {
        let message = match cluster.pod_status(pod)? {
            PodStatus::Running => return Ok(PodStart::Running),
            PodStatus::Ended(reason) => return Err(Problem::plain(reason)),
            PodStatus::Starting(_) if started.elapsed() < USUAL_START_TIME => continue,
            PodStatus::Starting(message) | PodStatus::Unscheduled(message) => message,
            PodStatus::Retrying(message) => {
                let failing_since = first_failure.get_or_insert_with(Instant::now);
                if failing_since.elapsed() > MAX_RETRY_TIME {
                    return Err(Problem::plain(message));
                }
                message
            }
        };
        if message != last_message {
            report_progress(&message);
            last_message = message;
        }
        interval = (interval * 2).min(MAX_POLL_INTERVAL);
    }
    Ok(PodStart::LeadDisconnected)
}

/// Returns why the pod ended, or `None` if it is still there when the lead or the time is gone.
fn wait_for_end_reason(cluster: &Kubernetes, pod: &str) -> Result<Option<String>> {
    let deadline = Instant::now() + MAX_WAIT_FOR_END_REASON;
    while Instant::now() < deadline && !lead_disconnects_within(MIN_POLL_INTERVAL) {
        if let PodStatus::Ended(reason) = cluster.pod_status(pod)? {
            return Ok(Some(reason));
        }
    }
    Ok(None)
}

/// Waits up to `timeout` for the lead to close this process's stdin, without reading from it.
fn lead_disconnects_within(timeout: Duration) -> bool {
    let stdin = std::io::stdin();
    let timeout = Timespec::try_from(timeout).expect("a poll interval is a few seconds at most");
    match poll(&mut [PollFd::new(&stdin, PollFlags::HUP)], Some(&timeout)) {
        Ok(events) => events > 0,
        Err(error) => {
            tracing::debug!(%error, "could not poll stdin");
            false
        }
    }
}
