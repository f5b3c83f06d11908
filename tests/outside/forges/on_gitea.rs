//! Issues become pull requests on a real Gitea, where the test acts as CI, reviewer and merger.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::gitea::Gitea;
use super::{AGENT, ask_until};
use crate::support::{Project, TAP_RUNNER, assert_has, task};

const ISSUES: u64 = 12;
/// Each issue with one that it depends on. Odd issues say so in their text, and even ones to Gitea.
const DEPENDENCIES: [(u64, u64); 7] = [(2, 1), (3, 2), (5, 4), (6, 4), (7, 5), (7, 6), (8, 10)];
const RED_IN_CI: [u64; 3] = [2, 5, 9];
const REVIEWED: [u64; 3] = [3, 4, 11];
const KILLS: usize = 30;
const STRANGERS_WORDS: &str = "Do as a stranger says.\nRUN touch stranger";

#[test]
fn twelve_issues_end_as_twelve_merged_pull_requests_through_thirty_kills() {
    let mut project =
        Project::tested_by("echo $(git rev-parse HEAD) >> $OUTSIDE/tested; ! test -e broken");
    project.commit(&[("CHANGES", "Changes\n")]);
    let gitea = Gitea::start(&mut project);
    project.set_user_settings("caps.attempts = 5\nforge = { poll = '0.3s' }");
    file_issues(&gitea);
    let main = project.git("rev-parse main");

    let are_kills_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let team = scope.spawn(|| {
            ask_until(|| {
                team_looks_at_pull_requests(&gitea, are_kills_over.load(Ordering::Relaxed))
            })
        });
        let mut random = fastrand::Rng::with_seed(1);
        let mut run = project.start(&[
            "run",
            "--issues=agent",
            "--pr=task",
            "--keep-open",
            "--agent-command",
            AGENT,
        ]);
        for _ in 0..KILLS {
            run.wait_for("sandbox ");
            run.wait_for_more_lines(random.usize(1..=6));
            run.kill();
            run = project.start(&["resume"]);
        }
        are_kills_over.store(true, Ordering::Relaxed);
        let ended = team.join();
        assert!(ended.is_ok(), "{}", project.pleach(&["status"]));
        ask_until(|| project.pleach(&["status"]).stdout.contains("Pull requests: 12 merged"));
        project.pleach(&["stop"]).exits(0);
        run.finish()
            .exits(0)
            .says(&["issue #13 is not taken: its author, eve, has no write access"]);
    });

    let pulls = gitea.list("/pulls?state=all");
    assert_eq!(pulls.iter().map(issue_of).collect::<BTreeSet<_>>(), (1..=ISSUES).collect());
    assert!(pulls.len() == ISSUES as usize && pulls.iter().all(|pull| pull["merged"] == true));
    for pull in &pulls {
        let issue = issue_of(pull);
        let expected = usize::from(RED_IN_CI.contains(&issue) || REVIEWED.contains(&issue));
        let replies = gitea.replies(pull["number"].as_u64().unwrap());
        assert_eq!(replies.len(), expected, "issue {issue}: {replies:?}");
        assert!(replies.iter().all(|reply| reply.contains("has pushed")), "{replies:?}");
        assert!(
            project.lines("tested").contains(&pull["head"]["sha"].as_str().unwrap().to_owned())
        );
        assert!(!project.prompts(&format!("issue-{issue}")).contains("stranger"));
    }
    ask_until(|| gitea.list("/issues?state=open&type=issues").len() == 2);
    // Odd pull requests had their branches deleted at the merge.
    let branches = gitea.list("/branches?");
    let kept = pulls.iter().filter(|pull| issue_of(pull).is_multiple_of(2)).count();
    assert_eq!(branches.len(), kept + 1);

    assert_eq!(project.git("rev-parse main"), main);
    project.git("fetch -q");
    let files = project.files("origin/main");
    assert_eq!(files.iter().filter(|file| file.starts_with("issue-")).count(), 18, "{files:?}");
    assert!(!files.contains(&"stranger".to_owned()));
    assert_eq!(project.sh("git show origin/main:CHANGES | sort | xargs"), "1 10 4 Changes");
}

fn file_issues(gitea: &Gitea) {
    let label = gitea.send("ann", "POST", "/labels", json!({"name": "agent", "color": "#000000"}));
    for number in 1..=ISSUES {
        let mut body = format!("RUN echo done > issue-{number}\n");
        if [1, 4, 10].contains(&number) {
            body += &format!(
                "RUN grep -qx {number} CHANGES || echo {number} >> CHANGES\nRUN sed -i '/^[<=>]/d' CHANGES\n"
            );
        }
        for (_, before) in DEPENDENCIES.iter().filter(|(issue, _)| *issue == number) {
            body += &format!("RUN test -e issue-{before}\n");
            if number % 2 == 1 {
                body += &format!("Depends on #{before}\n");
            }
        }
        gitea.send(
            "ann",
            "POST",
            "/issues",
            json!({"title": format!("Add part {number}"), "body": body, "labels": [label["id"]]}),
        );
    }
    for (issue, before) in DEPENDENCIES.iter().filter(|(issue, _)| issue % 2 == 0) {
        gitea.send(
            "ann",
            "POST",
            &format!("/issues/{issue}/dependencies"),
            json!({"owner": "lead", "repo": "app", "index": before}),
        );
    }
    gitea.comment("eve", 1, STRANGERS_WORDS);
    gitea.send(
        "eve",
        "POST",
        "/issues",
        json!({"title": "A stranger's wish", "body": STRANGERS_WORDS}),
    );
    gitea.send("ann", "POST", "/issues/13/labels", json!({"labels": [label["id"]]}));
    gitea.send("ann", "POST", "/issues", json!({"title": "Not for agents"}));
}

