//! Which task starts when, and where.

use crate::support::{Project, task};

const NOTE_START: &str = "echo $PLEACH_TASK >> $OUTSIDE/order; touch $PLEACH_TASK";

#[test]
fn a_task_starts_from_a_tip_that_holds_its_prerequisites() {
    let project = Project::simple();
    let tasks = [
        task("both", "cat a b > both").with("after = ['a', 'b']"),
        task("a", "echo a > a"),
        task("b", "echo b > b"),
    ];
    project.run_tasks(&tasks, &[]).exits(0);
    assert_eq!(project.read("both"), "a\nb\n");
}

#[test]
fn the_longest_chain_goes_first() {
    let project = Project::simple();
    let tasks = [
        task("alone", NOTE_START),
        task("pair", NOTE_START),
        task("pair2", NOTE_START).with("after = ['pair']"),
        task("long", NOTE_START),
        task("long2", NOTE_START).with("after = ['long']"),
        task("long3", NOTE_START).with("after = ['long2']"),
    ];
    project.run_tasks(&tasks, &["--workers", "1"]).exits(0);
    assert_eq!(project.lines("order")[..2], ["long", "pair"]);
}

#[test]
fn tasks_after_a_failure_are_skipped() {
    let project = Project::simple();
    let tasks = [
        task("bad", "touch broken"),
        task("next", NOTE_START).with("after = ['bad']"),
        task("last", NOTE_START).with("after = ['next', 'fine']"),
        task("fine", NOTE_START),
    ];
    project.run_tasks(&tasks, &[]).exits(1).says(&["Left skipped: next, last"]);
    let skipped = ["next skipped dependency_failed", "last skipped dependency_failed"];
    assert_eq!(
        project.states(),
        ["bad failed check_failed", skipped[0], skipped[1], "fine landed"]
    );
    assert_eq!(project.lines("order"), ["fine"]);
}

#[test]
fn workers_run_at_once_each_in_its_own_worktree() {
    let project = Project::simple();
    let ids = ["a", "b", "c"];
    let latches = ids.map(|id| project.latch(id));
    let tasks = ids.map(|id| {
        task(id, "touch $PLEACH_TASK; cat $OUTSIDE/$PLEACH_TASK; ls [abc] > $PLEACH_TASK.saw")
    });
    let run = project.start_tasks(&tasks, &["--workers", "3"]);
    let held = latches.each_ref().map(|latch| latch.reached());
    assert_eq!(project.git("worktree list").matches("/worker-").count(), 3);
    drop(held);
    run.finish().exits(0);
    assert_eq!(project.sh("cat *.saw"), "a\nb\nc");
}

#[test]
fn slots_are_reused_with_their_caches_and_set_up_again_only_for_checks() {
    let project = Project::with(&[
        (".gitignore", "cache\ndeps\n"),
        (
            "pleach.toml",
            "[gate]\ntest = 'test -e deps'\n[worktree]\nsetup = 'touch deps; echo $PLEACH_SLOT >> $OUTSIDE/setups'\nkeep = ['deps']\n",
        ),
    ]);
    let tasks =
        ["a", "b", "c"].map(|id| task(id, "echo $PLEACH_TASK >> cache; cp cache $PLEACH_TASK"));
    project.run_tasks(&tasks, &["--workers", "1"]).exits(0);
    assert_eq!(project.read("c"), "a\nb\nc\n");
    // Each own check sets up, and no agent does. The gate tests the target, and the tasks in batches.
    let count = |slot| project.lines("setups").iter().filter(|line| *line == slot).count();
    assert_eq!(count("1"), 3);
    assert!((2..=4).contains(&count("2001")));
}

#[test]
fn what_set_up_does_to_tracked_files_is_not_the_agents_work() {
    let project = Project::with(&[
        ("lock", "1\n"),
        ("pleach.toml", "gate.test = 'true'\nworktree.setup = 'echo 2 >> lock'\n"),
    ]);
    project.run_tasks(&[task("idle", "true"), task("a", "touch a")], &[]).exits(1);
    assert_eq!(project.states(), ["idle failed no_change", "a landed"]);
    assert_eq!(project.read("lock"), "1\n");
}
