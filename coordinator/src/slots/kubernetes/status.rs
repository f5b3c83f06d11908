//! How a pod stands, in the cluster's own words.

use serde_json::Value;

use super::manifest::CONTAINER;

/// Why a container may wait that will not start unless someone acts, and why one never will.
const MAY_PASS: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "CreateContainerError"];
const LASTING: [&str; 3] = ["ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"];

#[derive(Debug, PartialEq)]
pub(super) enum Standing {
    Unplaced(String),
    Starting(String),
    Failing(String),
    Running,
    Over(String),
}

/// `pod` is null if there is none.
pub(super) fn of(pod: &Value) -> Standing {
    let status = &pod["status"];
    let find = |list: &str, key: &str, name: &str| {
        status[list]
            .as_array()
            .into_iter()
            .flatten()
            .find(|entry| entry[key] == name)
            .cloned()
            .unwrap_or_default()
    };
    let state = &find("containerStatuses", "name", CONTAINER)["state"];
    let ended = [&find("conditions", "type", "DisruptionTarget"), status, &state["terminated"]]
        .into_iter()
        .find_map(words);
    let is_deleted = pod.is_null() || !pod["metadata"]["deletionTimestamp"].is_null();
    if let Some(why) = ended.or_else(|| is_deleted.then(|| "the pod was deleted".to_owned())) {
        return Standing::Over(why);
    }
    let waits_for = state["waiting"]["reason"].as_str().unwrap_or_default();
    match (words(&state["waiting"]), words(&find("conditions", "type", "PodScheduled"))) {
        _ if state["running"].is_object() => Standing::Running,
        (Some(words), _) if LASTING.contains(&waits_for) => Standing::Over(words),
        (Some(words), _) if MAY_PASS.contains(&waits_for) => Standing::Failing(words),
        (_, Some(words)) => Standing::Unplaced(words),
        (words, None) => Standing::Starting(words.unwrap_or_else(|| "Pending".into())),
    }
}

fn words(of: &Value) -> Option<String> {
    let reason = of["reason"].as_str()?;
    Some(
        of["message"]
            .as_str()
            .map(str::trim)
            .map_or(reason.to_owned(), |message| format!("{reason}: {message}")),
    )
}
