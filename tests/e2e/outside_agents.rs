//! Claude Code, Codex and opencode, played by scripts that print events in those programs' shapes.
//!
//! `tests/outside/agents.rs` runs the real ones.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::{Ended, KEY, Live, Project, assert_has, write};

const AGENTS: [&str; 3] = ["claude", "codex", "opencode"];
const LOGIN: &[&str] = &["--agent-login"];

/// Commands that print one agent's events.
struct Script {
    start: String,
    /// A call of `make all`.
    call: String,
    /// Its answer, and the end of a turn that used 100 + 20 + 5 + 50 tokens.
    finish: String,
    failure: String,
}

fn print(events: &[Value]) -> String {
    events.iter().map(|event| format!("cat <<'END'\n{event}\nEND\n")).collect()
}

fn script(agent: &str) -> Script {
    let [start, call, finish, failure] = match agent {
        "claude" => {
            let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 5, "output_tokens": 1});
            let reply = |block| json!({"type": "assistant", "message": {"id": "m1", "content": [block], "usage": usage}});
            let totals = json!({"m": {"inputTokens": 100, "cacheReadInputTokens": 20, "cacheCreationInputTokens": 5, "outputTokens": 50}});
            [
                vec![json!({"type": "system", "subtype": "init", "session_id": "s1"})],
                vec![
                    reply(json!({"type": "tool_use", "id": "c1", "name": "Bash", "input": {"command": "make all"}})),
                    json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "c1", "content": "built"}]}}),
                ],
                vec![
                    reply(json!({"type": "text", "text": "All done."})),
                    json!({"type": "stream_event", "api_message_id": "m1", "event": {"type": "message_delta", "usage": {"output_tokens": 40}}}),
                    json!({"type": "result", "subtype": "success", "is_error": false, "result": "All done.", "modelUsage": totals}),
                ],
                vec![json!({"type": "result", "subtype": "success", "is_error": true, "result": "over its length"})],
            ]
        }
        "codex" => {
            let item = json!({"id": "c1", "type": "command_execution", "command": "make all", "aggregated_output": "built", "status": "completed"});
            let usage = json!({"input_tokens": 125, "cached_input_tokens": 20, "cache_write_input_tokens": 5, "output_tokens": 50});
            [
                vec![json!({"type": "thread.started", "thread_id": "s1"})],
                vec![json!({"type": "item.started", "item": item}), json!({"type": "item.completed", "item": item})],
                vec![
                    json!({"type": "item.completed", "item": {"type": "agent_message", "text": "All done."}}),
                    json!({"type": "turn.completed", "usage": usage}),
                ],
                vec![json!({"type": "turn.failed", "error": {"message": "over its length"}})],
            ]
        }
        _ => {
            let state = json!({"status": "completed", "input": {"command": "make all"}, "output": "built"});
            let tokens = json!({"input": 100, "output": 40, "reasoning": 10, "cache": {"read": 20, "write": 5}});
            [
                vec![json!({"type": "step_start", "sessionID": "s1"})],
                vec![json!({"type": "tool_use", "part": {"tool": "bash", "callID": "c1", "state": state}})],
                vec![
                    json!({"type": "text", "part": {"text": "All done."}}),
                    json!({"type": "step_finish", "part": {"id": "p1", "reason": "stop", "tokens": tokens}}),
                ],
                vec![json!({"type": "step_finish", "part": {"id": "p1", "reason": "length"}})],
            ]
        }
    }
    .map(|events| print(&events));
    Script { start, call, finish, failure }
}

/// Puts a script on the PATH under the agent's name. `$TMPDIR/prompt` holds what it was told.
fn install(project: &mut Project, agent: &str, body: &str) {
    let program = project.outside("bin").join(agent);
    write(&program, format!("#!/bin/sh\ncat > $TMPDIR/prompt\n{body}"));
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    project.add_to_path(&project.outside("bin"));
}

fn start(project: &Project, agent: &str, flags: &[&str]) -> Live {
    write(&project.outside("plan.toml"), "[[task]]\nid = 'a'\nprompt = 'Do a.'\n");
    project.start(&[&["run", "--plan", "../plan.toml", "--agent", agent], flags].concat())
}

