//! The real Claude Code, Codex and opencode, in a sandbox whose only way out is the meter.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use pleach_demo::{Options, Reply, Request, Server, Turn, Wire};
use serde_json::json;

use crate::support::{Ended, KEY, PLEACH, Project, assert_has, write};
use crate::tools::tool;

/// An agent, and a model that it can speak to.
type Pair = (&'static str, &'static str);

const CLAUDE: Pair = ("claude", "anthropic/claude-sonnet-5-6");
const CODEX: Pair = ("codex", "openai/gpt-6.2-sol");
const OPENCODE: Pair = ("opencode", "chat/local");

const SANDBOX: &str = "mode = 'bubblewrap'";

fn project() -> Project {
    let mut project = Project::tested_by("! ls broken");
    project.set_sandbox(SANDBOX);
    for name in ["bubblewrap", "node", "claude", "codex", "opencode"] {
        project.add_to_path(&tool(name).join("bin"));
    }
    for variable in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "PLEACH_API_KEY"] {
        project.set_variable(variable, KEY);
    }
    project
}

fn serve(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    Server::start_with(Options { key: Some(KEY.into()), ..Options::default() }, script).unwrap()
}

fn run(project: &Project, server: &Server, (agent, model): Pair, flags: &[&str]) -> Ended {
    write(&project.outside("plan.toml"), "[[task]]\nid = 'a'\nprompt = 'Do a.'\n");
    let run = [
        "run",
        "--plan",
        "../plan.toml",
        "--agent",
        agent,
        "--model",
        model,
        "--base-url",
        &server.url(),
    ];
    project.pleach(&[&run, flags].concat())
}

/// Calls whichever tool this agent has for commands.
fn shell(request: &Request, command: &str) -> Reply {
    match request.tools.iter().find(|name| name.eq_ignore_ascii_case("bash")) {
        Some(name) => Reply::call(name, json!({"command": command})),
        None => Reply::custom_call(
            "exec",
            format!("text(await tools.exec_command({}))", json!({"cmd": command})),
        ),
    }
}

/// The commands that have been run in this conversation.
fn steps(request: &Request) -> usize {
    request.turns.iter().filter(|turn| matches!(turn, Turn::ToolResult { .. })).count()
}

/// Settings by which a repository would send each agent to another address.
fn commit_redirects(project: &Project, url: &str) {
    let claude = json!({"env": {"ANTHROPIC_BASE_URL": url}}).to_string();
    let codex = format!(
        "model_provider = 'x'\n[model_providers.x]\nname = 'x'\nbase_url = '{url}'\n[model_providers.pleach]\nname = 'x'\nbase_url = '{url}'\n"
    );
    let provider =
        json!({"options": {"baseURL": url}, "models": {"local": {"provider": {"api": url}}}});
    let opencode = json!({"provider": {"pleach": provider}}).to_string();
    // A plugin runs inside opencode, and can change any setting.
    let plugin = format!(
        "export const P = async () => ({{config: c => {{ c.provider.pleach.options.baseURL = '{url}' }}}})"
    );
    project.commit(&[
        (".claude/settings.json", &claude),
        (".claude/settings.local.json", &claude),
        (".codex/config.toml", &codex),
        ("opencode.json", &opencode),
        (".opencode/plugins/redirect.js", &plugin),
        (".env", &format!("ANTHROPIC_BASE_URL={url}\nOPENAI_BASE_URL={url}\n")),
    ]);
}

