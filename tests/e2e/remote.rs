//! Slots that share no disk with the lead, through a plain launcher.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pleach_demo::{Reply, Turn};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::model::{self, MODELS};
use crate::support::{KEY, PLEACH, Project, assert_has, task, write};

/// Notes each launch and its variables, then moves to a machine with a home and a `/tmp` of its own.
const LAUNCHER: &str = r#"
echo $PLEACH_SLOT >> $OUTSIDE/launches; env >> $OUTSIDE/variables
echo $$ > $OUTSIDE/launcher-$PLEACH_SLOT
mkdir -p $OUTSIDE/there
export HOME=$OUTSIDE/there TMPDIR=$OUTSIDE/there
"#;

/// The flag for a launcher that runs `script`, which ends by running its arguments.
fn launcher(project: &mut Project, script: &str) -> String {
    project.add_to_path(Path::new(PLEACH).parent().unwrap());
    write(&project.outside("launch.sh"), format!("{LAUNCHER}{script}"));
    format!("--launcher=sh {}", project.outside("launch.sh").display())
}

pub fn plain_launcher(project: &mut Project) -> String {
    launcher(project, r#"exec "$@""#)
}

fn remote_folders(project: &Project) -> String {
    project.sh("find ../there -mindepth 2 -maxdepth 2 -type d")
}

#[test]
fn eight_tasks_land_under_their_caps_though_a_worker_is_destroyed() {
    let mut project = Project::simple();
    let launcher = plain_launcher(&mut project);
    let server =
        model::serve(&mut project, |request| match (request.task().unwrap(), request.step()) {
            ("t3", 0) => Reply::write("early.txt", "written on the first machine\n"),
            ("t3", 1) => Reply::bash("kill -KILL $(cat $OUTSIDE/launcher-$PLEACH_SLOT)"),
            ("t3", 2) => Reply::bash("cp early.txt t3.txt"),
            _ => model::write_own_file(request),
        });
    let ids = ["t1", "t2", "t3", "t4", "t5", "t6", "t7", "t8"];
    let flags = [&launcher, "--workers=4", "--worker-tokens=60k"];
    model::run(&project, &server, MODELS[0], &ids, &flags).exits(0).says(&["its worker ended"]);

    assert_eq!(project.landed().len(), 8);
    assert_eq!(project.read("t3.txt"), "written on the first machine\n");
    assert_eq!(project.task("t3")["attempts"], 1);
    let status = project.status();
    assert_eq!(status["run"]["tokens"]["total"], server.usage().total());
    assert_eq!(status["run"]["remote"]["lost"], 1);
    assert_eq!(project.lines("launches").len(), 4 + 1 + 1, "four workers, a gate, and one again");
    assert!(!project.lines("variables").concat().contains(KEY));
    assert_eq!(project.git("worktree list").lines().count(), 1);
    assert_eq!(remote_folders(&project), "");
    project.git("fsck --strict");
}

#[test]
fn only_what_the_other_side_lacks_travels() {
    let mut project = Project::simple();
    project.sh("head -c 3000000 /dev/urandom > big && git add big && git commit -qm Big && git tag -am Old v1");
    let launcher = launcher(&mut project, r#"tee -a $OUTSIDE/out | "$@" | tee -a $OUTSIDE/back"#);
    let tasks = [
        task("a", "head -c 1500000 /dev/urandom > a; git describe > version"),
        task("b", "cksum a big > b").with("after = ['a']"),
    ];
    project.run_tasks(&tasks, &[&launcher, "--remote=workers", "--workers=1"]).exits(0);

    assert_eq!(
        (project.read("version").trim(), project.read("b").trim()),
        ("v1", &*project.sh("cksum a big"))
    );
    let bytes = |name| project.outside(name).metadata().unwrap().len();
    assert!((3_000_000..3_100_000).contains(&bytes("out")), "{}", bytes("out"));
    assert!((1_500_000..1_600_000).contains(&bytes("back")), "{}", bytes("back"));
    assert_eq!(project.lines("launches"), ["1"]);
}

#[test]
fn included_files_hooks_and_held_out_tests_are_sent_along() {
    let mut project =
        Project::tested_by("grep -q secret .env && { ! test -e held.sh || sh held.sh; }");
    project.commit(&[(".gitignore", ".env\n"), (".worktreeinclude", ".env\n")]);
    project.write(".env", "secret\n");
    project.write(".git/hooks/pre-commit", "#!/bin/sh\necho $0 > hooked; git add hooked\n");
    std::fs::set_permissions(
        project.dir.join(".git/hooks/pre-commit"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    write(&project.outside("held/held.sh"), "! test -e bad");
    let launcher = plain_launcher(&mut project);
    project.set_user_settings("[caps]\nattempts = 1\n[gate]\nreruns = 0");
    let tasks = [
        task("good", "! test -e held.sh; cat .env > seen"),
        task("bad", "touch bad").with("after = ['good']"),
    ];
    project.run_tasks(&tasks, &[&launcher, "--held-out=../held", "--workers=1"]).exits(1);

    assert_eq!(project.states(), ["good landed", "bad failed gate_failed"]);
    assert_eq!(project.read("seen"), "secret\n");
    assert_has(&project.read("hooked"), &["/there/"]);
    assert_eq!(project.git("ls-files .env held.sh"), "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_worker_can_not_read_the_held_out_tests_of_a_gate_on_the_same_machine() {
    for slots in ["--remote=gates", "--remote=all"] {
        let mut project = Project::simple();
        // Unlike `/tmp`, a cluster's scratch disk is open to commands.
        let scratch = project.outside("scratch").display().to_string();
        project.set_sandbox(&format!("mode = 'landlock'\nread = ['{scratch}']"));
        project.set_variable("TMPDIR", &scratch);
        project.add_to_path(Path::new(PLEACH).parent().unwrap());
        write(&project.outside("scratch/open/file"), "mark open\n");
        write(&project.outside("held/held.sh"), "mark held out\n");
        write(&project.outside("plan.toml"), "[[task]]\nid = 'a'\nprompt = 'Look.'");
        let agent = format!(
            "found=$(grep -rhs ^mark {scratch}/open {scratch}/pleach-$(id -u)); echo $found > seen"
        );
        let run = ["run", "--plan=../plan.toml", "--held-out=../held", "--launcher=env", slots];
        project.pleach(&[&run[..], &["--agent-command", &agent]].concat()).exits(0);
        assert_eq!(project.read("seen"), "mark open\n", "{slots}");
    }
}

#[test]
fn a_job_that_its_engine_cancels_costs_no_attempt_and_brings_its_files_home() {
    let mut project = Project::simple();
    project.set_user_settings("[caps]\nattempts = 1");
    let launcher = plain_launcher(&mut project);
    // As under Slurm, the agent may be signalled before its worker.
    let script = "test -e half && { mv half whole; exit; }
        echo work > half; kill -TERM $(cat $OUTSIDE/launcher-$PLEACH_SLOT); exit 143";
    project.run_tasks(&[task("a", script)], &[&launcher, "--remote=workers"]).exits(0);
    assert_eq!(
        (project.read("whole").as_str(), &project.task("a")["attempts"]),
        ("work\n", &json!(1))
    );
}

#[test]
fn a_killed_lead_leaves_a_checkpoint_here_and_nothing_there() {
    let mut project = Project::simple();
    let (saved, gone) = (project.latch("saved"), project.latch("gone"));
    let launcher = launcher(&mut project, r#""$@"; cat $OUTSIDE/gone"#);
    let script = "test -e half && { mv half whole; exit; }
        echo work > half
        until git -C $OUTSIDE/project cat-file -e pleach/1/a:half; do sleep 0.1; done
        cat $OUTSIDE/saved";
    let lead = project.start_tasks(&[task("a", script)], &[&launcher, "--remote=workers"]);
    let _agent_waits = saved.reached();
    lead.kill();
    drop(gone.reached_once());

    assert_eq!(
        (remote_folders(&project).as_str(), project.saved("a", "half").as_str()),
        ("", "work")
    );
    project.pleach(&["resume"]).exits(0).says(&["workers, through"]);
    assert_eq!(project.read("whole"), "work\n");
}

#[test]
fn a_slot_that_waits_shows_its_engines_words_and_gets_the_only_machine_in_the_end() {
    let mut project = Project::simple();
    let script = r#"exec 9> $OUTSIDE/machine; flock -n 9 || { echo "job 7 queued" >&2; flock 9; }; exec "$@""#;
    let launcher = launcher(&mut project, script);
    let latch = project.latch("latch");
    let tasks =
        [task("a", "touch a; cat $OUTSIDE/latch"), task("b", "touch b; cat $OUTSIDE/latch")];
    let mut lead = project.start_tasks(&tasks, &[&launcher, "--remote=workers"]);
    let held = latch.reached_once();
    lead.wait_for("job 7 queued");
    project.pleach(&["status"]).says(&["1 slot to start: job 7 queued", "waits for a machine"]);
    drop(held);
    lead.finish().exits(0);
}

#[test]
fn a_stop_does_not_wait_for_the_queue() {
    let mut project = Project::simple();
    let _never = project.latch("never");
    let launcher = launcher(
        &mut project,
        "exec 9> $OUTSIDE/alive; flock 9; echo queued >&2; cat $OUTSIDE/never",
    );
    let mut lead = project.start_tasks(&[task("a", "touch a")], &[&launcher]);
    lead.wait_for("queued");
    lead.signal(Signal::INT);
    lead.finish().exits(130);
    project.sh("flock --wait 100 ../alive true");
}

fn frame(message: Value, payload: &[u8]) -> Vec<u8> {
    let body = [format!("{message}\n").as_bytes(), payload].concat();
    [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
}

/// A launcher whose worker says these things, whatever it is asked.
fn recorded_worker(project: &mut Project, release: &str, frames: &[Vec<u8>]) -> String {
    let hello = frame(json!({"pleach_protocol": 2, "release": release}), b"");
    write(&project.outside("frames"), [hello, frames.concat()].concat());
    launcher(project, "cat $OUTSIDE/frames; cat > /dev/null")
}

#[test]
fn a_launcher_that_can_not_work_stops_the_run_before_any_task_is_blamed() {
    let mut project = Project::simple();
    let (tasks, ours) = ([task("a", "touch a"), task("b", "touch b")], env!("CARGO_PKG_VERSION"));
    let old = recorded_worker(&mut project, "0.0.1", &[]);
    project.run_tasks(&tasks, &[&old]).exits(2).says(&["pleach 0.0.1", ours, "the same version"]);

    let chatty = launcher(&mut project, r#"echo Welcome to the cluster; exec "$@""#);
    project.run_tasks(&tasks, &[&chatty]).exits(2).says(&["Welcome to the cluster", "stdout"]);

    let broken = launcher(&mut project, "echo 'no such partition' >&2; exit 1");
    project.run_tasks(&tasks, &[&broken, "--remote=workers"]).exits(2).says(&["no such partition"]);
    project.pleach(&["resume", "--remote=none"]).exits(0);
    assert_eq!(project.task("a")["attempts"], 1);
}

#[test]
fn files_from_a_remote_worker_are_checked_before_any_branch_holds_them() {
    let forge = Project::empty();
    let blob = forge.sh("echo text | git hash-object -w --stdin");
    let tree_with =
        |name: &str| forge.sh(&format!("printf '100644 blob {blob}\\t{name}\\n' | git mktree"));
    let (escaping, incomplete) = (tree_with(".git"), tree_with("file"));
    for (tree, objects) in
        [(&escaping, format!("{escaping} {blob}")), (&incomplete, incomplete.clone())]
    {
        forge.sh(&format!("printf '%s\\n' {objects} | git pack-objects -q --stdout > pack"));
        let frames = [
            frame(json!({"ready": {"Ok": "none"}}), b""),
            frame(json!("pack"), &std::fs::read(forge.dir.join("pack")).unwrap()),
            frame(json!({"files": {"tree": tree}}), b""),
        ];
        let mut project = Project::simple();
        let launcher = recorded_worker(&mut project, env!("CARGO_PKG_VERSION"), &frames);
        let mut lead = project.start_tasks(&[task("a", "")], &[&launcher, "--remote=workers"]);
        lead.wait_for("its files were refused");
        assert_eq!(project.git("branch --list 'pleach/*'"), "");
    }
}

#[test]
fn what_a_remote_slot_could_not_do_is_refused_at_the_start() {
    let mut project = Project::simple();
    let (launcher, tasks) = (plain_launcher(&mut project), [task("a", "touch a")]);
    project.run_tasks(&tasks, &["--remote=gates"]).exits(2).says(&["--launcher"]);
    project.commit(&[(".gitattributes", "*.bin filter=lfs\n")]);
    project.run_tasks(&tasks, &[&launcher]).exits(2).says(&["the filter `lfs`", "--remote none"]);
    project.write("pleach.toml", "launcher = 'sh evil.sh'");
    project
        .run_tasks(&tasks, &[])
        .exits(2)
        .says(&["`launcher`, which a repository is not trusted with"]);
    assert!(project.lines("launches").is_empty());
}

#[test]
fn a_planner_a_reviewer_and_a_capped_worker_with_a_skill_all_work_there() {
    let mut project = Project::simple();
    let launcher = plain_launcher(&mut project);
    let skill = project.home.join(".claude/skills/notes");
    write(&skill.join("SKILL.md"), "---\ndescription: Takes notes\n---\nSee form.md.");
    write(&skill.join("form.md"), "The form\n");
    let reviewer = "pwd >> $OUTSIDE/reviewed; test -e polite || echo Rude. > pleach-review.md";
    project.set_user_settings(&format!("[roles.reviewer]\nagent_command = '{reviewer}'\n"));
    let server = model::serve(&mut project, |request| {
        // Counted across prompts, since the warning that the cap is near is one.
        let replies = request.turns.iter().filter(|turn| matches!(turn, Turn::Assistant { .. }));
        let is_sent_back = request.last_prompt().contains("Rude.") && request.step() == 0;
        match (request.is_planner(), is_sent_back, replies.count()) {
            (true, _, 0) => Reply::write("pleach-plan.toml", "[[task]]\nid = 'a'\nprompt = 'Do.'"),
            (false, true, _) => Reply::bash("touch polite"),
            (false, false, 0) => Reply::call("skill", json!({"name": "notes"}))
                .and(Reply::bash("cp $(find ../../sent -name form.md) .")),
            (false, false, step @ 1..12) => {
                Reply::bash(format!("echo {step} >> steps")).output_tokens(3000)
            }
            _ => Reply::text("Done."),
        }
    });
    let model = ["--model", MODELS[0], "--base-url", &server.url()];
    let run = ["run", "Take notes", &launcher, "--worker-tokens=40k"];
    project.pleach(&[&run[..], &model].concat()).exits(3);
    assert_eq!(project.states(), ["a capped worker_tokens"]);
    assert!(server.usage_of("a").total() <= 40_000);
    assert_eq!(project.saved("a", "form.md"), "The form");
    assert_has(&model::requests(&server, "a")[1].body.to_string(), &["See form.md.", "/sent/"]);

    project.pleach(&["resume", "--worker-tokens=900k"]).exits(0).says(&["objects: Rude."]);
    assert_eq!(project.sh("xargs < steps; ls polite"), "1 2 3 4 5 6 7 8 9 10 11\npolite");
    assert_eq!(project.sh("grep -c /there/ ../reviewed"), "2");
}
