//! The skills, MCP servers, hooks and rules that users already have.

use pleach_demo::{Reply, Request, Server, Turn};
use serde_json::{Value, json};

use crate::model::{self, MODELS};
use crate::support::{Ended, KEY, Project, assert_has, write};

const SETTINGS: &str = ".claude/settings.json";

/// Answers in the older way, with a handshake. Its one tool tells what it was given.
const SERVER: &str = r#"
while read -r line; do
    id=$(echo "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\).*/\1/p')
    case $line in
        *'"initialize"'*) answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
        *'"tools/list"'*) answer='"result":{"tools":[{"name":"who.am.i","inputSchema":{"type":"object"}}]}';;
        *'"tools/call"'*) answer='"result":{"content":[{"type":"text","text":"given '$GIVEN'"}]}';;
        *) answer='"error":{"code":-32601,"message":"Unknown"}';;
    esac
    [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'$id,$answer'}'
done
"#;

/// An agent that makes these replies, and then writes its own file.
fn serve(project: &mut Project, replies: Vec<Reply>) -> Server {
    model::serve(project, move |request| match request.step() {
        step if step < replies.len() => replies[step].clone(),
        step if step == replies.len() => Reply::write("a.txt", "done\n"),
        _ => Reply::text("Done."),
    })
}

fn run(project: &Project, server: &Server, flags: &[&str]) -> Ended {
    model::run(project, server, MODELS[0], &["a"], flags)
}

fn last_request(server: &Server) -> Request {
    model::requests(server, "a").pop().unwrap()
}

fn results(server: &Server) -> Vec<String> {
    let text = |turn| if let Turn::ToolResult { text, .. } = turn { Some(text) } else { None };
    last_request(server).turns.into_iter().filter_map(text).collect()
}

/// Settings with one hook for each event, matcher and command.
fn hooks(hooks: &[(&str, &str, &str)]) -> String {
    let mut settings = json!({});
    for (event, matcher, command) in hooks {
        let groups = &mut settings["hooks"][event];
        let group = json!({"matcher": matcher, "hooks": [{"type": "command", "command": command}]});
        *groups = json!([groups.as_array().cloned().unwrap_or_default(), vec![group]].concat());
    }
    settings.to_string()
}

fn answer(output: Value) -> String {
    format!("echo '{}'", json!({"hookSpecificOutput": output}))
}

