//! Nothing lost, and nothing left out or let in silently.

use crate::support::{Project, TEST_SETTING, assert_has, task};

fn landed_files(project: &Project) -> String {
    project.sh("git show --format= --name-only main | xargs")
}

#[test]
fn an_ignored_file_that_was_added_by_force_lands() {
    let project = Project::confined_simple();
    project.commit(&[(".gitignore", "lib/\n")]);
    let script =
        "mkdir -p web/lib node_modules; touch web/lib/dates.js web/app.js node_modules/x fixture.o
        git add -A; git add -f web fixture.o; git commit -qm mine";
    project.run_tasks(&[task("a", script)], &[]).exits(0);
    assert_eq!(landed_files(&project), "fixture.o web/app.js web/lib/dates.js");
}

#[test]
fn ignored_source_is_named_to_the_agent_once_and_for_free() {
    for (answer, files) in
        [("git add -f web/lib", "web/app.js web/lib/dates.js"), ("", "web/app.js")]
    {
        let project = Project::confined_simple();
        project.commit(&[(".gitignore", "lib/\n")]);
        let script = format!(
            "if [ -e web ]; then {answer}\n exit; fi; mkdir -p web/lib; touch web/lib/dates.js web/app.js"
        );
        project.with_attempts(1).run_tasks(&[task("a", &script)], &[]).exits(0);
        assert_has(&project.prompts("a"), &["- web/lib/dates.js (ignored by git)", "git add -f"]);
        assert_eq!(landed_files(&project), files);
        let why = project.pleach(&["why", "a"]).exits(0).stdout;
        assert_eq!(why.contains("web/lib/dates.js (ignored by git)"), answer.is_empty(), "{why}");
    }
}

#[test]
fn a_new_file_in_a_folder_that_set_up_made_is_work() {
    let setup = "[worktree]\nsetup = 'mkdir -p config && touch config/local.json'";
    let project =
        Project::confined(&[("pleach.toml", &format!("{TEST_SETTING}{setup}")), ("check.sh", "")]);
    let script = "echo 1 > config/routes.json; echo 1 > config/local.json";
    project.run_tasks(&[task("a", script)], &[]).exits(0);
    assert_eq!(landed_files(&project), "config/routes.json");
    project.pleach(&["why", "a"]).exits(0).says(&["config/local.json (made by set-up)"]);
}

#[test]
fn environments_caches_and_litter_stay_out_and_cost_no_turn() {
    let project = Project::confined_simple();
    project.commit(&[(".gitignore", "dist/\n")]);
    let script = "mkdir -p env/bin cache .claude dist; echo run >> $OUTSIDE/runs
        touch a.sh env/pyvenv.cfg env/bin/python cache/CACHEDIR.TAG cache/blob dist/bundle.sh
        touch .coverage nohup.out .claude/settings.local.json; git add -A";
    project.run_tasks(&[task("a", script)], &[]).exits(0);
    assert_eq!(landed_files(&project), "a.sh");
    assert_eq!(project.lines("runs"), ["run"]);
    project.pleach(&["why", "a"]).exits(0).says(&[
        "env/ (a cache",
        "cache/ (a cache",
        "nohup.out",
        ".claude/settings.local.json",
        "dist/bundle.sh (ignored by git)",
    ]);
}

#[test]
fn what_can_not_be_stored_is_named_and_the_rest_lands() {
    for (script, named) in [
        ("echo 1 > key; chmod 000 key", "key (can't be read)"),
        ("echo 2 > old; chmod 000 old", "old (can't be read)"),
        ("mkdir shut; touch shut/x; chmod 000 shut", "shut/ (can't be read)"),
        ("rm old; mkfifo old", "old (git can't store it)"),
        ("touch GIT~1", "GIT~1 (git can't store it)"),
        ("ln -s $OUTSIDE data", "data (a link to a path on this machine)"),
    ] {
        let project = Project::confined_simple();
        project.commit(&[("old", "1\n")]);
        let script = format!("test ! -e work || exit 0; touch work; {script}");
        project.with_attempts(1).run_tasks(&[task("a", &script)], &[]).exits(0).says(&[named]);
        assert_eq!(landed_files(&project), "work", "{script}");
        assert_has(&project.prompts("a"), &[named]);
        project.pleach(&["why", "a"]).exits(0).says(&[named]);
        project.with_attempts(1).run_tasks(&[task("b", "touch b")], &[]).exits(0);
        project.pleach(&["clean"]).exits(0);
    }
}

#[test]
fn a_folder_can_become_a_link() {
    let project = Project::confined_simple();
    project.commit(&[("docs/a.md", "a\n")]);
    let script =
        "mkdir site; mv docs site/docs; ln -s site/docs docs; echo edited >> site/docs/a.md";
    project.with_attempts(1).run_tasks(&[task("a", script)], &[]).exits(0);
    assert_eq!(project.files("main"), ["check.sh", "docs", "pleach.toml", "site/docs/a.md"]);
    assert_eq!(project.read("docs/a.md"), "a\nedited\n");
}

#[test]
fn a_stash_and_a_side_branch_outlive_a_stop_and_are_given_back() {
    let project = Project::confined_simple();
    project.commit(&[("code", "old\n")]);
    let latch = project.latch("parked");
    let script = "if mkdir $OUTSIDE/first; then
            git switch -qc try/this; echo side > side; git add side; git commit -qm Side
            git switch -q --detach HEAD^
            echo stashed > code; echo new > new; git stash -uq; cat $OUTSIDE/parked
        fi
        git stash pop -q; git merge -q try/this";
    let run = project.start_tasks(&[task("a", script)], &[]);
    let _held = latch.reached();
    project.pleach(&["stop"]).exits(0);
    run.finish().exits(130);
    assert_has(&project.git("log --branches -p"), &["+stashed", "+new", "+side"]);
    project
        .pleach(&["why", "a"])
        .exits(0)
        .says(&["pleach/1/a.stash-", "pleach/1/a.side-try%2Fthis"]);

    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.sh("cat code new side | xargs"), "stashed new side");
    assert_eq!(project.git("branch --format='%(refname:short)'"), "main");
}

#[test]
fn a_huge_new_file_goes_back_once_and_is_then_held() {
    let project = Project::confined_simple();
    project.run_tasks(&[task("a", "touch a; truncate -s 51M debug.log")], &[]).exits(1);
    assert_eq!(project.states(), ["a held huge_file"]);
    assert_eq!(project.task("a")["attempts"], 2);
    assert_has(&project.prompts("a"), &["a huge file", "Large file debug.log differs"]);
    project.pleach(&["why", "a"]).exits(0).says(&["Large file debug.log differs"]);
    project.pleach(&["approve", "a"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    project.with_attempts(1).run_tasks(&[task("b", "echo more >> debug.log")], &[]).exits(0);
}

#[test]
fn neither_a_marker_file_nor_an_earlier_runs_set_up_hides_new_source() {
    let setup = "[worktree]\nsetup = 'touch conf.ini'";
    let settings = format!("{TEST_SETTING}{setup}");
    let project =
        Project::confined(&[("pleach.toml", &settings), ("check.sh", ""), ("src/old", "")]);
    project.run_tasks(&[task("a", "touch src/new src/CACHEDIR.TAG")], &[]).exits(0);
    assert_has(&landed_files(&project), &["src/new"]);
    project.commit(&[("pleach.toml", TEST_SETTING)]);
    project.run_tasks(&[task("b", "echo 1 > conf.ini")], &[]).exits(0);
    assert_eq!(landed_files(&project), "conf.ini");
}
