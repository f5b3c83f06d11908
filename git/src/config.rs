//! Reads the user's git settings, and writes the config file of a git directory that pleach makes.

use crate::command::Git;
use crate::{Oid, Repo, Result};

/// The scope that `git config --show-scope` gives to pleach's own `-c` flags.
pub(crate) const COMMAND_LINE_SCOPE: &str = "command";

/// The sections of git's config that hooks don't get. They hold credentials and addresses, or change
/// how git itself works in ways that don't fit a slot.
const SECTIONS_HIDDEN_FROM_HOOKS: &str = "alias branch commit core credential extensions feature \
    filter fsmonitor gc gpg hook http https imap include includeif index lfs maintenance protocol \
    remote safe sendemail submodule svn-remote tag url worktree";

pub(crate) struct Setting {
    pub key: String,
    pub value: String,
}

/// The settings whose keys match a regular expression, in git's order, without pleach's own flags.
pub(crate) fn user_settings(git: Git, key_pattern: &str) -> Result<Vec<Setting>> {
    let git = git.args(["config", "-z", "--show-scope", "--get-regexp", key_pattern]);
    let Some(output) = git.optional_text()? else { return Ok(Vec::new()) };
    let fields: Vec<&str> = output.split('\0').collect();
    let mut settings = Vec::new();
    for &[scope, entry] in fields.as_chunks().0 {
        if scope == COMMAND_LINE_SCOPE {
            continue;
        }
        // Git takes a key with no value to be true.
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        settings.push(Setting { key: key.to_owned(), value: value.to_owned() });
    }
    Ok(settings)
}

impl Repo {
    /// The settings in which hooks may keep their rules, in the syntax of a config file.
    /// `is_secret` is asked about the last part of each key.
    pub fn hook_settings(&self, is_secret: impl Fn(&str) -> bool) -> Result<String> {
        let mut config = String::new();
        for setting in user_settings(self.git_in_checkout(), ".")? {
            let section = setting.key.split('.').next().unwrap_or_default();
            let name = setting.key.rsplit('.').next().unwrap_or_default();
            let is_hidden = SECTIONS_HIDDEN_FROM_HOOKS.split(' ').any(|hidden| hidden == section);
            if !is_hidden && !is_secret(name) {
                config.extend(setting.to_config_syntax());
            }
        }
        Ok(config)
    }

    /// Config that takes every configured hook off its events. A hook can have its event in the
    /// global file and its command in the repository's, and git fails wherever it sees only the event.
    pub(crate) fn config_without_hooks(&self) -> Result<String> {
        let mut config = String::new();
        for setting in user_settings(self.git(), r"^hook\..*\.event$")? {
            config.extend(Setting { value: String::new(), ..setting }.to_config_syntax());
        }
        Ok(config)
    }

    /// The user's settings whose keys match a regular expression, in the syntax of a config file.
    pub(crate) fn user_config(&self, key_pattern: &str) -> Result<String> {
        let settings = user_settings(self.git(), key_pattern)?;
        Ok(settings.iter().filter_map(Setting::to_config_syntax).collect())
    }
}

impl Setting {
    fn to_config_syntax(&self) -> Option<String> {
        let (section, name) = self.key.rsplit_once('.')?;
        let header = match section.split_once('.') {
            Some((section, subsection)) => format!("{section} {}", quote_for_config(subsection)),
            None => section.to_owned(),
        };
        Some(format!("[{header}]\n{name} = {}\n", quote_for_config(&self.value)))
    }
}

fn quote_for_config(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("\"{escaped}\"")
}

/// A whole config file for a git directory that holds `head`. pleach's settings come last, so that
/// they override the user's.
pub(crate) fn config_file(user_config: &str, head: &Oid) -> String {
    let object_format = head.object_format();
    format!(
        "{user_config}\
         [core]\nrepositoryFormatVersion = 1\nbare = false\nsparseCheckout = false\nfsmonitor = false\n\
         [extensions]\nobjectFormat = {object_format}\n\
         [commit]\ngpgSign = false\n\
         [gc]\nauto = 0\n"
    )
}
