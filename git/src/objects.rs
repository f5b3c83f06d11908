//! Reads commits, trees and files, and the differences between them.

use crate::command::{log_failure, nul_separated, output_text};
use crate::{Git2Result, Oid, Repo, Result};

/// The exit code of git's fatal errors, among which is a path that does not exist.
const FATAL_EXIT_CODE: i32 = 128;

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
    pub fn read_file(&self, commit: &Oid, path: &str) -> Result<Option<Vec<u8>>> {
        if let Some(content) = self.try_git2(|repo| read_file_with_git2(repo, commit, path)) {
            return Ok(content);
        }
        let git = self.git().args(["cat-file", "blob", &format!("{commit}:{path}")]);
        let output = git.output_allowing(FATAL_EXIT_CODE)?;
        if !output.status.success() {
            log_failure("cat-file", &output);
            return Ok(None);
        }
        Ok(Some(output.stdout))
    }

    /// The path of every file in a commit.
    pub fn files(&self, commit: &Oid) -> Result<Vec<String>> {
        let list = ["ls-tree", "-r", "-z", "--name-only", "--full-tree", commit.as_str()];
        Ok(nul_separated(&self.git().args(list).bytes()?).map(output_text).collect())
    }

    /// The files that differ between two commits or trees.
    pub fn changes(&self, from: &Oid, to: &Oid) -> Result<Vec<Change>> {
        if let Some(changes) = self.try_git2(|repo| changes_with_git2(repo, from, to)) {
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
            changes.push(Change { kind, path: output_text(path) });
        }
        Ok(changes)
    }

    /// The patch between two commits, for `paths` or, if there are none, for all files.
    pub fn diff(&self, from: &Oid, to: &Oid, paths: &[String]) -> Result<String> {
        let diff = ["diff-tree", "-r", "-p", "-M", from.as_str(), to.as_str(), "--"];
        self.git().args(diff).args(paths).text()
    }

    /// A hash of the lines that were added to and removed from one file. It stays the same when
    /// other changes move those lines within the file.
    pub fn change_id(&self, from: &Oid, to: &Oid, path: &str) -> Result<Oid> {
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

/// Finds the tree that a commit's id or a tree's id stands for.
fn find_tree<'r>(repo: &'r git2::Repository, id: &Oid) -> Git2Result<git2::Tree<'r>> {
    repo.find_object(id.to_git2()?, None)?.peel_to_tree()
}

fn read_file_with_git2(
    repo: &git2::Repository,
    commit: &Oid,
    path: &str,
) -> Git2Result<Option<Vec<u8>>> {
    let entry = match find_tree(repo, commit)?.get_path(path.as_ref()) {
        Ok(entry) => entry,
        Err(error) if error.code() == git2::ErrorCode::NotFound => return Ok(None),
        Err(error) => return Err(error),
    };
    if entry.kind() != Some(git2::ObjectType::Blob) {
        return Ok(None);
    }
    Ok(Some(repo.find_blob(entry.id())?.content().to_vec()))
}

fn changes_with_git2(repo: &git2::Repository, from: &Oid, to: &Oid) -> Git2Result<Vec<Change>> {
    let old_tree = find_tree(repo, from)?;
    let new_tree = find_tree(repo, to)?;
    let mut options = git2::DiffOptions::new();
    options.include_typechange(true).ignore_case(false);
    let diff = repo.diff_tree_to_tree(Some(&old_tree), Some(&new_tree), Some(&mut options))?;

    let mut changes = Vec::new();
    for delta in diff.deltas() {
        let kind = match delta.status() {
            git2::Delta::Added => ChangeKind::Added,
            git2::Delta::Deleted => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let path = output_text(delta.new_file().path_bytes().unwrap_or_default());
        changes.push(Change { path, kind });
    }
    Ok(changes)
}
