//! What a newcomer does first: `init`, `doctor`, and a plan from a checklist.

mod checklist;
mod fuzz;

use crate::support::{Project, TAP_RUNNER, assert_has, task, write};

const AGENT: [&str; 2] = ["--agent-command", "touch $PLEACH_TASK"];

fn doctor(project: &Project, flags: &[&str]) -> crate::support::Ended {
    project.pleach(&[&["doctor"], &AGENT[..], flags].concat())
}

/// Every ref, worktree, run and slot.
fn traces(project: &Project) -> String {
    project.sh("git for-each-ref; git worktree list; git status --porcelain
        find .git/pleach ~/.local/state/pleach -mindepth 2 2>/dev/null || true")
}

#[test]
fn init_writes_what_was_found_and_never_overwrites() {
    let project =
        Project::with(&[("makefile", "test := 1\nall check: a.o\n\ttrue\n"), ("src/a.c", "")]);
    project.sh(&format!("cd src && {} init", crate::support::PLEACH));
    assert_has(&project.read("pleach.toml"), &["\ntest = \"make -k check\"\n", "\n# setup = "]);

    project.write("pleach.toml", "workers = 2\n");
    project.pleach(&["init"]).exits(2).says(&["pleach.toml exists already"]);
    assert_eq!(project.read("pleach.toml"), "workers = 2\n");
}

#[test]
fn what_init_writes_behaves_as_detection_did() {
    let python = "[project]\nname = 'a'\n[project.optional-dependencies]\ntest = ['b']\n";
    for file in [("pyproject.toml", python), ("Makefile", "test:\n"), ("README.md", "")] {
        let mut project = Project::with(&[file]);
        // Only the choice of commands matters here, so Python's set-up ends at once.
        write(&project.home.join("bin/python3"), "#!/bin/sh\nexit 1\n");
        project.sh("chmod +x ~/bin/python3");
        project.add_to_path(&project.home.join("bin"));
        let commands = || {
            let report = doctor(&project, &[]).stdout;
            assert_has(&report, &["ok   settings"]);
            let is_command = |row: &&str| row.contains(" setup  ") || row.contains(" test  ");
            report.lines().filter(is_command).collect::<Vec<_>>().join("\n")
        };
        let found = commands();
        project.pleach(&["init"]).exits(0);
        assert_eq!(commands(), found);
        assert_eq!(found.lines().count(), 2, "{found}");
    }
}

#[test]
fn doctor_tries_a_fresh_slot_and_leaves_nothing_behind() {
    let project = Project::tested_by(TAP_RUNNER);
    project.commit(&[
        ("pleach.toml", "[gate]\ntest = 'sh check.sh'\n[worktree]\nsetup = 'touch ready'\n"),
        ("tests/a.sh", "test -e ready && touch litter"),
        ("tests/b.sh", "exit 77"),
    ]);
    let before = traces(&project);
    doctor(&project, &[]).exits(0).says(&["green (1 passing, 0 failing, 1 skipped)", "Ready"]);
    assert_eq!(traces(&project), before);
    project.pleach(&["status"]).exits(2).says(&["no run"]);
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
}

#[test]
fn doctor_lists_every_problem_with_its_mend() {
    let project = Project::tested_by("test -e .env || { echo 'error: no DATABASE_URL'; exit 1; }");
    project.commit(&[(".gitignore", ".env\n"), ("pleach.toml", "caps.free_disk = '900TB'\n")]);
    project.sh("touch .env draft.rs; git config commit.gpgSign true; git config gpg.program false");
    let before = traces(&project);
    project.pleach(&["doctor", "--test", "sh check.sh"]).exits(1).says(&[
        "FAIL signing",
        "Unlock your signing key",
        "FAIL agent",
        "ANTHROPIC_API_KEY",
        "FAIL disk",
        "caps.free_disk",
        "won't see 1 uncommitted file: draft.rs",
        "FAIL trial",
        "no DATABASE_URL",
        "the ignored .env",
        ".worktreeinclude",
        "4 problems",
    ]);
    assert_eq!(traces(&project), before);
}

#[test]
fn doctor_names_what_stops_the_trial() {
    let project = Project::simple();
    doctor(&project, &[]).exits(0).says(&["note trial", "For results per test"]);
    project.write("pleach.toml", "gate.test = 'true'\nworktree.setup = 'echo no net; exit 3'");
    doctor(&project, &[]).exits(1).says(&["FAIL trial", "no net", "code 3"]);
    project.write("pleach.toml", "wrkers = 2");
    doctor(&project, &[]).exits(1).says(&["FAIL settings", "`workers`", "not tried", "ok git"]);
    project.sh("rm -rf .git");
    doctor(&project, &[]).exits(2).says(&["not in a git repository"]);
}

#[test]
fn an_interrupted_doctor_leaves_nothing_behind() {
    let project = Project::tested_by("cat $OUTSIDE/busy");
    let (before, latch) = (traces(&project), project.latch("busy"));
    let doctor = project.start(&["doctor"]);
    let _held = latch.reached();
    doctor.signal(rustix::process::Signal::INT);
    doctor.finish().exits(1).says(&["interrupted"]);
    assert_eq!(traces(&project), before);
}

#[test]
fn a_checklist_is_planned_again_without_what_has_landed() {
    let project = Project::simple();
    let plan = || project.pleach(&["plan", "--from", "TODO.md"]);
    let run = || project.pleach(&[&["run", "--plan", "pleach-plan.toml"], &AGENT[..]].concat());
    project.write("TODO.md", "- [x] Old\n- [ ] Add CSV\n- [ ] Add JSON\n");
    plan().exits(0).says(&["2 tasks", "1 item ticked"]);
    run().exits(0);

    project.write("TODO.md", "# Soon\n1. [ ] Add XML\n2. [ ] Add\n   JSON\n3. [ ] Add CSV\n");
    plan().exits(0).says(&["has 1 task", "add-xml-", "2 items already landed"]);
    run().exits(0);
    assert_eq!(project.landed().len(), 3);
    plan().exits(0).says(&["3 items already landed", "nothing to do"]);
    assert!(!project.dir.join("pleach-plan.toml").exists());

    project.git("branch older main~1");
    project.pleach(&["plan", "--from", "TODO.md", "--into", "older"]).exits(0).says(&["add-xml-"]);
}

#[test]
fn a_plan_from_a_checklist_overwrites_nothing_that_a_person_wrote() {
    let project = Project::empty();
    project.write("TODO.md", "- [ ] Add CSV\n");
    project.pleach(&["plan", "--from", "TODO.md"]).exits(0);
    project.sh("echo \"check = 'true'\" >> pleach-plan.toml");
    project.pleach(&["plan", "--from", "TODO.md"]).exits(2).says(&["exists already"]);
    project.pleach(&["plan", "--from", "TODO.md", "-o", "./TODO.md"]).exits(2);
    assert_eq!(project.read("TODO.md"), "- [ ] Add CSV\n");
}

#[test]
fn a_results_file_past_the_limit_is_not_taken_for_a_pass() {
    let project = Project::tested_by(
        "echo '<testsuite><testcase name=\"a\"/></testsuite>' > r.xml
        test ! -e huge || dd if=/dev/null of=r.xml bs=1024 seek=100000",
    );
    project.commit(&[("pleach.toml", "[gate]\ntest = 'sh check.sh'\nresults = 'r.xml'\n")]);
    project.run_tasks(&[task("a", "touch huge")], &[]).exits(1);
    assert!(project.landed().is_empty());
}

#[test]
fn input_past_a_limit_is_refused() {
    let project = Project::simple();
    let refused = |args: &[&str], words| {
        project.pleach(&[args, &AGENT[..]].concat()).exits(2).says(&[words]);
    };
    refused(&["plan", "--from", "/dev/zero"], "larger than 1 MiB");
    refused(&["run", "--plan", "/dev/zero"], "larger than 16 MiB");
    refused(&["run", "--goal-file", "/dev/zero"], "larger than");

    let long = "x".repeat((1 << 20) + 1);
    project.write("big", &long);
    refused(&["run", "--goal-file", "big"], "the goal is larger than 1 MiB");
    project.write("big", format!("[[task]]\nid = 'a'\nprompt = '{long}'"));
    refused(&["run", "--plan", "big"], "line 3: the prompt of `a` is larger than 1 MiB");
    project.write("big", "\n[[task]]".repeat(100_001));
    refused(&["run", "--plan", "big"], "more than 100000 tasks");
    project.write("big", "{".repeat((16 << 20) + 1));
    refused(&["run", "--plan", "big"], "big is larger than 16 MiB");
    project.pleach(&["status"]).exits(2).says(&["no run"]);

    project.write("pleach.toml", format!("# {long}"));
    refused(&["run", "A goal"], "pleach.toml is larger than 1 MiB");
}
