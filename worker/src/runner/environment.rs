//! The environment that a command inherits: the user's, without secrets or paths into other checkouts.

use std::collections::BTreeMap;
use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::protocol::Policy;

pub type Variables = BTreeMap<OsString, OsString>;

const SECRET_WORDS: &[&str] = &[
    "AUTH",
    "AUTHORIZATION",
    "COOKIE",
    "CREDENTIAL",
    "CREDENTIALS",
    "KEY",
    "KEYS",
    "PASS",
    "PASSPHRASE",
    "PAT",
    "SECRETS",
];

/// These also count at the end of a word, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[&str] = &["ACCESSKEY", "APIKEY", "PASSWD", "PASSWORD", "SECRET", "TOKEN"];

/// A provider's address or headers can hold a key, and would let a program bypass the meter.
const PROVIDERS: &[&str] =
    &["ANTHROPIC", "DEEPSEEK", "GEMINI", "GROQ", "MISTRAL", "OPENAI", "OPENROUTER", "PLEACH"];
const PROVIDER_SETTINGS: &[&str] = &["BASE", "ENDPOINT", "HEADERS", "URL"];

/// With these, a slot would build into the user's checkout or run the code that is there.
const CHECKOUT_VARIABLES: &[&str] = &[
    "CARGO_BUILD_BUILD_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_MANIFEST_DIR",
    "CARGO_MANIFEST_PATH",
    "CARGO_TARGET_DIR",
    "INIT_CWD",
    "OLDPWD",
    "PIPENV_ACTIVE",
    "POETRY_ACTIVE",
    "PWD",
    "UV_PROJECT",
    "UV_PROJECT_ENVIRONMENT",
    "VIRTUAL_ENV",
    "VIRTUAL_ENV_PROMPT",
    "npm_config_local_prefix",
];

/// These keep tools from waiting for a person at a pager, an editor or a password prompt.
const UNATTENDED: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// Test runners change their output for these signs of a coding agent, a terminal or a CI service.
/// Under an agent, Jest names no passing tests. A `*` stands for any ending.
const SHELL_MARKERS: &str = "AGENT AI_AGENT AUGMENT_AGENT CLAUDECODE CLAUDE_CODE* CODEX_* CURSOR_* \
    GEMINI_CLI GOOSE_PROVIDER OPENCODE* REPL_ID \
    CLICOLOR* COLORTERM COLUMNS FORCE_COLOR LINES NO_COLOR TERM_PROGRAM* \
    CI GITHUB_ACTIONS GITLAB_CI TEAMCITY_VERSION";

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Whether a variable's name suggests a secret, by whole words: `TOKENIZERS_PARALLELISM` does not.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // These name git settings, and git won't start if one of them is missing.
    if name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphabetic()).collect();
    let has_word_from = |list: &[&str]| words.iter().any(|word| list.contains(word));
    let has_secret_ending = |word: &&str| SECRET_ENDINGS.iter().any(|end| word.ends_with(end));
    has_word_from(SECRET_WORDS)
        || words.iter().any(has_secret_ending)
        || name.ends_with("_PWD")
        || (has_word_from(PROVIDERS) && has_word_from(PROVIDER_SETTINGS))
}

/// The variables that commands in `tree` get from the `inherited` ones.
pub fn for_tree(
    tree: &Path,
    policy: &Policy,
    inherited: impl Iterator<Item = (OsString, OsString)>,
) -> Variables {
    let mut env: Variables = inherited.collect();
    let users_venv_bin = env.get(OsStr::new("VIRTUAL_ENV")).map(|venv| Path::new(venv).join("bin"));
    let is_allowed = |name: &OsStr| policy.variables.iter().any(|allowed| name == allowed.as_str());
    env.retain(|name, _| is_allowed(name) || !is_withheld(&name.to_string_lossy()));
    for name in ["NODE_PATH", "PYTHONPATH"] {
        retain_paths(&mut env, name, |folder| {
            let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
            !policy.hidden.iter().any(|hidden| folder.starts_with(hidden))
        });
    }
    env.extend(UNATTENDED.iter().map(|(name, value)| (name.into(), value.into())));
    use_programs_of_tree(&mut env, tree, users_venv_bin.as_deref());
    env
}

