//! Sets the variables that point tools at the slot's own home, and tell them when there is no network.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::layout::{Access, Layout};
use super::settings_files::strip_url_credentials;
use crate::runner::{Variables, retain_paths};

/// Variables that move a tool's caches or settings. When they are unset, it uses `$HOME`.
const FOLDER_VARIABLES: &str = "BUN_INSTALL_CACHE_DIR CARGO_HOME CCACHE_DIR COREPACK_HOME GOBIN GOCACHE GOENV GOMODCACHE GOPATH \
    GOTMPDIR GRADLE_USER_HOME NPM_CONFIG_CACHE NPM_CONFIG_USERCONFIG PIP_CACHE_DIR \
    PYTHONPYCACHEPREFIX TEMP TMP UV_CACHE_DIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME \
    XDG_RUNTIME_DIR XDG_STATE_HOME YARN_CACHE_FOLDER";

/// Parts of the names of variables that hold a mirror's address.
const MIRROR_NAME_PARTS: &[&str] = &["GOPROXY", "INDEX", "REGISTRY"];

/// Without these settings, package managers retry for minutes when there is no network.
const OFFLINE: &[(&str, &str)] = &[
    ("CARGO_NET_OFFLINE", "true"),
    ("GOPROXY", "off"),
    ("PIP_NO_INDEX", "1"),
    ("UV_OFFLINE", "1"),
    ("YARN_ENABLE_NETWORK", "0"),
    ("npm_config_offline", "true"),
];

/// Removes mirrors' passwords and paths that can't be used in the sandbox, and sets its `HOME`.
/// The variables that the user has `allowed` are not filtered.
pub fn point_at_sandbox(
    env: &mut Variables,
    home: &Path,
    temp_dir: &Path,
    layout: &Layout,
    allowed: &[String],
) {
    env.retain(|name, value| {
        if allowed.iter().any(|wanted| name == wanted.as_str()) {
            return true;
        }
        let name = name.to_string_lossy().to_ascii_uppercase();
        if MIRROR_NAME_PARTS.iter().any(|part| name.contains(part)) {
            *value = strip_url_credentials(&value.to_string_lossy()).into();
        }
        let names_a_folder = FOLDER_VARIABLES.split(' ').any(|variable| variable == name);
        !names_a_folder || layout.access(Path::new(value)) == Access::Write
    });
    retain_paths(env, "PATH", |folder| layout.access(folder) >= Access::Read);
    env.insert("HOME".into(), home.into());

    // The JVM ignores `HOME` and `TMPDIR`. The user's own options come last, and so win.
    let mut options = OsString::new();
    for (property, folder) in [("user.home", home), ("java.io.tmpdir", temp_dir)] {
        options.push(format!("-D{property}=\"{}\" ", folder.display()));
    }
    options.extend(env.remove(OsStr::new("JAVA_TOOL_OPTIONS")));
    env.insert("JAVA_TOOL_OPTIONS".into(), options);

    // Go makes its cache read-only, which would keep the slot from being removed.
    let mut flags = OsString::from("-modcacherw ");
    if let Some(users_flags) = env.get(OsStr::new("GOFLAGS")) {
        flags.push(users_flags);
    }
    env.insert("GOFLAGS".into(), flags);
}

pub fn set_offline(env: &mut Variables) {
    env.extend(OFFLINE.iter().map(|(name, value)| (name.into(), value.into())));
}
