//! Lock files: between processes, between tasks, and between the two.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use pleach_demo::Reply;
use serde_json::json;

use crate::model::{self, MODELS, serve, write_own_file};
use crate::support::{PLEACH, Project, assert_has, task};

/// Starts a process that holds `glob` until its stdin closes. Its first line says whether it won or waits.
fn contend(project: &Project, glob: &str) -> (Child, impl FnMut() -> String + use<>) {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = project.command(PLEACH);
    command.args(["lock", glob, "--", "sh", "-c", "echo won; cat"]).stdin(Stdio::piped());
    let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    let mut lines = BufReader::new(reader).lines();
    (child, move || lines.next().unwrap().unwrap())
}

#[test]
fn of_32_processes_that_race_for_one_lock_exactly_one_wins() {
    let project = Project::simple();
    let mut racers: Vec<_> = (0..32).map(|_| contend(&project, "src/**")).collect();
    let said: Vec<_> = racers.iter_mut().map(|(_, next_line)| next_line()).collect();
    assert_eq!(said.iter().filter(|line| *line == "won").count(), 1, "{said:?}");
    assert_eq!(said.iter().filter(|line| line.starts_with("Waiting for sh")).count(), 31);

    racers.iter_mut().for_each(|(child, _)| drop(child.stdin.take()));
    racers.iter_mut().for_each(|(child, _)| assert!(child.wait().unwrap().success()));
}

#[test]
fn a_killed_holders_lock_is_free_at_once() {
    let project = Project::simple();
    let (mut holder, mut next_line) = contend(&project, "src/**");
    assert_eq!(next_line(), "won");
    assert_has(&project.pleach(&["locks"]).stdout, &[&holder.id().to_string(), "src/**"]);

    // Its command lives on, and must not have inherited the lock.
    let _keeps_command_alive = holder.stdin.take();
    holder.kill().unwrap();
    holder.wait().unwrap();
    let next = project.pleach(&["lock", "src/main.rs", "--", "sh", "-c", "exit 7"]).exits(7);
    assert_eq!(next.stderr, "");
    assert_eq!(project.pleach(&["locks"]).stdout, "");
}

#[test]
fn a_lock_file_that_nobody_holds_means_nothing() {
    let project = Project::simple();
    project.write(
        ".git/pleach/locks/a.lock",
        format!("holder = 'a'\ntask = true\npid = {}\npaths = ['**']\n", std::process::id()),
    );
    project.write(".git/pleach/locks/empty.lock", "");
    project.write(".git/pleach/lead.lock", std::process::id().to_string());
    project.run_tasks(&[task("a", "touch a").with("paths = ['a']")], &[]).exits(0);
}

#[test]
fn the_scheduler_waits_for_a_persons_lock() {
    let project = Project::simple();
    let (mut person, mut next_line) = contend(&project, "src/parse");
    assert_eq!(next_line(), "won");
    let tasks = [
        task("parser", "touch parser").with("paths = ['src/parse/**']"),
        task("free", "touch free"),
    ];
    let mut run = project.start_tasks(&tasks, &[]);
    run.wait_for("free: landed");
    assert_eq!(project.states(), ["parser waiting waits_for_lock", "free landed"]);

    drop(person.stdin.take());
    person.wait().unwrap();
    run.finish().exits(0);
}

#[test]
fn tasks_whose_paths_overlap_never_run_together() {
    let project = Project::simple();
    let latch = project.latch("first");
    let tasks = [
        task("first", "cat $OUTSIDE/first; mkdir src; touch src/first.rs")
            .with("paths = ['src/**']"),
        task("second", "cp src/first.rs src/second.rs").with("paths = ['src/*.rs']"),
        task("apart", "touch apart").with("paths = ['docs/**']"),
    ];
    let mut run = project.start_tasks(&tasks, &[]);
    let held = latch.reached();
    run.wait_for("apart: landed");
    assert_eq!(
        project.states(),
        ["first working", "second waiting waits_for_lock", "apart landed"]
    );
    assert_eq!(project.status()["locks"], json!([{"holder": "first", "paths": ["src/**"]}]));
    assert_has(&project.read(".git/pleach/locks/first.lock"), &["holder = \"first\"", "src/**"]);

    drop(held);
    run.finish().exits(0);
    assert_eq!(project.task("second")["attempts"], 1);
}

#[test]
fn the_claim_tool_adds_paths_or_names_their_holder() {
    let mut project = Project::simple();
    let (mut person, mut next_line) = contend(&project, "theirs/**");
    assert_eq!(next_line(), "won");
    let locks = project.dir.join(".git/pleach/locks/a.lock");
    let server = serve(&mut project, move |request| match request.step() {
        0 => Reply::call("claim", json!({"paths": ["theirs/x"]})),
        1 => Reply::call("claim", json!({"paths": ["mine/**"]})),
        2 => Reply::write("theirs/x", std::fs::read_to_string(&locks).unwrap()),
        _ => write_own_file(request),
    });
    model::run(&project, &server, MODELS[2], &["a"], &[]).exits(0);

    let requests = model::requests(&server, "a");
    let holder = format!("process {}", person.id());
    assert_has(requests[1].last_result().unwrap(), &[&holder, "theirs/**"]);
    assert_has(requests[3].last_result().unwrap(), &[&holder]);
    assert_has(&project.read("theirs/x"), &["paths = [\"mine/**\"]"]);
    drop(person.stdin.take());
    person.wait().unwrap();
}
