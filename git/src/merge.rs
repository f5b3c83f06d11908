//! Three-way merges that need no checkout.

use std::collections::BTreeMap;

use crate::command::text;
use crate::{Error, Oid, Repo, Result};

/// The first git whose `merge-tree` can be told the base.
const MERGE_BASE_OPTION: (u32, u32) = (2, 40);

const FOLDER: i32 = 0o040_000;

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
        let (base_tree, onto_tree, work_tree) =
            (self.tree_of(base)?, self.tree_of(onto)?, self.tree_of(work)?);
        let trivial = match onto_tree == base_tree {
            true => Some(work_tree.clone()),
            false => self
                .in_process(|repo| {
                    let id = |tree: &Oid| tree.as_str().parse();
                    Ok(interleave(repo, id(&base_tree)?, id(&onto_tree)?, id(&work_tree)?)?
                        .map(Oid::from))
                })
                .flatten(),
        };
        if let Some(tree) = trivial {
            return Ok(Merge { tree, conflicts: Vec::new(), notes: Vec::new(), is_clean: true });
        }
        let merge =
            self.git_in_checkout().args(["merge-tree", "--write-tree", "-z", "--name-only"]);
        let merge = if self.version()? >= MERGE_BASE_OPTION {
            merge.arg(format!("--merge-base={base}")).args([onto.as_str(), work.as_str()])
        } else {
            // Older git finds the base itself, so give it two commits that have only that parent.
            let ours = self.commit(&onto_tree, &[base], "stand-in")?;
            let theirs = self.commit(&work_tree, &[base], "stand-in")?;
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

/// The merge of two trees that have changed different files, which saves a process for most tasks.
///
/// Wherever both have touched one name, unless it is a folder in all three, git must decide. That
/// covers all in which its merge drivers and its search for renames could have a say.
fn interleave(
    repo: &git2::Repository,
    base: git2::Oid,
    ours: git2::Oid,
    theirs: git2::Oid,
) -> std::result::Result<Option<git2::Oid>, git2::Error> {
    let entries = |tree| {
        let entry = |entry: git2::TreeEntry| {
            (entry.name_bytes().to_vec(), (entry.id(), entry.filemode_raw()))
        };
        Ok::<BTreeMap<_, _>, git2::Error>(repo.find_tree(tree)?.iter().map(entry).collect())
    };
    let (before, in_ours, in_theirs) = (entries(base)?, entries(ours)?, entries(theirs)?);
    let mut merged = repo.treebuilder(Some(&repo.find_tree(ours)?))?;
    let added = in_theirs.keys().filter(|name| !before.contains_key(*name));
    for name in before.keys().chain(added).filter(|name| before.get(*name) != in_theirs.get(*name))
    {
        let entry = match (before.get(name), in_ours.get(name), in_theirs.get(name)) {
            (base, ours, theirs) if base == ours => theirs.copied(),
            (Some(&(base, FOLDER)), Some(&(ours, FOLDER)), Some(&(theirs, FOLDER))) => {
                match interleave(repo, base, ours, theirs)? {
                    None => return Ok(None),
                    folder => folder.map(|folder| (folder, FOLDER)),
                }
            }
            _ => return Ok(None),
        };
        match entry {
            Some((id, mode)) => drop(merged.insert(&name[..], id, mode)?),
            None => merged.remove(&name[..])?,
        }
    }
    (!merged.is_empty()).then(|| merged.write()).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Git;

    /// Random edits, deletions and moves of files and folders.
    #[test]
    fn a_merge_made_in_process_is_the_one_that_git_makes() {
        let dir = tempfile::tempdir().unwrap();
        let library = git2::Repository::init_bare(dir.path()).unwrap();
        let (mut rng, mut compared) = (fastrand::Rng::with_seed(1), 0);
        let commit = |files: &BTreeMap<String, String>, parents: &[&git2::Commit]| {
            let mut update = git2::build::TreeUpdateBuilder::new();
            for (path, text) in files {
                update.upsert(
                    path.as_str(),
                    library.blob(text.repeat(20).as_bytes()).unwrap(),
                    git2::FileMode::Blob,
                );
            }
            let empty =
                library.find_tree(library.treebuilder(None).unwrap().write().unwrap()).unwrap();
            let tree = library.find_tree(update.create_updated(&library, &empty).unwrap()).unwrap();
            let who = git2::Signature::now("Test", "test@example.com").unwrap();
            library
                .find_commit(library.commit(None, &who, &who, "", &tree, parents).unwrap())
                .unwrap()
        };
        for _ in 0..150 {
            let folders = ["", "a/", "a/b/", "c/", "d/"];
            let path =
                |rng: &mut fastrand::Rng| format!("{}{}", folders[rng.usize(..5)], rng.u8(..3));
            let files: BTreeMap<_, _> =
                (0..7).map(|n| (path(&mut rng), format!("file {n}\n"))).collect();
            let base = commit(&files, &[]);
            let [ours, theirs] = ["ours\n", "theirs\n"].map(|text| {
                let (mut files, from, to) = (files.clone(), path(&mut rng), path(&mut rng));
                match rng.u8(..4) {
                    0 => drop(files.insert(to, text.into())),
                    1 => drop(files.remove(&from)),
                    2 => drop(files.remove(&from).map(|moved| files.insert(to, moved))),
                    _ => {
                        files = files
                            .into_iter()
                            .map(|(path, text)| (path.replace("c/", "e/"), text))
                            .collect()
                    }
                }
                commit(&files, &[&base])
            });
            if let Some(tree) =
                interleave(&library, base.tree_id(), ours.tree_id(), theirs.tree_id()).unwrap()
            {
                let merge = Git::within(dir.path()).args(["merge-tree", "--write-tree"]);
                assert_eq!(
                    merge.args([ours.id().to_string(), theirs.id().to_string()]).oid().unwrap(),
                    tree.into()
                );
                compared += 1;
            }
        }
        assert!((75..150).contains(&compared), "{compared}");
    }
}
