//! Builds the manifest of one slot's pod.

use pleach_worker::SUPERVISOR_SOCKET_VARIABLE;
use serde_json::{Value, json};

use super::OWNER_LABEL;
use crate::settings::Kubernetes;

/// The name of the container in which the worker runs.
pub(super) const CONTAINER: &str = "worker";

/// Merges pleach's defaults, the user's template and the fields that pleach requires, in that order.
///
/// The template's first container becomes the worker's.
pub(super) fn build(cluster: &Kubernetes, template: Value, name: &str, owner: &str) -> Value {
    let mut pod = default_fields();
    merge(&mut pod, template);

    let mut env = pod["spec"]["containers"][0]["env"].as_array().cloned().unwrap_or_default();
    env.push(json!({"name": SUPERVISOR_SOCKET_VARIABLE, "value": "/tmp/pleach-keeper"}));
    merge(&mut pod, required_fields(cluster, name, owner, &env));

    // Only memory has a limit: a build may use spare cores, but no memory beyond what it reserved.
    if let Some(cpu) = &cluster.cpu {
        merge_resources(&mut pod, json!({"requests": {"cpu": cpu}}));
    }
    if let Some(memory) = &cluster.memory {
        let resources = json!({"requests": {"memory": memory}, "limits": {"memory": memory}});
        merge_resources(&mut pod, resources);
    }
    pod
}

/// The fields that a template may change.
fn default_fields() -> Value {
    json!({"spec": {
        "enableServiceLinks": false,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            // This puts the end of a failed container's log in the pod's status.
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }],
    }})
}

/// The fields that a template can't change, because pleach's promises rest on them.
fn required_fields(cluster: &Kubernetes, name: &str, owner: &str, env: &[Value]) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/managed-by": "pleach", OWNER_LABEL: owner}},
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true},
            "containers": [{
                "name": CONTAINER,
                "image": cluster.image,
                "command": ["pleach"],
                "args": ["keeper"],
                "securityContext": {"runAsNonRoot": true},
                "env": env,
            }],
        },
    })
}

fn merge_resources(pod: &mut Value, resources: Value) {
    merge(pod, json!({"spec": {"containers": [{"resources": resources}]}}));
}

/// Merges objects by key, and lists of objects by position. A null in `overlay` changes nothing,
/// and any other value replaces that in `base`.
fn merge(base: &mut Value, overlay: Value) {
    match (base, overlay) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(overlay)) => {
            for (key, value) in overlay {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(overlay))
            if overlay.first().is_some_and(Value::is_object) =>
        {
            if base.len() < overlay.len() {
                base.resize(overlay.len(), Value::Null);
            }
            for (element, value) in base.iter_mut().zip(overlay) {
                merge(element, value);
            }
        }
        (base, overlay) => *base = overlay,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_adds_to_the_pod_but_gets_no_token_or_restart() {
        let cluster = toml::from_str("image = 'worker:1'\ncpu = 2\nmemory = '4Gi'").unwrap();
        let template = json!({"spec": {
            "automountServiceAccountToken": true,
            "restartPolicy": "Always",
            "nodeSelector": {"disk": "ssd"},
            "containers": [{"name": "mine", "env": [{"name": "A", "value": "b"}]}, {"name": "database"}],
        }});
        let spec = &build(&cluster, template, "pod", "me")["spec"];
        assert_eq!(spec["automountServiceAccountToken"], false);
        assert_eq!(spec["restartPolicy"], "Never");
        assert_eq!(spec["nodeSelector"]["disk"], "ssd");
        assert_eq!(spec["containers"][1]["name"], "database");

        let worker = &spec["containers"][0];
        assert_eq!(worker["env"][0]["name"], "A");
        assert_eq!(worker["env"][1]["name"], SUPERVISOR_SOCKET_VARIABLE);
        assert_eq!(
            worker["resources"],
            json!({"requests": {"cpu": 2, "memory": "4Gi"}, "limits": {"memory": "4Gi"}})
        );
    }
}
