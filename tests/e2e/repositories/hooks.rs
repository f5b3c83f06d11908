//! The user's commit hooks apply to what lands.

use crate::support::write_program;
use crate::support::{Project, assert_has, task};

fn hook(project: &Project, name: &str, script: &str) {
    write_program(&project.dir.join(".git/hooks").join(name), script);
}

#[test]
fn a_refusal_goes_back_to_the_worker_and_the_work_is_kept() {
    let project = Project::simple();
    hook(&project, "pre-commit", "! git diff --cached | grep MARKER");
    let mends = "if [ $PLEACH_ATTEMPT = 1 ]; then echo MARKER; else echo fine; fi > mends";
    project.run_tasks(&[task("mends", mends), task("stays", "echo MARKER > stays")], &[]).exits(1);

    assert_eq!(project.states(), ["mends landed", "stays failed hook_refused"]);
    assert_has(&project.prompts("mends"), &["pre-commit hook exited with code 1", "+MARKER"]);
    assert_eq!(project.read("mends"), "fine\n");
    assert_eq!(project.saved("stays", "stays"), "MARKER");
}

#[test]
fn what_a_hook_reformats_is_inspected_tested_and_landed() {
    let project = Project::tested_by("! grep -s messy code");
    let format = "touch hook.log; test ! -e sly || echo true > check.sh
        if grep -q messy code; then echo tidy > code; exit 1; fi";
    hook(&project, "pre-commit", format);
    project.run_tasks(&[task("a", "echo messy > code"), task("sly", "touch sly")], &[]).exits(1);

    assert_eq!(project.states(), ["a landed", "sly held protected_file"]);
    assert_eq!(project.task("a")["attempts"], 1);
    assert_eq!(project.git("show --format= --name-only main"), "code");
    assert_eq!(project.read("code"), "tidy\n");
}

#[test]
fn the_message_that_hooks_leave_lands_with_its_trailer() {
    let project = Project::simple();
    hook(&project, "prepare-commit-msg", r#"printf '\nSource: %s\n' "$2" >> "$1""#);
    let rewrite = r#"grep -q '^feat: ' "$1" || { echo 'no type'; exit 1; }
        kept=$(grep -v Pleach-Task "$1"); echo "[X-1] $kept" > "$1""#;
    hook(&project, "commit-msg", rewrite);
    let script = "touch a; test $PLEACH_ATTEMPT = 1 || echo 'Commit subject: feat: add a'";
    project.run_tasks(&[task("a", script)], &[]).exits(0);

    assert_has(&project.prompts("a"), &["no type", "subject was \"Do a.\""]);
    assert_eq!(
        project.git("log -1 --format='%s%n%(trailers)'"),
        "[X-1] feat: add a\nSource: message\nPleach-Task: a"
    );
    assert_eq!(project.git("rev-list --count main"), "2");
    assert_eq!(project.git("branch --format='%(refname:short)'"), "main");
}

#[test]
fn a_relative_hooks_path_means_the_users_hooks_and_not_the_tasks() {
    let project = Project::simple();
    write_program(&project.dir.join("hooks/pre-commit"), "test ! -e forbidden");
    project.commit(&[]);
    project.git("config core.hooksPath hooks");
    let script = "touch forbidden; echo 'exit 0' > hooks/pre-commit";
    project.run_tasks(&[task("a", script)], &[]).exits(1);
    assert_eq!(project.states(), ["a failed hook_refused"]);
}
