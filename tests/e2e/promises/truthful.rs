//! Truthful: status and exit codes agree with git, and with what really happened.

use pleach_demo::Reply;

use crate::model::{MODELS, serve};
use crate::support::{Live, Project, task};

#[test]
fn work_is_landed_only_while_it_is_on_the_target() {
    for (script, state) in [
        ("git reset -q --hard HEAD^", "a held not_on_target"),
        ("git revert --no-edit HEAD", "a held not_on_target"),
        ("git revert --reference --no-edit HEAD", "a held not_on_target"),
        ("git rm -q a; git commit -qm 'By hand'", "a held not_on_target"),
        ("git mv a b; git commit -qm Renamed", "a landed"),
        ("echo 2 >> a; git commit -qa --amend -m Mine", "a landed"),
        ("git revert --no-edit HEAD; git revert --no-edit HEAD", "a landed"),
        ("git commit -q --amend --no-edit --date=2001-01-01T00:00:00", "a landed"),
        ("git reset -q --soft HEAD^; git commit -qm Squashed", "a landed"),
        ("echo 2 > a; git commit -qam Later", "a landed"),
    ] {
        let project = Project::confined_simple();
        project.run_tasks(&[task("a", "echo 1 > a")], &[]).exits(0);
        project.sh(script);
        assert_eq!(project.states(), [state], "{script}");
        if state != "a landed" {
            project.pleach(&["resume"]).exits(1).says(&["no longer on main", "pleach retry a"]);
            project.pleach(&["retry", "a"]).exits(0);
            project.pleach(&["resume"]).exits(0);
            assert_eq!(
                (project.read("a").as_str(), &project.states()[..]),
                ("1\n", &["a landed".into()][..])
            );
        }
    }
}

#[test]
fn a_task_waits_for_a_prerequisite_that_the_user_has_reset_away() {
    let project = Project::confined_simple();
    let latch = project.latch("parked");
    let tasks = [
        task("a", "touch a").with("paths = ['a']"),
        task("b", "cat $OUTSIDE/parked; touch b").with("after = ['a']\npaths = ['a', 'b']"),
    ];
    let run = project.start_tasks(&tasks, &[]);
    let held = latch.reached_once();
    project.git("reset -q --hard HEAD^");
    drop(held);
    run.finish().exits(1);
    assert_eq!(project.states(), ["a held not_on_target", "b waiting waits_for_task"]);
    assert_eq!(project.landed(), [""; 0]);

    project.pleach(&["retry", "a"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.landed(), ["a", "b"]);
}

#[test]
fn landings_that_the_journal_has_lost_are_found_by_their_trailers() {
    let project = Project::confined_simple();
    let latch = project.latch("parked");
    let run = project.start_tasks(&[task("a", "cat $OUTSIDE/parked; echo run >> a")], &[]);
    let held = latch.reached_once();
    project.sh("cp .git/pleach/runs/1/journal.db $OUTSIDE");
    drop(held);
    run.finish().exits(0);
    project.sh("rm .git/pleach/runs/1/journal.db*; cp $OUTSIDE/journal.db .git/pleach/runs/1");

    assert_eq!(project.states(), ["a landed"]);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("a"), "run\n");
}

#[test]
fn spend_reaches_the_journals_own_file_while_the_run_goes_on() {
    let mut project = Project::confined_simple();
    let latch = project.latch("parked");
    let server = serve(&mut project, |_| Reply::bash("cat $OUTSIDE/parked"));
    let run = crate::model::start(&project, &server, MODELS[0], &["a"], &[]);
    let _held = latch.reached();
    // The lead checkpoints once a second, and nothing tells of that.
    let wait = "for n in $(seq 600); do grep -q settled .git/pleach/runs/1/journal.db && exit; sleep 0.1; done; exit 1";
    project.sh(wait);
    run.kill();
    project.sh("rm .git/pleach/runs/1/journal.db-*");
    assert_eq!(project.status()["run"]["tokens"]["total"], server.usage().total());
}

