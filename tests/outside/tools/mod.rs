//! Finds what `tests/outside/run` has installed, from the recipes in this folder.

use std::path::PathBuf;

use crate::support::Project;

/// What it takes to reach the registries from behind a proxy.
const NETWORK_VARIABLES: &str = "CARGO_HTTP_CAINFO HTTPS_PROXY NODE_EXTRA_CA_CERTS NO_PROXY \
    PIP_CERT PIP_INDEX_URL SSL_CERT_DIR SSL_CERT_FILE https_proxy no_proxy npm_config_registry";

/// The folder that holds every tool.
#[track_caller]
pub fn folder() -> PathBuf {
    std::env::var_os("PLEACH_TEST_TOOLS")
        .expect("PLEACH_TEST_TOOLS is not set: run these tests with tests/outside/run")
        .into()
}

/// A file or folder of a tool, such as `llama/bin/llama-server`.
#[track_caller]
pub fn tool(path: &str) -> PathBuf {
    let path = folder().join(path);
    assert!(
        path.exists(),
        "{} is missing: remove what is left of that tool's folder, and run tests/outside/run",
        path.display()
    );
    path
}

pub fn reach_registries(project: &mut Project) {
    for name in NETWORK_VARIABLES.split(' ') {
        std::env::var(name).iter().for_each(|value| project.set_variable(name, value));
    }
}

/// An interpreter that has nothing installed, as a user's often has not.
pub fn bare_python(project: &mut Project) {
    project.sh(&format!("{} -m venv --without-pip ~/python", tool("python/bin/python3").display()));
    project.add_to_path(&project.home.join("python/bin"));
}