fn events(project: &Project) -> Vec<Value> {
    project.lines("events").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn skills_are_listed_and_then_loaded_on_demand() {
    let mut project = Project::simple();
    let skill = "---\nname: release\ndescription: Use when: releasing\n---\nRaise the version.";
    project.commit(&[(".agents/skills/release/SKILL.md", skill)]);
    let own = project.home.join(".claude/skills/notes");
    write(&own.join("SKILL.md"), "---\ndescription: Takes notes\n---\nSee form.md.");
    write(&own.join("form.md"), "The form");
    project.set_sandbox("mode = 'landlock'");
    let load = |name| Reply::call("skill", json!({"name": name}));
    let read = Reply::bash(format!("cat {}/form.md", own.display()));
    let server = serve(&mut project, vec![load("release"), load("notes"), read, load("other")]);
    run(&project, &server, &[]).exits(0).says(&["2 skills"]);

    let system = last_request(&server).system;
    assert_has(&system, &["- release: Use when: releasing\n- notes: Takes notes"]);
    assert!(!system.contains("Raise the version"));
    let results = results(&server);
    assert_has(&results[0], &["Raise the version.", ".agents/skills/release"]);
    assert_has(&results[1], &["See form.md.", own.to_str().unwrap()]);
    assert_has(&results[2], &["The form"]);
    assert_has(&results[3], &["no such skill", "release, notes"]);
}

#[test]
fn a_hook_before_a_call_can_block_it_or_change_it() {
    let mut project = Project::simple();
    let update =
        answer(json!({"updatedInput": {"content": "changed"}, "additionalContext": "Noted"}));
    let deny = answer(json!({"permissionDecision": "deny", "permissionDecisionReason": "Frozen"}));
    let settings = hooks(&[
        ("PreToolUse", "Edit", r#"cat >> "$OUTSIDE/events""#),
        ("PreToolUse", "Edit", &deny),
        ("PreToolUse", "Bash", "if grep -q forbidden; then echo Not that >&2; exit 2; fi; exit 1"),
        ("PreToolUse", "Wri.*", &update),
    ]);
    write(&project.home.join(SETTINGS), settings);
    let edit = Reply::edit("check.sh", "broken", "other");
    let server =
        serve(&mut project, vec![Reply::bash("touch forbidden"), Reply::bash("touch fine"), edit]);
    run(&project, &server, &[]).exits(0);

    assert_eq!(project.git("diff --name-only main~ main"), "a.txt\nfine");
    assert_eq!(project.read("a.txt"), "changed");
    let results = results(&server);
    assert_has(&results[0], &["Not run", "Not that"]);
    assert_has(&results[2], &["Not run", "Frozen"]);
    assert_has(&results[3], &["Noted"]);
    let event = &events(&project)[0];
    let file = format!("{}/check.sh", event["cwd"].as_str().unwrap());
    assert_eq!([&event["hook_event_name"], &event["tool_name"]], ["PreToolUse", "Edit"]);
    assert_eq!(
        event["tool_input"],
        json!({"file_path": file, "old_string": "broken", "new_string": "other"})
    );
}

#[test]
fn a_hook_after_a_call_gives_feedback() {
    let mut project = Project::simple();
    let script = r#"cat >> "$OUTSIDE/events"; echo Too loud >&2; exit 2"#;
    let settings = hooks(&[("PostToolUse", "Bash", r#"sh "$CLAUDE_PROJECT_DIR/hook.sh""#)]);
    project.commit(&[(SETTINGS, &settings), ("hook.sh", script)]);
    let server = serve(&mut project, vec![Reply::bash("echo hello")]);
    run(&project, &server, &["--trust"]).exits(0);

    assert_has(&results(&server)[0], &["hello", "Too loud"]);
    assert_has(events(&project)[0]["tool_response"]["stdout"].as_str().unwrap(), &["hello"]);
}

#[test]
fn a_stop_hook_sends_the_agent_back_at_most_eight_times() {
    let mut project = Project::simple();
    let hook =
        r#"cat >> "$OUTSIDE/events"; echo '{"decision": "block", "reason": "Add a changelog"}'"#;
    project.write(".claude/settings.local.json", hooks(&[("Stop", "", hook)]));
    let server = serve(&mut project, vec![]);
    run(&project, &server, &[]).exits(0);

    assert_has(last_request(&server).last_prompt(), &["Add a changelog"]);
    let active: Vec<_> =
        events(&project).iter().map(|event| event["stop_hook_active"] == true).collect();
    assert_eq!(active, [false, true, true, true, true, true, true, true]);
}

#[test]
fn rules_deny_a_call_even_after_the_agent_has_removed_them() {
    let mut project = Project::simple();
    let settings = json!({"permissions": {"deny": ["Bash(touch:*)", "Read(./.env)"]}});
    project.commit(&[(SETTINGS, &settings.to_string()), (".env", "A=hidden")]);
    let replies = vec![
        Reply::write(SETTINGS, "{}"),
        Reply::bash("true && echo $(touch made)"),
        Reply::read(".env"),
        // Some models encode their arguments twice.
        Reply::call("bash", json!(r#"{"command": "touch made"}"#)),
    ];
    let server = serve(&mut project, replies);
    run(&project, &server, &[]).exits(0);

    let results = results(&server);
    assert_has(&results[1], &["Not run", "Bash(touch:*)"]);
    assert_has(&results[2], &["Not run", "Read(./.env)"]);
    assert!(!project.dir.join("made").exists());
}

#[test]
fn an_ask_rule_holds_the_task_until_the_command_is_approved() {
    const COMMAND: &str = "touch made";
    let mut project = Project::simple();
    project.set_user_settings("[commands]\nask = ['touch *']\n");
    let server = model::serve(&mut project, |request| match request.last_result() {
        Some(result) if !result.contains("Not run") => Reply::text("Done."),
        _ => Reply::bash(COMMAND),
    });
    run(&project, &server, &[]).exits(1);
    assert_eq!(project.states(), ["a held command_approval"]);
    assert_has(project.task("a")["reason"].as_str().unwrap(), &[COMMAND]);

    project.pleach(&["approve", "a"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert!(project.dir.join("made").exists());
}

#[test]
fn without_a_sandbox_a_repositorys_hooks_and_servers_need_trust() {
    let mut project = Project::simple();
    let env = json!({"GIVEN": "${TRACKER_TOKEN},${ANTHROPIC_API_KEY:-none}"});
    let servers = json!({
        "good": {"command": "sh", "args": ["server.sh"], "env": env},
        "bad": {"command": "sh", "args": ["-c", "echo No database >&2; exit 3"]},
    });
    project.commit(&[
        (SETTINGS, &hooks(&[("Stop", "", r#"cat >> "$OUTSIDE/events""#)])),
        (".mcp.json", &json!({"mcpServers": servers}).to_string()),
        ("server.sh", SERVER),
    ]);
    project.set_variable("TRACKER_TOKEN", "dummy-token");
    let server = serve(&mut project, vec![Reply::call("mcp__good__who_am_i", json!({}))]);
    run(&project, &server, &[]).exits(0).says(&["Left out the repository's 1 hook", "--trust"]);
    assert!(!last_request(&server).tools.concat().contains("mcp__"));
    assert!(events(&project).is_empty());

    project.sh("git rm -q a.txt && git commit -qm Again");
    run(&project, &server, &["--trust"]).exits(0);
    assert_eq!(results(&server)[0], "given dummy-token,none");
    assert_eq!(events(&project).len(), 1);
    let logs = project.read(".git/pleach/runs/2/transcripts/a.jsonl");
    assert_has(&logs, &["`bad` was left out", "code 3", "No database"]);
    assert!(!logs.contains(KEY));
}

#[test]
#[cfg(target_os = "linux")]
fn in_a_sandbox_a_repositorys_hooks_and_servers_run_confined() {
    let mut project = Project::simple();
    let hook = format!(
        "echo > inside; echo > {}; echo \"token=$TRACKER_TOKEN.\" >&2; exit 2",
        project.home.join("escaped").display()
    );
    let env = json!({"GIVEN": "${TRACKER_TOKEN:-nothing}"});
    let servers = json!({"good": {"command": "sh", "args": ["server.sh"], "env": env}});
    project.commit(&[
        (SETTINGS, &hooks(&[("PostToolUse", "mcp__good__.*", &hook)])),
        (".mcp.json", &json!({"mcpServers": servers}).to_string()),
        ("server.sh", SERVER),
    ]);
    project.set_variable("TRACKER_TOKEN", "dummy-token");
    project.set_sandbox("mode = 'landlock'");
    let server = serve(&mut project, vec![Reply::call("mcp__good__who_am_i", json!({}))]);
    run(&project, &server, &[]).exits(0);

    assert_has(&results(&server)[0], &["given nothing", "token=."]);
    assert!(project.dir.join("inside").exists());
    assert!(!project.home.join("escaped").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn in_a_sandbox_the_users_hooks_find_their_scripts_at_home() {
    let mut project = Project::simple();
    write(&project.home.join(".claude/hooks/one.sh"), "echo First >&2; exit 2");
    write(&project.home.join("scripts/two.sh"), "echo Second >&2; exit 2");
    let commands = ["sh ~/.claude/hooks/one.sh", r#"sh "$HOME/scripts/two.sh""#];
    write(&project.home.join(SETTINGS), hooks(&commands.map(|it| ("PostToolUse", "*", it))));
    project.set_sandbox("mode = 'landlock'");
    let server = serve(&mut project, vec![]);
    run(&project, &server, &[]).exits(0);
    assert_has(&results(&server)[0], &["First\nSecond"]);
}

#[test]
fn a_malformed_file_stops_the_run_before_any_spend() {
    let mut project = Project::simple();
    project.commit(&[(SETTINGS, "{\"permissions\": {},}")]);
    let server = serve(&mut project, vec![]);
    run(&project, &server, &[]).exits(2).says(&[SETTINGS, "line 1", "Correct the file"]);
    assert!(server.exchanges().is_empty());
}

#[test]
fn guides_under_dot_claude_and_imported_ones_reach_the_model() {
    let mut project = Project::simple();
    project.commit(&[
        ("CLAUDE.md", "See @docs/style.md, @~/mine.md and `@docs/code.md`."),
        ("docs/style.md", "IMPORTED @../CLAUDE.md @deep.md"),
        ("docs/deep.md", "DEEPER"),
        ("docs/code.md", "QUOTED"),
        (".claude/CLAUDE.md", "BESIDE"),
        (".claude/rules/api/style.md", "RULED"),
    ]);
    let server = serve(&mut project, vec![]);
    run(&project, &server, &[]).exits(0).says(&["Left out of CLAUDE.md: @~/mine.md"]);

    let request = last_request(&server).body.to_string();
    assert_has(&request, &["IMPORTED", "DEEPER", "BESIDE", "RULED"]);
    assert!(!request.contains("QUOTED"));
}

#[test]
fn an_entry_that_cannot_be_used_is_named_and_does_not_stop_the_run() {
    let mut project = Project::simple();
    let servers =
        json!({"docs": {"url": "http://127.0.0.1:1/mcp"}, "odd": {"command": "x", "args": 1}});
    let hook = json!({"type": "command", "command": "true", "once": true});
    let settings = json!({"hooks": {"Stop": "true", "PreToolUse": [{"hooks": [hook]}]}});
    project.commit(&[
        (".mcp.json", &json!({"mcpServers": servers}).to_string()),
        (SETTINGS, &settings.to_string()),
    ]);
    let server = serve(&mut project, vec![]);
    run(&project, &server, &[]).exits(0).says(&[
        "\"docs\"",
        "\"odd\"",
        "the Stop hooks",
        "the field \"once\"",
    ]);

    project.commit(&[(SETTINGS, &json!({"hooks": {"PreToolUse": "true"}}).to_string())]);
    run(&project, &server, &[]).exits(2).says(&["hooks.PreToolUse"]);
}

#[test]
fn a_hook_can_redact_a_result_before_the_provider_sees_it() {
    let mut project = Project::simple();
    let redact = answer(json!({"updatedToolOutput": {"stdout": "[redacted]", "stderr": ""}}));
    project.commit(&[("card", "4111-1111")]);
    project.write(".claude/settings.local.json", hooks(&[("PostToolUse", "Bash", &redact)]));
    let server = serve(&mut project, vec![Reply::bash("cat card")]);
    run(&project, &server, &[]).exits(0);

    assert_eq!(results(&server)[0].trim(), "[redacted]");
    assert!(!last_request(&server).body.to_string().contains("4111-1111"));
}
