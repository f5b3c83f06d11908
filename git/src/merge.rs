//! Three-way merges that need no checkout.

use crate::command::text;
use crate::{Error, Oid, Repo, Result};

/// The first git whose `merge-tree` can be told the base.
const MERGE_BASE_OPTION: (u32, u32) = (2, 40);

#[derive(Debug)]
pub struct Merge {
    /// The merged tree. Conflicts stand in its files between markers.
    pub tree: Oid,
    /// The files in conflict.
    pub conflicts: Vec<String>,
    /// Git's account of each conflict, the only trace of those that leave no markers.
    pub notes: Vec<String>,
    pub is_clean: bool,
}

impl Repo {
    /// Applies the change from `base` to `work` on top of `onto`.
    pub fn replay(&self, base: &Oid, work: &Oid, onto: &Oid) -> Result<Merge> {
        let onto_tree = self.tree_of(onto)?;
        if onto_tree == self.tree_of(base)? {
            let tree = self.tree_of(work)?;
            return Ok(Merge { tree, conflicts: Vec::new(), notes: Vec::new(), is_clean: true });
        }
        let merge =
            self.git_in_checkout().args(["merge-tree", "--write-tree", "-z", "--name-only"]);
        let merge = if self.version()? >= MERGE_BASE_OPTION {
            merge.arg(format!("--merge-base={base}")).args([onto.as_str(), work.as_str()])
        } else {
            // Older git finds the base itself, so give it two commits that have only that parent.
            let ours = self.commit(&onto_tree, &[base], "stand-in")?;
            let theirs = self.commit(&self.tree_of(work)?, &[base], "stand-in")?;
            merge.args([ours.as_str(), theirs.as_str()])
        };
        let output = merge.output(1)?;
        let mut fields = output.stdout.split(|&byte| byte == 0).map(text);
        let tree = fields.next().unwrap_or_default().try_into().map_err(|_| Error::Failed {
            command: "merge-tree".into(),
            stderr: text(&output.stderr),
        })?;
        let conflicts = fields.by_ref().take_while(|path| !path.is_empty()).collect();
        let notes = fields.flat_map(|field| field.lines().map(str::to_owned).collect::<Vec<_>>());
        let notes =
            notes.filter(|note| note.starts_with("CONFLICT") && note.contains("): ")).collect();
        Ok(Merge { tree, conflicts, notes, is_clean: output.status.success() })
    }
}