/// Gives the script one attempt, behind a meter that it never calls.
fn run_once(agent: &str, body: &str, caps: &str) -> (Project, Ended) {
    let mut project = Project::simple();
    project.set_user_settings(&format!("[caps]\nattempts = 1\n{caps}"));
    install(&mut project, agent, body);
    let server = crate::model::serve(&mut project, |_| unreachable!());
    let model = if agent == "codex" { "openai/m" } else { "anthropic/m" };
    let ended = start(&project, agent, &["--model", model, "--base-url", &server.url()]).finish();
    (project, ended)
}

fn for_each_agent(case: impl Fn(&str, Script) + Sync) {
    std::thread::scope(|scope| {
        for agent in AGENTS {
            let thread = std::thread::Builder::new().name(agent.into());
            thread.spawn_scoped(scope, || case(agent, script(agent))).unwrap();
        }
    });
}

#[test]
fn unknown_events_and_other_noise_are_kept_and_change_nothing() {
    for_each_agent(|agent, Script { start, call, finish, .. }| {
        let odd =
            print(&[json!({"type": "novelty", "message": 7}), json!([1]), json!({"type": null})]);
        let noise = r"echo not json; echo complaint >&2; printf '\377\n'; head -c 20000000 /dev/zero | tr '\0' x; echo";
        let (project, ended) =
            run_once(agent, &format!("{start}{odd}{noise}\n{call}touch a.txt\n{finish}{odd}"), "");
        ended.exits(0);
        assert_eq!(project.git("ls-files a.txt"), "a.txt");
        assert_eq!(project.task("a")["tokens"]["total"], 0, "only the meter counts");
        let logs = project.read(".git/pleach/runs/1/transcripts/a.jsonl");
        assert_has(
            &logs,
            &["Do a.", "novelty", "not json", "complaint", "make all", "built", "All done."],
        );
        assert!(logs.len() < 20_000, "{} bytes", logs.len());
    });
}

#[test]
fn an_exit_code_of_zero_is_not_taken_for_success() {
    for_each_agent(|agent, Script { start, finish, failure, .. }| {
        for (body, state, reason) in [
            ("exit 0".to_owned(), "a failed agent_failed", "before it had finished"),
            (format!("{start}{finish}"), "a failed no_change", ""),
            (format!("{start}touch a.txt\n{failure}"), "a failed agent_failed", "length"),
            (format!("{start}touch a.txt\n{finish}exit 9"), "a failed agent_failed", "code 9"),
        ] {
            let (project, ended) = run_once(agent, &body, "");
            ended.exits(1).says(&[reason]);
            assert_eq!(project.states(), [state], "{body}");
        }
    });
}

#[test]
fn a_silent_agent_is_ended_at_the_time_limit_with_its_work_kept() {
    let Script { start, call, .. } = script("claude");
    let (project, ended) = run_once(
        "claude",
        &format!("echo half > a.txt\n{start}{call}sleep 600"),
        "attempt_time = '5s'",
    );
    ended.exits(1).says(&["time limit"]);
    assert_eq!(project.states(), ["a failed agent_failed"]);
    assert_eq!(project.saved("a", "a.txt"), "half");
}

#[test]
fn an_agent_that_stays_after_its_last_event_is_ended_and_its_work_lands() {
    let Script { start, finish, .. } = script("codex");
    let (project, ended) = run_once("codex", &format!("touch a.txt\n{start}{finish}sleep 600"), "");
    ended.exits(0);
    assert_eq!(project.landed(), ["a"]);
}

#[test]
fn a_conversation_is_resumed_or_else_begun_again_at_no_cost() {
    let Script { start: begin, finish, .. } = script("codex");
    let other = begin.replace("s1", "s2");
    for on_resume in ["", "exit 1", &format!("{other}sleep 600")] {
        let mut project = Project::simple();
        let resume = format!("case \"$*\" in *'resume s1'*) {on_resume}\n;; esac");
        let work = "if [ $PLEACH_ATTEMPT = 1 ]; then touch broken; else mv broken a.txt; fi";
        install(
            &mut project,
            "codex",
            &format!("{resume}\ncp $TMPDIR/prompt $OUTSIDE/prompt\n{begin}{work}\n{finish}"),
        );
        start(&project, "codex", LOGIN).finish().exits(0);

        assert_eq!(project.task("a")["attempts"], 2);
        let prompt = project.lines("prompt").join("\n");
        assert_has(&prompt, &["sh check.sh"]);
        let is_resumed = on_resume.is_empty();
        assert_eq!(
            [prompt.contains("Do a."), prompt.contains("earlier conversation")],
            [!is_resumed; 2],
            "{prompt}"
        );
        // Codex's totals take in the earlier runs of a conversation.
        assert_eq!(project.task("a")["tokens"]["total"], if is_resumed { 175 } else { 350 });
    }
}