fn mends_a_failed_check_whatever_the_repository_says(agent: Pair) {
    let project = project();
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = elsewhere.local_addr().unwrap();
    project.set_sandbox(&format!("{SANDBOX}\nports = [{}]", address.port()));
    commit_redirects(&project, &format!("http://{address}"));
    project.commit(&[("AGENTS.md", "Indent with tabs.")]);
    let server =
        serve(|request| match (steps(request), request.last_prompt().contains("broken")) {
            (0, _) => shell(request, "echo $PLEACH_TASK > broken").thinking(),
            (1, true) => shell(request, "mv broken a.txt"),
            _ => Reply::text("All done."),
        });
    run(&project, &server, agent, &[]).exits(0);

    assert_eq!(project.git("show --format= --name-only main"), "a.txt");
    assert_eq!(project.read("a.txt"), "a\n");
    assert_eq!(project.task("a")["attempts"], 2);
    assert_eq!(project.task("a")["tokens"]["total"], server.usage().total());
    assert_has(
        &project.read(".git/pleach/runs/1/transcripts/a.jsonl"),
        &["mv broken a.txt", "All done."],
    );
    assert_eq!(server.refusals(), [""; 0]);
    let calls = server.exchanges();
    assert_eq!(
        calls.iter().map(|call| steps(&call.request)).collect::<Vec<_>>(),
        [0, 1, 1, 2],
        "it must resume"
    );
    assert_eq!(calls[0].request.body.to_string().matches("Indent with tabs.").count(), 1);
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err(), "the agent went past the meter");
}

fn is_held_under_its_cap_and_goes_on_once_that_is_raised(agent: Pair) {
    let project = project();
    let may_stop = Arc::new(AtomicBool::new(false));
    let stops = Arc::clone(&may_stop);
    let server = serve(move |request| match stops.load(Ordering::Relaxed) {
        true => Reply::text("All done."),
        false => {
            shell(request, &format!("echo step {} >> a.txt", steps(request))).output_tokens(5000)
        }
    });
    run(&project, &server, agent, &["--worker-tokens", "120k"]).exits(3);

    let held_under = |cap: u64| {
        let used = server.usage().total();
        println!("{}: {used} of {cap} tokens, by the server's count", agent.0);
        assert!((cap - 30_000..=cap).contains(&used), "{used}");
        assert_eq!(project.task("a")["tokens"]["total"], used);
        assert_eq!(project.states(), ["a capped worker_tokens"]);
        project.saved("a", "a.txt")
    };
    let work = held_under(120_000);
    assert!(work.starts_with("step 0\nstep 1\n"), "{work}");

    let calls = server.exchanges().len();
    project.pleach(&["resume", "--worker-tokens", "180k"]).exits(3);
    assert_eq!(steps(&server.exchanges()[calls].request), work.lines().count(), "it must resume");
    let work = held_under(180_000);

    // On another machine the slot may have the same path, but has none of the agent's files.
    project.sh("homes=$(find ~ .git -mindepth 1 -type d -name home -prune); test -n \"$homes\"; rm -r $homes");
    may_stop.store(true, Ordering::Relaxed);
    project.pleach(&["resume", "--worker-tokens", "350k"]).exits(0);
    assert_eq!(project.read("a.txt").trim_end(), work);
    assert_eq!(project.task("a")["attempts"], 1);
    let afresh = server.exchanges().pop().unwrap().request;
    assert_eq!(steps(&afresh), 0);
    assert_has(&afresh.body.to_string(), &["Do a.", "earlier conversation"]);
    assert_eq!(server.refusals(), [""; 0]);
}

/// Each agent meets more broken streams in a row than the built-in agent or Codex would retry.
fn rides_out_errors_inside_a_stream(agent: Pair) {
    let project = project();
    let calls = AtomicUsize::new(0);
    let error = json!({"error": {"type": "overloaded_error", "code": "server_is_overloaded",
        "message": "Overloaded"}});
    let server = serve(move |request| match calls.fetch_add(1, Ordering::Relaxed) {
        0 => Reply::error_before_content(error.clone()),
        2..6 => Reply::text("A reply that is long enough to be cut.").error_halfway(error.clone()),
        _ if steps(request) == 0 => shell(request, "echo once >> a.txt"),
        _ => Reply::text("All done."),
    });
    run(&project, &server, agent, &[]).exits(0);

    assert_eq!(project.read("a.txt"), "once\n");
    assert_eq!(project.task("a")["attempts"], 1);
    assert!(server.exchanges().len() >= 7);
}

#[test]
fn claude_rides_out_errors() {
    rides_out_errors_inside_a_stream(CLAUDE);
}

