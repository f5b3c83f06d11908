//! Roles: each with its own prompt, model, effort and cap.

use pleach_demo::Reply;

use crate::model::{self, MODELS, serve, write_own_file};
use crate::support::{Project, assert_has, task};

#[test]
fn the_planner_a_specialist_and_a_last_attempt_each_get_their_own_model() {
    let mut project = Project::simple();
    project.set_user_settings(
        "[roles.planner]\nmodel = 'anthropic/strong'\neffort = 'high'\n\
         [roles.docs]\nmodel = 'anthropic/cheap'\nprompt = 'Write plainly.'\nworker_tokens = '90k'\n\
         [roles.last_attempt]\nmodel = 'anthropic/strongest'\n",
    );
    let plan = "[[task]]\nid = 'readme'\nprompt = 'R.'\nrole = 'docs'\n[[task]]\nid = 'hard'\nprompt = 'H.'\n";
    let server = serve(&mut project, move |request| {
        match (request.task(), request.step(), request.model.as_str()) {
            (None, 0, _) => Reply::write("pleach-plan.toml", plan),
            (Some("hard"), 0, "strongest") => Reply::bash("mv broken mended"),
            (Some("hard"), 0, _) => Reply::bash("touch broken"),
            _ => write_own_file(request),
        }
    });
    project
        .pleach(&["run", "A goal", "--model", "anthropic/usual", "--base-url", &server.url()])
        .exits(0);

    let planner = server.exchanges().remove(0).request;
    assert_eq!(
        [&planner.body["model"], &planner.body["output_config"]["effort"]],
        ["strong", "high"]
    );
    assert_has(planner.last_prompt(), &["`docs`: Write plainly."]);
    let readme = model::requests(&server, "readme").remove(0);
    assert_eq!(readme.model, "cheap");
    assert_has(readme.last_prompt(), &["Write plainly."]);
    assert_eq!(project.task("readme")["token_cap"], 90_000);
    let models: Vec<_> = model::requests(&server, "hard")
        .into_iter()
        .filter(|request| request.step() == 0)
        .map(|request| request.model)
        .collect();
    assert_eq!(models, ["usual", "usual", "strongest"]);
}

#[test]
fn a_reviewer_can_send_work_back_but_never_pass_it() {
    let project = Project::simple();
    let reviewer = "cat >> $OUTSIDE/reviewed; rm -f broken; touch meddled; grep -q polite a || echo It is rude. > pleach-review.md";
    project.set_user_settings(&format!("[roles.reviewer]\nagent_command = '{reviewer}'\n"));
    let tasks = [
        task("a", "if [ $PLEACH_ATTEMPT = 1 ]; then echo rude; else echo polite; fi > a"),
        task("red", "echo polite > a; touch broken"),
    ];
    project
        .run_tasks(&tasks, &["--workers", "1"])
        .exits(1)
        .says(&["a: sent back: the reviewer objects: It is rude."]);

    assert_eq!(project.states(), ["a landed", "red failed check_failed"]);
    assert_eq!(project.git("show --format= --name-only main"), "a");
    assert_has(&project.prompts("a"), &["a reviewer sent it back:\n\nIt is rude."]);
    assert_has(&project.lines("reviewed").join("\n"), &["Do a.", "+rude"]);
}

#[test]
fn a_repository_can_not_raise_the_users_cap_through_a_role() {
    let mut project = Project::simple();
    project.commit(&[("pleach.toml", "gate.test = 'true'\nroles.worker.worker_tokens = '9M'\n")]);
    let server = serve(&mut project, write_own_file);
    model::run(&project, &server, MODELS[0], &["a"], &["--worker-tokens", "80k"]).exits(0);
    assert_eq!(project.task("a")["token_cap"], 80_000);
    project
        .run_tasks(&[task("b", "").with("role = 'wroker'")], &[])
        .exits(2)
        .says(&["Did you mean `worker`?"]);
}

#[test]
fn each_task_has_a_seed_of_its_own_that_never_changes() {
    let project = Project::simple();
    let script = "echo $PLEACH_SEED >> $PLEACH_TASK; test $PLEACH_ATTEMPT = 2";
    project.run_tasks(&[task("a", script), task("b", script)], &[]).exits(0);
    assert_eq!(project.sh("cat a b | uniq -c | awk '{print $1}' | xargs"), "2 2");
}
