//! Three-way merges that need no checkout.

use std::collections::BTreeMap;
use std::process::Output;

use crate::command::{Git, log_failure, output_text};
use crate::{Error, Git2Result, Oid, Repo, Result};

/// The first git whose `merge-tree` has `--merge-base`.
const MERGE_BASE_OPTION_VERSION: (u32, u32) = (2, 40);

/// The first git whose `merge-tree` can take attributes from a commit. Older ones use the checkout's.
const ATTRIBUTE_SOURCE_VERSION: (u32, u32) = (2, 43);

/// The mode of a tree's entry for a folder.
const FOLDER_MODE: i32 = 0o040_000;

#[derive(Debug)]
pub struct Merge {
    /// The merged tree. Its files hold any conflicts between markers.
    pub tree: Oid,
    /// The files in conflict.
    pub conflicts: Vec<String>,
    /// Git's message about each conflict. Some conflicts leave no markers, and show only here.
    pub notes: Vec<String>,
    pub is_clean: bool,
}

impl Repo {
    /// Applies the change from `base` to `work` on top of `onto`.
    pub fn replay(&self, base: &Oid, work: &Oid, onto: &Oid) -> Result<Merge> {
        let trees = MergeInputs {
            base: self.tree_of(base)?,
            ours: self.tree_of(onto)?,
            theirs: self.tree_of(work)?,
        };
        if let Some(tree) = self.merge_without_git(&trees) {
            return Ok(Merge { tree, conflicts: Vec::new(), notes: Vec::new(), is_clean: true });
        }

        let mut git = self.merge_tree_command(onto)?;
        if self.version()? >= MERGE_BASE_OPTION_VERSION {
            git = git.arg(format!("--merge-base={base}")).args([onto.as_str(), work.as_str()]);
        } else {
            // Older git finds the base itself, so give it two commits that have only that parent.
            let ours = self.commit(&trees.ours, &[base], "stand-in")?;
            let theirs = self.commit(&trees.theirs, &[base], "stand-in")?;
            git = git.args([ours.as_str(), theirs.as_str()]);
        }
        parse_merge_tree(&git.output_allowing(1)?)
    }

    /// Merges `other` into `onto` as `git merge` would, from all of their common history.
    pub fn merge(&self, onto: &Oid, other: &Oid) -> Result<Merge> {
        let git = self.merge_tree_command(onto)?.args([onto.as_str(), other.as_str()]);
        parse_merge_tree(&git.output_allowing(1)?)
    }

    fn merge_tree_command(&self, onto: &Oid) -> Result<Git> {
        let git = self.git_in_checkout().args(["merge-tree", "--write-tree", "-z", "--name-only"]);
        if self.version()? >= ATTRIBUTE_SOURCE_VERSION {
            return Ok(git.env("GIT_ATTR_SOURCE", onto.as_str()));
        }
        Ok(git)
    }

    /// Merges trees whose changes don't meet, which saves a process for most tasks. Returns `None`
    /// if git must do the merge.
    fn merge_without_git(&self, trees: &MergeInputs) -> Option<Oid> {
        if trees.ours == trees.base {
            return Some(trees.theirs.clone());
        }
        let merged = self.try_git2(|repo| {
            merge_disjoint(
                repo,
                trees.base.to_git2()?,
                trees.ours.to_git2()?,
                trees.theirs.to_git2()?,
            )
        })?;
        merged.map(Oid::from)
    }
}

/// The three trees of a merge.
struct MergeInputs {
    base: Oid,
    ours: Oid,
    theirs: Oid,
}

/// Reads the output of `git merge-tree -z --name-only`: the tree, the files in conflict, an empty
/// field, and then messages.
fn parse_merge_tree(output: &Output) -> Result<Merge> {
    let mut fields = output.stdout.split(|&byte| byte == 0).map(output_text);
    // Git exits with 1 after a conflict and after some errors, but prints a tree only for a conflict.
    let Ok(tree) = Oid::try_from(fields.next().unwrap_or_default()) else {
        log_failure("merge-tree", output);
        let stderr = output_text(&output.stderr);
        return Err(Error::Failed { command: "merge-tree".into(), stderr });
    };
    let conflicts = fields.by_ref().take_while(|path| !path.is_empty()).collect();
    let mut notes = Vec::new();
    for field in fields {
        for line in field.lines() {
            // A message reads `CONFLICT (kind): details`. Its kind alone also has a field.
            if line.starts_with("CONFLICT") && line.contains("): ") {
                notes.push(line.to_owned());
            }
        }
    }
    Ok(Merge { tree, conflicts, notes, is_clean: output.status.success() })
}

#[derive(Clone, Copy, PartialEq)]
struct TreeEntry {
    id: git2::Oid,
    mode: i32,
}