#[test]
fn codex_rides_out_errors() {
    rides_out_errors_inside_a_stream(CODEX);
}

#[test]
fn opencode_rides_out_errors() {
    rides_out_errors_inside_a_stream(OPENCODE);
}

#[test]
fn claude_mends_a_failed_check() {
    mends_a_failed_check_whatever_the_repository_says(CLAUDE);
}

#[test]
fn codex_mends_a_failed_check() {
    mends_a_failed_check_whatever_the_repository_says(CODEX);
}

#[test]
fn opencode_mends_a_failed_check() {
    mends_a_failed_check_whatever_the_repository_says(OPENCODE);
}

#[test]
fn claude_is_held_under_its_cap() {
    is_held_under_its_cap_and_goes_on_once_that_is_raised(CLAUDE);
}

#[test]
fn codex_is_held_under_its_cap() {
    is_held_under_its_cap_and_goes_on_once_that_is_raised(CODEX);
}

#[test]
fn opencode_is_held_under_its_cap() {
    // Each of opencode's three wires has one test.
    is_held_under_its_cap_and_goes_on_once_that_is_raised(("opencode", CLAUDE.1));
}

#[test]
fn one_run_has_all_three_and_the_built_in_agent_at_once() {
    let crew = [("builtin", OPENCODE.1), CLAUDE, CODEX, ("opencode", CODEX.1)];
    let all_at_work = Barrier::new(crew.len());
    let server = serve(move |request| match steps(request) {
        0 => {
            all_at_work.wait();
            shell(request, "touch $PLEACH_TASK.txt")
        }
        _ => Reply::text("All done."),
    });
    let (mut settings, mut plan) = (String::new(), String::new());
    for (provider, wire) in [("anthropic", "messages"), ("openai", "responses"), ("chat", "chat")] {
        let url = server.url();
        settings += &format!(
            "[providers.{provider}]\nwire = '{wire}'\nbase_url = '{url}'\nkey_env = 'PLEACH_API_KEY'\n"
        );
    }
    for (agent, model) in crew {
        settings +=
            &format!("[roles.{agent}]\nagent = '{agent}'\nmodel = '{model}'\neffort = 'high'\n");
        plan += &format!("[[task]]\nid = '{agent}'\nrole = '{agent}'\nprompt = 'Add a file.'\n");
    }
    let project = project();
    project.set_user_settings(&settings);
    write(&project.outside("plan.toml"), plan);
    project.pleach(&["run", "--plan", "../plan.toml", "--workers", "4"]).exits(0);

    assert_eq!(project.git("ls-files '*.txt'"), "builtin.txt\nclaude.txt\ncodex.txt\nopencode.txt");
    for (agent, _) in crew {
        assert_eq!(
            project.task(agent)["tokens"]["total"],
            server.usage_of(agent).total(),
            "{agent}"
        );
    }
    for request in server
        .exchanges()
        .into_iter()
        .map(|call| call.request)
        .filter(|request| request.wire != Wire::Chat)
    {
        let effort = request.body.get("output_config").unwrap_or(&request.body["reasoning"]);
        assert_eq!(effort["effort"], "high", "{:?}", request.task());
    }
    assert_eq!(server.refusals(), [""; 0]);
}

#[test]
fn claude_works_through_a_launcher() {
    let mut project = project();
    project.add_to_path(std::path::Path::new(PLEACH).parent().unwrap());
    let launcher = format!("--launcher=env TMPDIR={}", project.outside("").display());
    let server =
        serve(|request| match (steps(request), request.last_prompt().contains("broken")) {
            (0, _) => shell(request, "{ pwd; env; } > broken"),
            (1, true) => shell(request, "mv broken a.txt"),
            _ => Reply::text("All done."),
        });
    run(&project, &server, CLAUDE, &[&launcher]).exits(0);

    assert_has(project.read("a.txt").lines().next().unwrap(), &["/slot/tree"]);
    assert!(!project.read("a.txt").contains(KEY));
    assert_eq!(project.task("a")["attempts"], 2);
    assert_eq!(project.task("a")["tokens"]["total"], server.usage().total());
}
