//! Slots as Slurm jobs.

use super::{Scene, assert_nothing_stays_running, beside, project, until};

const LAUNCHER: &str = "--launcher=srun --unbuffered";

#[test]
fn a_run_on_slurm_outlives_a_cancelled_job_and_leaves_nothing_when_its_lead_is_killed() {
    beside("slurm", || {
        a_job_is_cancelled();
        the_lead_is_killed();
    });
}

fn a_job_is_cancelled() {
    let mut project = project();
    let scene = Scene::new(&mut project, "echo $SLURM_JOB_ID");
    let (lead, job) = scene.start(&project, &[LAUNCHER]);
    project.sh(&format!("scancel {job}"));
    println!("{}", lead.finish().exits(0).says(&["its worker ended"]));
    scene.assert_all_landed(&project);
    assert_eq!(project.sh("cat t?.txt | grep ^SLURMD_NODENAME | sort -u | wc -l"), "2");
    until("the queue is empty", || project.sh("squeue --noheader").is_empty());
}

fn the_lead_is_killed() {
    let mut project = project();
    let scene = Scene::new(&mut project, "hostname");
    scene.start(&project, &[LAUNCHER]).0.kill();
    until("the queue is empty", || project.sh("squeue --noheader").is_empty());
    assert_nothing_stays_running(&project);
    // A call that the kill cuts off is charged in full, which can use up the first cap.
    project.pleach(&["resume", "--worker-tokens=200k"]).exits(0);
    scene.assert_all_landed(&project);
}
