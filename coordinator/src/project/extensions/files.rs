//! Reading the kit's files: the repository's from a commit, and the user's from disk.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pleach_git::{Oid, Repo};
use serde::de::DeserializeOwned;

use crate::{Problem, Result, text};

const SCRIPT_ENDINGS: &[&str] = &["bash", "cjs", "js", "mjs", "py", "rb", "sh", "ts"];

/// The files of one commit. A link is followed only to another of them.
pub(super) struct Committed<'a> {
    repo: &'a Repo,
    commit: &'a Oid,
    paths: BTreeSet<String>,
}

impl<'a> Committed<'a> {
    pub fn at(repo: &'a Repo, commit: &'a Oid) -> Result<Committed<'a>> {
        Ok(Committed { repo, commit, paths: repo.files(commit)?.into_iter().collect() })
    }

    pub fn read(&self, path: &str) -> Result<Option<String>> {
        let bytes = self.repo.read_file(self.commit, &self.resolve(path))?;
        bytes.map(|bytes| text::decode(&bytes, path)).transpose()
    }

    /// The names directly in a folder.
    pub fn list(&self, folder: &str) -> BTreeSet<&str> {
        self.beneath(&self.resolve(folder)).filter_map(|rest| rest.split('/').next()).collect()
    }

    /// Whether the commit supplies what a checkout has at this path, even if that ignores case.
    pub fn supplies(&self, path: &str) -> bool {
        let is_on_the_way = |it: &String| Path::new(path).starts_with(it.to_lowercase());
        self.paths.iter().any(is_on_the_way)
    }

    fn beneath(&self, folder: &str) -> impl Iterator<Item = &str> + use<'_> {
        let start = format!("{folder}/");
        self.paths.range(start.clone()..).map_while(move |path| path.strip_prefix(&start))
    }

    fn resolve(&self, path: &str) -> String {
        path.split('/').fold(String::new(), |folder, name| {
            let path = if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") };
            self.target_of(&path).unwrap_or(path)
        })
    }

    /// Git keeps a link as a file that holds the way to its target.
    fn target_of(&self, path: &str) -> Option<String> {
        let way = self.repo.read_file(self.commit, self.paths.get(path)?).ok()??;
        let mut parts: Vec<_> = path.split('/').collect();
        parts.pop();
        for part in str::from_utf8(&way).ok()?.trim_end_matches('/').split('/') {
            match part {
                "." => {}
                ".." => _ = parts.pop()?,
                part => parts.push(part),
            }
        }
        let target = parts.join("/");
        (self.paths.contains(&target) || self.beneath(&target).next().is_some()).then_some(target)
    }
}

pub(super) fn read_own(path: &Path) -> Result<Option<String>> {
    path.is_file().then(|| text::read(path)).transpose()
}

pub(super) fn is_script(path: &Path) -> bool {
    let has_ending = SCRIPT_ENDINGS.iter().any(|ending| path.extension() == Some(ending.as_ref()));
    path.metadata()
        .is_ok_and(|it| it.is_file() && (has_ending || it.permissions().mode() & 0o111 != 0))
}

/// An empty file counts as an empty object.
pub(super) fn parse_json<T: DeserializeOwned + Default>(text: &str, name: &str) -> Result<T> {
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(text).map_err(|error| {
        Problem::new(
            format!("{name}: {error}"),
            "Correct the file. If it is the repository's, commit it too: that is the version in force.",
        )
    })
}
