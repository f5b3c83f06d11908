//! Tests that gather extensions from real repositories and home folders.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use pleach_worker::protocol::{Pattern, Transport};
use serde_json::json;

use super::*;

/// A repository in `app` beside a home folder in `home`.
struct Fixture {
    root: tempfile::TempDir,
    repo: Repo,
    rules: Rules,
}

impl Fixture {
    /// `prepare` gets the folder that holds `app`, which is then committed, and `home`.
    fn new(prepare: impl FnOnce(&Path)) -> Fixture {
        let root = tempfile::tempdir().unwrap();
        write(root.path(), "app/README.md", "An app");
        prepare(root.path());
        let repo = Repo::create(&root.path().join("app"), "main", "Start").unwrap();
        Fixture { root, repo, rules: Rules::default() }
    }

    fn gather(&self, is_trusted: bool, is_confined: bool) -> Result<Gathered> {
        gather(&Sources {
            repo: &self.repo,
            origin: &self.repo.head().unwrap().unwrap(),
            home: Some(self.root.path().join("home")),
            user_rules: &self.rules,
            project_rules: &Rules { allow: vec!["curl *".into()], ..Rules::default() },
            key_variables: vec!["ANTHROPIC_API_KEY".into()],
            is_trusted,
            is_confined,
        })
    }
}

fn write(root: &Path, path: &str, content: impl ToString) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content.to_string()).unwrap();
}

/// Settings with one hook, and a rule that allows the same command.
fn settings(command: &str) -> serde_json::Value {
    json!({
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]},
        "permissions": {"allow": [format!("Bash({command})")]},
    })
}

fn hook_commands(extensions: &Extensions) -> Vec<&str> {
    extensions.hooks.iter().map(|hook| hook.command.as_str()).collect()
}

#[test]
fn what_a_repository_supplies_needs_a_sandbox_or_trust() {
    let fixture = Fixture::new(|root| {
        let servers =
            json!({"a": {"command": "a"}, "b": {"type": "http", "url": "http://b.invalid"}});
        write(root, "app/.mcp.json", json!({"mcpServers": servers}));
        write(root, "app/.claude/settings.json", settings("theirs"));
        write(root, "home/.claude/settings.json", settings("mine"));
    });
    for (is_trusted, is_confined, hooks, servers) in [
        (false, false, "mine", ""),
        (false, true, "theirs mine", "offline"),
        (true, false, "theirs mine", "online http"),
    ] {
        let Gathered { kit, notes, .. } = fixture.gather(is_trusted, is_confined).unwrap();
        let kinds = kit.servers.iter().map(|server| match server.transport {
            Transport::Stdio { has_network: false, .. } => "offline",
            Transport::Stdio { has_network: true, .. } => "online",
            Transport::Http { .. } => "http",
        });
        assert_eq!(hook_commands(&kit).join(" "), hooks);
        assert_eq!(kinds.collect::<Vec<_>>().join(" "), servers);
        assert_eq!(notes.concat().contains("--trust"), !is_trusted, "{notes:?}");
    }
}

#[test]
fn local_settings_are_the_users_only_if_they_did_not_come_with_the_repository() {
    const LOCAL: &str = "app/.claude/settings.local.json";
    let untracked = Fixture::new(|_| {});
    write(untracked.root.path(), LOCAL, settings("local"));
    write(untracked.root.path(), "app/.claude/settings.json", settings("uncommitted"));
    assert_eq!(hook_commands(&untracked.gather(false, false).unwrap().kit), ["local"]);

    let tracked = Fixture::new(|root| write(root, LOCAL, settings("local")));
    let linked = Fixture::new(|root| {
        write(root, "app/other/settings.local.json", settings("local"));
        symlink("other", root.join("app/.claude")).unwrap();
    });
    for fixture in [tracked, linked] {
        assert!(fixture.gather(false, false).unwrap().kit.hooks.is_empty());
        assert_eq!(hook_commands(&fixture.gather(true, false).unwrap().kit), ["local"]);
    }
}

