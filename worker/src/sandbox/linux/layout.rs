//! What commands may do with each path. The nearest rule above a path decides.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::home;
use super::machine::{self, Machine};
use crate::protocol::{Confinement, SlotSpec};

/// Bubblewrap makes a `/dev` of its own. Landlock has to pick from the real one.
const DEVICES: &[&str] = &["full", "null", "ptmx", "random", "shm", "tty", "urandom", "zero"];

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
    /// By real path, so that a folder comes before what it holds.
    rules: BTreeMap<PathBuf, Access>,
    /// The links on the way to what is shown, with their targets.
    links: BTreeMap<PathBuf, PathBuf>,
    credentials: Vec<PathBuf>,
}

impl Layout {
    pub fn of_system(confinement: Confinement) -> Layout {
        let mut layout = Layout::default();
        layout.set(Access::Read, ["/"]);
        layout.set(Access::Scratch, ["/tmp", "/var/tmp"]);
        layout.set(Access::Hidden, ["/run"]);
        // These may be links into `/run`.
        layout.set(Access::Read, ["/etc/resolv.conf", "/run/current-system"]);
        match confinement {
            Confinement::Bubblewrap => layout.set(Access::Read, machine::own_program()),
            Confinement::Landlock => {
                layout.set(Access::Hidden, ["/dev"]);
                layout.set(Access::Write, DEVICES.iter().map(|name| Path::new("/dev").join(name)));
            }
        }
        layout
    }

    pub fn of_slot(slot: &SlotSpec, machine: &Machine, confinement: Confinement) -> Layout {
        let (mut layout, policy) = (Layout::of_system(confinement), &slot.policy);
        let private = real(policy.hidden.iter().chain([&slot.repository, &slot.dir]));
        let home = real(machine.home());
        layout.set(Access::Hidden, home.iter().chain(&private));

        // A checkout's own tools stay hidden with it, unless the checkout is the whole home.
        let is_private = |path: &Path| {
            let holds_home = |folder| home.iter().any(|home| home.starts_with(folder));
            private.iter().any(|folder| path.starts_with(folder) && !holds_home(folder))
        };
        let tools = machine.toolchains().into_iter();
        layout.show(tools.filter(|tool| tool.canonicalize().is_ok_and(|tool| !is_private(&tool))));
        layout.show(machine.certificates());
        if confinement == Confinement::Landlock {
            layout.show(home::cargo_settings_without_secrets(machine));
        }
        layout.credentials = real(machine.credentials());
        layout.set(Access::Hidden, layout.credentials.clone());

        layout.set(Access::Read, object_stores(&slot.repository));
        layout.set(Access::Read, &policy.readable);
        layout.set(Access::Write, &policy.writable);
        layout.set(Access::Write, ["tree", "git", "tmp", "home"].map(|name| slot.dir.join(name)));
        layout
    }

    pub fn access(&self, path: &Path) -> Access {
        self.nearest(nearest_real(path).as_deref())
    }

    pub fn is_credential(&self, path: &Path) -> bool {
        nearest_real(path)
            .is_some_and(|real| self.credentials.iter().any(|it| real.starts_with(it)))
    }

    /// Whether a rule names this folder or something in it, so that it is there for commands too.
    pub fn holds_rule(&self, folder: &Path) -> bool {
        folder.canonicalize().is_ok_and(|real| self.rules.keys().any(|it| it.starts_with(&real)))
    }

    /// The rules that change something, each after those above it.
    pub fn borders(&self) -> impl Iterator<Item = (&Path, Access)> {
        let rules = self.rules.iter().map(|(path, &access)| (path.as_path(), access));
        rules.filter(|(path, access)| *access != self.nearest(path.parent()))
    }

    /// The links that lie in hidden folders and lead to what is shown.
    pub fn hidden_links(&self) -> impl Iterator<Item = (&PathBuf, &PathBuf)> {
        self.links.iter().filter(|(link, _)| self.nearest(link.parent()) < Access::Read)
    }

    fn nearest(&self, real: Option<&Path>) -> Access {
        let rule = real.into_iter().flat_map(Path::ancestors).find_map(|path| self.rules.get(path));
        rule.copied().unwrap_or(Access::Hidden)
    }

    /// Paths that don't exist are passed over.
    fn set(&mut self, access: Access, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        for path in paths {
            let Ok(real) = path.as_ref().canonicalize() else { continue };
            if access >= Access::Read {
                self.note_links(path.as_ref());
            } else if real.parent().is_none() {
                // Some accounts have `/` as their home.
                continue;
            }
            self.rules.insert(real, access);
        }
    }

    /// Makes readable what nobody asked for by name, so never a folder that holds a hidden one.
    fn show(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            let Ok(real) = path.canonicalize() else { continue };
            let mut within = self.rules.iter().filter(|(inner, _)| inner.starts_with(&real));
            if within.all(|(_, &access)| access == Access::Read) {
                self.set(Access::Read, [path]);
            }
        }
    }

    fn note_links(&mut self, path: &Path) {
        for step in path.ancestors() {
            if let (Ok(target), Some(name)) = (step.read_link(), step.file_name())
                && let Some(folder) = step.parent().and_then(|folder| folder.canonicalize().ok())
                && self.links.insert(folder.join(name), target.clone()).is_none()
            {
                self.note_links(&folder.join(target));
            }
        }
    }
}

/// The real path of this or, if it does not exist, of the nearest folder above it.
fn nearest_real(path: &Path) -> Option<PathBuf> {
    path.ancestors().find_map(|path| path.canonicalize().ok())
}

fn real(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect()
}

/// The repository's objects, and those that it borrows at first hand or further off.
fn object_stores(repository: &Path) -> Vec<PathBuf> {
    let (mut stores, mut pending) = (Vec::new(), vec![repository.join("objects")]);
    let mut seen = BTreeSet::new();
    while let Some(store) = pending.pop() {
        if store.canonicalize().is_ok_and(|real| seen.insert(real)) {
            let list = std::fs::read_to_string(store.join("info/alternates")).unwrap_or_default();
            pending.extend(list.lines().map(|borrowed| store.join(borrowed)));
            stores.push(store);
        }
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
        let machine = Machine::new([("HOME".into(), (&home).into()), ("PATH".into(), path)].into());
        let slot = SlotSpec {
            repository: home.join("work/project/.git"),
            checkout: None,
            included: None,
            dir: home.join("slot"),
            number: 1,
            keep_only: None,
            policy: Policy { hidden: vec![home.join("work/project")], ..Policy::default() },
        };
        let layout = Layout::of_slot(&slot, &machine, Confinement::Bubblewrap);
        for (file, access) in expected {
            assert_eq!(layout.access(&home.join(file)), access, "{file}");
        }
    }
}
