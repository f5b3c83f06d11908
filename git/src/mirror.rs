//! A private copy of a repository on another machine, and the packs that pass between the two.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::command::Git;
use crate::view::{BORROWED_FILES, config};
use crate::worktree::write;
use crate::{Oid, Repo, Result, at};

/// A pack with fewer objects is stored loose, as `git fetch` does, so that packs don't pile up.
const FEWEST_OBJECTS_KEPT_PACKED: u32 = 100;

/// All that a mirror takes from its repository, beside objects.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MirrorSeed {
    /// By their paths in the git directory.
    files: Vec<(String, String)>,
    /// The first pack must bring these.
    pub tags: Vec<Oid>,
}

impl Repo {
    /// The seed has the tags in the history of `commit`, and none of the other branches' work.
    pub fn mirror_seed(&self, commit: &Oid) -> Result<MirrorSeed> {
        let list = ["for-each-ref", "--format=%(objectname) %(refname)", "--merged"];
        let tags = self.git().args(list).args([commit.as_str(), "refs/tags"]).text()?;
        let ids =
            tags.lines().filter_map(|tag| Oid::try_from(tag.split(' ').next()?.to_owned()).ok());
        let mut files = vec![
            ("HEAD".to_owned(), "ref: refs/heads/none\n".to_owned()),
            ("config".to_owned(), config(&self.mirrored_settings()?, commit)),
            ("packed-refs".to_owned(), tags.lines().map(|tag| format!("{tag}\n")).collect()),
        ];
        for name in BORROWED_FILES {
            let content = fs::read_to_string(self.common_dir().join(name));
            files.extend(content.map(|content| (name.to_owned(), content)));
        }
        Ok(MirrorSeed { files, tags: ids.collect() })
    }

    pub fn create_mirror(dir: &Path, seed: &MirrorSeed) -> Result<Repo> {
        for folder in ["objects/pack", "refs"] {
            fs::create_dir_all(dir.join(folder)).map_err(at(dir))?;
        }
        seed.files.iter().try_for_each(|(name, text)| write(&dir.join(name), text.as_bytes()))?;
        Ok(Repo::at(dir.to_owned()))
    }

    /// What a checkout of `commit` needs that no pack brings, in a few words.
    pub fn unmirrored(&self, commit: &Oid) -> Result<Option<String>> {
        for file in self.files(commit)? {
            if file == ".gitmodules" {
                return Ok(Some("submodules".into()));
            }
            if file.rsplit('/').next() == Some(".gitattributes") {
                let rules = self.read_file(commit, &file)?.unwrap_or_default();
                let rules = String::from_utf8_lossy(&rules);
                let words = rules
                    .lines()
                    .filter(|rule| !rule.starts_with('#'))
                    .flat_map(str::split_whitespace);
                if let Some(name) = words.filter_map(|word| word.strip_prefix("filter=")).next() {
                    return Ok(Some(format!("the filter `{name}`")));
                }
            }
        }
        Ok(None)
    }

    /// Packs all that `wanted` reaches and `had` does not. Both may name commits or trees.
    pub fn write_pack(&self, wanted: &[Oid], had: &[Oid], to: &File) -> Result<()> {
        let wanted = wanted.iter().map(|id| format!("{id}\n"));
        // Git passes over a commit's own files unless it is a parent of one that is sent.
        let had = had.iter().map(|id| format!("^{id}\n^{id}^{{tree}}\n"));
        let pack = ["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"];
        let git = self.git().args(pack).input(wanted.chain(had).collect::<String>());
        git.writing(from_start(to)?).run()?;
        from_start(to).map(drop)
    }

    /// Stores a pack that the lead has sent.
    pub fn store_pack(&self, pack: &File) -> Result<()> {
        let mut header = [[0; 4]; 3];
        from_start(pack)?.read_exact(header.as_flattened_mut()).map_err(at("a pack"))?;
        let store = match u32::from_be_bytes(header[2]) {
            0 => return Ok(()),
            1..FEWEST_OBJECTS_KEPT_PACKED => ["unpack-objects", "-q"],
            _ => ["index-pack", "--stdin"],
        };
        self.git().args(store).reading(from_start(pack)?).run()
    }

    /// Stores a pack from a machine that is not trusted, which should complete `tree` beyond `start`.
    /// Fails unless it does, with objects that are well formed and name no path such as `.git` or `..`.
    pub fn admit_tree(&self, tree: &Oid, start: &Oid, pack: &File) -> Result<()> {
        self.git().args(["unpack-objects", "-q", "--strict"]).reading(from_start(pack)?).run()?;
        let walk = |git: Git| git.args(["rev-list", "--objects", "--quiet"]);
        walk(self.git()).args([format!("{tree}^{{tree}}"), format!("^{start}^{{tree}}")]).run()
    }
}

fn from_start(mut file: &File) -> Result<File> {
    file.rewind().and_then(|()| file.try_clone()).map_err(at("a pack"))
}
