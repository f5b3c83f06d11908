//! Nothing lost: whatever ends a worker or the lead, the work is kept and the run goes on.

use pleach_demo::{Reply, Turn};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::model::{self, MODELS, serve};
use crate::support::{Live, Project, task};

/// Edits, then waits at a latch. On a later go it finds its edit, and finishes.
const HALFWAY: &str =
    "if [ -e half ]; then touch whole; else echo kept > half; cat $OUTSIDE/halfway; fi";

#[test]
fn ctrl_c_saves_the_work_and_resume_goes_on() {
    let project = Project::simple();
    let latch = project.latch("halfway");
    let run = project.start_tasks(&[task("a", HALFWAY)], &[]);
    let _held = latch.reached();
    run.signal(Signal::INT);
    run.finish().exits(130).says(&["Next: pleach resume"]);
    assert_eq!(project.saved("a", "half"), "kept");

    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.git("show --format= --name-only main"), "half\nwhole");
    assert_eq!(project.task("a")["attempts"], 1);
}

#[test]
fn a_killed_lead_shows_as_interrupted_and_loses_nothing() {
    let project = Project::simple();
    let latch = project.latch("halfway");
    let run = project.start_tasks(&[task("a", HALFWAY)], &[]);
    let _held = latch.reached();
    run.kill();
    assert_eq!(project.status()["run"]["state"], "interrupted");
    assert_eq!(project.status()["locks"].as_array().unwrap().len(), 0);

    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("half"), "kept\n");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_killed_worker_costs_no_attempt() {
    let project = Project::simple();
    let latch = project.latch("halfway");
    let script = format!("cut -d' ' -f4 /proc/$PPID/stat > $OUTSIDE/worker; {HALFWAY}");
    let run = project.start_tasks(&[task("a", &script)], &[]);
    let _held = latch.reached();
    kill_process(Pid::from_raw(project.lines("worker")[0].parse().unwrap()).unwrap(), Signal::KILL)
        .unwrap();
    run.finish().exits(0).says(&["its worker ended"]);
    assert_eq!(project.read("half"), "kept\n");
    assert_eq!(project.task("a")["attempts"], 1);
}

#[test]
fn a_new_run_keeps_the_branches_of_an_unfinished_one() {
    let project = Project::simple();
    project.run_tasks(&[task("a", "echo first > broken")], &[]).exits(1);
    project.run_tasks(&[task("a", "echo second > a")], &[]).exits(0);
    assert_eq!(project.git("show pleach/1/a:broken"), "first");
    assert_eq!(project.status()["run"]["id"], "2");
}

#[test]
fn retry_gives_a_failed_task_new_attempts_and_frees_those_after_it() {
    let project = Project::simple();
    let tasks = [
        task("a", "touch a broken; [ $PLEACH_ATTEMPT -lt 5 ] || rm broken"),
        task("b", "cp a b").with("after = ['a']"),
    ];
    project.run_tasks(&tasks, &[]).exits(1).says(&["pleach retry a"]);
    project.pleach(&["retry", "b"]).exits(2).says(&["skipped"]);
    project.pleach(&["retry", "a"]).exits(0).says(&["Next: pleach resume"]);
    assert_eq!(project.states(), ["a waiting waits_for_slot", "b waiting waits_for_task"]);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.task("a")["attempts"], 5);
}

#[test]
fn a_run_that_could_not_start_does_not_hide_an_unfinished_one() {
    let project = Project::simple();
    project.run_tasks(&[task("a", "touch broken")], &[]).exits(1);
    project.run_tasks(&[task("b", "touch b")], &["--test", "false"]).exits(2);
    assert_eq!(project.states(), ["a failed check_failed"]);
}

