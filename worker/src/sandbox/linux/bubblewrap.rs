//! A layout as bubblewrap's arguments.

use std::io;
use std::path::Path;
use std::process::Command;

use super::Network;
use super::layout::{Access, Layout};

const ISOLATION: &[&str] = &[
    "--unshare-all",
    "--unshare-user",
    "--new-session",
    "--die-with-parent",
    // The first process of a namespace can't be signalled from within, and takes all others with it.
    "--as-pid-1",
    // Root would keep them.
    "--cap-drop",
    "ALL",
];

pub fn command(layout: &Layout, network: Network, program: &Path) -> io::Result<Command> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let found = folders.map(|folder| folder.join("bwrap")).find(|file| file.is_file());
    let mut bwrap = Command::new(found.ok_or_else(|| io::Error::other("bwrap is not installed"))?);
    bwrap.args(ISOLATION);
    if network == Network::Host {
        bwrap.arg("--share-net");
    }
    for (path, access) in layout.borders() {
        match access {
            Access::Read => bwrap.arg("--ro-bind").arg(path),
            Access::Write => bwrap.arg("--dev-bind").arg(path),
            Access::Hidden if !path.is_dir() => bwrap.args(["--ro-bind", "/dev/null"]),
            Access::Hidden | Access::Scratch => bwrap.arg("--tmpfs"),
        }
        .arg(path);
        if path == Path::new("/") {
            bwrap.args(["--dev", "/dev", "--proc", "/proc"]);
        }
    }
    for (link, target) in layout.hidden_links() {
        bwrap.arg("--symlink").arg(target).arg(link);
    }
    // Or a write there would seem to succeed.
    for (path, access) in layout.borders() {
        if access == Access::Hidden && path.is_dir() {
            bwrap.arg("--remount-ro").arg(path);
        }
    }
    bwrap.args(["--chdir", "/", "--"]).arg(program);
    Ok(bwrap)
}
