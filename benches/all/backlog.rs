//! Compares the merge queue with mergetrain on 64 finished branches, three of which fail the tests.

use std::time::Duration;

use crate::measure::{installed, timed};
use crate::support::{Project, task};

const TEST: &str = "echo >> $OUTSIDE/runs; sleep 1; ! ls | grep -q red";
const BRANCHES: usize = 64;
const FAILING_BRANCHES: [usize; 3] = [9, 30, 52];

/// The file that a branch adds. A file named "red" fails the test.
fn file_name(n: usize) -> String {
    format!("{}{n}", if FAILING_BRANCHES.contains(&n) { "red" } else { "green" })
}

pub fn run() {
    for (name, (time, runs)) in [("pleach", with_pleach()), ("mergetrain", with_mergetrain())] {
        println!("{name}: {runs} runs of a 1 s test, in {time:.1?}");
    }
}

/// Returns the time and the number of test runs. The first task blocks the gate until all are
/// queued.
fn with_pleach() -> (Duration, usize) {
    let project = Project::tested_by(&format!("test ! -e first || cat $OUTSIDE/gate; {TEST}"));
    project.commit(&[(
        "pleach.toml",
        "[caps]\nattempts = 1\n[gate]\ntest = 'sh check.sh'\nquick = 'true'\nreruns = 0",
    )]);
    let gate = project.latch("gate");
    let mut tasks = vec![task("first", "touch first")];
    for n in 0..BRANCHES {
        tasks.push(task(&format!("t{n}"), &format!("touch {}", file_name(n))));
    }
    let mut lead = project.start_tasks(&tasks, &["--workers=1"]);
    let held = gate.reached_once();
    lead.wait_for_count("is queued", tasks.len());
    drop(held);
    lead.wait_for("first: landed");
    let time = timed(|| lead.finish().exits(1));
    assert_eq!(project.sh("ls | grep -c green; ! ls | grep red"), "61");
    // Don't count the test runs for the baseline and for the first task.
    (time, project.lines("runs").len() - 2)
}

fn with_mergetrain() -> (Duration, usize) {
    let project = Project::empty();
    let mergetrain = installed("mergetrain");
    let test = TEST.replace("$OUTSIDE", project.outside("").to_str().unwrap());
    let settings =
        "version: 2\nproject:\n  name: bench\ngates:\n  - name: test\n    run: sh check.sh\n";
    project.commit(&[
        ("check.sh", &test),
        (".mergetrain.yaml", settings),
        (".gitignore", ".mergetrain/\n"),
    ]);
    project.sh("git init -q --bare -b main ../origin; git remote add origin $OUTSIDE/origin; git push -qu origin main");
    for file in (0..BRANCHES).map(file_name) {
        project.sh(&format!(
            "git worktree add -q ../{file}; (cd ../{file}; touch {file}; git add .; git commit -qm {file})
            {mergetrain} enqueue --auto --task {file} --branch {file} --worktree ../{file}"
        ));
    }
    let time = timed(|| project.sh(&format!("{mergetrain} daemon --once || true")));
    assert_eq!(
        project.sh(
            "git -C ../origin ls-tree main > ../files; grep -c green ../files; ! grep red ../files"
        ),
        "61"
    );
    (time, project.lines("runs").len())
}
