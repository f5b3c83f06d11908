//! The only code in pleach that runs git or links git2.
//!
//! The git program does every checkout, staging and merge, because libgit2 skips filters and merge
//! drivers. Simple reads and writes of objects and refs use git2, which saves a process. They fall
//! back to the program in repositories that git2 cannot open (reftable, SHA-256, partial clones).

mod checkouts;
mod command;
mod commits;
mod compat;
mod config;
mod files;
mod history;
mod hooks;
mod included;
mod index_lock;
mod landing;
mod left_out;
mod merge;
mod mirror;
mod objects;
mod operations;
mod patch;
mod remotes;
mod repo;
mod saving;
mod side_work;
mod snapshot;
mod staging;
mod submodules;
mod tree_edits;
mod trees;
mod view;
mod worktree;

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use compat::*;
pub use files::{make_accessible, remove as remove_path};
pub use history::Commit;
pub use hooks::{Hook, HookProgram};
pub use landing::Landing;
pub use left_out::{LeftOut, WhyLeftOut};
pub use merge::Merge;
pub use mirror::MirrorSeed;
pub use objects::{Change, ChangeKind};
pub use operations::Operation;
pub use patch::{Binaries, WorktreePreview};
pub use remotes::Remote;
pub use repo::{MINIMUM_VERSION, Repo};
pub use snapshot::Snapshot;
pub use staging::is_generated_folder;
pub use submodules::SUBMODULE_EDITS;
pub use tree_edits::TreeEdits;
pub use trees::Blob;
pub use view::ViewSeed;
pub use worktree::{Ignored, Worktree};

const SHA1_HEX_LEN: usize = 40;
const SHA256_HEX_LEN: usize = 64;

/// The id of a git object, in hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Oid(String);

impl Oid {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The abbreviation shown to people.
    pub fn short(&self) -> &str {
        &self.0[..8]
    }

    /// Git's name for the hash function that made this id.
    fn object_format(&self) -> &'static str {
        if self.0.len() == SHA256_HEX_LEN { "sha256" } else { "sha1" }
    }

    fn to_git2(&self) -> Git2Result<git2::Oid> {
        self.0.parse()
    }
}

/// Only hex is accepted, because ids come from workers and end up in git's arguments.
impl TryFrom<String> for Oid {
    type Error = Error;

    fn try_from(hex: String) -> Result<Oid> {
        if matches!(hex.len(), SHA1_HEX_LEN | SHA256_HEX_LEN)
            && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            Ok(Oid(hex))
        } else {
            Err(Error::NotAnId(hex))
        }
    }
}

impl From<git2::Oid> for Oid {
    fn from(oid: git2::Oid) -> Oid {
        Oid(oid.to_string())
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("git could not be started: {0}")]
    Missing(#[source] std::io::Error),
    #[error("git {0} is too old")]
    TooOld(String),
    #[error("git 2.54 would run your hook `{0}` in agents' worktrees, outside the sandbox")]
    HookStaysOn(String),
    #[error("{0}")]
    NotARepository(String),
    #[error("`git {command}` failed: {stderr}")]
    Failed { command: String, stderr: String },
    #[error("`git {0}` did not answer in time")]
    TimedOut(String),
    #[error("{} exists; if no git is running there, delete it", .0.display())]
    Locked(PathBuf),
    #[error("`{0}` is not an object id")]
    NotAnId(String),
    #[error(
        "your clone of the submodule {} lacks the commit {}: run `git submodule update --init --recursive`",
        path.display(), commit.short()
    )]
    SubmoduleBehind { path: PathBuf, commit: Oid },
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: std::io::Error },
}

pub type Result<T> = std::result::Result<T, Error>;

type Git2Result<T> = std::result::Result<T, git2::Error>;
