//! Finds what `tests/outside/run` has installed, from the recipes in this folder.

use std::path::PathBuf;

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
