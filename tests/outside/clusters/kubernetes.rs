//! Slots as pods, under the shipped role and the restricted Pod Security Standard.

use rustix::process::Signal;

use super::{Scene, assert_nothing_stays_running, beside, project, until};
use crate::support::{Project, assert_has, write};

const IMAGE: &str = "--kubernetes=localhost/worker:1";

#[test]
fn a_run_on_kubernetes_outlives_its_pods_and_leaves_none_behind() {
    beside("kubernetes", || {
        a_pod_is_evicted();
        the_lead_is_killed();
        a_pod_runs_out_of_memory();
        pods_that_do_not_start_say_why_and_clean_finds_a_stray();
    });
}

fn pods(project: &Project) -> String {
    project.sh("kubectl get pods --output=name")
}

fn start_script(project: &Project, script: &str, flags: &[&str]) -> crate::support::Live {
    write(&project.outside("plan.toml"), "[[task]]\nid = 'a'\nprompt = 'Do it.'\n");
    project.start(
        &[&["run", "--plan=../plan.toml", "--remote=workers", "--agent-command", script], flags]
            .concat(),
    )
}

fn a_pod_is_evicted() {
    let mut project = project();
    let template =
        "{apiVersion: v1, kind: Pod, spec: {containers: [{env: [{name: FROM, value: template}]}]}}";
    write(&project.home.join("pod.yaml"), template);
    project.set_user_settings(
        "[kubernetes]\nnamespace = 'agents'\ncpu = 0.1\ntemplate = '~/pod.yaml'",
    );
    let scene = Scene::new(&mut project, "hostname");
    let (lead, pod) = scene.start(&project, &[IMAGE]);
    let eviction = format!(
        r#"{{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {{"name": "{pod}"}}}}"#
    );
    let path = format!("/api/v1/namespaces/agents/pods/{pod}/eviction");
    project.sh(&format!(
        "echo '{eviction}' | kubectl --context=admin create --raw={path} --filename=-"
    ));
    println!("{}", lead.finish().exits(0).says(&["Eviction", "sandbox: Landlock"]));
    scene.assert_all_landed(&project);
    assert_eq!(project.read("late.txt"), "more\n");
    assert_has(&project.read("t1.txt"), &["FROM=template", "\n10001\n", "secrets: No such file"]);
    until("no pod is left", || pods(&project).is_empty());
}

fn the_lead_is_killed() {
    let mut project = project();
    let scene = Scene::new(&mut project, "hostname");
    scene.start(&project, &[IMAGE]).0.kill();
    until("no pod is left", || pods(&project).is_empty());
    assert_nothing_stays_running(&project);
    // A call that the kill cuts off is charged in full, which can use up the first cap.
    project.pleach(&["resume", "--worker-tokens=200k"]).exits(0);
    scene.assert_all_landed(&project);
}

fn a_pod_runs_out_of_memory() {
    let project = project();
    project.set_user_settings("[kubernetes]\nmemory = '100Mi'");
    let mut lead = start_script(&project, "tail /dev/zero", &[IMAGE]);
    lead.wait_for("OOMKilled");
    project.pleach(&["status"]).says(&["1 slot lost", "OOMKilled"]);
    assert_eq!(project.task("a")["attempts"], 1);
    lead.signal(Signal::INT);
    lead.finish().exits(130);
    until("no pod is left", || pods(&project).is_empty());
}

fn pods_that_do_not_start_say_why_and_clean_finds_a_stray() {
    let project = project();
    let mut lead = start_script(&project, "true", &["--kubernetes=localhost/missing:1"]);
    lead.wait_for("ImagePull");
    project.pleach(&["status"]).says(&["1 slot to start", "ImagePull"]);
    lead.kill();
    until("no pod is left", || pods(&project).is_empty());

    project.set_user_settings("[kubernetes]\ncpu = 999");
    let mut lead = start_script(&project, "true", &[IMAGE]);
    lead.wait_for("Insufficient cpu");
    project.pleach(&["status"]).says(&["1 slot to start: Unschedulable"]);
    // As when the lead's whole machine fails.
    lead.signal(Signal::STOP);
    project.sh(&format!("kill -KILL $(cat /proc/{}/task/*/children)", lead.id()));
    lead.kill();
    assert_eq!(pods(&project).lines().count(), 1);
    project.pleach(&["clean"]).exits(0).says(&["Deleted the pod pleach-"]);
    until("no pod is left", || pods(&project).is_empty());
}
