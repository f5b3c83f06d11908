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

#[test]
fn the_second_demo_makes_its_code_faster_and_turns_one_idea_down() {
    let mut project = Project::empty();
    project.allow_cargo();
    project.sh("rm -rf .git");
    let ended = project.pleach(&["demo", "--minimize", "."]).exits(0).says(&["2 gains in 3 tries"]);

    assert_eq!(
        project.states(),
        ["empty-else landed", "not-zero landed", "times-one failed no_gain"]
    );
    let score = &project.status()["run"]["score"];
    let [start, value] = ["start", "value"].map(|key| score[key].as_f64().unwrap());
    assert!(value < start && ended.stdout.contains(&format!("steps\n{value}\n")), "{ended}");
}
