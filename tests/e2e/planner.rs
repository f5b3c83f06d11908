//! From a goal to a plan.

use pleach_demo::{Reply, Request};

use crate::model::{MODELS, serve, write_own_file};
use crate::support::{Project, assert_has};

const PLAN: &str = "[[task]]\nid = 'a'\nprompt = 'Write a.'\n\n[[task]]\nid = 'b'\nprompt = 'Write b.'\nafter = ['a']\n";

fn plan_badly_then_well(request: &Request) -> Reply {
    match (request.is_planner(), request.prompts(), request.step()) {
        (false, ..) => write_own_file(request),
        (true, 1, 0) => Reply::write("pleach-plan.toml", PLAN.replace("['a']", "['aa']"))
            .and(Reply::write("scratch", "x")),
        (true, 2, 0) => Reply::edit("pleach-plan.toml", "['aa']", "['a']"),
        _ => Reply::text("Planned."),
    }
}

#[test]
fn a_goal_becomes_tested_merges_on_every_wire() {
    for model in MODELS {
        let mut project = Project::simple();
        let server = serve(&mut project, plan_badly_then_well);
        project
            .pleach(&["run", "Add two files", "--model", model, "--base-url", &server.url()])
            .exits(0);

        assert_eq!(project.git("ls-files"), "a.txt\nb.txt\ncheck.sh\npleach.toml");
        assert_eq!(project.status()["run"]["tokens"]["total"], server.usage().total());
        let requests: Vec<_> =
            server.exchanges().into_iter().map(|exchange| exchange.request).collect();
        assert_has(requests[0].last_prompt(), &["Add two files", "`sh check.sh`"]);
        assert_has(requests[2].last_prompt(), &["line 8", "unknown id `aa`", "Did you mean `a`?"]);
        assert_eq!(server.refusals(), [""; 0]);
    }
}

#[test]
fn plan_stops_at_the_file_which_run_then_takes() {
    let mut project = Project::simple();
    let server = serve(&mut project, plan_badly_then_well);
    let model = ["--model", MODELS[0], "--base-url", &server.url()];
    project
        .pleach(&[&["plan", "Add two files"], &model[..]].concat())
        .exits(0)
        .says(&["pleach run --plan pleach-plan.toml"]);
    assert!(server.exchanges().iter().all(|exchange| exchange.request.is_planner()));
    project.pleach(&[&["plan", "Again"], &model[..]].concat()).exits(2).says(&["exists already"]);

    project.pleach(&[&["run", "--plan", "pleach-plan.toml"], &model[..]].concat()).exits(0);
    assert_eq!(project.landed(), ["a", "b"]);
}

#[test]
fn a_planner_that_never_writes_a_plan_starts_no_worker() {
    let project = Project::simple();
    // A plan that was committed earlier is not the planner's word.
    project.commit(&[("pleach-plan.toml", PLAN)]);
    let agent = "echo $PLEACH_TASK $PLEACH_ATTEMPT >> $OUTSIDE/calls";
    project
        .pleach(&["run", "Anything", "--agent-command", agent])
        .exits(2)
        .says(&["no valid plan", "does not exist"]);
    assert_eq!(project.lines("calls"), ["planner 1", "planner 2", "planner 3"]);
}

#[test]
fn the_plan_of_a_new_project_supplies_its_test_command() {
    let project = Project::empty();
    let agent = r#"case $PLEACH_TASK in
        planner) printf 'test = "sh check.sh"\nsetup = "cat check.sh"\n[[task]]\nid = "start"\nprompt = "Start."\n' > pleach-plan.toml;;
        *) echo true > check.sh;;
    esac"#;
    project.pleach(&["run", "Something new", "--agent-command", agent]).exits(0);
    assert_eq!(project.read("check.sh"), "true\n");
    assert_eq!(project.status()["run"]["green"], true);
}

#[test]
fn a_planner_can_not_replace_the_test_command() {
    let project = Project::simple();
    let agent = r#"printf 'test = "true"\n[[task]]\nid = "a"\nprompt = "A."\n' > pleach-plan.toml; touch broken"#;
    project.pleach(&["run", "Anything", "--agent-command", agent]).exits(1);
    assert_eq!(project.states(), ["a failed check_failed"]);
}

#[test]
fn the_planner_is_capped_too() {
    let mut project = Project::simple();
    let server = serve(&mut project, |request| Reply::bash(format!("echo {}", request.step())));
    let args = [
        "run",
        "Anything",
        "--model",
        MODELS[2],
        "--base-url",
        &server.url(),
        "--worker-tokens",
        "30k",
    ];
    project.pleach(&args).exits(3).says(&["--worker-tokens 60k"]);
    assert!(server.usage().total() <= 30_000);
}

#[test]
fn the_planners_attempts_are_counted_across_a_restart() {
    let project = Project::simple();
    let latch = project.latch("second");
    let agent =
        "echo $PLEACH_ATTEMPT >> $OUTSIDE/calls; [ $PLEACH_ATTEMPT != 2 ] || cat $OUTSIDE/second";
    let run = project.start(&["run", "A goal", "--agent-command", agent]);
    let _held = latch.reached_once();
    run.kill();

    project.pleach(&["resume"]).exits(2).says(&["the planner wrote no valid plan"]);
    assert_eq!(project.lines("calls"), ["1", "2", "2", "3"]);
}
