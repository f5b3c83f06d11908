//! What commands may do with each path. The nearest rule above a path decides.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::home;
use super::host::{self, Host};
use crate::protocol::{Confinement, SlotSpec};
use crate::siblings;

/// Bubblewrap makes a `/dev` of its own. Landlock has to pick from the real one.
const DEVICES: &[&str] = &["full", "null", "ptmx", "random", "shm", "tty", "urandom", "zero"];

/// Ordered from the least access to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Hidden,
    /// Hidden, and under bubblewrap replaced by an empty folder to write in.
    Scratch,
    Read,
    Write,
}

#[derive(Default)]
pub struct Layout {
    /// Keyed by real path, so that a folder comes before what it holds.
    rules: BTreeMap<PathBuf, Access>,
    /// The symbolic links that lead to readable paths, with their targets.
    links: BTreeMap<PathBuf, PathBuf>,
    credentials: Vec<PathBuf>,
}

impl Layout {
    /// The rules that every sandbox starts from.
    pub fn for_system(confinement: Confinement) -> Layout {
        let mut layout = Layout::default();
        layout.set(Access::Read, ["/"]);
        layout.set(Access::Scratch, ["/tmp", "/var/tmp"]);
        layout.set(Access::Hidden, ["/run"]);
        // These may be links into `/run`.
        layout.set(Access::Read, ["/etc/resolv.conf", "/run/current-system"]);
        match confinement {
            Confinement::Bubblewrap => match host::own_program() {
                Ok(pleach) => layout.set(Access::Read, [pleach]),
                Err(error) => tracing::warn!(%error, "could not find the pleach binary"),
            },
            Confinement::Landlock => {
                layout.set(Access::Hidden, ["/dev"]);
                layout.set(Access::Write, DEVICES.iter().map(|name| Path::new("/dev").join(name)));
            }
        }
        layout
    }

    /// The rules for one slot. A later rule for the same path replaces an earlier one.
    pub fn for_slot(slot: &SlotSpec, host: &Host, confinement: Confinement) -> Layout {
        let policy = &slot.policy;
        let mut layout = Layout::for_system(confinement);
        let mut private = real_paths(policy.hidden.iter().chain([&slot.repository, &slot.dir]));
        layout.set(Access::Hidden, &private);
        if let Some(home) = host.home().and_then(|home| home.canonicalize().ok()) {
            layout.set(Access::Hidden, [&home]);
            // If the user's checkout is the whole home folder, its toolchains must still be shown.
            private.retain(|folder| !home.starts_with(folder));
        }

        // Tools that are inside a private folder, such as the user's checkout, stay hidden with it.
        for tool in host.toolchains() {
            let Ok(real) = tool.canonicalize() else { continue };
            if !private.iter().any(|folder| real.starts_with(folder)) {
                layout.show_if_safe([tool]);
            }
        }
        layout.show_if_safe(host.certificates());
        if confinement == Confinement::Landlock {
            layout.show_if_safe(home::cargo_settings_without_secrets(host));
        }
        let credentials = real_paths(host.credentials());
        layout.set(Access::Hidden, &credentials);
        layout.credentials = credentials;

        layout.set(Access::Read, object_stores(&slot.repository));
        // Git LFS looks for its files beside the object folders that it borrows.
        layout.set(Access::Read, [slot.repository.join("lfs/objects")]);
        layout.set(Access::Read, &policy.readable);
        layout.set(
            Access::Read,
            siblings::links(slot).map(|(link, _)| link).filter(|link| link.is_symlink()),
        );
        layout.set(Access::Write, &policy.writable);
        layout.set(Access::Write, ["tree", "git", "tmp", "home"].map(|name| slot.dir.join(name)));
        layout
    }

    pub fn access(&self, path: &Path) -> Access {
        match nearest_real_path(path) {
            Some(real) => self.access_by_real_path(&real),
            None => Access::Hidden,
        }
    }

    pub fn is_credential(&self, path: &Path) -> bool {
        let Some(real) = nearest_real_path(path) else { return false };
        self.credentials.iter().any(|credential| real.starts_with(credential))
    }

    /// Whether a rule names this folder or something in it. If so, the folder exists in the sandbox.
    pub fn contains_rule(&self, folder: &Path) -> bool {
        let Ok(real) = folder.canonicalize() else { return false };
        self.rules.keys().any(|path| path.starts_with(&real))
    }

    /// The rules that give a path other access than its parent has. Parents come first.
    pub fn effective_rules(&self) -> impl Iterator<Item = (&Path, Access)> {
        let rules = self.rules.iter().map(|(path, &access)| (path.as_path(), access));
        rules.filter(|(path, access)| *access != self.access_of_parent(path))
    }

