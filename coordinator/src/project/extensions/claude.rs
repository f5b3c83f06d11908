//! Reads the hooks and rules in Claude Code's settings files, and ignores the rest of those files.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use pleach_text::shell;
use pleach_worker::protocol::{Hook, HookEvent, Pattern};
use serde::Deserialize;
use serde_json::Value;

use super::Sources;
use super::files::{CommittedFiles, parse_json, read_user_file};
use crate::text::clip;
use crate::{Problem, Result};

const SHARED_FILE: &str = ".claude/settings.json";
const LOCAL_FILE: &str = ".claude/settings.local.json";
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(600);

/// What pleach uses from one settings file.
pub(super) struct ClaudeSettings {
    /// Whether the file is the user's own, and did not come with the repository.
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
struct SettingsJson {
    /// The hook groups by event. They are parsed later, and only for events that pleach has.
    hooks: IndexMap<String, Value>,
    permissions: PermissionsJson,
    disable_all_hooks: bool,
    disabled_mcpjson_servers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with `deny`, `ask` or `allow`")]
struct PermissionsJson {
    deny: Vec<String>,
    ask: Vec<String>,
    allow: Vec<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `hooks`")]
struct HookGroupJson {
    matcher: Option<String>,
    hooks: Vec<HookJson>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `command`")]
struct HookJson {
    command: Option<String>,
    /// If there are arguments, `command` is a program and not a script.
    args: Option<Vec<String>>,
    /// The time limit in seconds.
    timeout: Option<f64>,
    #[serde(rename = "if")]
    only_if: Option<String>,
    #[serde(default, rename = "async")]
    is_async: bool,
    #[serde(flatten)]
    other_fields: IndexMap<String, Value>,
}

/// Reads every settings file. The repository's come first, so that the user's hooks run last and
/// see a call in its final form.
pub(super) fn read_all(
    sources: &Sources,
    committed: &CommittedFiles,
    notes: &mut Vec<String>,
) -> Result<Vec<ClaudeSettings>> {
    let mut all = Vec::new();
    for file_name in [SHARED_FILE, LOCAL_FILE] {
        if let Some(text) = committed.read(file_name)? {
            all.push(SettingsParser { file_name, is_users: false, notes }.parse(&text)?);
        }
    }
    for path in user_files(sources, committed)? {
        if let Some(text) = read_user_file(&path)? {
            let file_name = &path.display().to_string();
            all.push(SettingsParser { file_name, is_users: true, notes }.parse(&text)?);
        }
    }
    Ok(all)
}

fn user_files(sources: &Sources, committed: &CommittedFiles) -> Result<Vec<PathBuf>> {
    let Some(home) = &sources.home else { return Ok(Vec::new()) };
    let mut paths = Vec::new();
    if let Some(local_file) = untracked_local_file(sources, committed)? {
        paths.push(local_file);
    }
    paths.push(home.join(SHARED_FILE));
    Ok(paths)
}

/// The checkout's local settings file, if it is the user's own: it is in neither the run's first
/// commit nor the checked-out one.
fn untracked_local_file(sources: &Sources, committed: &CommittedFiles) -> Result<Option<PathBuf>> {
    let Some(checkout) = sources.repo.checkout() else { return Ok(None) };
    let path = checkout.join(LOCAL_FILE);
    if !path.is_file() || committed.supplies(LOCAL_FILE) {
        return Ok(None);
    }
    if let Some(head) = sources.repo.head()?
        && CommittedFiles::at(sources.repo, &head)?.supplies(LOCAL_FILE)
    {
        return Ok(None);
    }
    Ok(Some(path))
}

/// Parses one settings file, and adds a note for each hook or rule that it leaves out.
struct SettingsParser<'a> {
    file_name: &'a str,
    is_users: bool,
    notes: &'a mut Vec<String>,
}

impl SettingsParser<'_> {
    fn parse(mut self, text: &str) -> Result<ClaudeSettings> {
        let json: SettingsJson = parse_json(text, self.file_name)?;
        let mut hooks = Vec::new();
        for (event_name, groups) in json.hooks {
            hooks.extend(self.parse_hooks(&event_name, groups)?);
        }
        Ok(ClaudeSettings {
            is_users: self.is_users,
            hooks,
            disables_hooks: json.disable_all_hooks,
            disabled_servers: json.disabled_mcpjson_servers,
            deny: self.parse_rules(&json.permissions.deny),
            ask: self.parse_rules(&json.permissions.ask),
            allow: self.parse_rules(&json.permissions.allow),
        })
    }