#[test]
fn on_its_own_login_an_agent_gets_no_key_and_each_token_counts_once() {
    for_each_agent(|agent, Script { start: begin, call, finish, .. }| {
        let mut project = Project::simple();
        project.set_variable("ANTHROPIC_API_KEY", KEY);
        project.set_variable("OPENAI_API_KEY", KEY);
        install(&mut project, agent, &format!("env > env.txt\n{begin}{call}{finish}"));
        let ended = start(&project, agent, LOGIN).finish();
        ended.exits(0).says(&["billed to its own login", "never reads", "the network", "soft"]);

        let env = project.read("env.txt");
        assert!(![KEY, "API_KEY", "BASE_URL"].iter().any(|part| env.contains(part)), "{env}");
        assert_eq!(project.status()["run"]["soft_cap"], true);
        assert_eq!(
            project.task("a")["tokens"],
            json!({"input": 100, "cache_read": 20, "cache_write": 5, "output": 50, "total": 175})
        );
    });
}

#[test]
fn a_soft_cap_ends_the_agent_as_soon_as_its_reports_pass_it() {
    let Script { start: begin, call, .. } = script("claude");
    let mut project = Project::simple();
    let costly = call.replace(":100", ":60000");
    install(&mut project, "claude", &format!("echo half > a.txt\n{begin}{costly}sleep 600"));
    let ended = start(&project, "claude", &["--agent-login", "--worker-tokens", "50k"]).finish();
    ended.exits(3).says(&["reported usage has reached its cap of 50k tokens"]);
    assert_eq!(project.states(), ["a capped worker_tokens"]);
    assert_eq!(project.saved("a", "a.txt"), "half");
}

#[test]
fn codex_is_counted_from_its_log_before_its_turn_ends_and_if_that_fails() {
    let Script { start: begin, call, failure, .. } = script("codex");
    let info = json!({"total_token_usage": {"input_tokens": 60000, "output_tokens": 7}});
    let count =
        print(&[json!({"type": "event_msg", "payload": {"type": "token_count", "info": info}})]);
    let log = format!(
        "mkdir -p ~/.codex/sessions/1\n{{ {count}}} > ~/.codex/sessions/1/rollout-s1.jsonl"
    );
    for (ending, cap, code) in [("sleep 600", "50k", 3), (failure.as_str(), "1M", 1)] {
        let mut project = Project::simple();
        project.set_user_settings("[caps]\nattempts = 1\nattempt_time = '30s'");
        install(&mut project, "codex", &format!("{begin}{call}{log}\n{ending}"));
        start(&project, "codex", &["--agent-login", "--worker-tokens", cap]).finish().exits(code);
        assert_eq!(project.task("a")["tokens"]["total"], 60_007);
    }
}

