//! Finds files in trees, and compares trees, in time that grows with the change and not the project.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::command::{nul_separated, output_text};
use crate::{Change, ChangeKind, Git2Result, Oid, Repo, Result};

/// libgit2 parses a large tree anew for each lookup, so those with this many entries are cached.
const MIN_ENTRIES_TO_CACHE: usize = 64;
const MAX_CACHED_TREES: usize = 16;

const FOLDER_MODE: i32 = 0o040_000;
const SUBMODULE_MODE: i32 = 0o160_000;

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    id: git2::Oid,
    mode: i32,
}

/// The entries of one tree, by name.
type Listing = BTreeMap<Vec<u8>, Entry>;

#[derive(Default)]
pub(crate) struct TreeCache(Mutex<HashMap<git2::Oid, Arc<Listing>>>);

/// A file in a commit.
pub struct Blob {
    pub id: Oid,
    pub size: u64,
}

impl Repo {
    /// The file at this path in a commit or tree, if there is one. Its content is not read.
    pub fn find_file(&self, commit: &Oid, path: &str) -> Result<Option<Blob>> {
        if path.split('/').any(|name| matches!(name, "" | "." | "..")) {
            return Ok(None);
        }
        if let Some(blob) = self.try_git2(|repo| self.find_file_with_git2(repo, commit, path)) {
            return Ok(blob);
        }
        let list = ["ls-tree", "--full-tree", "--format=%(objecttype) %(objectname) %(objectsize)"];
        let line = self.git().args(list).args([commit.as_str(), "--", path]).text()?;
        let ["blob", id, size] = line.split(' ').collect::<Vec<_>>()[..] else { return Ok(None) };
        Ok(Some(Blob { id: id.to_owned().try_into()?, size: size.parse().unwrap_or(u64::MAX) }))
    }

