//! Makes a private copy of a repository on another machine, and the packs that pass between the two.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::config::config_file;
use crate::files::{self, io_error};
use crate::view::BORROWED_FILES;
use crate::{Oid, Repo, Result};

/// The user's settings that a mirror gets. They hold no credentials, and suit any machine.
const MIRROR_SETTINGS: &str = "^(user\\.(name|email)|core\\.(autocrlf|eol|whitespace))$";

/// A pack with fewer objects is stored loose, as `git fetch` does, so that packs don't pile up.
const MIN_OBJECTS_KEPT_PACKED: u32 = 100;

/// All that a mirror takes from its repository, besides objects.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MirrorSeed {
    /// Paths in the git directory, with their contents.
    files: Vec<(String, String)>,
    /// The objects that the tags point at, which the first pack must include.
    pub tags: Vec<Oid>,
}

impl Repo {
    /// Makes the seed of a mirror. It has only the tags in the history of `commit`, so that the work
    /// on other branches stays on this machine.
    pub fn mirror_seed(&self, commit: &Oid) -> Result<MirrorSeed> {
        let tag_list = self
            .git()
            .args(["for-each-ref", "--format=%(objectname) %(refname)"])
            .args(["--merged", commit.as_str(), "refs/tags"])
            .text()?;
        let mut tags = Vec::new();
        let mut packed_refs = String::new();
        for line in tag_list.lines() {
            if let Some((id, _name)) = line.split_once(' ') {
                tags.push(Oid::try_from(id.to_owned())?);
            }
            packed_refs.push_str(line);
            packed_refs.push('\n');
        }

        let settings = self.user_config(MIRROR_SETTINGS)? + &self.config_without_hooks()?;
        let mut contents = vec![
            ("HEAD".to_owned(), "ref: refs/heads/none\n".to_owned()),
            ("config".to_owned(), config_file(&settings, commit)),
            ("packed-refs".to_owned(), packed_refs),
        ];
        for name in BORROWED_FILES {
            let Some(bytes) = files::read_if_present(&self.common_dir().join(name)) else {
                continue;
            };
            match String::from_utf8(bytes) {
                Ok(content) => contents.push((name.to_owned(), content)),
                Err(error) => tracing::warn!(file = name, %error, "left a file out of a mirror"),
            }
        }
        Ok(MirrorSeed { files: contents, tags })
    }

    /// Creates a git directory in `dir` that has no objects yet.
    pub fn create_mirror(dir: &Path, seed: &MirrorSeed) -> Result<Repo> {
        for folder in ["objects/pack", "refs"] {
            fs::create_dir_all(dir.join(folder)).map_err(io_error(dir))?;
        }
        for (name, content) in &seed.files {
            files::write(&dir.join(name), content.as_bytes())?;
        }
        Ok(Repo::at(dir.to_owned()))
    }

    /// Names the first thing that a checkout of `commit` needs and a mirror lacks: submodules, or a filter.
    pub fn unsupported_in_mirror(&self, commit: &Oid) -> Result<Option<String>> {
        for file in self.files(commit)? {
            if file == ".gitmodules" {
                return Ok(Some("submodules".into()));
            }
            if Path::new(&file).ends_with(".gitattributes")
                && let Some(attributes) = self.load_file(commit, &file)?
                && let Some(filter) = first_filter(&pleach_text::from_output(&attributes))
            {
                return Ok(Some(format!("the filter `{filter}`")));
            }
        }
        Ok(None)
    }

    /// Packs the objects that are reachable from `wanted` but not from `had`. Both may name commits
    /// or trees.
    pub fn write_pack(&self, wanted: &[Oid], had: &[Oid], to: &File) -> Result<()> {
        let mut revisions = String::new();
        for id in wanted {
            revisions += &format!("{id}\n");
        }
        for id in had {
            // Exclude the tree too: git leaves out the files of an excluded commit only if that
            // commit is the parent of one in the pack.
            revisions += &format!("^{id}\n^{id}^{{tree}}\n");
        }
        self.git()
            .args(["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"])
            .input(revisions)
            .stdout_to(rewound(to)?)
            .run()?;
        // Leave the pack ready for the caller to read.
        rewound(to)?;
        Ok(())
    }

    /// Stores a pack that the lead has sent.
    pub fn store_pack(&self, pack: &File) -> Result<()> {
        let command = match object_count(pack)? {
            0 => return Ok(()),
            1..MIN_OBJECTS_KEPT_PACKED => ["unpack-objects", "-q"],
            _ => ["index-pack", "--stdin"],
        };
        self.git().args(command).stdin_from(rewound(pack)?).run()
    }

    /// Stores a pack from a machine that is not trusted. It must hold every object of `tree` that
    /// `start` lacks. Fails if one is missing or malformed, or names a path such as `.git` or `..`.
    pub fn admit_tree(&self, tree: &Oid, start: &Oid, pack: &File) -> Result<()> {
        self.git().args(["unpack-objects", "-q", "--strict"]).stdin_from(rewound(pack)?).run()?;
        // Walking the tree fails if an object is missing.
        self.git()
            .args(["rev-list", "--objects", "--quiet"])
            .args([format!("{tree}^{{tree}}"), format!("^{start}^{{tree}}")])
            .run()
    }
}

/// The first filter that a `.gitattributes` file names.
fn first_filter(attributes: &str) -> Option<&str> {
    attributes
        .lines()
        .filter(|line| !line.starts_with('#'))
        .flat_map(str::split_whitespace)
        .find_map(|attribute| attribute.strip_prefix("filter="))
}

/// Reads the number of objects from a pack's header.
fn object_count(pack: &File) -> Result<u32> {
    let mut header = [[0; 4]; 3];
    rewound(pack)?.read_exact(header.as_flattened_mut()).map_err(io_error("a pack"))?;
    let [_signature, _version, count] = header;
    Ok(u32::from_be_bytes(count))
}

/// Moves to the start of the pack, and returns a second handle that shares its position.
fn rewound(mut pack: &File) -> Result<File> {
    pack.rewind().map_err(io_error("a pack"))?;
    pack.try_clone().map_err(io_error("a pack"))
}
