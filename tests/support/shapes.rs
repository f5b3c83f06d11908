//! One run that every shape of repository must get through.

use super::{Live, PLEACH, Project, task};

/// Reshapes a project with `script`, and from the folder `start` lands two tasks on `branch`.
/// They edit one file, so that a real merge is needed.
pub fn lands_in(
    mut project: Project,
    script: &str,
    start: &str,
    branch: &str,
    flags: &[&str],
) -> Project {
    project.commit(&[
        ("check.sh", "test -e deep/list"),
        ("deep/list", "1\n2\n3\n4\n5\n"),
        ("sub/file", ""),
    ]);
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

pub fn made_anew(option: &str) -> String {
    format!("rm -rf .git; git init -q -b main {option}; git add -A; git commit -qm First")
}
