//! The pod of one slot.

use pleach_worker::KEEPER_SOCKET;
use serde_json::{Value, json};

use super::OWNER_LABEL;
use crate::settings::Kubernetes;

pub(super) const CONTAINER: &str = "worker";

/// The template may change the defaults, but not what the promises rest on.
/// Its first container becomes the worker's.
pub(super) fn of_pod(cluster: &Kubernetes, template: Value, name: &str, owner: &str) -> Value {
    let mut pod = json!({"spec": {
        "enableServiceLinks": false,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            // So that the pod's status has the keeper's last words.
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }],
    }});
    lay_over(&mut pod, template);
    let variables = pod["spec"]["containers"][0]["env"].as_array().cloned().unwrap_or_default();
    let keeper = json!({"name": KEEPER_SOCKET, "value": "/tmp/pleach-keeper"});
    let fixed = json!({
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
                "env": ([variables, vec![keeper]].concat()),
            }],
        },
    });
    lay_over(&mut pod, fixed);
    // A build may use spare cores, but no memory that was not set aside for it.
    let amounts = [
        ("requests", "cpu", &cluster.cpu),
        ("requests", "memory", &cluster.memory),
        ("limits", "memory", &cluster.memory),
    ];
    for (kind, resource, amount) in amounts.iter().filter(|(.., amount)| amount.is_some()) {
        lay_over(
            &mut pod,
            json!({"spec": {"containers": [{"resources": {*kind: {*resource: amount}}}]}}),
        );
    }
    pod
}

/// Merges objects by key and lists by place. A null changes nothing.
fn lay_over(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (_, Value::Null) => {}
        (Value::Object(lower), Value::Object(upper)) => {
            upper
                .into_iter()
                .for_each(|(key, value)| lay_over(lower.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(lower), Value::Array(upper))
            if upper.first().is_some_and(Value::is_object) =>
        {
            lower.resize(lower.len().max(upper.len()), Value::Null);
            lower.iter_mut().zip(upper).for_each(|(lower, upper)| lay_over(lower, upper));
        }
        (lower, upper) => *lower = upper,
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
        let spec = &of_pod(&cluster, template, "pod", "me")["spec"];
        assert_eq!(
            (&spec["automountServiceAccountToken"], &spec["restartPolicy"]),
            (&json!(false), &json!("Never"))
        );
        assert_eq!(
            (&spec["nodeSelector"]["disk"], &spec["containers"][1]["name"]),
            (&json!("ssd"), &json!("database"))
        );
        let worker = &spec["containers"][0];
        assert_eq!(
            (&worker["env"][0]["name"], &worker["env"][1]["name"]),
            (&json!("A"), &json!(KEEPER_SOCKET))
        );
        assert_eq!(
            worker["resources"],
            json!({"requests": {"cpu": 2, "memory": "4Gi"}, "limits": {"memory": "4Gi"}})
        );
    }
}