/// Merges two trees that have changed different files.
///
/// Returns `None` if both have changed the same name, unless that is a folder in all three trees.
/// This leaves to git every case in which a merge driver or rename detection could matter. It also
/// returns `None` if a folder would become empty.
fn merge_disjoint(
    repo: &git2::Repository,
    base: git2::Oid,
    ours: git2::Oid,
    theirs: git2::Oid,
) -> Git2Result<Option<git2::Oid>> {
    let base_entries = tree_entries(repo, base)?;
    let our_entries = tree_entries(repo, ours)?;
    let their_entries = tree_entries(repo, theirs)?;

    // Start from our tree, and apply each of their changes to it.
    let mut merged = repo.treebuilder(Some(&repo.find_tree(ours)?))?;
    let added_by_them = their_entries.keys().filter(|name| !base_entries.contains_key(*name));
    for name in base_entries.keys().chain(added_by_them) {
        let in_base = base_entries.get(name);
        let in_ours = our_entries.get(name);
        let in_theirs = their_entries.get(name);
        if in_theirs == in_base {
            continue;
        }
        if in_ours == in_base {
            match in_theirs {
                Some(entry) => {
                    merged.insert(name.as_slice(), entry.id, entry.mode)?;
                }
                None => merged.remove(name.as_slice())?,
            }
            continue;
        }
        let (Some(base), Some(ours), Some(theirs)) =
            (folder_id(in_base), folder_id(in_ours), folder_id(in_theirs))
        else {
            return Ok(None);
        };
        let Some(folder) = merge_disjoint(repo, base, ours, theirs)? else { return Ok(None) };
        merged.insert(name.as_slice(), folder, FOLDER_MODE)?;
    }
    if merged.is_empty() {
        return Ok(None);
    }
    Ok(Some(merged.write()?))
}

/// A tree's entries, by name.
fn tree_entries(
    repo: &git2::Repository,
    tree: git2::Oid,
) -> Git2Result<BTreeMap<Vec<u8>, TreeEntry>> {
    let mut entries = BTreeMap::new();
    for entry in &repo.find_tree(tree)? {
        let name = entry.name_bytes().to_vec();
        entries.insert(name, TreeEntry { id: entry.id(), mode: entry.filemode_raw() });
    }
    Ok(entries)
}

fn folder_id(entry: Option<&TreeEntry>) -> Option<git2::Oid> {
    match entry {
        Some(&TreeEntry { id, mode: FOLDER_MODE }) => Some(id),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Paths with their text.
    type Files = BTreeMap<String, String>;

    fn commit<'r>(
        repo: &'r git2::Repository,
        files: &Files,
        parents: &[&git2::Commit],
    ) -> git2::Commit<'r> {
        let mut update = git2::build::TreeUpdateBuilder::new();
        for (path, text) in files {
            let blob = repo.blob(text.repeat(20).as_bytes()).unwrap();
            update.upsert(path.as_str(), blob, git2::FileMode::Blob);
        }
        let empty = repo.find_tree(repo.treebuilder(None).unwrap().write().unwrap()).unwrap();
        let tree = repo.find_tree(update.create_updated(repo, &empty).unwrap()).unwrap();
        let author = git2::Signature::now("Test", "test@example.com").unwrap();
        let id = repo.commit(None, &author, &author, "", &tree, parents).unwrap();
        repo.find_commit(id).unwrap()
    }

    fn random_path(rng: &mut Rng) -> String {
        let folders = ["", "a/", "a/b/", "c/", "d/"];
        format!("{}{}", folders[rng.usize(..folders.len())], rng.u8(..3))
    }

    /// Writes `text` to a file, deletes a file, moves a file, or moves a folder.
    fn with_random_change(files: &Files, text: &str, rng: &mut Rng) -> Files {
        let mut files = files.clone();
        let from = random_path(rng);
        let to = random_path(rng);
        match rng.u8(..4) {
            0 => {
                files.insert(to, text.into());
            }
            1 => {
                files.remove(&from);
            }
            2 => {
                if let Some(moved) = files.remove(&from) {
                    files.insert(to, moved);
                }
            }
            _ => {
                files = files
                    .into_iter()
                    .map(|(path, text)| (path.replace("c/", "e/"), text))
                    .collect();
            }
        }
        files
    }

    #[test]
    fn a_merge_made_in_process_is_the_one_that_git_makes() {
        let dir = tempfile::tempdir().unwrap();
        let repo = git2::Repository::init_bare(dir.path()).unwrap();
        let mut rng = Rng::with_seed(1);
        let mut compared = 0;
        for _ in 0..150 {
            let files: Files =
                (0..7).map(|n| (random_path(&mut rng), format!("file {n}\n"))).collect();
            let base = commit(&repo, &files, &[]);
            let ours = commit(&repo, &with_random_change(&files, "ours\n", &mut rng), &[&base]);
            let theirs = commit(&repo, &with_random_change(&files, "theirs\n", &mut rng), &[&base]);

            let merged = merge_disjoint(&repo, base.tree_id(), ours.tree_id(), theirs.tree_id());
            let Some(tree) = merged.unwrap() else { continue };
            let merged_by_git = Git::in_dir(dir.path())
                .args(["merge-tree", "--write-tree"])
                .args([ours.id().to_string(), theirs.id().to_string()])
                .oid();
            assert_eq!(merged_by_git.unwrap(), tree.into());
            compared += 1;
        }
        assert!((75..150).contains(&compared), "{compared}");
    }
}
