//! Submodules are there to read, and edits in them are never dropped in silence.

use crate::support::{Project, assert_has, task};

/// `libs/outer` holds `inner`, and is one commit behind its clone. Their origins are gone.
fn project() -> Project {
    let project = Project::tested_by("test -e libs/outer/inner/deep && ! test -e broken");
    project.sh("add() { git -c protocol.file.allow=always submodule -q \"$@\"; }
        save() { git add -A; git commit -qm Save; }
        (git init -q ../inner; cd ../inner; touch deep; save)
        (git init -q ../outer; cd ../outer; echo 1 > version; add add ../inner; save
            echo 2 > version; save; git tag two)
        add add --name named ../outer libs/outer; add update --init --recursive
        git -C libs/outer checkout -q HEAD^; save; rm -rf ../inner ../outer");
    project
}

#[test]
fn slots_have_submodules_at_the_commit_that_is_named() {
    let project = project();
    let look = "cat .git/config .git/modules/named/config .git/modules/named/HEAD";
    let before = project.sh(look);
    let tasks = [
        task("bump", "git -C libs/outer checkout -q two"),
        task("read", "cp libs/outer/version seen").with("after = ['bump']"),
    ];
    project.run_tasks(&tasks, &["--workers", "1"]).exits(0);
    project.pleach(&["clean"]).exits(0);

    assert_eq!(project.read("seen"), "2\n");
    assert_eq!(project.sh(look), before);
    assert_eq!(project.git("branch --format='%(refname:short)'"), "main");
    assert_eq!(project.git("worktree list").lines().count(), 1);
}

#[test]
fn edits_and_commits_in_a_submodule_are_kept_and_refused() {
    let project = project();
    let edit =
        "touch a; cd libs/outer; echo committed > version; git commit -qam Mine; echo loose > new";
    let mends = "touch b; if [ $PLEACH_ATTEMPT = 1 ]; then echo x > libs/outer/inner/deep; else rm libs/*.patch; fi";
    project.run_tasks(&[task("a", edit), task("b", mends)], &[]).exits(1);
    project.pleach(&["clean"]).exits(0);

    assert_eq!(project.states(), ["a failed submodule_edited", "b landed"]);
    assert_has(&project.prompts("b"), &["inside a submodule"]);
    assert_has(&project.saved("a", "libs/outer.submodule-edits.patch"), &["+committed", "+loose"]);
    assert_eq!(project.git("show --format= --name-only main"), "b");
}

#[test]
fn clean_keeps_what_a_person_committed_in_a_slots_submodule() {
    let project = project();
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    project.sh("cd $HOME/.local/state/pleach/*/worker-1/tree/libs/outer
        echo mine > version; git commit -qam Mine");
    project.pleach(&["clean"]).exits(0);
    let rescued = project.git("branch --list 'pleach/rescued/*' --format='%(refname:short)'");
    assert_has(
        &project.git(&format!("show {rescued}:libs/outer.submodule-edits.patch")),
        &["+mine"],
    );
}

#[test]
fn files_written_in_a_submodule_that_the_user_never_cloned_are_kept_too() {
    let project = project();
    project.sh("git submodule -q deinit -f --all; rm -rf .git/modules");
    project.commit(&[("check.sh", "true")]);
    project.run_tasks(&[task("a", "touch a; echo work > libs/outer/new")], &[]).exits(1);
    assert_has(&project.saved("a", "libs/outer.submodule-edits.patch"), &["+work"]);
}

#[test]
fn a_clone_that_lacks_the_commit_stops_the_run_before_any_agent() {
    let project = project();
    project.sh(
        "git update-index --cacheinfo 160000,$(git rev-parse HEAD),libs/outer; git commit -qm Bump",
    );
    project.run_tasks(&[task("a", "touch a")], &[]).exits(2).says(&["git submodule update"]);
    assert_eq!(project.prompts("a"), "");
}

#[cfg(target_os = "linux")]
#[test]
fn git_answers_for_the_submodule_in_the_sandbox() {
    let mut project = project();
    crate::sandbox::confine(&mut project, crate::sandboxed::MODE, "");
    crate::sandbox::start(&project, "git -C libs/outer show two:version > a", &[])
        .finish()
        .exits(0);
    assert_eq!(project.read("a"), "2\n");
}
