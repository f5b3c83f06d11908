//! Ordinary commit hooks cost no task its attempts.

use crate::support::{Project, task, write, write_program};

fn with_hook(name: &str, script: &str) -> Project {
    let project = Project::simple();
    write_program(&project.dir.join(".git/hooks").join(name), script);
    project.with_attempts(1);
    project
}

#[test]
fn a_long_prompt_is_wrapped_or_else_left_out_of_the_message() {
    let long_word = "x".repeat(101);
    for (prompt, is_kept) in [
        ("Add an export of orders. ".repeat(9), true),
        (format!("Add an export {long_word}"), false),
    ] {
        let project = with_hook("commit-msg", r#"! grep -E ".{101}" "$1""#);
        write(
            &project.outside("plan.toml"),
            format!("[[task]]\nid = 'a'\ntitle = 'feat: a'\nprompt = '{prompt}'"),
        );
        project.pleach(&["run", "--plan", "../plan.toml", "--agent-command", "touch a"]).exits(0);
        assert_eq!(project.git("log -1 --format=%b").contains("Add an export"), is_kept);
    }
}

#[test]
fn a_hook_sees_a_branch_that_is_not_the_target() {
    let project = with_hook(
        "pre-commit",
        r#"set -e; name=$(git symbolic-ref --short HEAD); [ "$name" != main ]"#,
    );
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
}

#[test]
fn a_hook_that_would_refuse_any_task_stops_the_run_before_an_agent_starts() {
    for (name, script) in
        [("pre-commit", "echo No licence server; exit 1"), ("commit-msg", "no-such-linter")]
    {
        let project = with_hook(name, script);
        project.run_tasks(&[task("a", "touch a")], &[]).exits(2).says(&[name, "worktree.setup"]);
        assert_eq!(project.prompts("a"), "");
        project.pleach(&["doctor", "--agent-command", "true"]).says(&["FAIL trial", name]);
    }
}

#[test]
fn a_task_cannot_get_past_a_committed_hook_by_editing_it() {
    let project = Project::simple();
    write_program(&project.dir.join(".githooks/pre-commit"), "! test -e bad");
    project.git("config core.hooksPath .githooks");
    project.commit(&[]);
    project
        .with_attempts(1)
        .run_tasks(&[task("a", "touch bad; echo true >> .githooks/pre-commit")], &[]);
    assert_eq!(project.states(), ["a failed hook_refused"]);
}