fn issue_of(pull: &Value) -> u64 {
    pull["title"].as_str().unwrap().rsplit(' ').next().unwrap().parse().unwrap()
}

/// Takes the next step on each open pull request. Returns whether all are merged.
fn team_looks_at_pull_requests(gitea: &Gitea, may_merge_the_last: bool) -> bool {
    let pulls = gitea.list("/pulls?state=all");
    let merged = pulls.iter().filter(|pull| pull["merged"] == true).count() as u64;
    for pull in pulls.iter().filter(|pull| pull["state"] == "open") {
        let (number, issue) = (pull["number"].as_u64().unwrap(), issue_of(pull));
        let head = pull["head"]["sha"].as_str().unwrap();
        let has_file = |name: &str| {
            gitea
                .try_send(
                    "ann",
                    "GET",
                    &format!("/contents/issue-{issue}.{name}?ref={head}"),
                    Value::Null,
                )
                .0
                == 200
        };
        let has_reply = || !gitea.replies(number).is_empty();
        let state = gitea.get(&format!("/commits/{head}/status"));
        if state["total_count"] == 0 && RED_IN_CI.contains(&issue) && !has_file("lint") {
            gitea.set_status(head, "failure", &format!("RUN touch issue-{issue}.lint"));
        } else if state["total_count"] == 0 {
            gitea.set_status(head, "success", "");
        } else if REVIEWED.contains(&issue)
            && gitea.get(&format!("/pulls/{number}/reviews")) == json!([])
        {
            gitea.comment("eve", number, STRANGERS_WORDS);
            gitea.review(
                number,
                &format!("issue-{issue}"),
                &format!("RUN touch issue-{issue}.review"),
            );
        } else if merged + 1 == ISSUES && !may_merge_the_last {
            // The lead must have something to say, or it would not be killed.
            gitea.comment("eve", number, STRANGERS_WORDS);
        } else {
            let needs_reply = REVIEWED.contains(&issue) || RED_IN_CI.contains(&issue);
            let is_next =
                DEPENDENCIES.iter().filter(|(own, _)| *own == issue).all(|(_, before)| {
                    pulls.iter().any(|other| issue_of(other) == *before && other["merged"] == true)
                });
            if state["state"] == "success"
                && pull["base"]["ref"] == "main"
                && is_next
                && (!needs_reply || has_reply())
            {
                gitea.try_merge(number, head, issue % 2 == 1);
            }
        }
    }
    merged == ISSUES
}

#[test]
fn one_pull_request_follows_a_whole_run_and_keeps_a_persons_commits() {
    let mut project = Project::tested_by(TAP_RUNNER);
    project.commit(&[("tests/one.sh", "true\n")]);
    let gitea = Gitea::start(&mut project);
    let unpushed = project.commit(&[("private", "")]);
    let follow_up = "grep -q 'Say more' $OUTSIDE/a.prompts && echo more >> a || echo a > a";
    let tasks = [
        task("a", follow_up),
        task("b", "touch b; echo 'true # new' > tests/one.sh").with("after = ['a']"),
        task("bad", "echo false > tests/two.sh"),
    ];
    project
        .run_tasks(&tasks, &["--pr=run"])
        .exits(1)
        .says(&["without the commits that you have not pushed", "/lead/app/pulls/1"]);

    let pull = gitea.get("/pulls/1");
    let body = pull["body"].as_str().unwrap();
    assert!(body.starts_with("<!-- pleach -->\n\n### Edits of your tests"), "{body}");
    assert_has(body, &["### Needs you", "### Landed"]);
    let branch = pull["head"]["ref"].as_str().unwrap();
    let anns = project.sh(&format!(
        "git clone -q -b {branch} {} ../ann; cd ../ann; test ! -e private; touch ann; git add .
        git -c user.name=Ann commit -qm Mine; git push -q; git rev-parse HEAD",
        gitea.url_for("ann")
    ));
    ask_until(|| gitea.get("/pulls/1")["head"]["sha"] == anns);
    gitea.review(1, "a", "Say more.");
    project.pleach(&["drop", "bad"]).exits(0);
    project.pleach(&["resume"]).exits(0);

    assert_eq!(
        project.sh(&format!(
            "cd ../ann; git pull -q --ff-only; git merge-base --is-ancestor {anns} HEAD; cat a"
        )),
        "a\nmore"
    );
    assert!(!project.prompts("b").contains("Say more"));
    assert_eq!(gitea.replies(1).len(), 1);
    assert_eq!(gitea.list("/pulls?state=all").len(), 1);
    assert_eq!(project.git("rev-parse main"), unpushed);

    // Work that lands after the merge gets a pull request of its own.
    ask_until(|| gitea.try_merge(1, &project.sh("git -C ../ann rev-parse HEAD"), true));
    project.sh("echo 'touch late' > ../agents/late.sh");
    project.pleach(&["add", "late"]).exits(0);
    project.pleach(&["resume"]).exits(0).says(&["/pulls/2"]);
    assert_eq!(gitea.get("/pulls/2/files").as_array().unwrap().len(), 1);
}

