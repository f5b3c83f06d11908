//! A landing happens whole or not at all, and moves only the target.

use super::{arm_git, wrap_git};
use crate::support::{Project, task};

const WRITES_FILES: &str = "read-tree -m -u";

fn with_wrapped_git() -> Project {
    let mut project = Project::confined_simple();
    project.commit(&[("old", "1\n"), ("gone", "1\n")]);
    wrap_git(&mut project);
    project
}

fn changes_files() -> [crate::support::Task; 1] {
    [task("a", "mkdir -p new/deep; touch new/deep/file; echo 2 > old; rm gone")]
}

#[track_caller]
fn assert_clean(project: &Project) {
    assert_eq!(project.sh("git status --porcelain; ls .git | grep -e lock -e pleach- || true"), "");
}

#[test]
fn every_checkout_of_the_target_is_brought_along_even_a_moved_one() {
    let mut project = Project::confined_simple();
    project.sh(
        "git worktree add -qf ../second main; git worktree add -qf ../old main; mv ../old ../new",
    );
    project.dir = project.dir.with_file_name("new");
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    for checkout in ["project", "second", "new"] {
        assert_eq!(project.sh(&format!("cd ../{checkout}; git status --porcelain; ls a")), "a");
    }
}

#[test]
fn a_switch_at_any_moment_of_a_landing_moves_no_other_branch_and_leaves_no_files() {
    for switch in ["switch -q release", "switch -qc new"] {
        for words in ["--ignored=matching", "symbolic-ref -q HEAD", WRITES_FILES, "update-ref -m"] {
            let project = with_wrapped_git();
            project.git("branch release HEAD^");
            let before = project.git("rev-parse main release");
            arm_git(&project, words, 0, &format!("as_user '$GIT {switch}'"));
            project.run_tasks(&changes_files(), &[]).exits(0);
            assert!(project.outside("fired").exists());
            assert_eq!(project.git("rev-parse main^ release"), before, "{switch} at {words}");
            assert_clean(&project);
        }
    }
}

#[test]
fn a_checkout_that_joins_the_target_during_a_landing_gets_its_files() {
    let project = with_wrapped_git();
    project.git("switch -qc topic");
    arm_git(&project, "update-ref -m", 0, "as_user '$GIT switch -q main'");
    project.run_tasks(&changes_files(), &["--into", "main"]).exits(0);
    assert_eq!(project.read("old"), "2\n");
    assert_clean(&project);
}

#[test]
fn a_lock_that_is_held_for_a_moment_needs_nobody() {
    for lock in [".git/index.lock", ".git/refs/heads/main.lock"] {
        let project = Project::confined_simple();
        project.write(lock, "");
        let mut run = project.start_tasks(&[task("a", "touch a")], &[]);
        run.wait_for("nothing was changed");
        assert!(!project.dir.join("a").exists() || lock.ends_with("main.lock"));
        project.sh(&format!("rm {lock}"));
        run.finish().exits(0);
        assert_clean(&project);
    }
}

#[test]
fn a_checkout_that_dies_halfway_is_rolled_back_and_tried_again() {
    let project = with_wrapped_git();
    let die = "mkdir -p new/deep; touch new/deep/file; printf 2 > old; rm gone; kill -TERM $$";
    arm_git(&project, WRITES_FILES, 0, die);
    project.run_tasks(&changes_files(), &[]).exits(0).says(&["nothing was changed"]);
    assert_eq!(project.read("old"), "2\n");
    assert_clean(&project);
}

#[test]
fn a_landing_that_keeps_failing_leaves_the_checkout_as_it_was_and_names_the_cause() {
    let project = with_wrapped_git();
    project.commit(&[("zone/file", "1\n"), ("mine", "1\n")]);
    project.sh("echo 2 > mine; chmod 555 zone");
    let script = "mkdir new; touch new/file; echo 2 | tee old > zone/file; rm gone";
    project
        .run_tasks(&[task("a", script)], &[])
        .exits(1)
        .says(&["Permission denied", "fix what is named above"]);
    assert_eq!(project.git("status --porcelain"), " M mine");
    assert!(!project.dir.join("new").exists());
    project.sh("chmod 755 zone");
    project.pleach(&["resume"]).exits(0);
}

