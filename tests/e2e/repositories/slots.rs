//! A slot is ready to build in, and mends itself.

use std::collections::BTreeSet;

use crate::support::{Project, assert_has, task};

#[test]
fn included_files_reach_every_slot_afresh_and_are_never_committed() {
    let test = "grep -qx secret .env && test -e 'conf/a key' && ! test -e other.log && ! test -e loose \
        && case $PWD in */gate-*) echo spoilt > .env;; esac";
    let project = Project::confined_and_tested_by(test);
    let list = ".env\nconf/\nloose\n";
    project.commit(&[(".gitignore", ".env\nconf/\n*.log\n"), (".worktreeinclude", list)]);
    project.sh("echo secret > .env; mkdir conf; touch 'conf/a key' other.log loose");
    project.run_tasks(&[task("a", "cp .env seen; : > .gitignore; git add -A")], &[]).exits(0);

    assert_eq!(project.git("show --format= --name-only main"), ".gitignore\nseen");
    assert_eq!(project.read(".env"), "secret\n");
}

#[test]
fn included_files_are_not_written_through_a_link() {
    let project = Project::confined_simple();
    project.commit(&[(".gitignore", ".env\n*.key\n"), (".worktreeinclude", ".env\n*.key\n")]);
    project.sh("git switch -qc other; mkdir $OUTSIDE/elsewhere; ln -s $OUTSIDE/elsewhere conf");
    project.commit(&[]);
    project.sh("git switch -q main; echo secret > .env; mkdir conf; touch conf/a.key");
    let script = "rm .env; ln -s $OUTSIDE/elsewhere/env .env; touch a";
    project.run_tasks(&[task("a", script)], &["--into", "other"]).exits(0);
    assert_eq!(project.sh("ls $OUTSIDE/elsewhere"), "");
}

#[test]
fn set_up_that_failed_halfway_runs_again() {
    let project = Project::confined_and_tested_by("test -e deps/whole");
    let setup = "mkdir -p deps; test -e $OUTSIDE/mended || exit 1; touch deps/whole";
    let settings = project.read("pleach.toml") + &format!("[worktree]\nsetup = '{setup}'\n");
    project.commit(&[("pleach.toml", &settings)]);
    project.run_tasks(&[task("a", "touch a")], &[]).exits(2);

    project.sh("touch $OUTSIDE/mended");
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    assert_eq!(project.git("show --format= --name-only main"), "a");
}

#[test]
fn each_slot_has_ports_and_a_temporary_folder_of_its_own() {
    let project = Project::confined_and_tested_by(
        "echo $PLEACH_SLOT $PORT $PLEACH_PORTS $TMPDIR >> $OUTSIDE/slots",
    );
    project.run_tasks(&[task("a", "touch a"), task("b", "touch b")], &["--workers", "2"]).exits(0);

    let slots = BTreeSet::from_iter(project.lines("slots"));
    let (mut ports, folders): (Vec<_>, BTreeSet<_>) =
        slots.iter().map(|line| line.rsplit_once(' ').unwrap()).unzip();
    ports.dedup();
    assert_eq!(ports, ["1 10010 10010-10019", "2 10020 10020-10029", "2001 30010 30010-30019"]);
    assert_eq!(folders.len(), slots.len());
    assert!(folders.iter().all(|folder| !std::path::Path::new(folder).exists()), "{folders:?}");
}

fn filtered() -> Project {
    let project = Project::confined_and_tested_by("grep -q plain data.big");
    project.sh("for half in clean smudge; do git config filter.rot.$half 'tr a-z n-za-m'; done");
    project.git("config filter.rot.required true");
    project.commit(&[(".gitattributes", "*.big filter=rot\n"), ("data.big", "plain\n")]);
    project
}

#[test]
fn filters_run_as_they_do_for_the_user() {
    let project = filtered();
    project.run_tasks(&[task("a", "cp data.big new.big; echo more >> data.big")], &[]).exits(0);
    assert_eq!(project.git("show main:new.big main:data.big"), "cynva\ncynva\nzber");
    assert_eq!(project.read("data.big"), "plain\nmore\n");
}

#[test]
fn a_required_filter_that_fails_stops_the_run_before_any_agent() {
    for half in ["smudge", "clean"] {
        let project = filtered();
        // An index that is older than its files would have `git status` meet the filter first.
        project.sh("touch -t 200001010000 data.big; git status");
        project.git(&format!("config filter.rot.{half} 'echo the key is missing >&2; false'"));
        project.run_tasks(&[task("a", "touch a")], &[]).exits(2).says(&["the key is missing"]);
        assert_eq!(project.prompts("a"), "");
        project.pleach(&["clean"]).exits(0);
        assert_eq!(project.git("branch --format='%(refname:short)'"), "main");
    }
}

#[test]
fn a_mass_deletion_waits_for_approval_and_a_move_does_not() {
    let project = Project::confined_simple();
    project.sh("mkdir old; for n in $(seq 30); do echo $n > old/$n; done");
    project.commit(&[]);
    project.run_tasks(&[task("move", "mv old new")], &[]).exits(0);
    project.run_tasks(&[task("wipe", "rm -rf new")], &[]).exits(1);

    assert_eq!(project.states(), ["wipe held mass_deletion"]);
    assert_has(&project.prompts("wipe"), &["deletes 30 of the project's 32 files"]);
    project.pleach(&["approve", "wipe"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert!(!project.dir.join("new").exists());
}

#[test]
fn a_slot_that_vanishes_under_an_agent_is_rebuilt() {
    let slot = "$HOME/.local/state/pleach/*/worker-1";
    for removal in [
        "rm -rf $HOME/.local/state/pleach/*".to_owned(),
        format!("rm -rf {slot}/tree"),
        format!("find {slot}/tree -mindepth 1 -delete"),
        "rm -rf .git/worktrees".to_owned(),
    ] {
        let project = Project::confined_simple();
        let latch = project.latch("busy");
        let script = "touch a; cat $OUTSIDE/busy";
        let run = project.start_tasks(&[task("a", script)], &[]);
        let held = latch.reached_once();
        project.sh(&removal);
        drop(held);
        run.finish().exits(0);
        assert_eq!(project.git("show --format= --name-status main"), "A\ta", "{removal}");
    }
}

#[test]
fn what_a_task_does_to_its_git_directory_never_reaches_the_next() {
    let project = Project::confined_simple();
    let list = "cd $(git rev-parse --git-dir); find . -type l; find . | sort; cat config info/*";
    let mess =
        "git branch mine; git tag v9; git config user.name Rest; git stash -uq; git stash apply
        cd $(git rev-parse --git-dir); mkdir hooks; mv info $OUTSIDE; ln -s $OUTSIDE/info info";
    let first = task("a", &format!("touch a; ({list}) > $OUTSIDE/before; {mess}"));
    let next = task("b", &format!("touch b; ({list}) > $OUTSIDE/after")).with("after = ['a']");
    project.run_tasks(&[first, next], &["--workers=1"]).exits(0);

    assert_eq!(project.lines("after"), project.lines("before"));
    assert!(project.outside("info/exclude").exists());
}
