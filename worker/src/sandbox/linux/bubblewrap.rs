//! Turns a layout into a bubblewrap command line.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Network;
use super::layout::{Access, Layout};

const ISOLATION: &[&str] = &[
    "--unshare-all",
    "--unshare-user",
    "--new-session",
    "--die-with-parent",
    // The first process of a namespace can't be signalled from within, and its exit kills all the others.
    "--as-pid-1",
    // Without this, commands would keep their capabilities when pleach runs as root.
    "--cap-drop",
    "ALL",
];

pub fn command(layout: &Layout, network: Network, program: &Path) -> io::Result<Command> {
    let mut bwrap = Command::new(find_bwrap()?);
    bwrap.args(ISOLATION);
    if network == Network::Host {
        bwrap.arg("--share-net");
    }
    for (path, access) in layout.effective_rules() {
        match access {
            Access::Read => bwrap.arg("--ro-bind").arg(path).arg(path),
            Access::Write => bwrap.arg("--dev-bind").arg(path).arg(path),
            Access::Hidden if !path.is_dir() => bwrap.args(["--ro-bind", "/dev/null"]).arg(path),
            Access::Hidden | Access::Scratch => bwrap.arg("--tmpfs").arg(path),
        };
        if path == Path::new("/") {
            bwrap.args(["--dev", "/dev", "--proc", "/proc"]);
        }
    }
    for (link, target) in layout.hidden_links() {
        bwrap.arg("--symlink").arg(target).arg(link);
    }
    // Make hidden folders read-only, or a write to one would seem to succeed.
    for (path, access) in layout.effective_rules() {
        if access == Access::Hidden && path.is_dir() {
            bwrap.arg("--remount-ro").arg(path);
        }
    }
    bwrap.args(["--chdir", "/", "--"]).arg(program);
    Ok(bwrap)
}

/// Searches only the absolute folders of the PATH, so that a project can't supply its own `bwrap`.
fn find_bwrap() -> io::Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join("bwrap"))
        .find(|file| file.is_file())
        .ok_or_else(|| io::Error::other("bwrap is not installed"))
}

/// Why an installed bubblewrap fails on Ubuntu 24.04 and later, and the fix.
pub fn apparmor_hint() -> Option<&'static str> {
    find_bwrap().ok()?;
    apparmor_hint_from(Path::new("/proc/sys/kernel/apparmor_restrict_unprivileged_userns"))
}

fn apparmor_hint_from(switch: &Path) -> Option<&'static str> {
    let is_restricted = std::fs::read_to_string(switch).is_ok_and(|value| value.trim() == "1");
    is_restricted.then_some(
        "AppArmor denies bubblewrap its user namespaces, unless you install the package \
         apparmor-profiles and load its profile bwrap-userns-restrict",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn apparmor_is_named_only_where_it_restricts_user_namespaces() {
        let switch = tempfile::NamedTempFile::new().unwrap();
        for (value, is_named) in [("0\n", false), ("1\n", true)] {
            std::fs::write(&switch, value).unwrap();
            assert_eq!(apparmor_hint_from(switch.path()).is_some(), is_named);
        }
    }
}