#[test]
fn the_next_run_rolls_back_a_landing_that_a_power_cut_stopped_and_keeps_later_edits() {
    let project = with_wrapped_git();
    arm_git(&project, WRITES_FILES, 0, r#"$GIT "$@"; kill -9 $(head -1 .git/pleach/lead.lock) 0"#);
    project.run_tasks(&changes_files(), &[]).exits(-9);
    project.write("old", "mine\n");
    project.run_tasks(&[task("b", "touch b")], &[]).exits(0);
    assert_eq!(project.git("status --porcelain"), " M old");
    assert_eq!(project.read("old"), "mine\n");
}

#[test]
fn a_landing_waits_for_the_users_own_operation_and_leaves_orig_head_alone() {
    for (start, abort) in [
        ("git format-patch -q -1 topic -o $OUTSIDE; git am $OUTSIDE/*.patch", "am --abort"),
        ("git merge topic", "merge --abort"),
        ("git rebase topic", "rebase --abort"),
        ("git cherry-pick topic", "cherry-pick --abort"),
    ] {
        let project = Project::confined_simple();
        project.sh("git switch -qc topic; echo 1 > clash; git add clash; git commit -qm One; git switch -q main");
        project.commit(&[("clash", "2\n")]);
        project.sh(&format!("{start} || true"));
        let mut run = project.start_tasks(&[task("a", "touch a")], &["--into", "main"]);
        run.wait_for("landing waits for your `git");
        project.pleach(&["status"]).exits(0).says(&["Finish or abort it"]);
        project.git(abort);
        let orig_head = project.git("rev-parse ORIG_HEAD");
        run.finish().exits(0);
        assert_eq!(project.git("rev-parse ORIG_HEAD"), orig_head);
        assert_clean(&project);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_landing_waits_while_the_commit_editor_is_open() {
    let project = Project::confined_simple();
    let latch = project.latch("editing");
    crate::support::write_program(
        &project.outside("editor"),
        "cat $OUTSIDE/editing; echo Mine > $1",
    );
    project.sh("touch mine; git add mine");
    let mut commit = project.command("git");
    let commit = crate::support::Live::start(
        commit.arg("commit").env("GIT_EDITOR", project.outside("editor")),
    );
    let held = latch.reached();
    let mut run = project.start_tasks(&[task("a", "touch a")], &[]);
    run.wait_for("landing waits for your `git commit`");
    drop(held);
    commit.finish().exits(0);
    run.finish().exits(0);
    assert_eq!(project.git("log -2 --format=%s"), "Do a.\nMine");
}

#[test]
fn a_tasks_branch_is_never_moved_under_the_user() {
    let project = Project::confined_simple();
    let latch = project.latch("parked");
    let script =
        "if [ -e broken ]; then rm broken; cat $OUTSIDE/parked; fi; echo $PLEACH_ATTEMPT > a
        [ $PLEACH_ATTEMPT != 1 ] || touch broken";
    let run = project.start_tasks(&[task("a", script)], &[]);
    let held = latch.reached_once();
    project.git("worktree add -q ../mine pleach/1/a");
    drop(held);
    run.finish().exits(1).says(&["pleach/1/a checked out", "git switch --detach"]);
    assert_eq!(project.git("show $(git branch --format='%(refname)' | grep rescued):a"), "2");

    project.commit(&[("later", "")]);
    project.pleach(&["resume"]).exits(1);
    assert_eq!(project.git("-C ../mine status --porcelain"), "");
    project.git("-C ../mine switch -q --detach");
    project.pleach(&["resume"]).exits(0);
}

#[test]
fn when_the_user_commits_the_batch_is_tested_on_their_commit_at_once() {
    for (file, target_tests) in [("notes", 1), ("tests/test_new.py", 2)] {
        let project = with_wrapped_git();
        let commit =
            format!("as_user 'mkdir -p tests; touch {file}; $GIT add -A; $GIT commit -qm Mine'");
        arm_git(&project, "--ignored=matching", 0, &commit);
        let ended = project.run_tasks(&changes_files(), &[]).exits(0);
        assert_eq!(ended.stderr.matches("testing main itself").count(), target_tests, "{ended}");
        assert_eq!(project.git("log -2 --format=%s"), "Do a.\nMine");
    }
}

#[test]
fn a_task_is_not_blamed_for_a_red_commit_that_the_user_has_just_made() {
    let project = with_wrapped_git();
    arm_git(
        &project,
        "--ignored=matching",
        0,
        "as_user 'touch broken; $GIT add -A; $GIT commit -qm Mine'",
    );
    project.run_tasks(&changes_files(), &[]).exits(1).says(&["on main itself"]);
    assert_eq!(project.states(), ["a queued"]);
}

#[test]
fn what_the_user_saves_during_a_landing_is_neither_rolled_back_nor_overwritten() {
    let project = with_wrapped_git();
    arm_git(&project, "update-ref -m", 0, "echo mine >> old; exit 1");
    project.run_tasks(&changes_files(), &[]).exits(1).says(&["would overwrite 1 uncommitted file"]);
    assert_eq!(project.read("old"), "2\nmine\n");

    // This ignored file appears after the first look for files in the way, while the index is locked.
    let project = with_wrapped_git();
    project.sh("echo new > .git/info/exclude");
    let save = r#"$GIT "$@"; touch .git/index.lock; mkdir -p new/deep; echo mine > new/deep/file
        (sleep 1; rm .git/index.lock) > /dev/null 2>&1 & exit"#;
    arm_git(&project, "--ignored=matching", 0, save);
    let script = "mkdir -p new/deep; touch new/deep/file; git add -f new";
    project.run_tasks(&[task("a", script)], &[]).exits(1);
    assert_eq!(project.read("new/deep/file"), "mine\n");
}