/// The processes that were started for this project, which all have its home folder.
fn processes(project: &Project) -> Vec<String> {
    let mark = format!("HOME={}", project.home.display());
    let all = std::fs::read_dir("/proc").unwrap().flatten().map(|process| process.path());
    let is_ours = |dir: &std::path::PathBuf| {
        String::from_utf8_lossy(&std::fs::read(dir.join("environ")).unwrap_or_default())
            .contains(&mark)
    };
    all.filter(is_ours)
        .filter_map(|dir| std::fs::read_to_string(dir.join("cmdline")).ok())
        .collect()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn killed_50_times_a_run_lands_each_task_once_and_forgets_no_spend() {
    let mut project = Project::simple();
    let server = serve(&mut project, |request| {
        match request.turns.iter().filter(|turn| matches!(turn, Turn::Assistant { .. })).count() {
            // Each leaves a process behind, for pleach to end.
            0..3 => {
                Reply::bash("echo done > $PLEACH_TASK.txt; sleep 600 > /dev/null 2>&1 &").thinking()
            }
            _ if request.last_result().is_some_and(|result| result.contains("nterrupted"))
                || request.step() == 0 =>
            {
                Reply::bash("echo done > $PLEACH_TASK.txt")
            }
            _ => Reply::text("Done."),
        }
    });
    let ids: Vec<_> = (0..70).map(|number| format!("t{number}")).collect();
    let mut run = model::start(
        &project,
        &server,
        MODELS[0],
        &ids.iter().map(String::as_str).collect::<Vec<_>>(),
        &[],
    );
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..50 {
        run.wait_for("sandbox");
        run.wait_for_more_lines(rng.usize(0..10));
        assert_eq!(project.status()["run"]["state"], "running", "it finished before the last kill");
        run.kill();
        run = project.start(&["resume"]);
    }
    run.finish().exits(0);

    let mut landed = project.landed();
    landed.sort_by_key(|id| id[1..].parse::<u32>().unwrap());
    assert_eq!(landed, ids);
    assert_eq!(project.git("status --porcelain"), "");
    for task in project.status()["tasks"].as_array().unwrap() {
        assert!(
            task["tokens"]["total"].as_u64()
                >= Some(server.usage_of(task["id"].as_str().unwrap()).total()),
            "{task}"
        );
        assert_eq!(task["attempts"], 1, "{task}");
    }
    assert_eq!(server.refusals(), [""; 0]);
    assert_eq!(processes(&project), [""; 0]);
}

/// The file `slow` has a filter that stops git in the middle of the user's checkout.
fn stop_in_a_landing() -> (Project, Live, std::fs::File) {
    let project = Project::simple();
    project.commit(&[(".gitattributes", "slow filter=slow\n"), ("edited", "old\n")]);
    let smudge = "case $PWD in */project) cut -d\" \" -f5 /proc/$$/stat > $OUTSIDE/git; cat $OUTSIDE/landing;; esac; cat";
    project.git(&format!("config filter.slow.smudge '{smudge}'"));
    let latch = project.latch("landing");
    let run =
        project.start_tasks(&[task("a", "echo new > edited; echo a > added; echo s > slow")], &[]);
    let held = latch.reached_once();
    (project, run, held)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_landing_that_outlives_its_lead_is_not_repeated() {
    let (project, run, held) = stop_in_a_landing();
    run.kill();
    let resumed = project.start(&["resume"]);
    drop(held);
    resumed.finish().exits(0);
    assert_eq!(project.landed(), ["a"]);
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_power_cut_in_a_landing_leaves_no_half_moved_checkout() {
    let (project, run, _held) = stop_in_a_landing();
    run.kill();
    kill_process_group(
        Pid::from_raw(project.lines("git")[0].parse().unwrap()).unwrap(),
        Signal::KILL,
    )
    .unwrap();
    assert_eq!(project.read("edited"), "new\n");
    project.write("mine", "untouched");

    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.landed(), ["a"]);
    assert_eq!(project.git("status --porcelain"), "?? mine");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_second_ctrl_c_stops_at_once_and_still_loses_nothing() {
    let project = Project::simple();
    let latch = project.latch("halfway");
    let script = format!("cut -d' ' -f4 /proc/$PPID/stat > $OUTSIDE/worker; {HALFWAY}");
    let mut run = project.start_tasks(&[task("a", &script)], &[]);
    let _held = latch.reached();
    // A worker that can't answer would keep the first Ctrl-C waiting.
    let worker = Pid::from_raw(project.lines("worker")[0].parse().unwrap()).unwrap();
    kill_process(worker, Signal::STOP).unwrap();
    run.signal(Signal::INT);
    run.wait_for("stopping");
    run.signal(Signal::INT);
    run.finish().exits(130);

    _ = kill_process(worker, Signal::CONT);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("half"), "kept\n");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_time_limit_ends_the_whole_tree_of_processes() {
    let project = Project::simple();
    project.set_user_settings("[caps]\nattempts = 1\nattempt_time = '1s'");
    let script = "touch a; setsid sh -c 'trap \"\" TERM; while :; do sleep 1; done' & wait";
    project.run_tasks(&[task("a", script)], &[]).exits(1).says(&["time limit"]);
    assert_eq!(processes(&project), [""; 0]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_detached_run_goes_on_in_a_session_of_its_own() {
    let project = Project::simple();
    let (latch, ended) = (project.latch("busy"), project.latch("ended"));
    project.set_user_settings("notify = 'cat $OUTSIDE/ended'");
    let started =
        project.run_tasks(&[task("a", "cat $OUTSIDE/busy; touch a")], &["--detach"]).exits(0);
    let lead = started.stdout.split("process ").nth(1).unwrap().split('.').next().unwrap();
    assert_eq!(project.sh(&format!("cut -d' ' -f6 /proc/{lead}/stat")), lead);

    drop(latch.reached());
    let _held = ended.reached();
    assert_eq!(project.landed(), ["a"]);
}

#[test]
fn a_deadline_and_a_disk_floor_save_and_stop() {
    let project = Project::simple();
    let latch = project.latch("halfway");
    let run = project.start_tasks(&[task("a", HALFWAY)], &[]);
    let _held = latch.reached();
    project.pleach(&["set", "deadline", "0.001s"]).exits(0);
    run.finish().exits(3).says(&["deadline"]);
    assert_eq!(project.saved("a", "half"), "kept");

    project.set_user_settings("[caps]\nfree_disk = '900TB'");
    project
        .pleach(&["resume", "--deadline", "1h"])
        .exits(1)
        .says(&["is free on the disk", "pleach clean"]);
    assert_eq!(project.status()["run"]["reason_code"], "disk_full");
    project.set_user_settings("");
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.task("a")["attempts"], 1);
}

#[test]
fn a_run_under_nohup_outlives_a_hang_up() {
    let project = Project::simple();
    let latch = project.latch("busy");
    let args = project.plan(&[task("a", "cat $OUTSIDE/busy; touch a")]);
    let run = Live::start(project.command("nohup").arg(crate::support::PLEACH).args(args));
    let held = latch.reached();
    run.signal(Signal::HUP);
    drop(held);
    run.finish().exits(0);
}

#[test]
fn the_machine_is_kept_awake_until_the_lead_is_gone() {
    let mut project = Project::simple();
    let (awake, working) = (project.latch("awake"), project.latch("working"));
    let released = project.latch("released");
    let outside = project.outside("").display().to_string();
    let inhibitor =
        format!(r#"cat {outside}/awake; for last; do :; done; "$last"; cat {outside}/released"#);
    for name in ["caffeinate", "systemd-inhibit"] {
        project.add_program(name, &inhibitor);
    }
    let run = project.start_tasks(&[task("a", "cat $OUTSIDE/working")], &[]);
    drop(awake.reached_once());
    let _held = working.reached_once();
    project.sh(&format!("kill -KILL {}", run.id()));
    drop(released.reached_once());
}
