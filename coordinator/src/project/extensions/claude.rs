//! Hooks and rules in Claude Code's settings files. All else in them is passed over.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use pleach_worker::protocol::{Hook, HookEvent, Pattern};
use serde::Deserialize;
use serde_json::Value;

use super::Sources;
use super::files::{Committed, parse_json, read_own};
use crate::text::clip;
use crate::{Problem, Result};

const SHARED: &str = ".claude/settings.json";
const LOCAL: &str = ".claude/settings.local.json";
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(600);

/// What one file says.
pub(super) struct Settings {
    pub is_users: bool,
    pub hooks: Vec<Hook>,
    pub disables_hooks: bool,
    pub disabled_servers: Vec<String>,
    pub deny: Vec<Pattern>,
    pub ask: Vec<Pattern>,
    pub allow: Vec<Pattern>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct File {
    hooks: IndexMap<String, Value>,
    permissions: Lists,
    disable_all_hooks: bool,
    disabled_mcpjson_servers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with `deny`, `ask` or `allow`")]
struct Lists {
    deny: Vec<String>,
    ask: Vec<String>,
    allow: Vec<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `hooks`")]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Handler>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `command`")]
struct Handler {
    command: Option<String>,
    /// With these, `command` is a program and not a script.
    args: Option<Vec<String>>,
    timeout: Option<f64>,
    #[serde(rename = "if")]
    only_if: Option<String>,
    #[serde(default, rename = "async")]
    is_async: bool,
}

/// The repository's files come first, so that the user's hooks have the last word on a call.
pub(super) fn read_all(
    sources: &Sources,
    committed: &Committed,
    notes: &mut Vec<String>,
) -> Result<Vec<Settings>> {
    let mut all = Vec::new();
    for name in [SHARED, LOCAL] {
        if let Some(text) = committed.read(name)? {
            all.push(parse(&text, name, false, notes)?);
        }
    }
    let Some(home) = &sources.home else { return Ok(all) };
    for path in untracked_local(sources, committed)?.into_iter().chain([home.join(SHARED)]) {
        if let Some(text) = read_own(&path)? {
            all.push(parse(&text, &path.display().to_string(), true, notes)?);
        }
    }
    Ok(all)
}

/// The checkout's local file is the user's own only if it did not come with the repository.
fn untracked_local(sources: &Sources, committed: &Committed) -> Result<Option<PathBuf>> {
    let path = sources.repo.checkout().map(|checkout| checkout.join(LOCAL));
    let Some(path) = path.filter(|path| path.is_file() && !committed.supplies(LOCAL)) else {
        return Ok(None);
    };
    Ok(match sources.repo.head()? {
        Some(head) if Committed::at(sources.repo, &head)?.supplies(LOCAL) => None,
        _ => Some(path),
    })
}

fn parse(text: &str, name: &str, is_users: bool, notes: &mut Vec<String>) -> Result<Settings> {
    let file: File = parse_json(text, name)?;
    let mut leave_out = |what: String| notes.push(format!("Left out of {name}: {what}."));
    let mut hooks = Vec::new();
    for (event_name, groups) in file.hooks {
        let Ok(event) = serde_json::from_value(Value::from(event_name.as_str())) else {
            leave_out(format!(
                "the hooks for {:?}, an event that pleach lacks",
                clip(&event_name, 40)
            ));
            continue;
        };
        let groups: Vec<Group> = serde_json::from_value(groups).map_err(|error| {
            Problem::new(
                format!("{name}: `hooks.{event_name}`: {error}"),
                r#"Write it as [{"matcher": "Bash", "hooks": [{"type": "command", "command": "..."}]}]."#,
            )
        })?;
        for Group { matcher, hooks: handlers } in groups {
            for handler in handlers {
                match hook(event, matcher.as_deref(), handler, is_users) {
                    Ok(hook) => hooks.push(hook),
                    Err(why) => leave_out(format!("a {event_name} hook, since {why}")),
                }
            }
        }
    }
    let Lists { deny, ask, allow } = file.permissions;
    let [deny, ask, allow] = [deny, ask, allow].map(|texts| {
        for text in texts.iter().filter(|text| Pattern::parse(text).is_none()) {
            leave_out(format!(
                "the rule {:?}, which is not like `Bash(git push *)`",
                clip(text, 80)
            ));
        }
        texts.iter().filter_map(|text| Pattern::parse(text)).collect()
    });
    let (disables_hooks, disabled_servers) =
        (file.disable_all_hooks, file.disabled_mcpjson_servers);
    Ok(Settings { is_users, hooks, disables_hooks, disabled_servers, deny, ask, allow })
}

fn hook(
    event: HookEvent,
    matcher: Option<&str>,
    handler: Handler,
    is_users: bool,
) -> std::result::Result<Hook, &'static str> {
    let command = handler.command.ok_or("it is not a command")?;
    if handler.is_async {
        return Err("it is `async`");
    }
    let command = match handler.args {
        Some(args) => {
            [command].iter().chain(&args).map(|it| quote(it)).collect::<Vec<_>>().join(" ")
        }
        None => command,
    };
    let matcher = matcher.filter(|_| event != HookEvent::Stop).and_then(expression);
    if matcher.as_deref().is_some_and(|matcher| regex::Regex::new(matcher).is_err()) {
        return Err("its matcher is not a regular expression");
    }
    let only_if = handler.only_if.map(|text| Pattern::parse(&text).ok_or("its `if` is not a rule"));
    let time_limit = handler.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time_limit = time_limit.filter(|limit| !limit.is_zero()).unwrap_or(DEFAULT_TIME_LIMIT);
    Ok(Hook { event, matcher, only_if: only_if.transpose()?, command, time_limit, is_users })
}

/// A matcher is a list of whole names, or else a regular expression.
fn expression(matcher: &str) -> Option<String> {
    match matcher.trim() {
        "" | "*" => None,
        names if names.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c)) => {
            Some(format!("^({})$", names.replace(',', "|").replace(' ', "")))
        }
        other => Some(other.to_owned()),
    }
}

/// One word for the shell, in which only the project's folder is expanded.
pub(super) fn quote(word: &str) -> String {
    let word = word.replace('\'', r"'\''");
    format!("'{}'", word.replace("${CLAUDE_PROJECT_DIR}", r#"'"$CLAUDE_PROJECT_DIR"'"#))
}
