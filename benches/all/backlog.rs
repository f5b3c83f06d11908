//! Compares the merge queue with mergetrain on 64 finished branches of toolz, six of which fail its
//! pytest suite. Each side is timed from the start of its process, with all the branches queued.

use std::time::Duration;

use crate::measure::{installed, timed};
use crate::support::{Project, task};

const BRANCHES: usize = 64;
/// The branches that fail, and the function of toolz that each one breaks.
const FAILING_BRANCHES: [(usize, &str); 6] =
    [(3, "tail"), (9, "nth"), (10, "interpose"), (30, "topk"), (52, "peekn"), (63, "isdistinct")];

pub fn run() {
    let sides = [
        ("pleach", with_pleach("")),
        ("pleach without picking tests", with_pleach("only = ''")),
        ("mergetrain", with_mergetrain()),
    ];
    for (name, (time, runs)) in sides {
        let whole = runs.iter().filter(|run| run.is_empty()).count();
        let picked = runs.len() - whole;
        println!(
            "{name}: {whole} runs of the whole suite (goal: 8) and {picked} of a few tests, in {time:.1?}"
        );
    }
}

/// Each run of pytest adds a line to `runs`, which has its filter if it has one.
fn toolz() -> Project {
    let project = Project::empty();
    let python = installed("python3");
    project.sh(&format!("for package in toolz tlz; do cp -r $(cd /; {python} -c 'import toolz; print(*toolz.__path__)')/../$package .; done"));
    let runs = project.outside("runs");
    let counter = format!(
        "def pytest_configure(config):\n    print(config.option.keyword, file=open({runs:?}, 'a'))\n"
    );
    project.commit(&[
        ("conftest.py", &counter),
        (".gitignore", "__pycache__\n.pytest_cache\n.mergetrain\n"),
    ]);
    project
}

fn test_command() -> String {
    format!("{} -m pytest -q toolz", installed("python3"))
}

fn edit_of(branch: usize) -> String {
    match FAILING_BRANCHES.iter().find(|(failing, _)| *failing == branch) {
        Some((_, name)) => {
            format!("sed -i 's/^def {name}(.*/&\\n    return None/' toolz/itertoolz.py")
        }
        None => format!("echo 'NUMBER = {branch}' > toolz/green{branch}.py"),
    }
}

#[track_caller]
fn assert_only_green_landed(project: &Project, git: &str) {
    let count = project.sh(&format!("{git} ls-tree -r main | grep -c green"));
    assert_eq!(count, (BRANCHES - FAILING_BRANCHES.len()).to_string());
    project.sh(&format!("! {git} show main:toolz/itertoolz.py | grep -qx '    return None'"));
}

fn with_pleach(setting: &str) -> (Duration, Vec<String>) {
    let project = toolz();
    let gate = format!("test = '{}'\nquick = 'true'\nreruns = 0\n{setting}", test_command());
    project
        .set_user_settings(&format!("caps.attempts = 1\nworktree.setup = 'true'\n[gate]\n{gate}"));
    let mut tasks: Vec<_> = (0..BRANCHES).map(|n| task(&format!("t{n}"), &edit_of(n))).collect();
    // The first lead only fills the queue. Its gate stands still at the first task until it is killed.
    tasks[0] = tasks[0].clone().with("check = 'case $PWD in */gate-*) cat $OUTSIDE/gate;; esac'");
    let latch = project.latch("gate");
    let mut lead = project.start_tasks(&tasks, &["--workers=1"]);
    let held = latch.reached_once();
    lead.wait_for_count("is queued", BRANCHES);
    lead.kill();
    drop(held);

    project.sh("rm ../runs");
    let time = timed(|| project.pleach(&["resume"]).exits(1));
    assert_only_green_landed(&project, "git");
    (time, project.lines("runs"))
}

fn with_mergetrain() -> (Duration, Vec<String>) {
    let project = toolz();
    let mergetrain = installed("mergetrain");
    let settings = format!(
        "version: 2\nproject:\n  name: bench\ngates:\n  - name: test\n    run: {}\n",
        test_command()
    );
    project.commit(&[(".mergetrain.yaml", &settings)]);
    project.sh("git init -q --bare -b main ../origin; git remote add origin $OUTSIDE/origin; git push -qu origin main");
    for n in 0..BRANCHES {
        let edit = edit_of(n);
        project.sh(&format!(
            "git worktree add -q ../t{n}; (cd ../t{n}; {edit}; git add .; git commit -qm t{n})
            {mergetrain} enqueue --auto --task t{n} --branch t{n} --worktree ../t{n}"
        ));
    }
    let time = timed(|| project.sh(&format!("{mergetrain} daemon --once || true")));
    assert_only_green_landed(&project, "git -C ../origin");
    (time, project.lines("runs"))
}
