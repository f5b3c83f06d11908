//! Reads the files that define extensions: the repository's from a commit, and the user's from disk.

use std::collections::BTreeSet;
use std::path::Path;

use pleach_git::{Oid, Repo};
use serde::de::DeserializeOwned;

use crate::{Problem, Result, text};

/// The files of one commit. A link is followed only if its target is in the same commit.
pub(super) struct CommittedFiles<'a> {
    repo: &'a Repo,
    commit: &'a Oid,
    paths: BTreeSet<String>,
}

impl<'a> CommittedFiles<'a> {
    pub fn at(repo: &'a Repo, commit: &'a Oid) -> Result<CommittedFiles<'a>> {
        Ok(CommittedFiles { repo, commit, paths: repo.files(commit)?.into_iter().collect() })
    }

    /// A file's text, or `None` if there is no such file.
    pub fn read(&self, path: &str) -> Result<Option<String>> {
        match self.repo.load_file(self.commit, &self.resolve_links(path))? {
            Some(bytes) => Ok(Some(text::decode(&bytes, path)?)),
            None => Ok(None),
        }
    }

    /// The names of the files and folders directly in a folder.
    pub fn list(&self, folder: &str) -> BTreeSet<&str> {
        let folder = self.resolve_links(folder);
        self.paths_under(&folder).filter_map(|path| path.split('/').next()).collect()
    }

    /// Whether a checkout gets its file at this lower-case path from the commit. It does if the commit
    /// has that file, or a link in place of one of its folders. Case is ignored, as some disks do.
    pub fn supplies(&self, path: &str) -> bool {
        self.paths.iter().any(|committed| Path::new(path).starts_with(committed.to_lowercase()))
    }

    /// The paths of all files under a folder, relative to that folder.
    fn paths_under(&self, folder: &str) -> impl Iterator<Item = &str> + use<'_> {
        let prefix = format!("{folder}/");
        self.paths.range(prefix.clone()..).map_while(move |path| path.strip_prefix(&prefix))
    }

    fn resolve_links(&self, path: &str) -> String {
        let mut resolved = String::new();
        for name in path.split('/') {
            if !resolved.is_empty() {
                resolved.push('/');
            }
            resolved.push_str(name);
            if let Some(target) = self.link_target(&resolved) {
                resolved = target;
            }
        }
        resolved
    }

    /// The path to which a link leads. Git stores a link as a file that holds its target's relative
    /// path, so a file counts as a link if its content names something in the commit.
    fn link_target(&self, path: &str) -> Option<String> {
        if !self.paths.contains(path) {
            return None;
        }
        let content = match self.repo.load_file(self.commit, path) {
            Ok(content) => content?,
            Err(error) => {
                tracing::warn!(path, %error, "could not read a file that may be a link");
                return None;
            }
        };
        let target = join_to_parent(path, str::from_utf8(&content).ok()?)?;
        let exists = self.paths.contains(&target) || self.paths_under(&target).next().is_some();
        if exists { Some(target) } else { None }
    }
}

/// Joins a relative path to the folder of `file`. Returns `None` if it leads out of the repository.
pub(super) fn join_to_parent(file: &str, relative: &str) -> Option<String> {
    let mut parts: Vec<&str> = file.split('/').collect();
    parts.pop();
    for part in relative.trim_end_matches('/').split('/') {
        match part {
            "." => {}
            ".." => {
                parts.pop()?;
            }
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

/// The text of a file on the user's disk, or `None` if there is no such file.
pub(super) fn read_user_file(path: &Path) -> Result<Option<String>> {
    if !path.is_file() {
        return Ok(None);
    }
    Ok(Some(text::read(path)?))
}

/// Parses a JSON file. An empty file counts as an empty object.
pub(super) fn parse_json<T: DeserializeOwned + Default>(text: &str, file_name: &str) -> Result<T> {
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(text).map_err(|error| {
        Problem::new(
            format!("{file_name}: {error}"),
            "Correct the file. If it is the repository's, commit it too: that is the version in force.",
        )
    })
}
