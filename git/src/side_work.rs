//! Keeps the stash and the side branches that an agent leaves in its view, and brings them back.
//!
//! Each is kept as a branch beside the task's: `TASK.stash-TREE` or `TASK.side-NAME`.

use std::path::Path;

use crate::files::{self, io_error};
use crate::view::{clean_view_for_reading, has_branches};
use crate::{LeftOut, Oid, Repo, Result, WhyLeftOut};

const STASH_SUFFIX: &str = ".stash-";
const SIDE_SUFFIX: &str = ".side-";
const SLASH: &str = "%2F";

/// An agent that makes branches in a loop must not fill the user's repository with them.
const MAX_KEPT: usize = 20;

impl Repo {
    /// Keeps the work in `view` that is not in `saved`, the commit of the worktree's files.
    /// No command may be running in the worktree.
    pub fn save_side_work(&self, view: &Path, branch: &str, saved: &Oid) -> Result<Vec<LeftOut>> {
        if !has_branches(view) {
            return Ok(Vec::new());
        }
        clean_view_for_reading(view, self, saved)?;
        let view = Repo::at(view.to_owned());
        let saved_tree = self.tree_of(saved)?;
        let mut found = Vec::new();
        for stash in view.stashes()? {
            let commit = view.flatten_stash(&stash)?;
            let name = format!("{branch}{STASH_SUFFIX}{}", view.tree_of(&commit)?.short());
            found.push((LeftOut { name, why: WhyLeftOut::Stash }, commit));
        }
        for (name, commit) in view.branches_outside_head()? {
            // Git can't have both `a` and `a/b`, and an earlier save may have kept the other.
            let name = format!("{branch}{SIDE_SUFFIX}{}", name.replace('/', SLASH));
            found.push((LeftOut { name, why: WhyLeftOut::SideBranch }, commit));
        }

        let mut named = Vec::new();
        for (work, commit) in found {
            if view.tree_of(&commit)? == saved_tree || view.contains(saved, &commit)? {
                continue;
            }
            let is_kept = named.len() < MAX_KEPT
                && self
                    .keep_on_branch(&view, &commit, saved, &work.name)
                    .inspect_err(
                        |error| tracing::warn!(%error, "could not keep a stash or a branch"),
                    )
                    .is_ok();
            named.push(if is_kept { work } else { LeftOut { why: WhyLeftOut::Refused, ..work } });
        }
        Ok(named)
    }

    fn keep_on_branch(&self, view: &Repo, commit: &Oid, saved: &Oid, branch: &str) -> Result<()> {
        let pack = tempfile::tempfile().map_err(io_error(std::env::temp_dir()))?;
        view.write_pack(std::slice::from_ref(commit), std::slice::from_ref(saved), &pack)?;
        self.admit_tree(commit, saved, &pack)?;
        self.move_task_branch(branch, commit)
    }

    /// Puts what [`Repo::save_side_work`] kept into a fresh view. Returns the branches that kept it.
    pub fn restore_side_work(&self, view: &Path, branch: &str) -> Result<Vec<(String, Oid)>> {
        let kept = self.list_branches([
            "--sort=authordate".to_owned(),
            format!("refs/heads/{branch}{STASH_SUFFIX}*"),
            format!("refs/heads/{branch}{SIDE_SUFFIX}*"),
        ])?;
        let view = Repo::at(view.to_owned());
        for (name, commit) in &kept {
            match name.strip_prefix(&format!("{branch}{SIDE_SUFFIX}")) {
                Some(side_name) => {
                    let mut side_name = side_name.replace(SLASH, "/");
                    // HEAD is on the task's own branch, which must stay at the task's base.
                    if side_name == branch {
                        side_name += "-earlier";
                    }
                    view.set_branch(&side_name, commit)?;
                }
                None => view.push_stash(commit)?,
            }
        }
        Ok(kept)
    }

    fn list_branches(
        &self,
        arguments: impl IntoIterator<Item = String>,
    ) -> Result<Vec<(String, Oid)>> {
        let list = ["for-each-ref", "--format=%(refname:lstrip=2) %(objectname)"];
        let mut branches = Vec::new();
        for line in self.git().args(list).args(arguments).text()?.lines() {
            if let Some((name, id)) = line.split_once(' ') {
                branches.push((name.to_owned(), id.to_owned().try_into()?));
            }
        }
        Ok(branches)
    }

    /// The commits in HEAD's history are in the worktree's files already, or were undone on purpose.
    fn branches_outside_head(&self) -> Result<Vec<(String, Oid)>> {
        let mut arguments = vec!["refs/heads".to_owned()];
        if let Some(head) = self.head()? {
            arguments.push(format!("--no-merged={head}"));
        }
        self.list_branches(arguments)
    }

    fn stashes(&self) -> Result<Vec<Oid>> {
        let newest = self.git().args(["rev-parse", "--quiet", "--verify", "refs/stash"]);
        if newest.optional_oid()?.is_none() {
            return Ok(Vec::new());
        }
        let list = self.git().args(["rev-list", "--walk-reflogs", "refs/stash"]).text()?;
        list.lines().map(|id| id.to_owned().try_into()).collect()
    }

    /// Turns a stash into an ordinary commit, which `git log -p` shows and `git cherry-pick` takes.
    fn flatten_stash(&self, stash: &Oid) -> Result<Oid> {
        let parent = |number: u32| {
            self.git().args(["rev-parse", "--quiet", "--verify", &format!("{stash}^{number}")])
        };
        let mut tree = self.tree_of(stash)?;
        // A stash's third parent holds its untracked files.
        if let Some(untracked) = parent(3).optional_oid()? {
            let index = self.common_dir().join("stash-index");
            files::remove(&index)?;
            let with_index = || self.git().env("GIT_INDEX_FILE", &index);
            with_index().args(["read-tree", stash.as_str(), untracked.as_str()]).run()?;
            tree = with_index().arg("write-tree").oid()?;
        }
        let git = self.commit_tree_command(&tree, &[&parent(1).oid()?], "Save a stash\n");
        // The date keeps the stashes in their order.
        let date = self.git().args(["log", "-1", "--format=%aI", stash.as_str()]).text()?;
        git.env("GIT_AUTHOR_DATE", date).oid()
    }

    /// The reverse of [`Repo::flatten_stash`]. A stash's second parent holds what was staged.
    fn push_stash(&self, commit: &Oid) -> Result<()> {
        let base = self.git().args(["rev-parse", &format!("{commit}^")]).oid()?;
        let staged = self.commit(&self.tree_of(&base)?, &[&base], "Nothing staged")?;
        let stash = self.commit(&self.tree_of(commit)?, &[&base, &staged], "Work in progress")?;
        let update = ["update-ref", "--create-reflog", "-m", "Work in progress", "refs/stash"];
        self.git().args(update).arg(stash.as_str()).run()
    }
}
