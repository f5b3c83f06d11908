//! Makes a tree from a commit's by changing a few of its files, without a checkout.

use std::collections::HashSet;

use crate::command::{nul_separated, push_nul_terminated};
use crate::files::io_error;
use crate::{Oid, Repo, Result};

/// Changes to the files of a commit or a tree.
pub struct TreeEdits<'a> {
    repo: &'a Repo,
    start: &'a Oid,
    /// The input for `git update-index --index-info`.
    entries: Vec<u8>,
}

impl Repo {
    pub fn edit_tree<'a>(&'a self, start: &'a Oid) -> TreeEdits<'a> {
        TreeEdits { repo: self, start, entries: Vec::new() }
    }
}

impl TreeEdits<'_> {
    /// Makes each path as it is in `source`. One that is not there is removed.
    pub fn restore(&mut self, source: &Oid, paths: &[String]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let wanted: HashSet<&[u8]> = paths.iter().map(String::as_bytes).collect();
        let diff = ["diff-tree", "-r", "-z", "--no-renames", "--no-abbrev"];
        let output =
            self.repo.git().args(diff).args([self.start.as_str(), source.as_str()]).bytes()?;
        let fields: Vec<&[u8]> = nul_separated(&output).collect();
        for [change, path] in fields.as_chunks().0 {
            let words: Vec<&[u8]> = change.split(|&byte| byte == b' ').collect();
            if let [_, mode, _, id, _] = words[..]
                && wanted.contains(path)
            {
                push_nul_terminated(&mut self.entries, &[mode, b" ", id, b"\t", path].concat());
            }
        }
        Ok(())
    }

    /// Gives the path this content. A program stays one.
    pub fn write(&mut self, path: &str, content: impl Into<Vec<u8>>) -> Result<()> {
        let id = self.repo.git().args(["hash-object", "-w", "--stdin"]).input(content).oid()?;
        let list =
            ["ls-tree", "--full-tree", "--format=%(objectmode)", self.start.as_str(), "--", path];
        let mode = if self.repo.git().args(list).text()? == "100755" { "100755" } else { "100644" };
        push_nul_terminated(&mut self.entries, format!("{mode} {id}\t{path}").as_bytes());
        Ok(())
    }

    pub fn into_tree(self) -> Result<Oid> {
        if self.entries.is_empty() {
            return self.repo.tree_of(self.start);
        }
        let folder = tempfile::tempdir().map_err(io_error(std::env::temp_dir()))?;
        let git = || {
            let git = self.repo.git().setting("core.splitIndex=false");
            git.env("GIT_INDEX_FILE", folder.path().join("index"))
        };
        git().args(["read-tree", self.start.as_str()]).run()?;
        git().args(["update-index", "-z", "--index-info"]).input(self.entries).run()?;
        git().arg("write-tree").oid()
    }
}
