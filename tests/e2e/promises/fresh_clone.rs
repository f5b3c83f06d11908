//! Green: the gate gives the answer that a fresh clone would.

use crate::support::write_program;
use crate::support::{Project, TEST_SETTING, task, write};

fn with_generated_client() -> Project {
    let setup = "[worktree]\nsetup = 'mkdir -p node_modules && cp schema.t?t node_modules/client'";
    Project::confined(&[
        ("pleach.toml", &format!("{TEST_SETTING}{setup}")),
        ("check.sh", "cmp used.txt node_modules/client"),
        (".gitignore", "node_modules\n"),
        ("schema.txt", "email\n"),
        ("used.txt", "email\n"),
    ])
}

#[test]
fn code_that_set_up_generated_for_an_earlier_commit_neither_passes_nor_blocks_a_task() {
    let project = with_generated_client();
    project.with_attempts(1).run_tasks(&[task("wrong", "echo phone > schema.txt")], &[]).exits(1);
    assert_eq!(project.landed(), [""; 0]);
    project
        .with_attempts(1)
        .run_tasks(&[task("right", "echo phone | tee schema.txt > used.txt")], &[])
        .exits(0);
}

#[test]
fn the_tests_see_what_set_up_does_to_tracked_files() {
    let project = Project::confined(&[
        ("pleach.toml", &format!("{TEST_SETTING}[worktree]\nsetup = 'cp schema client'")),
        ("check.sh", "grep email client"),
        ("schema", "email\n"),
        ("client", "email\n"),
    ]);
    project.with_attempts(1).run_tasks(&[task("a", "echo phone > schema")], &[]).exits(1);
    project.with_attempts(1).run_tasks(&[task("b", "echo phone >> schema")], &[]).exits(0);
    assert!(!project.pleach(&["clean"]).exits(0).stdout.contains("rescued"));
}

#[test]
fn a_set_up_that_pleach_chose_runs_again_only_for_a_changed_manifest() {
    let mut project = Project::confined(&[("go.mod", "module a\n")]);
    project.add_program("go", "[ $1 != mod ] || echo $PLEACH_SLOT >> $OUTSIDE/setups");
    project.run_tasks(&[task("a", "touch a.go")], &["--test", "true"]).exits(0);
    assert_eq!(project.lines("setups"), ["2001", "1"]);
    project.run_tasks(&[task("b", "echo >> go.mod")], &["--test", "true"]).exits(0);
    assert_eq!(project.lines("setups"), ["2001", "1", "1", "2001"]);
}

#[test]
fn files_are_written_again_when_their_attributes_change() {
    let project = Project::confined_and_tested_by("sh t.sh");
    project.commit(&[("t.sh", "set -e\ntrue\n")]);
    project
        .with_attempts(1)
        .run_tasks(&[task("a", "echo 't.sh text eol=crlf' > .gitattributes")], &[])
        .exits(1);
    assert_eq!(project.landed(), [""; 0]);
}

#[test]
fn variables_that_name_the_checkout_lead_to_the_slot() {
    let mut project = Project::tested_by("tool && grep good $DATA");
    write_program(&project.dir.join("bin/tool"), "true");
    project.commit(&[("data", "good\n")]);
    project.add_to_path(&project.dir.join("bin"));
    project.set_variable("DATA", &project.dir.join("data").display().to_string());
    let tasks = [task("tool", "echo false >> bin/tool"), task("data", "echo bad > data")];
    project.with_attempts(1).run_tasks(&tasks, &[]).exits(1);
    assert_eq!(project.states(), ["tool failed check_failed", "data failed check_failed"]);
}

#[test]
fn with_no_sandbox_a_run_whose_tests_would_read_the_checkout_does_not_start() {
    let mut project = Project::with(&[("src/calc.py", "TWO = 2\n")]);
    let in_checkout = format!("cd {} && true", project.dir.display());
    let tasks = [task("a", "touch a")];
    project
        .run_tasks(&tasks, &["--test", &in_checkout])
        .exits(2)
        .says(&["would test your checkout"]);

    // This stands in for an interpreter, which is asked only where its packages are.
    project.add_program("python3", "echo $OUTSIDE/site");
    write(
        &project.outside("site/__editable__.calc.pth"),
        format!("{}/src\n", project.dir.display()),
    );
    project
        .run_tasks(&tasks, &["--test", "true"])
        .exits(2)
        .says(&["__editable__.calc.pth", "venv"]);
    assert_eq!(project.prompts("a"), "");
}

#[test]
fn hooks_see_the_settings_that_hold_their_rules_and_no_credentials() {
    let project = Project::confined_simple();
    let hook = "git config --list > $OUTSIDE/seen
        words=$(git config secrets.patterns) || exit 0
        ! git diff --cached | grep \"$words\"";
    write_program(&project.dir.join(".git/hooks/pre-commit"), hook);
    project.sh("git config --global secrets.patterns KEEP_OUT; git config github.token hunter2
        git remote add origin https://me:hunter2@localhost/a");
    project.with_attempts(1).run_tasks(&[task("a", "echo KEEP_OUT > a")], &[]).exits(1);
    assert_eq!(project.states(), ["a failed hook_refused"]);
    assert!(!project.lines("seen").concat().contains("hunter2"));
}

#[test]
fn checks_get_the_same_environment_from_any_shell() {
    let mut project = Project::confined_and_tested_by(
        "echo $CI $TERM ${CLAUDECODE-none} ${FORCE_COLOR-none} $AGENT_URL >> $OUTSIDE/seen",
    );
    for (name, value) in
        [("CLAUDECODE", "1"), ("FORCE_COLOR", "1"), ("TERM", "xterm"), ("AGENT_URL", "mine")]
    {
        project.set_variable(name, value);
    }
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    assert_eq!(project.lines("seen"), ["1 dumb none none mine"; 3]);
}

#[test]
fn a_filter_that_is_not_installed_stops_the_run_before_it_starts() {
    let project = Project::confined_simple();
    project.commit(&[(".gitattributes", "*.bin filter=lfs\n"), ("logo.bin", "1\n")]);
    project.sh("git config filter.lfs.process no-such-lfs; git config filter.lfs.required true
        touch -t 200001010000 logo.bin");
    project
        .run_tasks(&[task("a", "touch a")], &[])
        .exits(2)
        .says(&["no-such-lfs", "must be installed"]);
}
