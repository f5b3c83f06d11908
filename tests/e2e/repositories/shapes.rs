//! Any repository in which git itself works.

use crate::support::{Live, PLEACH, Project, task};

/// Reshapes a project with `script`, and from the folder `start` lands two tasks on `branch`.
/// They edit one file, so that a real merge is needed.
fn lands(script: &str, start: &str, branch: &str, flags: &[&str]) -> Project {
    let mut project = Project::tested_by("test -e deep/list");
    project.commit(&[("deep/list", "1\n2\n3\n4\n5\n"), ("sub/file", "")]);
    project.sh(script);
    let edit =
        |id, line| task(id, &format!("sed s/{line}/{id}/ deep/list > new; mv new deep/list"));
    let mut args = project.plan(&[edit("a", 1), edit("b", 5)]);
    args[2] = project.outside("plan.toml").display().to_string();
    let mut run = project.command(PLEACH);
    project.dir.push(start);
    run.current_dir(&project.dir).args(args).args(["--test", "sh check.sh"]).args(flags);
    Live::start(&mut run).finish().exits(0);
    project.pleach(&["clean"]).exits(0);

    assert_eq!(project.git(&format!("show {branch}:deep/list")), "a\n2\n3\n4\nb");
    assert!(!project.git("worktree list").contains("worker-"));
    project.git("fsck --connectivity-only");
    if project.git("rev-parse --is-bare-repository") == "false" {
        assert_eq!(project.git("status --porcelain"), "");
    }
    project
}

fn git_is_at_least(wanted: (u32, u32)) -> bool {
    let version = Project::empty().git("version");
    let mut numbers = version.split([' ', '.']).filter_map(|word| word.parse().ok());
    (numbers.next().unwrap(), numbers.next().unwrap()) >= wanted
}

fn made_anew(option: &str) -> String {
    format!("rm -rf .git; git init -q -b main {option}; git add -A; git commit -qm First")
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

#[test]
fn sha_256() {
    lands(&made_anew("--object-format=sha256"), ".", "main", &[]);
}

#[test]
fn reftable() {
    if git_is_at_least((2, 45)) {
        lands(&made_anew("--ref-format=reftable"), ".", "main", &[]);
    }
}

#[test]
fn relative_worktrees() {
    if git_is_at_least((2, 48)) {
        lands("git worktree add -q --relative-paths ../side", "../side", "side", &[]);
    }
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