    /// The links that are in hidden folders and lead to readable paths, with their targets.
    pub fn hidden_links(&self) -> impl Iterator<Item = (&PathBuf, &PathBuf)> {
        self.links.iter().filter(|(link, _)| self.access_of_parent(link) < Access::Read)
    }

    fn access_by_real_path(&self, real: &Path) -> Access {
        let nearest_rule = real.ancestors().find_map(|path| self.rules.get(path));
        nearest_rule.copied().unwrap_or(Access::Hidden)
    }

    fn access_of_parent(&self, real: &Path) -> Access {
        match real.parent() {
            Some(parent) => self.access_by_real_path(parent),
            None => Access::Hidden,
        }
    }

    /// Adds a rule for each of the paths that exists.
    fn set(&mut self, access: Access, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        for path in paths {
            let Ok(real) = path.as_ref().canonicalize() else { continue };
            if access >= Access::Read {
                self.record_links(path.as_ref());
            } else if real == Path::new("/") {
                // Never hide the root, which some accounts have as their home.
                continue;
            }
            self.rules.insert(real, access);
        }
    }

    /// Makes each path readable, unless another kind of rule names it or something in it.
    /// The user did not ask for these paths, so they must not expose a hidden folder.
    fn show_if_safe(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            let Ok(real) = path.canonicalize() else { continue };
            let has_other_rule = self
                .rules
                .iter()
                .any(|(inner, &access)| inner.starts_with(&real) && access != Access::Read);
            if !has_other_rule {
                self.set(Access::Read, [path]);
            }
        }
    }

    /// Records every symbolic link that resolving `path` goes through.
    fn record_links(&mut self, path: &Path) {
        for step in path.ancestors() {
            let Ok(target) = step.read_link() else { continue };
            let Some(name) = step.file_name() else { continue };
            let Some(Ok(folder)) = step.parent().map(Path::canonicalize) else { continue };
            let is_new = self.links.insert(folder.join(name), target.clone()).is_none();
            if is_new {
                self.record_links(&folder.join(target));
            }
        }
    }
}

/// The real path of `path` or, if it does not exist, of the nearest folder above it.
fn nearest_real_path(path: &Path) -> Option<PathBuf> {
    path.ancestors().find_map(|path| path.canonicalize().ok())
}

/// The real paths of those that exist.
fn real_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect()
}

/// The repository's object folder, and every one that it borrows from, directly or not.
fn object_stores(repository: &Path) -> Vec<PathBuf> {
    let mut stores = Vec::new();
    let mut seen = BTreeSet::new();
    let mut pending = vec![repository.join("objects")];
    while let Some(store) = pending.pop() {
        let Ok(real) = store.canonicalize() else { continue };
        if !seen.insert(real) {
            continue;
        }
        // Most stores borrow nothing, and have no such file.
        if let Ok(alternates) = std::fs::read_to_string(store.join("info/alternates")) {
            pending.extend(alternates.lines().map(|borrowed| store.join(borrowed)));
        }
        stores.push(store);
    }
    stores
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Policy;

    #[test]
    fn toolchains_are_shown_but_not_what_lies_around_them() {
        let top = tempfile::tempdir().unwrap();
        let home = top.path().canonicalize().unwrap();
        let expected = [
            ("bin/tool", Access::Read),
            (".rustup/settings.toml", Access::Read),
            ("sdk/go/bin/go", Access::Read),
            ("sdk/go/pkg/tool/vet", Access::Read),
            ("libexec/notes", Access::Hidden),
            (".cargo/bin/cargo", Access::Read),
            (".cargo/credentials.toml", Access::Hidden),
            ("work/notes", Access::Hidden),
            ("work/project/bin/tool", Access::Hidden),
            ("work/project/.git/config", Access::Hidden),
            ("work/project/.git/objects/pack", Access::Read),
            ("slot/lock", Access::Hidden),
            ("slot/tree/file", Access::Write),
        ];
        for (file, _) in expected {
            std::fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
            std::fs::write(home.join(file), "").unwrap();
        }
        let path = ["", "bin", "sdk/go/bin", "work", "work/project/bin"].map(|dir| home.join(dir));
        let path = std::env::join_paths(path).unwrap();
        let host = Host::new([("HOME".into(), (&home).into()), ("PATH".into(), path)].into());
        let slot = SlotSpec {
            repository: home.join("work/project/.git"),
            checkout: None,
            included: None,
            dir: home.join("slot"),
            number: 1,
            keep_only: None,
            target: String::new(),
            policy: Policy { hidden: vec![home.join("work/project")], ..Policy::default() },
        };
        let layout = Layout::for_slot(&slot, &host, Confinement::Bubblewrap);
        for (file, access) in expected {
            assert_eq!(layout.access(&home.join(file)), access, "{file}");
        }
    }
}
