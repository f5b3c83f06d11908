//! `pleach init --ask` has an agent propose the commands.

use crate::support::{Project, assert_has};

/// Its first proposal lacks the set-up.
const AGENT: &str = r#"cat > $OUTSIDE/prompt
    echo "test = 'sh verify'" > pleach-plan.toml
    ! grep -q 'not generated' $OUTSIDE/prompt || echo "setup = 'touch made'" >> pleach-plan.toml"#;

fn project() -> Project {
    Project::with(&[
        ("verify", "test -e made || { echo not generated; exit 1; }"),
        ("main.zig", ""),
    ])
}

#[test]
fn a_proposal_is_tried_and_written_only_once_it_passes() {
    let project = project();
    project.write("pleach.toml", "# Mine.\nworkers = 2\n[gate]\ntest = 'false'\n");
    project.pleach(&["init", "--ask", "--yes", "--agent-command", AGENT]).exits(0);

    assert_has(
        &project.lines("prompt").join("\n"),
        &["CI files", "test: false", "test: sh verify"],
    );
    assert_has(
        &project.read("pleach.toml"),
        &["# Mine.\nworkers = 2", "test = \"sh verify\"", "setup = \"touch made\""],
    );
    project
        .pleach(&["init", "--ask", "--yes", "--agent-command", "false"])
        .exits(0)
        .says(&["no agent was asked"]);
}

#[test]
fn nothing_is_written_without_a_pass_and_a_yes() {
    let project = project();
    project.pleach(&["init", "--ask", "--agent-command", AGENT]).exits(2).says(&["--yes"]);
    assert!(project.lines("prompt").is_empty());
    let stubborn = r#"echo "test = 'sh verify'" > pleach-plan.toml"#;
    project
        .pleach(&["init", "--ask", "--yes", "--agent-command", stubborn])
        .exits(2)
        .says(&["not generated"]);
    assert!(!project.dir.join("pleach.toml").exists());
}