    /// The files that differ between two commits or trees, in the order of their paths.
    pub fn changes(&self, from: &Oid, to: &Oid) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for (path, kind) in self.changed_paths(from, to)? {
            changes.push(Change { path: output_text(path.as_os_str().as_bytes()), kind });
        }
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(changes)
    }

    /// The same as [`Repo::changes`], with paths that need not be UTF-8.
    pub(crate) fn changed_paths(&self, from: &Oid, to: &Oid) -> Result<Vec<(PathBuf, ChangeKind)>> {
        let compared = self.try_git2(|repo| {
            let roots = (Some(root_of(repo, from)?), Some(root_of(repo, to)?));
            self.compare_with_git2(repo, roots)
        });
        if let Some(changes) = compared {
            return Ok(changes);
        }
        let list = ["diff-tree", "-r", "-z", "--no-renames", "--name-status"];
        let output = self.git().args(list).args([from.as_str(), to.as_str()]).bytes()?;
        let mut fields = nul_separated(&output);
        let mut changes = Vec::new();
        while let (Some(status), Some(path)) = (fields.next(), fields.next()) {
            let kind = match status {
                b"A" => ChangeKind::Added,
                b"D" => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            };
            changes.push((OsStr::from_bytes(path).into(), kind));
        }
        Ok(changes)
    }

    /// Every folder in a commit, each after the one that holds it.
    pub(crate) fn folders(&self, commit: &Oid) -> Result<Vec<PathBuf>> {
        if let Some(folders) = self.try_git2(|repo| folders_with_git2(repo, commit)) {
            return Ok(folders);
        }
        let list = ["ls-tree", "-r", "-d", "-z", "--name-only", "--full-tree", commit.as_str()];
        let output = self.git().args(list).bytes()?;
        Ok(nul_separated(&output).map(|path| OsStr::from_bytes(path).into()).collect())
    }

    fn find_file_with_git2(
        &self,
        repo: &git2::Repository,
        commit: &Oid,
        path: &str,
    ) -> Git2Result<Option<Blob>> {
        let mut entry = Entry { id: root_of(repo, commit)?, mode: FOLDER_MODE };
        for name in path.split('/') {
            let listing = self.listing(repo, entry.folder())?;
            let Some(&inner) = listing.get(name.as_bytes()) else { return Ok(None) };
            entry = inner;
        }
        if matches!(entry.mode, FOLDER_MODE | SUBMODULE_MODE) {
            return Ok(None);
        }
        let (size, _) = repo.odb()?.read_header(entry.id)?;
        Ok(Some(Blob { id: entry.id.into(), size: size as u64 }))
    }

    /// libgit2's own diff visits every file, even in folders that are the same on both sides.
    fn compare_with_git2(
        &self,
        repo: &git2::Repository,
        roots: (Option<git2::Oid>, Option<git2::Oid>),
    ) -> Git2Result<Vec<(PathBuf, ChangeKind)>> {
        let mut changes = Vec::new();
        let mut unvisited = vec![(PathBuf::new(), roots)];
        while let Some((folder, (old, new))) = unvisited.pop() {
            if old == new {
                continue;
            }
            let (old, new) = (self.listing(repo, old)?, self.listing(repo, new)?);
            let names: BTreeSet<&Vec<u8>> = old.keys().chain(new.keys()).collect();
            for name in names {
                let (old, new) = (old.get(name).copied(), new.get(name).copied());
                if old == new {
                    continue;
                }
                let path = folder.join(OsStr::from_bytes(name));
                let is_file = |entry: Option<Entry>| entry.is_some_and(|e| e.folder().is_none());
                match (is_file(old), is_file(new)) {
                    (true, true) => changes.push((path.clone(), ChangeKind::Modified)),
                    (true, false) => changes.push((path.clone(), ChangeKind::Deleted)),
                    (false, true) => changes.push((path.clone(), ChangeKind::Added)),
                    (false, false) => {}
                }
                unvisited.push((path, (old.and_then(Entry::folder), new.and_then(Entry::folder))));
            }
        }
        Ok(changes)
    }

    /// The entries of a tree. With no tree, there are none.
    fn listing(
        &self,
        repo: &git2::Repository,
        tree: Option<git2::Oid>,
    ) -> Git2Result<Arc<Listing>> {
        let Some(tree) = tree else { return Ok(Arc::default()) };
        let mut cache = self.tree_cache.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(listing) = cache.get(&tree) {
            return Ok(listing.clone());
        }
        let mut listing = Listing::new();
        for entry in &repo.find_tree(tree)? {
            listing.insert(
                entry.name_bytes().to_vec(),
                Entry { id: entry.id(), mode: entry.filemode() },
            );
        }
        let listing = Arc::new(listing);
        if listing.len() >= MIN_ENTRIES_TO_CACHE {
            if cache.len() >= MAX_CACHED_TREES {
                cache.clear();
            }
            cache.insert(tree, listing.clone());
        }
        Ok(listing)
    }
}

impl Entry {
    fn folder(self) -> Option<git2::Oid> {
        (self.mode == FOLDER_MODE).then_some(self.id)
    }
}

/// The tree that a commit's id or a tree's id stands for.
fn root_of(repo: &git2::Repository, id: &Oid) -> Git2Result<git2::Oid> {
    let object = repo.find_object(id.to_git2()?, None)?;
    match object.as_commit() {
        Some(commit) => Ok(commit.tree_id()),
        None => Ok(object.peel_to_tree()?.id()),
    }
}

fn folders_with_git2(repo: &git2::Repository, commit: &Oid) -> Git2Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    let mut unvisited = vec![(PathBuf::new(), root_of(repo, commit)?)];
    while let Some((folder, tree)) = unvisited.pop() {
        for entry in &repo.find_tree(tree)? {
            if entry.filemode() == FOLDER_MODE {
                let path = folder.join(Path::new(OsStr::from_bytes(entry.name_bytes())));
                folders.push(path.clone());
                unvisited.push((path, entry.id()));
            }
        }
    }
    Ok(folders)
}
