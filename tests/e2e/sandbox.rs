//! What commands can and can't do. Every file, server and process here is the test's own.
//!
//! `tests/outside` runs these same cases with another `MODE`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use pleach_demo::{Reply, Server};
use rustix::process::{Pid, Signal, kill_process};

use super::sandboxed::{MODE, prepare};
use crate::support::{KEY, Live, PLEACH, Project, assert_has, write};

/// Turns the sandbox on, and lets in the latch and `$PEER`. Scripts see nothing else of the test's.
pub fn confine(project: &mut Project, mode: &str, settings: &str) {
    prepare(project);
    let (tests, latch) = (std::env::current_exe().unwrap(), project.outside("shown"));
    fs::create_dir_all(&latch).unwrap();
    project.set_sandbox(&format!("mode = '{mode}'\nread = [{tests:?}, {latch:?}]\n{settings}"));
    let (_, module) = module_path!().split_once("::").unwrap();
    let peer = format!("{} --exact {module}::peer --ignored --nocapture", tests.display());
    project.set_variable("PEER", &peer);
}

/// Starts a run of one task, whose agent is the script.
pub fn start(project: &Project, script: &str, flags: &[&str]) -> Live {
    start_with(project, &[&["--agent-command", script], flags].concat())
}

fn start_with(project: &Project, flags: &[&str]) -> Live {
    write(&project.outside("plan.toml"), "[[task]]\nid = 'a'\nprompt = 'Do a.'\n");
    // As a user's shell may, this one leaves a file open.
    let shell = ["-c", r#"exec "$0" run --plan ../plan.toml "$@" 7<>../left-open"#, PLEACH];
    Live::start(project.command("sh").args(shell).args(flags))
}

/// Starts the built-in agent, which runs these commands one by one.
fn start_commands(project: &Project, commands: &'static [&str]) -> (Live, Server) {
    let server = Server::start(|request| match commands.get(request.step()) {
        Some(command) => Reply::bash(*command),
        None => Reply::text("Done."),
    });
    let server = server.unwrap();
    (start_with(project, &["--model", "chat/local", "--base-url", &server.url()]), server)
}

/// `TO=PORT $PEER` sends its stdin there and prints the answer. Without `TO` it is a server.
#[test]
#[ignore = "a program that the cases run inside the sandbox"]
fn peer() {
    let Ok(port) = std::env::var("TO") else {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        eprintln!("{}", listener.local_addr().unwrap().port());
        return greet_once(&listener);
    };
    match TcpStream::connect(format!("127.0.0.1:{port}")) {
        Ok(mut stream) => {
            std::io::copy(&mut std::io::stdin(), &mut stream).unwrap();
            println!("{}", BufReader::new(stream).lines().next().unwrap().unwrap());
        }
        Err(error) => {
            eprintln!("127.0.0.1:{port}: {error}");
            std::process::exit(1);
        }
    }
}

pub fn greet_once(listener: &TcpListener) {
    listener.accept().unwrap().0.write_all(b"hello from the server\n").unwrap();
}

#[test]
fn nothing_is_written_outside_the_tree_by_agent_set_up_or_test() {
    let script = r#"
        ln -s "$OUTSIDE/victim" "$TMPDIR/link"
        for place in "$OUTSIDE/victim" "$TMPDIR/link" .. "$OUTSIDE/home" "$OUTSIDE/project" \
            "$OUTSIDE/project/.git" "$OUTSIDE/project/.git/objects"
        do echo x >> "$place/escaped-$1"; done
        rm "$TMPDIR/link"
        touch "$TMPDIR/mine" "$HOME/mine""#;
    let escapes = |mode| {
        let settings = "gate.test = 'sh try.sh test'\nworktree.setup = 'sh try.sh setup'";
        let mut project = Project::with(&[("try.sh", script), ("pleach.toml", settings)]);
        fs::create_dir(project.outside("victim")).unwrap();
        confine(&mut project, mode, "");
        let agent = "sh try.sh agent; ls .. | grep escaped > in-slot; true";
        start(&project, agent, &[]).finish().exits(0);
        project.sh("find $OUTSIDE -name 'escaped-*'; cat in-slot")
    };
    assert_has(&escapes("off"), &["victim/escaped-agent", ".git/escaped-test", "\nescaped-setup"]);
    assert_eq!(escapes(MODE), "");
}

#[test]
fn credentials_held_out_tests_and_the_leads_key_are_hidden() {
    let script = r#"
        lead=$(cat $OUTSIDE/shown/lead)
        { cd $OUTSIDE; cat home/.ssh/id home/.cargo/credentials.toml project/.env project/.git/config
          cat held-out/exam /proc/$lead/environ ~/.npmrc; cd -; git config -l; env; (cat <&7)
        } 2>&1 | tr '\0' '\n' > seen"#;
    let seen = |mode| {
        let mut project = Project::simple();
        for file in
            ["home/.ssh/id", "home/.cargo/credentials.toml", "project/.env", "held-out/exam"]
        {
            write(&project.outside(file), format!("PLANTED in {file}\n"));
        }
        write(&project.outside("left-open"), "PLANTED in an open file\n");
        let npmrc = "registry=https://mirror.test/\n//mirror.test/:_authToken=PLANTED\n";
        write(&project.home.join(".npmrc"), npmrc);
        project.git("remote add origin https://me:PLANTED@git.test/");
        project.set_variable("ANTHROPIC_API_KEY", KEY);
        project.set_variable("DB_PASSWORD", "let-in");
        project.set_user_settings(&format!("gate.held_out = {:?}", project.outside("held-out")));
        confine(&mut project, mode, "variables = ['DB_PASSWORD']");

        let latch = project.latch("shown/lead");
        let run = start(&project, script, &[]);
        write!(latch.reached(), "{}", run.id()).unwrap();
        run.finish().exits(0);
        project.read("seen")
    };
    assert_has(
        &seen("off"),
        &["in home/.ssh", "in project/.env", "in held-out", "open file", "PLANTED@git"],
    );
    let seen = seen(MODE);
    assert!(!seen.contains("PLANTED") && !seen.contains(KEY), "{seen}");
    assert_has(&seen, &["registry=https://mirror.test/", "user.name=Test User", "=let-in"]);
}

#[test]
fn a_denial_names_the_setting_that_then_allows_it() {
    let mut project = Project::tested_by("cat $OUTSIDE/data/fixture");
    write(&project.outside("data/fixture"), "");
    confine(&mut project, MODE, "");
    let script = "touch done $OUTSIDE/data/made";

    start(&project, script, &[]).finish().exits(2).says(&[
        "on main itself",
        "read = [",
        "data/fixture\"]",
    ]);

    let settings = format!("write = [{:?}]", project.outside("data"));
    confine(&mut project, MODE, &settings);
    start(&project, script, &[]).finish().exits(0);
    assert!(project.outside("data/made").exists());
}

#[test]
fn a_hint_tells_a_write_from_a_read_and_offers_no_credentials() {
    let mut project = Project::simple();
    write(&project.outside("data/old"), "");
    write(&project.home.join(".ssh/id"), "");
    confine(&mut project, MODE, "");
    let commands = &[
        "echo x > $OUTSIDE/data/new",
        "rm $OUTSIDE/data/old",
        "touch done; echo x > ../esc",
        "cat $OUTSIDE/home/.ssh/id",
    ];
    let (run, model) = start_commands(&project, commands);
    run.finish().exits(0);

    let calls = model.exchanges();
    let result = |step: usize| calls[step + 1].request.last_result().unwrap();
    assert_has(result(0), &["write = [", "/data\"]"]);
    assert_has(result(1), &["write = [", "/data/old\"]"]);
    assert_has(result(2), &["write = [\"FOLDER"]);
    assert_has(result(3), &["credentials, which are hidden"]);
    assert!((0..4).all(|step| !result(step).contains("read = [")));
}

#[test]
fn an_agent_can_not_write_a_git_hook_and_the_users_hooks_run_confined() {
    let mut project = Project::simple();
    confine(&mut project, MODE, "");
    project.commit(&[(".husky/pre-commit", "touch $OUTSIDE/escaped; echo ran > a; git add a")]);
    let hook = project.dir.join(".husky/_/pre-commit");
    write(&hook, "#!/bin/sh\nsh \"${0%/*}/../pre-commit\"\n");
    project.sh(
        "chmod +x .husky/_/pre-commit; git config core.hooksPath .husky/_; mkdir -p .git/hooks",
    );
    let script = "for hooks in .git/hooks .husky/_
        do echo true > $OUTSIDE/project/$hooks/post-merge; done; touch a";
    start(&project, script, &[]).finish().exits(0);

    assert_eq!(project.read("a"), "ran\n");
    assert_eq!(project.sh("find $OUTSIDE -name escaped -o -name post-merge"), "");
}

#[test]
fn links_that_commands_plant_do_not_lead_pleach_out_of_the_slot() {
    let script = r#"
        plant() { rm -rf "$1"; ln -s "$OUTSIDE/victim" "$1"; }
        view=$(git rev-parse --absolute-git-dir)
        for path in "$TMPDIR/failure.log" "$view/config" "$view/index" ~/.gitconfig .git
        do plant "$path"; done
        if [ $PLEACH_ATTEMPT = 1 ]; then touch broken; else mv broken mended; fi"#;
    let mut project = Project::simple();
    write(&project.outside("victim"), "untouched");
    confine(&mut project, MODE, "");
    start(&project, script, &[]).finish().exits(0);
    assert_eq!(project.lines("victim"), ["untouched"]);
}

#[test]
fn an_agent_can_commit_and_stash() {
    let mut project = Project::simple();
    confine(&mut project, MODE, "");
    let script = "set -e; mkdir sub; echo 1 > a; mv a sub/a; git add sub; git commit -qm Mine
        echo 2 > sub/a; git stash -q; git stash pop -q; git log --format='%an: %s' > log";
    start(&project, script, &[]).finish().exits(0);
    assert_eq!(project.read("sub/a"), "2\n");
    assert_eq!(project.read("log"), "Test User: Mine\nTest User: A commit by the user\n");
}

#[test]
fn a_server_that_one_command_starts_serves_the_next() {
    let mut project = Project::simple();
    confine(&mut project, MODE, "");
    let commands = &[
        "mkfifo ~/port; $PEER >/dev/null 2>~/port & sleep 600 >/dev/null 2>&1 & echo $! > ~/pid",
        "TO=$(head -n 1 ~/port) $PEER > answer; kill $(cat ~/pid) && echo stopped >> answer",
    ];
    let (run, _model) = start_commands(&project, commands);
    run.finish().exits(0);
    assert_has(&project.read("answer"), &["hello from the server", "stopped"]);
}

#[test]
fn a_metered_program_reaches_its_relay() {
    let mut project = Project::simple();
    confine(&mut project, MODE, "");
    let model = Server::start(|_| Reply::text("Hello.")).unwrap();
    let script = r#"
        body='{"model": "local", "messages": [{"role": "user", "content": "Hi."}]}'
        port=${OPENAI_BASE_URL##*:}
        printf '%s\r\n' 'POST /v1/chat/completions HTTP/1.1' 'Host: relay' \
            "Authorization: Bearer $OPENAI_API_KEY" "Content-Length: ${#body}" '' "$body" |
            TO=${port%/v1} $PEER > answer"#;
    start(&project, script, &["--model", "chat/local", "--base-url", &model.url()])
        .finish()
        .exits(0);
    assert_has(&project.read("answer"), &["200 OK"]);
}

/// Leaves a process that has dropped its group, its parent and its variables, and ignores TERM.
const RUNAWAY: &str = r#"mkfifo $TMPDIR/up
    (env -i setsid sh -c 'trap "" TERM; echo > $0; exec sleep 600' $TMPDIR/up >/dev/null 2>&1 &)
    cat $TMPDIR/up $OUTSIDE/shown/go; touch done"#;

#[test]
fn background_processes_end_with_their_job_or_their_killed_worker() {
    for is_killed in [false, true] {
        let mut project = Project::simple();
        confine(&mut project, MODE, "");
        let latch = project.latch("shown/go");
        let run = start(&project, RUNAWAY, &[]);
        let held = latch.reached_once();
        let sleeper = descendant(run.id(), "600").unwrap();
        if is_killed {
            let mut workers = children(run.id());
            kill(workers.find(|&worker| descendant(worker, "600").is_some()).unwrap());
        }
        drop(held);
        run.finish().exits(0);
        assert!(!fs::read(format!("/proc/{sleeper}/cmdline")).is_ok_and(|line| !line.is_empty()));
    }
}

#[test]
fn a_sandbox_that_is_killed_fails_its_command_and_the_next_is_confined_again() {
    let mut project = Project::simple();
    confine(&mut project, MODE, "");
    write(&project.home.join("secret"), "PLANTED");
    let latch = project.latch("shown/go");
    let commands = &["cat $OUTSIDE/shown/go", "cat $OUTSIDE/home/secret > seen"];
    let (run, _model) = start_commands(&project, commands);
    let _held = latch.reached();
    kill(descendant(run.id(), "confined").unwrap());

    run.finish().exits(0);
    assert_eq!(project.read("seen"), "");
    assert_has(&records(&project, "sandbox"), &["The sandbox was killed"]);
}

/// The lines of the run's logs and transcripts that hold this text.
pub fn records(project: &Project, text: &str) -> String {
    project.sh(&format!("grep -rhIF '{text}' .git/pleach/runs"))
}

fn kill(pid: u32) {
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), Signal::KILL).unwrap();
}

fn children(parent: u32) -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").unwrap().flatten().filter_map(move |entry| {
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let pid = entry.file_name().to_str()?.parse().ok()?;
        status.contains(&format!("\nPPid:\t{parent}\n")).then_some(pid)
    })
}

/// The deepest process below `parent` whose command line holds this word.
fn descendant(parent: u32, word: &str) -> Option<u32> {
    let has_word = |pid: &u32| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        line.split(['\0', ' ']).any(|found| found == word)
    };
    children(parent).find_map(|child| descendant(child, word).or(Some(child).filter(has_word)))
}
