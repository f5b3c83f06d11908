//! The queue beside mergetrain, on one backlog: 64 finished branches, three of them red.

use std::time::Duration;

use crate::measure::{installed, timed};
use crate::support::{Project, task};

const TEST: &str = "echo >> $OUTSIDE/runs; sleep 1; ! ls | grep -q red";
const REDS: [usize; 3] = [9, 30, 52];

fn file(n: usize) -> String {
    format!("{}{n}", if REDS.contains(&n) { "red" } else { "green" })
}

pub fn run() {
    for (name, (time, runs)) in [("pleach", with_pleach()), ("mergetrain", with_mergetrain())] {
        println!("{name}: {runs} runs of a 1 s test, in {time:.1?}");
    }
}

/// The first task holds the gate until the backlog stands behind it.
fn with_pleach() -> (Duration, usize) {
    let project = Project::tested_by(&format!("test ! -e first || cat $OUTSIDE/gate; {TEST}"));
    project.commit(&[(
        "pleach.toml",
        "[caps]\nattempts = 1\n[gate]\ntest = 'sh check.sh'\nquick = 'true'\nreruns = 0",
    )]);
    let gate = project.latch("gate");
    let backlog = (0..64).map(|n| task(&format!("t{n}"), &format!("touch {}", file(n))));
    let tasks: Vec<_> = [task("first", "touch first")].into_iter().chain(backlog).collect();
    let mut lead = project.start_tasks(&tasks, &["--workers=1"]);
    let held = gate.reached_once();
    lead.wait_for_count("is queued", tasks.len());
    drop(held);
    lead.wait_for("first: landed");
    let time = timed(|| drop(lead.finish().exits(1)));
    assert_eq!(project.sh("ls | grep -c green; ! ls | grep red"), "61");
    // Less the baseline's, and the first task's.
    (time, project.lines("runs").len() - 2)
}

fn with_mergetrain() -> (Duration, usize) {
    let (project, mergetrain) = (Project::empty(), installed("mergetrain"));
    let test = TEST.replace("$OUTSIDE", project.outside("").to_str().unwrap());
    let settings =
        "version: 2\nproject:\n  name: bench\ngates:\n  - name: test\n    run: sh check.sh\n";
    project.commit(&[
        ("check.sh", &test),
        (".mergetrain.yaml", settings),
        (".gitignore", ".mergetrain/\n"),
    ]);
    project.sh("git init -q --bare -b main ../origin; git remote add origin $OUTSIDE/origin; git push -qu origin main");
    for file in (0..64).map(file) {
        project.sh(&format!(
            "git worktree add -q ../{file}; (cd ../{file}; touch {file}; git add .; git commit -qm {file})
            {mergetrain} enqueue --auto --task {file} --branch {file} --worktree ../{file}"
        ));
    }
    let time = timed(|| drop(project.sh(&format!("{mergetrain} daemon --once || true"))));
    assert_eq!(
        project.sh(
            "git -C ../origin ls-tree main > ../files; grep -c green ../files; ! grep red ../files"
        ),
        "61"
    );
    (time, project.lines("runs").len())
}