/// Makes the environment the same whichever shell pleach was started in.
pub fn forget_users_shell(env: &mut Variables, policy: &Policy) {
    let is_marker = |name: &str| {
        SHELL_MARKERS.split(' ').any(|marker| match marker.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == marker,
        })
    };
    env.retain(|name, _| {
        let name = name.to_string_lossy();
        !is_marker(&name) || policy.variables.iter().any(|allowed| name == allowed.as_str())
    });
    env.insert("TERM".into(), "dumb".into());
}

/// Takes other checkouts' programs off the PATH, and activates the tree's own virtual environment.
fn use_programs_of_tree(env: &mut Variables, tree: &Path, users_venv_bin: Option<&Path>) {
    let is_from_other_checkout = |folder: &Path| {
        Some(folder) == users_venv_bin
            || (folder.is_absolute() && folder.ends_with("node_modules/.bin"))
    };
    let path = env.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
    let mut folders: Vec<PathBuf> =
        split_paths(path).filter(|folder| !is_from_other_checkout(folder)).collect();
    let venv = tree.join(".venv");
    if venv.join("bin").is_dir() {
        folders.insert(0, venv.join("bin"));
        env.insert("VIRTUAL_ENV".into(), venv.into());
    }
    match join_paths(folders) {
        Ok(path) => {
            env.insert("PATH".into(), path);
        }
        Err(error) => tracing::warn!(%error, "could not put the worktree's .venv on the PATH"),
    }
}

/// Keeps only the wanted and the relative folders of a search path, and unsets it if none is left.
pub fn retain_paths(env: &mut Variables, name: &str, is_wanted: impl Fn(&Path) -> bool) {
    let Some(path) = env.remove(OsStr::new(name)) else { return };
    let kept = split_paths(&path).filter(|folder| folder.is_relative() || is_wanted(folder));
    if let Ok(path) = join_paths(kept)
        && !path.is_empty()
    {
        env.insert(name.into(), path);
    }
}

fn is_withheld(name: &str) -> bool {
    let configures_git = name.starts_with("GIT_") && !name.starts_with("GIT_SSL_CA");
    is_secret(name) || configures_git || CHECKOUT_VARIABLES.contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_recognised_by_whole_words() {
        let secret = "ANTHROPIC_API_KEY GH_TOKEN PGPASSWORD MYSQL_PWD SSH_AUTH_SOCK KEY2 \
            OPENAI_BASE_URL GOOGLE_APPLICATION_CREDENTIALS npm_config__authToken";
        let harmless = "TOKENIZERS_PARALLELISM MAX_TOKENS KEYBOARD PATH PWD BASE_URL AUTHOR \
            PLEACH_TASK GIT_CONFIG_KEY_0";
        for name in secret.split(' ') {
            assert!(is_secret(name), "{name}");
        }
        for name in harmless.split(' ') {
            assert!(!is_secret(name), "{name}");
        }
    }

    #[test]
    fn nothing_leads_back_to_the_users_checkout() {
        let tree = tempfile::tempdir().unwrap();
        let inherited = [
            ("PATH", "/checkout/.venv/bin:/checkout/node_modules/.bin:/usr/bin"),
            ("VIRTUAL_ENV", "/checkout/.venv/"),
            ("CARGO_TARGET_DIR", "/checkout/target"),
            ("GIT_DIR", "/checkout/.git"),
            ("OPENAI_API_KEY", "/checkout"),
            ("PYTHONPATH", "/checkout/src:/opt/lib"),
            ("DB_PASSWORD", "let in"),
            ("LANG", "C"),
        ];
        let policy = Policy {
            hidden: vec!["/checkout".into()],
            variables: vec!["DB_PASSWORD".into()],
            ..Policy::default()
        };
        let env =
            || for_tree(tree.path(), &policy, inherited.iter().map(|(k, v)| (k.into(), v.into())));
        assert!(!format!("{:?}", env()).contains("/checkout"), "{:?}", env());
        assert_eq!(env()[OsStr::new("LANG")], "C");
        assert_eq!(env()[OsStr::new("PYTHONPATH")], "/opt/lib");
        assert_eq!(env()[OsStr::new("DB_PASSWORD")], "let in");

        let bin = tree.path().join(".venv/bin");
        std::fs::create_dir_all(&bin).unwrap();
        assert_eq!(env()[OsStr::new("PATH")], *format!("{}:/usr/bin", bin.display()));
    }
}
