//! The same on a mock of GitHub, which also fails as the real one can.

use pleach_demo::{Reply, Server};
use serde_json::json;

use super::AGENT;
use super::github::{GitHub, TOKEN};
use crate::support::{Project, assert_has, task};

fn replies(github: &GitHub, number: u64) -> Vec<String> {
    let mut comments = github.list(&format!("/issues/{number}/comments"));
    comments.retain(|comment| comment["user"]["login"] == "lead");
    comments.iter().map(|comment| comment["body"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn every_request_is_as_described_and_no_failure_makes_a_duplicate() {
    let mut project = Project::simple();
    let mut github = GitHub::start(&mut project);
    project.add_program("gh", &format!("test \"$1 $2\" = 'auth token' && echo {TOKEN}"));
    // A token for github.com must not be sent to another host.
    project.set_variable("GITHUB_TOKEN", "for-another-host");
    let first = github.add_issue(1, "ann", "RUN touch one");
    github.add_issue(2, "eve", "RUN touch stranger");
    github.add_issue(3, "ann", "Depends on #2");
    github.add_issue(4, "ann", "RUN test -e one; touch four");
    github.add("/issues/4/dependencies/blocked_by", first);
    github.add(
        "/issues/4/comments",
        json!({"id": 1, "user": {"login": "ann"}, "body": "RUN touch extra"}),
    );
    for failure in [
        json!({"on": "GET .*/issues", "status": 403, "message": "API rate limit exceeded", "headers": {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "0"}}),
        json!({"on": "GET .*/permission", "status": 429, "headers": {"retry-after": "1"}}),
        json!({"on": "POST .*/pulls", "status": 503}),
        json!({"on": "POST .*/pulls", "status": 502, "is_done": true}),
        json!({"on": "POST .*/pulls", "hangs": true, "is_done": true}),
    ] {
        github.control(failure);
    }
    let run = project.start(&["run", "--issues=agent", "--pr=task", "--agent-command", AGENT]);
    github.server.wait_for("hanging");
    run.kill();
    project
        .pleach(&["resume"])
        .exits(0)
        .says(&["#2 is not taken: its author, eve", "#3 is not taken: it waits for #2"]);
    let [below, above] = &github.list("/pulls")[..] else { panic!("{:?}", github.list("/pulls")) };
    assert_eq!(
        (&below["base"]["ref"], &above["base"]["ref"]),
        (&json!("main"), &below["head"]["ref"])
    );
    assert_has(above["body"].as_str().unwrap(), &["It builds on #100", "\nCloses #4."]);
    project
        .pleach(&["run", "--issues=agent", "--pr=task", "--agent-command", AGENT])
        .exits(0)
        .says(&["#1 is not taken: an earlier run has done it"]);

    let checks = format!("/commits/{}", above["head"]["sha"].as_str().unwrap());
    github.add(
        &format!("{checks}/status"),
        json!({"context": "docs", "state": "failure", "description": "RUN touch docs"}),
    );
    for conclusion in ["success", "cancelled", "failure"] {
        github.add(&format!("{checks}/check-runs"), json!({"id": 7, "name": conclusion, "conclusion": conclusion, "app": {"slug": "github-actions"}}));
    }
    github.add("log", json!({"text": "2026-01-01T00:00:00.0Z RUN touch linted\n2026-01-01T00:00:01.0Z ##[error]Exit 1\nRUN touch clean-up"}));
    github.add(
        "/pulls/100/reviews",
        json!({"id": 2, "user": {"login": "ann"}, "state": "PENDING", "body": "RUN touch draft"}),
    );
    github.add("/pulls/100/reviews", json!({"id": 3, "user": {"login": "eve"}, "state": "COMMENTED", "body": "RUN touch stranger"}));
    github.add(
        "/pulls/100/reviews",
        json!({"id": 4, "user": {"login": "ann"}, "state": "CHANGES_REQUESTED", "body": ""}),
    );
    github.add(
        "/pulls/100/reviews/4/comments",
        json!({"id": 5, "user": {"login": "ann"}, "path": "one", "body": "RUN touch reviewed"}),
    );
    github.control(json!({"on": "POST .*/comments", "status": 502, "is_done": true}));
    github.control(json!({"on": "POST .*/comments", "hangs": true, "is_done": true}));
    let run = project.start(&["resume", "--run=1"]);
    github.server.wait_for_count("hanging", 2);
    run.kill();
    github.control(
        json!({"pull": 100, "fields": {"state": "closed", "merged_at": "2026-01-01T00:00:00Z"}}),
    );
    project.pleach(&["resume", "--run=1"]).exits(0);

    assert_eq!([100, 101].map(|number| replies(&github, number).len()), [1, 1]);
    assert_eq!(github.list("/pulls")[1]["base"]["ref"], "main");
    let files = |pull: &serde_json::Value| {
        project.sh(&format!(
            "git -C ../github/team/app.git ls-tree --name-only {} | grep -v '[.]' | xargs",
            pull["head"]["ref"]
        ))
    };
    assert_eq!(files(below), "one reviewed");
    assert_eq!(files(above), "docs extra four linted one");
    assert_eq!(project.sh(&format!("grep -rl {TOKEN} .git $HOME || true")), "");
    // pleach has 17 operations, and the mock counts a reply of "unchanged" as one more.
    assert_eq!(github.finish().len(), 18);
}

#[test]
fn feedback_goes_to_the_tasks_own_conversation_under_its_own_cap() {
    let mut project = Project::simple();
    let github = GitHub::start(&mut project);
    project.set_variable("GH_ENTERPRISE_TOKEN", TOKEN);
    project.set_sandbox("mode = 'off'\nvariables = ['GH_ENTERPRISE_TOKEN']");
    let server = Server::start(|request| match (request.step(), request.last_prompt()) {
        (step, _) if request.prompts() > 2 => {
            Reply::bash(format!("echo {step}")).output_tokens(4000)
        }
        (0, prompt) if prompt.contains("Say more") => Reply::bash("echo more >> a"),
        (0, _) => Reply::bash("echo \"a$GH_ENTERPRISE_TOKEN\" > a"),
        _ => Reply::text("Done, @everyone."),
    })
    .unwrap();
    github.add_issue(1, "ann", "Write a.");
    let model = ["--model=chat/local", "--base-url", &server.url(), "--worker-tokens=60k"];
    project.pleach(&[&["run", "--issues=agent", "--pr=task"], &model[..]].concat()).exits(0);
    github.add(
        "/issues/100/comments",
        json!({"id": 1, "user": {"login": "ann"}, "body": "Say more."}),
    );
    project.pleach(&["resume"]).exits(0);
    assert_eq!(server.exchanges().last().unwrap().request.prompts(), 2);
    let branch = github.list("/pulls")[0]["head"]["ref"].clone();
    assert_eq!(project.git(&format!("-C ../github/team/app.git show {branch}:a")), "a\nmore");
    assert_has(&replies(&github, 100)[0], &["has pushed", "\n    Done, @everyone."]);

    github.add(
        "/issues/100/comments",
        json!({"id": 2, "user": {"login": "ann"}, "body": "Go on for ever."}),
    );
    project.pleach(&["resume"]).exits(3);
    assert!(server.usage_of("issue-1").total() <= 60_000);
    assert_has(
        &replies(&github, 100)[1],
        &["has pushed nothing, since it has reached its spending cap"],
    );
    github.finish();
}

#[test]
fn a_forge_that_refuses_ends_the_run_with_its_work_kept() {
    let mut project = Project::simple();
    let github = GitHub::start(&mut project);
    let tasks = [task("a", "touch a")];
    project.add_program("gh", "exit 1");
    project
        .run_tasks(&tasks, &["--pr=run"])
        .exits(2)
        .says(&["there is no token", "GH_ENTERPRISE_TOKEN"]);
    project.set_variable("GH_ENTERPRISE_TOKEN", "wrong");
    project.run_tasks(&tasks, &["--pr=run"]).exits(2).says(&["Bad credentials"]);
    project.set_variable("GH_ENTERPRISE_TOKEN", TOKEN);
    project
        .run_tasks(&tasks, &["--pr=run", "--into=new"])
        .exits(2)
        .says(&["origin has no branch `new`"]);

    github.control(json!({"on": "POST .*/pulls", "status": 403, "message": "Resource not accessible", "lasts": true}));
    project
        .run_tasks(&tasks, &["--pr=run"])
        .exits(1)
        .says(&["Resource not accessible", "pleach resume"]);
    assert_eq!(project.status()["run"]["reason_code"], "forge_failed");
    github.control(json!({"recovers": true}));
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.status()["run"]["pull_request"]["number"], 100);
    github.finish();
}

#[test]
fn issues_alone_push_nothing_until_a_pull_request_is_asked_for() {
    let mut project = Project::simple();
    let github = GitHub::start(&mut project);
    project.set_variable("GH_ENTERPRISE_TOKEN", TOKEN);
    github.add_issue(1, "ann", "RUN touch one");
    let run = ["run", "--issues=agent", "--agent-command", AGENT];
    project.pleach(&run).exits(0);
    assert_has(&project.git("log -1 main"), &["Closes #1."]);
    project.pleach(&run).exits(0).says(&["#1 is not taken"]);
    assert_eq!(project.git("-C ../github/team/app.git rev-list --all").lines().count(), 1);

    project.pleach(&["resume", "--run=1", "--pr=task"]).exits(2).says(&["can't change"]);
    project.pleach(&["resume", "--run=1", "--pr=run"]).exits(0);
    assert_eq!(github.list("/pulls")[0]["head"]["sha"], project.git("rev-parse main"));
    github.finish();
}

#[test]
fn a_fix_that_cannot_be_merged_with_a_persons_push_is_answered_and_the_run_ends() {
    let mut project = Project::simple();
    let github = GitHub::start(&mut project);
    project.set_variable("GH_ENTERPRISE_TOKEN", TOKEN);
    let latch = project.latch("tested");
    let script = "grep -q Please $OUTSIDE/a.prompts && touch fix || touch a";
    let check = "check = 'if [ -e fix ]; then cat $OUTSIDE/tested; fi'";
    project.run_tasks(&[task("a", script).with(check)], &["--pr=task"]).exits(0);
    let branch = github.list("/pulls")[0]["head"]["ref"].clone();
    github
        .add("/issues/100/comments", json!({"id": 1, "user": {"login": "ann"}, "body": "Please."}));

    let run = project.start(&["resume"]);
    let held = latch.reached_once();
    let anns = project.sh(&format!(
        "git clone -q -b {branch} ../github/team/app.git ../ann; cd ../ann; touch broken; git add .
        git commit -qm Mine; git push -q; git rev-parse HEAD"
    ));
    drop(held);
    run.finish().exits(1);
    assert_has(
        &replies(&github, 100).concat(),
        &["has pushed nothing, since its fix did not pass"],
    );
    assert_eq!(project.git(&format!("-C ../github/team/app.git rev-parse {branch}")), anns);
    github.finish();
}
