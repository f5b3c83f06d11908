//! `pleach demo`, as a new user meets it.

use crate::support::Project;

#[test]
fn the_demo_builds_a_compiler_that_works() {
    let mut project = Project::empty();
    project.allow_cargo();
    project.set_user_settings("agent_command = 'exit 1'");
    project.sh("rm -rf .git $HOME/.gitconfig");
    let ended = project
        .pleach(&["demo", "."])
        .exits(0)
        .says(&["Only the model is scripted", "9 of 9 tasks landed"]);

    assert!(ended.stdout.contains(pleach_demo::compiler::EXPECTED_OUTPUT), "{ended}");
    let sent_back: Vec<_> =
        ended.stderr.lines().filter(|line| line.contains("sent back")).collect();
    assert!(
        sent_back.len() == 2
            && sent_back[0].contains("parser")
            && sent_back[1].contains("conflicts"),
        "{ended}"
    );
    assert_eq!(project.landed().len(), 9);
    assert_eq!(project.git("worktree list").lines().count(), 1);
}
