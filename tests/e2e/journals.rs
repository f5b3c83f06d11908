//! The records of every earlier release open, and those of a later one are left alone.
//!
//! Each folder in `tests/journals/` is one release's run. Once released, it never changes.

use std::fs;
use std::path::{Path, PathBuf};

use pleach_demo::{Reply, Request};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use serde_json::Value;

use crate::model::{MODELS, serve, write_own_file};
use crate::support::{Project, task};

const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/journals");
const RUN: &str = ".git/pleach/runs/1";
const STATES: [&str; 4] =
    ["good landed", "bad failed check_failed", "costly capped worker_tokens", "added landed"];

fn journal(project: &Project) -> PathBuf {
    project.dir.join(RUN).join("journal.db")
}

fn restore(kept: &Path) -> Project {
    let mut project = Project::empty();
    project.set_variable("KEPT", kept.to_str().unwrap());
    project.sh(&format!(
        r#"git fast-import --quiet < "$KEPT/history.fast-export"; git reset -q --hard
           mkdir -p {RUN}/results; cp -R "$KEPT"/run/* {RUN}"#
    ));
    let dump = fs::read_to_string(kept.join("journal.sql")).unwrap();
    Connection::open(journal(&project)).unwrap().execute_batch(&dump).unwrap();
    project
}

#[test]
fn every_kept_run_can_be_read_and_resumed() {
    let kept: Vec<_> = fs::read_dir(KEPT).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!kept.is_empty());
    for kept in kept {
        let mut project = restore(&kept);
        let shows = |args: &[&str], parts: &[&str]| project.pleach(args).exits(0).says(parts);
        assert_eq!(project.states(), STATES);
        let then = fs::read_to_string(kept.join("status.json")).unwrap();
        assert_holds(&project.status(), &serde_json::from_str(&then).unwrap());
        shows(&["status"], &["Run 1, capped after", "bad", "costly"]);
        shows(&["runs"], &["1 capped"]);
        shows(&["report"], &["2 of 4 tasks landed", "bad failed", "costly capped"]);
        shows(&["logs", "planner"], &["Write three files", "pleach-plan.toml"]);
        shows(&["logs", "bad"], &["touch broken", "Try harder."]);
        shows(&["diff", "good"], &["good.txt"]);
        let events = shows(&["events"], &["told", "retried", "added", "landed"]).stdout;
        let dump = fs::read_to_string(kept.join("journal.sql")).unwrap();
        assert_eq!(events.lines().count(), dump.matches("\nINSERT INTO events").count());

        let server = serve(&mut project, |_| Reply::text("Done."));
        project.pleach(&["resume", "--base-url", &server.url(), "--worker-tokens", "1M"]).exits(1);
        assert_eq!(project.landed(), ["good", "added", "costly"]);
        assert_eq!(server.refusals(), [""; 0]);
    }
}

/// Fields may have been added since, and words for people changed.
#[track_caller]
fn assert_holds(now: &Value, then: &Value) {
    match then {
        Value::Object(fields) => (fields.iter().filter(|(name, _)| *name != "reason"))
            .for_each(|(name, then)| assert_holds(&now[name], then)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, then)| assert_holds(&now[index], then));
        }
        _ => assert_eq!(now, then),
    }
}

#[test]
fn a_journal_from_a_newer_release_is_refused_and_left_untouched() {
    let project = Project::simple();
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    // As a killed lead leaves it: with a log that closing the database would fold in.
    let db = Connection::open(journal(&project)).unwrap();
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    db.pragma_update(None, "user_version", 1000).unwrap();
    drop(db);
    let fingerprint =
        format!("cksum {RUN}/journal.db {RUN}/journal.db-wal; git for-each-ref; git worktree list");
    let before = project.sh(&fingerprint);

    for command in [&["status"][..], &["resume"], &["clean"], &["clean", "--unlanded"]] {
        project.pleach(command).exits(2).says(&["written by a newer pleach", "Upgrade"]);
        assert_eq!(project.sh(&fingerprint), before, "{command:?}");
    }
    project.pleach(&["runs"]).exits(0).says(&["newer", "(format", "1000)"]);
    let doctor = project
        .pleach(&["doctor", "--agent-command=true"])
        .exits(0)
        .says(&["note runs", "Upgrade"]);
    assert!(!doctor.stdout.contains("Ready"), "{doctor}");
}

fn script(request: &Request) -> Reply {
    let plan = ["good", "bad", "costly"]
        .map(|id| format!("[[task]]\nid = '{id}'\nprompt = 'Write {id}.txt.'\n"));
    match (request.is_planner(), request.task(), request.step()) {
        (true, _, 0) => Reply::write("pleach-plan.toml", plan.concat()),
        (true, ..) => Reply::text("Planned."),
        (_, Some("bad"), 0) => Reply::bash("touch broken"),
        (_, Some("costly"), _) => {
            Reply::bash("echo more | tee -a costly.txt").thinking().output_tokens(9000)
        }
        _ => write_own_file(request),
    }
}

#[test]
#[ignore = "adds this release's run to tests/journals/"]
fn keep_a_run_of_this_release() {
    let mut project = Project::simple();
    project.set_user_settings("workers = 1\n[caps]\nattempts = 1\nworker_tokens = '30k'");
    let server = serve(&mut project, script);
    let run = ["run", "Write three files", "--model", MODELS[0], "--base-url", &server.url()];
    project.pleach(&run).exits(3);
    project.pleach(&["tell", "bad", "Try harder."]).exits(0);
    project.pleach(&["retry", "bad"]).exits(0);
    project.pleach(&["add", "Added", "--after", "good"]).exits(0);
    project.pleach(&["set", "run_usd", "5"]).exits(0);
    project.pleach(&["resume"]).exits(3);
    assert_eq!(project.states(), STATES);

    let kept = Path::new(KEPT).join(env!("CARGO_PKG_VERSION"));
    fs::create_dir(&kept).expect("this release has no run yet");
    let keep = |name: &str, text: String| {
        let top = project.dir.parent().unwrap().to_str().unwrap();
        crate::support::write(&kept.join(name), text.replace(top, "/example") + "\n");
    };
    keep("journal.sql", dump(&Connection::open(journal(&project)).unwrap()));
    keep("history.fast-export", project.git("fast-export --branches") + "\n");
    keep("status.json", format!("{:#}", project.status()));
    for file in project.sh(&format!("cd {RUN}; ls plan.toml transcripts/* logs/*")).lines() {
        keep(&format!("run/{file}"), project.sh(&format!("cat {RUN}/{file}")));
    }
}

/// The snapshot is left out, since no other release reads it.
fn dump(db: &Connection) -> String {
    let queries = [
        "SELECT 'PRAGMA journal_mode = WAL;'",
        "SELECT format('PRAGMA user_version = %d;', user_version) FROM pragma_user_version",
        "SELECT sql || ';' FROM sqlite_schema",
        "SELECT format('INSERT INTO events VALUES (%d, %d, %Q);', number, at, event) FROM events",
    ];
    let lines = queries.iter().flat_map(|sql| {
        let mut query = db.prepare(sql).unwrap();
        query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect::<Vec<String>>()
    });
    lines.collect::<Vec<_>>().join("\n")
}
