//! The variables that lead tools to the slot's own home, and tell them when there is no network.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::home::without_logins;
use super::layout::{Access, Layout};
use crate::runner::{Variables, retain_paths};

/// Without these, tools keep their caches and settings under `$HOME`.
const PLACES: &str = "CARGO_HOME CCACHE_DIR COREPACK_HOME GOBIN GOCACHE GOENV GOMODCACHE GOPATH \
    GOTMPDIR GRADLE_USER_HOME NPM_CONFIG_CACHE NPM_CONFIG_USERCONFIG PIP_CACHE_DIR \
    PYTHONPYCACHEPREFIX TEMP TMP UV_CACHE_DIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME \
    XDG_RUNTIME_DIR XDG_STATE_HOME YARN_CACHE_FOLDER";

/// Parts of the names of variables that hold a mirror's address.
const MIRRORS: &[&str] = &["GOPROXY", "INDEX", "REGISTRY"];

/// Otherwise these tools retry for minutes.
const OFFLINE: &[(&str, &str)] = &[
    ("CARGO_NET_OFFLINE", "true"),
    ("GOPROXY", "off"),
    ("PIP_NO_INDEX", "1"),
    ("UV_OFFLINE", "1"),
    ("YARN_ENABLE_NETWORK", "0"),
    ("npm_config_offline", "true"),
];

/// The variables in `let_in` stay as they are.
pub fn move_in(env: &mut Variables, home: &Path, layout: &Layout, let_in: &[String]) {
    env.retain(|name, value| {
        if let_in.iter().any(|wanted| name == wanted.as_str()) {
            return true;
        }
        let name = name.to_string_lossy().to_ascii_uppercase();
        if MIRRORS.iter().any(|part| name.contains(part)) {
            *value = without_logins(&value.to_string_lossy()).into();
        }
        !PLACES.split(' ').any(|place| place == name)
            || layout.access(Path::new(value)) == Access::Write
    });
    retain_paths(env, "PATH", |folder| layout.access(folder) >= Access::Read);
    env.insert("HOME".into(), home.into());

    // Go makes its cache read-only, which would keep the slot from being removed.
    let mut flags = OsString::from("-modcacherw ");
    flags.extend(env.remove(OsStr::new("GOFLAGS")));
    env.insert("GOFLAGS".into(), flags);
}

pub fn go_offline(env: &mut Variables) {
    env.extend(OFFLINE.iter().map(|(name, value)| (name.into(), value.into())));
}
