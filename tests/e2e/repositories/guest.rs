//! The user goes on working, and finds all that is theirs as they left it.

use crate::support::{Project, task};

#[test]
fn a_run_and_a_clean_change_nothing_of_the_users() {
    let project = Project::confined_simple();
    project.commit(&[("mine", "1\n"), (".gitignore", ".env\n"), (".worktreeinclude", ".env\n")]);
    crate::support::write_program(&project.dir.join(".git/team-hooks/pre-commit"), "true");
    project.sh("git config core.hooksPath .git/team-hooks; git branch other; git tag v1
        echo 2 > mine; git stash -q; echo 3 > mine; git add mine; echo 4 > mine; echo 5 > new; echo 6 > .env");
    let hashes = "git hash-object mine new .env .git/config .git/hooks/* .git/team-hooks/* .git/HEAD
        git ls-files --stage mine new; git stash list; git for-each-ref | grep -v -e /main -e /nightly";
    let rude = "echo x > mine; git stash -q; git stash pop -q; git checkout -q mine; echo x > .env
        git config core.hooksPath none; git branch -f other; git tag -f v1; touch $PLEACH_TASK";

    // The index holds the landed files where the target is checked out, and is otherwise untouched.
    for (into, hashes) in
        [("nightly", format!("{hashes}; git hash-object .git/index")), ("main", hashes.into())]
    {
        let before = project.sh(&hashes);
        project.run_tasks(&[task("a", rude), task("b", rude)], &["--into", into]).exits(0);
        project.pleach(&["status"]).exits(0);
        assert_eq!(project.sh(&hashes), before);
        project.pleach(&["clean"]).exits(0);
        assert_eq!(project.sh(&hashes), before);
    }
}

#[test]
fn status_leaves_the_index_and_another_programs_lock_alone() {
    let project = Project::confined_simple();
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    let before = project.sh("touch -t 200001010000 a; git hash-object .git/index");
    project.status();
    assert_eq!(project.git("hash-object .git/index"), before);

    project.write(".git/index.lock", "theirs");
    project.run_tasks(&[task("b", "touch b")], &[]).exits(1);
    assert_eq!(project.states(), ["b held checkout_in_the_way"]);
    assert_eq!(project.read(".git/index.lock"), "theirs");
}

#[test]
fn what_the_user_takes_out_of_history_during_a_run_stays_out() {
    let project = Project::confined_simple();
    project.commit(&[("regret", "1\n")]);
    let latch = project.latch("busy");
    let run = project.start_tasks(&[task("a", "touch a; cat $OUTSIDE/busy")], &[]);
    let held = latch.reached_once();
    project.git("reset -q --hard HEAD^");
    let rewritten = project.commit(&[("better", "1\n")]);
    drop(held);
    run.finish().exits(0);

    assert_eq!(project.git("rev-parse main^"), rewritten);
    assert_eq!(project.git("show --format= --name-only main"), "a");
}

#[test]
fn a_refused_start_leaves_no_branch_and_can_be_resumed() {
    for (project, into) in [(Project::simple(), "nightly"), (Project::empty(), "main")] {
        project.set_user_settings("caps.free_disk = '900TB'");
        let refs = project.git("for-each-ref");
        let flags = ["--into", into, "--test", "sh check.sh"];
        let script = "touch a; test -e check.sh || echo 'echo ok 1; echo 1..1' > check.sh";
        project.run_tasks(&[task("a", script)], &flags).exits(2);
        assert_eq!(project.git("for-each-ref"), refs);
        project.pleach(&["report"]).exits(0);

        project.set_user_settings("");
        project.pleach(&["resume"]).exits(0);
        project.git(&format!("cat-file -e {into}:a"));
    }
}
