//! Repositories as people have them: with secrets, hooks, submodules, filters and keys.

mod guest;
mod hooks;
mod shapes;
mod signing;
mod slots;
mod submodules;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::write;

fn write_script(path: &Path, script: &str) {
    write(path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}
