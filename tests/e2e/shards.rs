//! `gate.shards`: the suite in parts, none of which may go missing.

use crate::remote::plain_launcher;
use crate::support::{Project, task};

/// Six tests, dealt out to the shards. Test `N` fails if the file `redN` exists.
const RUNNER: &str = r#"
echo $PLEACH_SHARD/$PLEACH_SHARDS $PLEACH_SLOT >> $OUTSIDE/runs
if [ -e odd -a $PLEACH_SHARD = 2 ]; then . ./odd; fi
count=0 status=0
for test in $(seq $PLEACH_SHARD $PLEACH_SHARDS 6); do
    count=$((count + 1))
    if [ -e red$test ]; then echo "not ok $count - t$test"; status=1; else echo "ok $count - t$test"; fi
done
echo "1..$count"
exit $status"#;

fn project(runner: &str, gate: &str) -> Project {
    let settings = format!(
        "[caps]\nattempts = 1\n[gate]\ntest = 'sh check.sh'\nshards = 3\nreruns = 0\n{gate}"
    );
    Project::with(&[("check.sh", runner), ("pleach.toml", &settings)])
}

#[test]
fn shards_run_side_by_side_on_local_and_remote_slots_and_are_counted_as_one_suite() {
    for is_remote in [false, true] {
        let waits = "if [ -e a -a $PLEACH_SHARDS = 3 ]; then cat $OUTSIDE/shard$PLEACH_SHARD; fi";
        let mut project = project(&format!("{waits}{RUNNER}"), "");
        let launcher = plain_launcher(&mut project);
        let latches = [1, 2, 3].map(|shard| project.latch(&format!("shard{shard}")));
        let flags: &[&str] = if is_remote { &[&launcher] } else { &[] };
        let run = project.start_tasks(&[task("a", "touch a")], flags);
        drop(latches.each_ref().map(|latch| latch.reached_once()));
        run.finish().exits(0);

        assert_eq!(project.status()["run"]["tests"]["passed"], 6);
        let runs = project.sh("sort -u ../runs");
        assert_eq!(runs, "1/1 1\n1/3 2001\n2/3 2002\n3/3 2003");
    }
}

#[test]
fn a_shard_that_fails_is_silent_or_is_lost_is_never_a_pass() {
    let kills_its_worker = "kill -KILL $(cat $OUTSIDE/launcher-$PLEACH_SLOT)";
    let odd = |script: &str| format!("echo '{script}' > odd");
    for script in [
        "touch red5".into(),
        odd("exit 0"),
        odd("echo 1..0; exit 0"),
        odd("kill $$"),
        odd(kills_its_worker),
    ] {
        // With two slots, one of them runs two shards in turn.
        let mut project = project(RUNNER, "quick = 'true'\nslots = 2");
        let launcher = plain_launcher(&mut project);
        let ended = project
            .run_tasks(&[task("a", &script), task("b", "touch b")], &["--workers=1", &launcher]);
        ended.exits(1);
        assert_eq!(project.landed(), ["b"], "{script}");
    }
}

#[test]
fn a_command_that_ignores_its_shard_stops_the_run_at_the_start() {
    let project = project("echo 'ok 1 - a'; echo 'ok 2 - b'; echo 1..2", "");
    project
        .run_tasks(&[task("a", "touch a")], &[])
        .exits(2)
        .says(&["every shard ran the same tests"]);
}
