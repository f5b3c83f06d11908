//! Large files and outputs.

use crate::support::{Project, assert_has, task};

#[test]
fn results_are_read_from_the_middle_of_a_huge_output() {
    let noise = "yes $(printf %0999d 0) | head -c 10M; echo";
    let suite = format!(
        "echo TAP version 13; echo 1..3; {noise}; {noise}; echo not ok 1 - old
        test -e broken && printf 'not '; echo ok 2 - guard; {noise}; echo ok 3 - last; exit 1"
    );
    let project = Project::confined_and_tested_by(&suite);
    let tasks = [task("innocent", "touch a"), task("guilty", "touch broken")];
    project.with_attempts(2).run_tasks(&tasks, &["--allow-red"]).exits(1);
    assert_eq!(project.states(), ["innocent landed", "guilty failed check_failed"]);
    assert_has(&project.prompts("guilty"), &["These must pass:\n- guard"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_lead_does_not_read_a_large_file_whole() {
    let project = Project::confined_and_tested_by(
        "case $PWD in */gate-*) test ! -e a || cat $OUTSIDE/gate;; esac",
    );
    project.sh("mkdir tests; truncate -s 150M tests/data.txt");
    project.commit(&[]);
    let gate = project.latch("gate");
    let tasks =
        [task("a", "touch a; echo more >> tests/data.txt").with("edits_tests = ['tests/']")];
    let run = project.with_attempts(1).start_tasks(&tasks, &[]);
    let held = gate.reached_once();
    let peak = project.sh(&format!("awk '/VmHWM/ {{ print $2 }}' /proc/{}/status", run.id()));
    assert!(peak.parse::<u64>().unwrap() < 120_000, "{peak} kB");
    drop(held);
    run.finish().exits(0);
}

#[test]
fn thousands_of_changed_files_in_one_folder_land() {
    let project = Project::confined_simple();
    let script = "mkdir many; cd many; seq 8000 | xargs touch";
    project.with_attempts(1).run_tasks(&[task("a", script)], &[]).exits(0);
    assert_eq!(project.sh("ls many | wc -l").trim(), "8000");
}
