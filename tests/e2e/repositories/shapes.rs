//! Any repository in which git itself works.

use crate::support::shapes::{lands_in, made_anew};
use crate::support::{Project, task};

fn lands(script: &str, start: &str, branch: &str, flags: &[&str]) -> Project {
    lands_in(Project::simple(), script, start, branch, flags)
}

fn cloned(options: &str) -> String {
    format!("git config uploadpack.allowFilter true; git clone -q {options} file://$PWD ../clone")
}

#[test]
fn no_commits_yet() {
    let project = Project::empty();
    let script = "echo 'echo ok 1 - works; echo 1..1' > test.sh";
    project.run_tasks(&[task("a", script)], &["--test", "sh test.sh"]).exits(0);
    assert_eq!(project.landed(), ["a"]);
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn a_branch_called_pleach() {
    lands("git branch -m pleach", ".", "pleach", &[]);
}

#[test]
fn the_current_branch_and_not_the_default_one() {
    let script =
        "git branch -m trunk; git branch dev; git reset -q --hard HEAD^; git clone -q . ../clone
        cd ../clone; git checkout -q dev; git commit -q --allow-empty -m Unpushed";
    let project = lands(script, "../clone", "dev", &[]);
    assert_eq!(project.git("log --format=%s --grep Unpushed dev"), "Unpushed");
    assert_eq!(project.git("rev-parse trunk"), project.git("rev-parse origin/trunk"));
}

#[test]
fn a_detached_head() {
    lands("git checkout -q --detach", ".", "out", &["--into", "out"]);
}

#[test]
fn started_from_a_subfolder() {
    lands("", "sub", "main", &[]);
}

#[test]
fn started_from_a_linked_worktree() {
    lands("git worktree add -q ../side", "../side", "side", &[]);
}

#[test]
fn a_bare_repository_with_worktrees() {
    let script = cloned("--bare") + "; git -C ../clone worktree add -q ../work main";
    lands(&script, "../work", "main", &[]);
    lands(&script, "../clone", "main", &[]);
}

#[test]
fn a_shallow_clone() {
    lands(&cloned("--depth 1"), "../clone", "main", &[]);
}

#[test]
fn a_partial_and_sparse_clone() {
    let project = lands(&cloned("--filter=blob:none --sparse"), "../clone", "main", &[]);
    assert!(!project.dir.join("deep").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_shared_clone_of_a_shared_clone_in_the_sandbox() {
    let mut project = Project::simple();
    project.sh("git clone -q --shared . ../middle; git clone -q --shared ../middle ../clone");
    project.dir = project.outside("clone");
    crate::sandbox::confine(&mut project, crate::sandboxed::MODE, "");
    crate::sandbox::start(&project, "git show HEAD:check.sh > a", &[]).finish().exits(0);
    assert_eq!(project.read("a"), project.read("check.sh"));
}

#[test]
fn sha_256() {
    lands(&made_anew("--object-format=sha256"), ".", "main", &[]);
}

#[test]
fn odd_characters_in_paths_and_titles() {
    let folder = "../a \"b\" $c: é*";
    let mut project = lands(&format!("git clone -q . '{folder}'"), folder, "main", &[]);
    project.dir = project.dir.canonicalize().unwrap();
    let script = r#"touch -- '-rf' ':(glob)*' 'ü "q"' "$(printf 'new\nline')""#;
    project
        .run_tasks(&[task("odd", script).with(r#"title = '--amend `é` "$(x)" #1'"#)], &[])
        .exits(0);
    assert_eq!(project.git("log -1 --format=%s"), r#"--amend `é` "$(x)" #1"#);
    for name in ["-rf", ":(glob)*", "ü \"q\"", "new\nline"] {
        assert_eq!(project.read(name), "");
    }
}