#[test]
fn detach_returns_only_once_the_target_has_passed() {
    let project = Project::confined_and_tested_by("echo the database is down; false");
    project.run_tasks(&[task("a", "touch a")], &["--detach"]).exits(2).says(&["on main itself"]);

    let (test, agent) = (project.latch("test"), project.latch("agent"));
    project.commit(&[("check.sh", "cat $OUTSIDE/test")]);
    let mut run = project.start_tasks(&[task("a", "cat $OUTSIDE/agent; touch a")], &["--detach"]);
    run.wait_for("Waiting for the first test run");
    drop(test.reached_once());
    run.finish().exits(0).says(&["Running in the background"]);
    drop(agent.reached());
    project.pleach(&["events", "-f"]).exits(0);
    assert_eq!(project.landed(), ["a"]);
}

#[test]
fn until_green_does_not_succeed_while_a_task_of_the_users_has_failed() {
    let mut project = Project::confined_simple();
    let latch = project.latch("planning");
    let server = serve(&mut project, |request| match request.step() {
        0 if request.is_planner() => Reply::bash("cat $OUTSIDE/planning; : > pleach-plan.toml"),
        0 => Reply::write("broken", ""),
        _ => Reply::text("Done."),
    });
    let model = ["--model", MODELS[0], "--base-url", &server.url()];
    let run = project
        .with_attempts(1)
        .start(&[&["run", "--until-green", "--run-tokens=5M"], &model[..]].concat());
    let held = latch.reached_once();
    project.pleach(&["add", "mine"]).exits(0);
    drop(held);
    run.finish().exits(1);
    assert_eq!(project.states(), ["mine failed check_failed"]);
}

#[test]
fn more_workers_than_the_open_file_limit_allows_are_refused_once() {
    let project = Project::confined_simple();
    let tasks: Vec<_> = (0..30).map(|n| task(&format!("t{n}"), "touch $PLEACH_TASK")).collect();
    let run = |workers: &str| {
        let mut shell = project.command("sh");
        shell.args(["-c", r#"ulimit -n 256; exec "$0" "$@""#, &project.program]);
        Live::start(shell.args(project.plan(&tasks)).args(["--workers", workers])).finish()
    };
    let refusal = run("64").exits(2).says(&["the hard limit is 256", "--workers 25"]);
    assert_eq!(refusal.stderr.matches("error").count(), 1);
    assert!(!run("25").exits(0).stderr.contains("open files"));
}

#[test]
fn tasks_that_are_squashed_together_or_put_back_by_hand_are_landed() {
    let tasks = [task("a", "echo a > list"), task("b", "echo b >> list").with("after = ['a']")];
    let project = Project::confined_simple();
    project.run_tasks(&tasks, &[]).exits(0);
    project.sh(
        "git reset -q --soft HEAD~2; git commit -qm Squashed; echo c > list; git commit -qam More",
    );
    assert_eq!(project.states(), ["a landed", "b landed"]);

    let project = Project::confined_simple();
    project.run_tasks(&tasks, &[]).exits(0);
    project.git("revert --no-edit HEAD");
    project.pleach(&["resume"]).exits(1);
    project.git("revert --no-edit HEAD");
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.states(), ["a landed", "b landed"]);
}

#[test]
fn work_that_was_reset_away_and_pruned_is_not_landed() {
    let project = Project::confined_simple();
    project
        .run_tasks(&[task("a", "touch a"), task("b", "touch b").with("after = ['a']")], &[])
        .exits(0);
    project.pleach(&["clean"]).exits(0);
    project.sh("git reset -q --hard HEAD^; rm .git/ORIG_HEAD; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_eq!(project.states(), ["a landed", "b held not_on_target"]);
    project.pleach(&["retry", "b"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.landed(), ["a", "b"]);
}
