//! Reads a pod's status from the JSON that the cluster gives for it.

use serde_json::Value;

use super::manifest::CONTAINER;

/// The reasons for a container to wait that the kubelet retries, and that may clear up.
const RETRIED_REASONS: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "CreateContainerError"];

/// The reasons for a container to wait that mean it will never start.
const FATAL_REASONS: [&str; 3] =
    ["ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"];

/// A pod's status, with the cluster's explanation of it.
#[derive(Debug, PartialEq)]
pub(super) enum PodStatus {
    /// No node has room for the pod yet.
    Unscheduled(String),
    Starting(String),
    /// The container failed to start, and the kubelet is trying again.
    Retrying(String),
    Running,
    /// The pod has stopped, is gone, or will never start.
    Ended(String),
}

impl PodStatus {
    /// `pod` is null if the pod does not exist.
    pub fn from_json(pod: &Value) -> PodStatus {
        let status = &pod["status"];
        let conditions = &status["conditions"];
        let container = &find_element(&status["containerStatuses"], "name", CONTAINER)["state"];

        let why_it_ended = explanation(find_element(conditions, "type", "DisruptionTarget"))
            .or_else(|| explanation(status))
            .or_else(|| explanation(&container["terminated"]));
        if let Some(message) = why_it_ended {
            return PodStatus::Ended(message);
        }
        if pod.is_null() || !pod["metadata"]["deletionTimestamp"].is_null() {
            return PodStatus::Ended("the pod was deleted".to_owned());
        }
        if container["running"].is_object() {
            return PodStatus::Running;
        }

        let waiting = &container["waiting"];
        let reason = waiting["reason"].as_str().unwrap_or_default();
        let message = explanation(waiting).unwrap_or_else(|| "Pending".to_owned());
        if FATAL_REASONS.contains(&reason) {
            return PodStatus::Ended(message);
        }
        if RETRIED_REASONS.contains(&reason) {
            return PodStatus::Retrying(message);
        }
        match explanation(find_element(conditions, "type", "PodScheduled")) {
            Some(why_unscheduled) => PodStatus::Unscheduled(why_unscheduled),
            None => PodStatus::Starting(message),
        }
    }
}

/// The element of a list whose `key` has this `value`, or else null.
fn find_element<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let found = list.as_array().and_then(|list| list.iter().find(|element| element[key] == value));
    found.unwrap_or(&Value::Null)
}

/// An object's `reason`, followed by its `message` if it has one.
fn explanation(object: &Value) -> Option<String> {
    let reason = object["reason"].as_str()?;
    match object["message"].as_str() {
        Some(message) => Some(format!("{reason}: {}", message.trim())),
        None => Some(reason.to_owned()),
    }
}
