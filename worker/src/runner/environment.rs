//! What a command inherits: the user's environment, less secrets and all that leads to another tree.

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

/// A provider's address or headers can hold a key, and would lead a program around the meter.
const PROVIDERS: &[&str] =
    &["ANTHROPIC", "DEEPSEEK", "GEMINI", "GROQ", "MISTRAL", "OPENAI", "OPENROUTER", "PLEACH"];
const PROVIDER_SETTINGS: &[&str] = &["BASE", "ENDPOINT", "HEADERS", "URL"];

/// With these, a slot would build into the user's checkout or run the code that is there.
const OTHER_TREE: &[&str] = &[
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

/// Nobody is there to page, edit or type a password.
const UNATTENDED: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Whether a variable's name suggests a secret, by whole words: `TOKENIZERS_PARALLELISM` does not.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // These name git settings, and git won't start if one of them is missing.
    if name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    let words = || name.split(|c: char| !c.is_ascii_alphabetic());
    let has = |list: &[&str]| words().any(|word| list.contains(&word));
    has(SECRET_WORDS)
        || words().any(|word| SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)))
        || name.ends_with("_PWD")
        || (has(PROVIDERS) && has(PROVIDER_SETTINGS))
}

pub fn for_tree(
    tree: &Path,
    policy: &Policy,
    inherited: impl Iterator<Item = (OsString, OsString)>,
) -> Variables {
    let mut env: Variables = inherited.collect();
    let foreign_bin = env.get(OsStr::new("VIRTUAL_ENV")).map(|venv| Path::new(venv).join("bin"));
    let is_let_in = |name: &OsStr| policy.variables.iter().any(|wanted| name == wanted.as_str());
    env.retain(|name, _| is_let_in(name) || !is_withheld(&name.to_string_lossy()));
    for name in ["NODE_PATH", "PYTHONPATH"] {
        retain_paths(&mut env, name, |folder| {
            let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
            !policy.hidden.iter().any(|hidden| folder.starts_with(hidden))
        });
    }
    env.extend(UNATTENDED.iter().map(|(name, value)| (name.into(), value.into())));

    let path = env.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
    let mut folders: Vec<PathBuf> = split_paths(path)
        .filter(|folder| Some(folder) != foreign_bin.as_ref())
        .filter(|folder| !(folder.is_absolute() && folder.ends_with("node_modules/.bin")))
        .collect();
    let venv = tree.join(".venv");
    if venv.join("bin").is_dir() {
        folders.insert(0, venv.join("bin"));
        env.insert("VIRTUAL_ENV".into(), venv.into());
    }
    env.extend(join_paths(folders).map(|path| ("PATH".into(), path)));
    env
}

/// Keeps the folders of a search path that are wanted, and the relative ones.
pub fn retain_paths(env: &mut Variables, name: &str, is_wanted: impl Fn(&Path) -> bool) {
    let Some(path) = env.remove(OsStr::new(name)) else { return };
    let kept = split_paths(&path).filter(|folder| folder.is_relative() || is_wanted(folder));
    let kept = join_paths(kept).ok().filter(|path| !path.is_empty());
    env.extend(kept.map(|path| (name.into(), path)));
}

fn is_withheld(name: &str) -> bool {
    let steers_git = name.starts_with("GIT_") && !name.starts_with("GIT_SSL_CA");
    is_secret(name) || steers_git || OTHER_TREE.contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_by_whole_words() {
        let secret = "ANTHROPIC_API_KEY GH_TOKEN PGPASSWORD MYSQL_PWD SSH_AUTH_SOCK KEY2 \
            OPENAI_BASE_URL GOOGLE_APPLICATION_CREDENTIALS npm_config__authToken";
        let harmless = "TOKENIZERS_PARALLELISM MAX_TOKENS KEYBOARD PATH PWD BASE_URL AUTHOR \
            PLEACH_TASK GIT_CONFIG_KEY_0";
        secret.split(' ').for_each(|name| assert!(is_secret(name), "{name}"));
        harmless.split(' ').for_each(|name| assert!(!is_secret(name), "{name}"));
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
        let (hidden, variables) = (vec!["/checkout".into()], vec!["DB_PASSWORD".into()]);
        let policy = Policy { hidden, variables, ..Policy::default() };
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
