//! The diagnostic log in a run's folder.

use crate::model::{MODELS, run, serve, write_own_file};
use crate::support::{KEY, Project, assert_has};

const LOG: &str = ".git/pleach/runs/1/debug.log";

#[test]
fn the_log_has_the_lead_its_workers_and_dropped_errors() {
    let mut project = Project::simple();
    project.set_user_settings("notify = 'exit 7'");
    let server = serve(&mut project, write_own_file);
    let ended = run(&project, &server, MODELS[0], &["a"], &[]).exits(0);

    let expected =
        ["lead started", "worker-1: ", "job started", "the notify command failed", "status: 7"];
    assert_has(&project.read(LOG), &expected);
    assert!(!ended.stderr.contains("job started"), "{ended}");
}

#[test]
fn a_key_that_reaches_the_log_is_hidden() {
    let mut project = Project::simple();
    let server = serve(&mut project, write_own_file);
    // The launcher fakes a worker's log line, as if a worker had found the key in a file.
    let launcher = format!("echo 'pleach-log: found {KEY}' >&2; exit 1;");
    run(&project, &server, MODELS[0], &["a"], &["--launcher", &launcher]).exits(2);

    let log = project.read(LOG);
    assert_has(&log, &["found [secret]"]);
    assert!(!log.contains(KEY), "{log}");
}