    fn parse_hooks(&mut self, event_name: &str, groups: Value) -> Result<Vec<Hook>> {
        let Ok(event) = serde_json::from_value(Value::from(event_name)) else {
            let name = clip(event_name, 40);
            self.note_left_out(&format!("the hooks for {name:?}, an event that pleach lacks"));
            return Ok(Vec::new());
        };
        let groups = serde_json::from_value::<Vec<HookGroupJson>>(groups);
        // The other events' hooks may be guards, without which no agent should run.
        if let (HookEvent::Stop, Err(error)) = (event, &groups) {
            self.note_left_out(&format!("the Stop hooks, because of an {error}"));
            return Ok(Vec::new());
        }
        let groups = groups.map_err(|error| {
            Problem::new(
                format!("{}: `hooks.{event_name}`: {error}", self.file_name),
                r#"Write it as [{"matcher": "Bash", "hooks": [{"type": "command", "command": "..."}]}]."#,
            )
        })?;
        let mut hooks = Vec::new();
        for group in groups {
            for json in group.hooks {
                for field in json.other_fields.keys() {
                    if json.command.is_some()
                        && !["type", "statusMessage"].contains(&field.as_str())
                    {
                        self.note_left_out(&format!(
                            "the field {:?} of a {event_name} hook",
                            clip(field, 40)
                        ));
                    }
                }
                match parse_hook(event, group.matcher.as_deref(), json, self.is_users) {
                    Ok(hook) => hooks.push(hook),
                    Err(why) => self.note_left_out(&format!("a {event_name} hook, since {why}")),
                }
            }
        }
        Ok(hooks)
    }

    fn parse_rules(&mut self, texts: &[String]) -> Vec<Pattern> {
        let mut patterns = Vec::new();
        for text in texts {
            match Pattern::parse(text) {
                Some(pattern) => patterns.push(pattern),
                None => self.note_left_out(&format!(
                    "the rule {:?}, which is not like `Bash(git push *)`",
                    clip(text, 80)
                )),
            }
        }
        patterns
    }

    fn note_left_out(&mut self, what: &str) {
        self.notes.push(format!("Left out of {}: {what}.", self.file_name));
    }
}

/// An error is a phrase that says why pleach can't run the hook.
fn parse_hook(
    event: HookEvent,
    matcher: Option<&str>,
    json: HookJson,
    is_users: bool,
) -> std::result::Result<Hook, &'static str> {
    let command = json.command.ok_or("it is not a command")?;
    if json.is_async {
        return Err("it is `async`");
    }
    let command = match json.args {
        Some(args) => script_for_program(&command, &args),
        None => command,
    };
    // A Stop event has no tool to match.
    let matcher = if event == HookEvent::Stop { None } else { matcher.and_then(matcher_regex) };
    if matcher.as_deref().is_some_and(|matcher| regex::Regex::new(matcher).is_err()) {
        return Err("its matcher is not a regular expression");
    }
    let only_if = match json.only_if {
        Some(text) => Some(Pattern::parse(&text).ok_or("its `if` is not a rule")?),
        None => None,
    };
    let time_limit = match json.timeout.map(Duration::try_from_secs_f64) {
        Some(Ok(limit)) if !limit.is_zero() => limit,
        _ => DEFAULT_TIME_LIMIT,
    };
    Ok(Hook { event, matcher, only_if, command, time_limit, is_users })
}

/// Turns a matcher, which is a list of tool names or else a regular expression, into a regular
/// expression. Returns `None` for a matcher that matches every tool.
fn matcher_regex(matcher: &str) -> Option<String> {
    match matcher.trim() {
        "" | "*" => None,
        names if names.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c)) => {
            Some(format!("^({})$", names.replace(',', "|").replace(' ', "")))
        }
        regex => Some(regex.to_owned()),
    }
}

/// A shell script that runs a program with these arguments, and expands nothing in them but
/// `${CLAUDE_PROJECT_DIR}`.
fn script_for_program(program: &str, args: &[String]) -> String {
    let mut words = vec![quote_around_project_dir(program)];
    words.extend(args.iter().map(|arg| quote_around_project_dir(arg)));
    words.join(" ")
}

fn quote_around_project_dir(word: &str) -> String {
    let literal_parts: Vec<String> =
        word.split("${CLAUDE_PROJECT_DIR}").map(shell::quote).collect();
    literal_parts.join(r#""$CLAUDE_PROJECT_DIR""#)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_arguments_arrive_unchanged_but_for_the_project_folder() {
        let args = ["[%s]", "it's", "", "$PATH *", "${CLAUDE_PROJECT_DIR}/a b"].map(String::from);
        let output = std::process::Command::new("sh")
            .args(["-c", &script_for_program("printf", &args)])
            .env("CLAUDE_PROJECT_DIR", "/my tree")
            .output()
            .unwrap();
        assert_eq!(pleach_text::from_output(&output.stdout), "[it's][][$PATH *][/my tree/a b]");
    }
}
