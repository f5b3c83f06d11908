//! Reads commits, trees and files, and the differences between them.

use crate::command::{nul_separated, output_text};
use crate::{Blob, Oid, Repo, Result};

/// A larger file is never held in memory.
const MAX_LOADED_BYTES: u64 = 16 << 20;

/// One file that differs between two commits. A rename is a deletion and an addition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

impl Repo {
    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        match self.try_git2(|repo| Ok(repo.find_commit(commit.to_git2()?)?.tree_id())) {
            Some(tree) => Ok(tree.into()),
            None => self.git().arg("rev-parse").arg(format!("{commit}^{{tree}}")).oid(),
        }
    }

    pub fn empty_tree(&self) -> Result<Oid> {
        self.git().arg("mktree").input("").oid()
    }

    /// Whether `descendant` is `ancestor` or has it in its history.
    pub fn contains(&self, descendant: &Oid, ancestor: &Oid) -> Result<bool> {
        Ok(self.merge_base(descendant, ancestor)?.as_ref() == Some(ancestor))
    }

    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        match self.try_git2(|repo| repo.merge_base(one.to_git2()?, other.to_git2()?)) {
            Some(base) => Ok(Some(base.into())),
            None => self.git().args(["merge-base", one.as_str(), other.as_str()]).optional_oid(),
        }
    }

    /// A file's content in a commit or tree, if there is a file at that path.
    ///
    /// A file of over 16 MiB is given as a NUL and its id, so that it reads as a binary file that
    /// differs from any other.
    pub fn load_file(&self, commit: &Oid, path: &str) -> Result<Option<Vec<u8>>> {
        match self.find_file(commit, path)? {
            Some(blob) if blob.is_too_large() => Ok(Some(format!("\0{}", blob.id).into_bytes())),
            Some(blob) => Ok(Some(self.read_blob(&blob.id)?)),
            None => Ok(None),
        }
    }

    pub(crate) fn read_blob(&self, id: &Oid) -> Result<Vec<u8>> {
        match self.try_git2(|repo| Ok(repo.find_blob(id.to_git2()?)?.content().to_vec())) {
            Some(content) => Ok(content),
            None => self.git().args(["cat-file", "blob", id.as_str()]).bytes(),
        }
    }

    /// The path of every file in a commit.
    pub fn files(&self, commit: &Oid) -> Result<Vec<String>> {
        let list = ["ls-tree", "-r", "-z", "--name-only", "--full-tree", commit.as_str()];
        Ok(nul_separated(&self.git().args(list).bytes()?).map(output_text).collect())
    }

    /// The patch between two commits, for `paths` or, if there are none, for all files.
    pub fn diff(&self, from: &Oid, to: &Oid, paths: &[String]) -> Result<String> {
        let mut pathspecs: Vec<String> =
            paths.iter().map(|path| format!(":(literal){path}")).collect();
        // Git loads a file that is added or deleted, whatever its size, so a large one is only named.
        let mut large_files = String::new();
        for Change { path, kind } in self.changes(from, to)? {
            let commit = if kind == ChangeKind::Deleted { from } else { to };
            let is_wanted = paths.is_empty() || paths.contains(&path);
            if is_wanted
                && let Some(blob) = self.find_file(commit, &path)?
                && blob.is_too_large()
            {
                large_files += &format!("Large file {path} differs ({} bytes)\n", blob.size);
                pathspecs.push(format!(":(exclude,literal){path}"));
            }
        }
        let diff = ["diff-tree", "-r", "-p", "-M", from.as_str(), to.as_str(), "--"];
        let git = self.git().env("GIT_LITERAL_PATHSPECS", "0").args(diff).args(pathspecs);
        Ok(large_files + &git.text()?)
    }

    /// A hash of the lines that were added to and removed from one file. It stays the same when
    /// other changes move those lines within the file.
    pub fn change_id(&self, from: &Oid, to: &Oid, path: &str) -> Result<Oid> {
        let versions = [self.find_file(from, path)?, self.find_file(to, path)?];
        let blobs: Vec<&Blob> = versions.iter().flatten().collect();
        if blobs.iter().any(|blob| blob.is_too_large()) {
            let ids: String = blobs.iter().map(|blob| blob.id.as_str()).collect();
            return self.git().args(["hash-object", "--stdin"]).input(ids).oid();
        }
        let diff =
            ["diff-tree", "-r", "--unified=0", "--text", from.as_str(), to.as_str(), "--", path];
        let patch = self.git().args(diff).bytes()?;
        // Leave out the blob ids and the line numbers, which depend on the rest of the file.
        let mut stable_patch = Vec::new();
        for line in patch.split_inclusive(|&byte| byte == b'\n') {
            if line.starts_with(b"@@") {
                stable_patch.extend_from_slice(b"@@\n");
            } else if !line.starts_with(b"index ") {
                stable_patch.extend_from_slice(line);
            }
        }
        self.git().args(["hash-object", "--stdin"]).input(stable_patch).oid()
    }

    /// The messages of the newest commits between `from` and `to` that touch `paths`.
    pub fn messages(
        &self,
        from: &Oid,
        to: &Oid,
        paths: &[String],
        max_count: usize,
    ) -> Result<Vec<String>> {
        let log = ["log", "-z", "--no-merges", "--no-show-signature", "--format=%B"];
        let range = [format!("--max-count={max_count}"), format!("{from}..{to}")];
        let output = self.git().args(log).args(range).arg("--").args(paths).bytes()?;
        Ok(nul_separated(&output).map(output_text).collect())
    }

    pub fn message(&self, commit: &Oid) -> Result<String> {
        let message = self
            .try_git2(|repo| Ok(output_text(repo.find_commit(commit.to_git2()?)?.message_bytes())));
        if let Some(message) = message {
            return Ok(message);
        }
        let log = ["log", "-1", "--no-show-signature", "--format=%B", commit.as_str(), "--"];
        self.git().args(log).text()
    }
}

impl Blob {
    fn is_too_large(&self) -> bool {
        self.size > MAX_LOADED_BYTES
    }
}