#[test]
fn a_repository_can_only_tighten() {
    let mut fixture = Fixture::new(|root| {
        let permissions = json!({"allow": ["Bash"], "deny": ["Bash(rm *)"]});
        let theirs = json!({"disableAllHooks": true, "permissions": permissions});
        write(root, "app/.claude/settings.json", theirs);
        write(root, "home/.claude/settings.json", settings("mine"));
    });
    assert_eq!(fixture.gather(true, true).unwrap().kit.permissions.allow_only, None);

    fixture.rules.allow = vec!["make".into(), "Bash(ls:*)".into()];
    let kit = fixture.gather(true, true).unwrap().kit;
    let show = |patterns: &[Pattern]| patterns.iter().map(Pattern::to_string).collect::<String>();
    assert_eq!(hook_commands(&kit), ["mine"]);
    assert_eq!(show(&kit.permissions.deny), "Bash(rm *)");
    assert_eq!(show(&kit.permissions.allow_only.unwrap()), "Bash(make)Bash(ls:*)Bash(mine)");
}

#[test]
fn a_projects_skill_wins_and_its_links_never_lead_out() {
    let fixture = Fixture::new(|root| {
        write(root, "app/docs/skills/both/SKILL.md", "The project's");
        write(root, "home/.claude/skills/both/SKILL.md", "The user's");
        write(root, "private/SKILL.md", "Private");
        fs::create_dir(root.join("app/.claude")).unwrap();
        symlink("../docs/skills", root.join("app/.claude/skills")).unwrap();
        symlink("../../../private", root.join("app/docs/skills/out")).unwrap();
    });
    let skills = fixture.gather(true, true).unwrap().kit.skills;
    assert_eq!(skills.iter().map(|skill| &skill.body).collect::<Vec<_>>(), ["The project's"]);
}

#[test]
fn only_the_scripts_that_the_users_hooks_name_are_let_into_the_sandbox() {
    let fixture = Fixture::new(|root| {
        for file in ["bin/mine.py", "bin/theirs.py", "token"] {
            write(root, &format!("home/{file}"), "");
        }
        write(root, "app/.claude/settings.json", settings("python3 ~/bin/theirs.py"));
        write(
            root,
            "home/.claude/settings.json",
            settings("python3 \"$HOME\"/bin/mine.py ~/token"),
        );
    });
    let readable = fixture.gather(false, true).unwrap().readable;
    assert_eq!(readable, [fixture.root.path().join("home/bin/mine.py")]);
}

#[test]
fn a_malformed_file_is_a_problem_and_what_pleach_lacks_is_a_note() {
    for (file, content, cause) in [
        (".claude/settings.json", r#"{"hooks": {"PreToolUse": [{}]}}"#, "missing field `hooks`"),
        (".claude/settings.json", r#"{"permissions": {"deny": "Bash"}}"#, "expected a sequence"),
    ] {
        let fixture = Fixture::new(|root| write(root, &format!("app/{file}"), content));
        let problem = fixture.gather(true, true).err().unwrap();
        assert!(problem.cause.contains(cause) && problem.mend.is_some(), "{problem:?}");
    }
    let fixture = Fixture::new(|root| {
        let groups = json!([
            {"matcher": "(", "hooks": [{"command": "a"}]},
            {"hooks": [{"type": "prompt", "prompt": "b"}]},
            {"matcher": "Edit, Write", "hooks": [{"command": "c", "args": ["it's"]}]},
        ]);
        let hooks = json!({"SessionStart": [], "PreToolUse": groups});
        let file = json!({"model": "x", "hooks": hooks, "permissions": {"deny": ["Bash(rm"]}});
        write(root, "app/.claude/settings.json", file);
    });
    let Gathered { kit, notes, .. } = fixture.gather(true, true).unwrap();
    assert_eq!(kit.hooks.len(), 1);
    assert_eq!(pleach_text::shell::commands(&kit.hooks[0].command), [["c", "it's"]]);
    assert_eq!(kit.hooks[0].matcher.as_deref(), Some("^(Edit|Write)$"));
    for part in ["SessionStart", "regular expression", "not a command", "Bash(rm"] {
        assert!(notes.concat().contains(part), "no {part} in {notes:?}");
    }
}