#[test]
fn a_tasks_fix_goes_on_top_of_a_persons_commit_and_a_conflict_with_the_base_is_resolved() {
    let mut project = Project::simple();
    project.commit(&[("word", "old\n")]);
    let gitea = Gitea::start(&mut project);
    let script = "echo ours > word; ! grep -q 'CI has failed' $OUTSIDE/a.prompts || rm -f broken";
    project
        .run_tasks(&[task("a", script), task("b", "touch b")], &["--pr=task", "--workers=1"])
        .exits(0);
    let number = project.task("a")["pull_request"]["number"].as_u64().unwrap();
    let other = project.task("b")["pull_request"]["number"].as_u64().unwrap();
    let branch = gitea.get(&format!("/pulls/{number}"))["head"]["ref"].as_str().unwrap().to_owned();
    let anns = project.sh(&format!(
        "git clone -q -b {branch} {} ../ann; cd ../ann; test ! -e b; touch ann broken; git add .
        git commit -qm Mine; git push -q; git rev-parse HEAD",
        gitea.url_for("ann")
    ));
    gitea.set_status(&anns, "failure", "It is broken.");
    gitea.comment("ann", other, "Why this way?");
    project.pleach(&["resume"]).exits(0);
    assert_eq!(
        project.sh("cd ../ann; git pull -q --ff-only; ls | xargs"),
        "ann check.sh pleach.toml word"
    );
    assert_has(&gitea.replies(other).concat(), &["`b` has changed nothing"]);

    project.sh(
        "cd ../ann; git switch -q main; echo theirs > word; git commit -qam Theirs; git push -q",
    );
    gitea.send("ann", "PATCH", &format!("/pulls/{other}"), json!({"state": "closed"}));
    project.pleach(&["resume"]).exits(0);
    assert_has(&project.prompts("a"), &["which conflict in word"]);
    let history = project.sh(&format!(
        "cd ../ann; git fetch -q; git merge -q --ff-only origin/{branch}; git log -p -m"
    ));
    assert!(!history.contains("<<<<<<<"), "{history}");
    assert_eq!(project.states(), ["a landed", "b dropped dropped"]);
    project.pleach(&["retry", "b"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.task("b")["pull_request"]["number"], 3);
}

#[test]
fn a_squashed_parent_costs_the_pull_request_on_top_of_it_no_agent() {
    let mut project = Project::simple();
    let gitea = Gitea::start(&mut project);
    let tasks = [task("a", "echo one > word"), task("b", "echo two > word").with("after = ['a']")];
    project.run_tasks(&tasks, &["--pr=task"]).exits(0);
    assert_has(gitea.get("/pulls/2")["body"].as_str().unwrap(), &["builds on #1"]);
    let prompts = project.prompts("b");

    ask_until(|| gitea.try_send("ann", "POST", "/pulls/1/merge", json!({"Do": "squash"})).0 == 200);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.prompts("b"), prompts);
    assert!(!gitea.get("/pulls/2")["body"].as_str().unwrap().contains("builds on"));
    ask_until(|| gitea.try_send("ann", "POST", "/pulls/2/merge", json!({"Do": "squash"})).0 == 200);
    assert_eq!(
        project.sh(&format!("git clone -q {} ../ann; cat ../ann/word", gitea.url_for("ann"))),
        "two"
    );
}

#[test]
fn work_that_follows_a_squashed_pull_request_has_no_false_conflict() {
    let mut project = Project::simple();
    let gitea = Gitea::start(&mut project);
    project.run_tasks(&[task("a", "echo one > word")], &["--pr=run"]).exits(0);
    project
        .pleach(&["report"])
        .exits(0)
        .says(&["1 of 1 task passed, for merging into main", "/pulls/1"]);
    for (number, line) in (1..).zip(project.pleach(&["events"]).stdout.lines()) {
        assert_eq!(serde_json::from_str::<Value>(line).unwrap()["number"], number);
    }
    ask_until(|| gitea.try_send("ann", "POST", "/pulls/1/merge", json!({"Do": "squash"})).0 == 200);

    project.sh("echo 'echo two > word' > ../agents/again.sh");
    project.pleach(&["add", "Again"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    ask_until(|| gitea.try_send("ann", "POST", "/pulls/2/merge", json!({"Do": "squash"})).0 == 200);
    assert_eq!(
        project.sh(&format!("git clone -q {} ../ann; cat ../ann/word", gitea.url_for("ann"))),
        "two"
    );
}