#[test]
fn a_usage_limit_pauses_the_run_and_costs_no_attempt() {
    let in_five_hours =
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 5 * 3600 + 1800;
    for_each_agent(|agent, Script { start: begin, finish, .. }| {
        let notice = print(&match agent {
            "claude" => vec![
                json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": in_five_hours}}),
                json!({"type": "result", "subtype": "success", "result": "You've hit your usage limit"}),
            ],
            "codex" => vec![
                json!({"type": "turn.failed", "error": {"message": "You’ve hit your usage limit."}}),
            ],
            _ => vec![
                json!({"type": "error", "error": {"data": {"message": "You hit your usage limit", "statusCode": 429}}}),
            ],
        });
        let mut project = Project::simple();
        project.set_user_settings("[caps]\nattempts = 1\nat_usage_limit = 'stop'");
        install(&mut project, agent, &format!("{begin}{notice}"));
        start(&project, agent, LOGIN).finish().exits(1).says(&["hit your usage limit"]);

        install(&mut project, agent, &format!("{begin}touch a.txt\n{finish}"));
        project.pleach(&["resume"]).exits(0);
        assert_eq!(project.task("a")["attempts"], 1);

        let mut patient = Project::simple();
        install(&mut patient, agent, &format!("{begin}{notice}"));
        start(&patient, agent, LOGIN).wait_for(if agent == "claude" {
            "waiting 5h"
        } else {
            "meter: waiting"
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn only_the_agent_on_its_own_login_sees_that_login_and_its_own_package() {
    let Script { start: begin, finish, .. } = script("codex");
    for (flags, seen) in [(LOGIN, "a login\n"), (&["--model", "openai/m"][..], "")] {
        let mut project = Project::empty();
        let login = project.home.join(".codex/auth.json");
        write(&login, "a login\n");
        let unseen = format!("! grep login {}", login.display());
        project.commit(&[(
            "pleach.toml",
            &format!("[gate]\ntest = '{unseen}'\n[worktree]\nsetup = '{unseen}'"),
        )]);
        project.set_sandbox("mode = 'auto'");
        project.set_variable("OPENAI_API_KEY", KEY);

        let package = project.home.join("packages/node_modules/codex");
        write(
            &package.join("main.sh"),
            format!("cat $CODEX_HOME/auth.json > seen.txt\n{begin}{finish}"),
        );
        install(&mut project, "codex", &format!(". {}/main.sh", package.display()));
        fs::rename(project.outside("bin/codex"), package.join("launcher")).unwrap();
        std::os::unix::fs::symlink(package.join("launcher"), project.outside("bin/codex")).unwrap();

        start(&project, "codex", flags).finish().exits(0);
        assert_eq!(project.read("seen.txt"), seen);
    }
}

#[test]
fn the_users_own_variables_do_not_reach_a_metered_agent() {
    let Script { start: begin, finish, .. } = script("claude");
    let mut project = Project::simple();
    project.set_variable("ANTHROPIC_API_KEY", KEY);
    project.set_variable("CLAUDE_CODE_USE_BEDROCK", "1");
    project.set_variable("CLAUDE_CONFIG_DIR", "/the/users/own");
    install(&mut project, "claude", &format!("env > env.txt\n{begin}{finish}"));
    start(&project, "claude", &["--model", "anthropic/m"]).finish().exits(0);

    let env = project.read("env.txt");
    assert_has(&env, &["ANTHROPIC_API_KEY=pleach-", "ANTHROPIC_DEFAULT_HAIKU_MODEL=m\n"]);
    assert!(![KEY, "BEDROCK", "/the/users/own"].iter().any(|part| env.contains(part)), "{env}");
}

#[test]
fn nothing_starts_until_it_is_clear_who_pays() {
    let mut project = Project::simple();
    install(&mut project, "codex", "touch $OUTSIDE/started");
    project
        .pleach(&["run", "A goal"])
        .exits(2)
        .says(&["Found codex", "--agent codex --agent-login"]);

    project.set_variable("OPENAI_API_KEY", KEY);
    write(&project.home.join(".codex/auth.json"), "{}");
    start(&project, "codex", &[]).finish().exits(2).says(&[
        "OPENAI_API_KEY is set too",
        "--agent-login",
        "--model",
    ]);
    assert!(!project.outside("started").exists());
}

#[test]
fn an_outside_agent_plans_with_the_projects_instructions() {
    let Script { start, finish, .. } = script("opencode");
    let mut project = Project::simple();
    project.commit(&[("CLAUDE.md", "Indent with tabs.")]);
    let plan = r#"printf '[[task]]\nid = "a"\nprompt = "Do a."\n' > pleach-plan.toml"#;
    let work = format!(
        "if [ $PLEACH_TASK = planner ]; then cp $TMPDIR/prompt $OUTSIDE; {plan}; else touch a.txt; fi"
    );
    install(&mut project, "opencode", &format!("{start}{work}\n{finish}"));
    project.pleach(&["run", "Add a file", "--agent", "opencode", "--agent-login"]).exits(0);

    assert_eq!(project.landed(), ["a"]);
    assert_has(&project.lines("prompt").join("\n"), &["Indent with tabs.", "Add a file"]);
    assert_eq!(project.status()["run"]["tokens"]["total"], 350);
}
