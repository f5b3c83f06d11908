//! The files that tools may open: those beneath the tree and beneath the temporary folder.
//!
//! Tools run in the worker itself, outside any sandbox, so every access goes through a directory
//! handle that no link can lead out of.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use pleach_prompts::agent::ToolError;
use rustix::fs::OFlags;

use super::text::Text;

const MAX_FILE_BYTES: u64 = 32 << 20;

pub struct Files {
    tree: Root,
    temp: Root,
}

struct Root {
    dir: Dir,
    path: PathBuf,
    /// The ways in which a path can name this folder.
    names: Vec<PathBuf>,
}

/// A path that was found to be allowed. The file need not exist.
pub struct Place {
    is_temporary: bool,
    /// From its root, and through no link.
    path: PathBuf,
    as_given: String,
}

impl Files {
    pub fn open(tree: &Path, temp_dir: &Path) -> io::Result<Files> {
        let mut temp = Root::open(temp_dir)?;
        temp.names.extend(["$TMPDIR", "${TMPDIR}"].map(PathBuf::from));
        Ok(Files { tree: Root::open(tree)?, temp })
    }

    pub fn locate(&self, given: &str) -> Result<Place, ToolError> {
        let outside = || ToolError::Outside { path: given.to_owned() };
        let temporary = self.temp.strip(Path::new(given));
        let is_temporary = temporary.is_some();
        let path =
            temporary.or_else(|| self.path_from_root(Path::new(given))).ok_or_else(outside)?;
        if path.starts_with("~") || path.components().any(|part| part == Component::ParentDir) {
            return Err(outside());
        }
        let is_git_data = |path: &Path| path.iter().any(|name| name.eq_ignore_ascii_case(".git"));
        match self.root(is_temporary).resolve(&path) {
            Some(path) if !is_git_data(&path) => {
                Ok(Place { is_temporary, path, as_given: given.to_owned() })
            }
            Some(_) => Err(ToolError::GitData { path: given.to_owned() }),
            None => Err(outside()),
        }
    }

    /// `None` for an absolute path that is not in the tree.
    pub fn path_from_root(&self, path: &Path) -> Option<PathBuf> {
        if path.is_absolute() { self.tree.strip(path) } else { Some(path.to_owned()) }
    }

    /// The same for a glob, which is left as it is if it is not in the tree.
    pub fn pattern_from_root(&self, pattern: &str) -> String {
        let path = self.path_from_root(Path::new(pattern));
        path.map_or_else(|| pattern.to_owned(), |path| path.to_string_lossy().into_owned())
    }

    pub fn read(&self, place: &Place) -> Result<Text, ToolError> {
        let path = || place.as_given.clone();
        let mut options = OpenOptions::new();
        // Opening a FIFO would otherwise wait for a writer.
        options.read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
        let dir = &self.root(place.is_temporary).dir;
        let file = dir.open_with(&place.path, &options).map_err(|error| place.failed(error))?;
        let metadata = file.metadata().map_err(|error| place.failed(error))?;
        if !metadata.is_file() {
            return Err(ToolError::NotAFile { path: path() });
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(ToolError::TooLarge { path: path() });
        }
        let mut bytes = Vec::new();
        file.take(metadata.len()).read_to_end(&mut bytes).map_err(|error| place.failed(error))?;
        Text::decode(&bytes).ok_or_else(|| ToolError::Binary { path: path() })
    }

    /// Reads a file and removes it.
    pub fn take(&self, place: &Place) -> Result<Text, ToolError> {
        let text = self.read(place);
        _ = self.root(place.is_temporary).dir.remove_file(&place.path);
        text
    }

    /// Replaces a file by renaming, so that neither a full disk nor a kill leaves half of one, and
    /// a hard link into a package store is not written through.
    pub fn write(&self, place: &Place, bytes: &[u8]) -> Result<(), ToolError> {
        let dir = &self.root(place.is_temporary).dir;
        let existing = dir.metadata(&place.path).ok();
        if place.as_given.ends_with('/') || existing.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(ToolError::NotAFile { path: place.as_given.clone() });
        }
        let draft = place.path.with_file_name(format!(".pleach-{:x}", fastrand::u64(..)));
        let replace = || {
            draft.parent().map_or(Ok(()), |folder| dir.create_dir_all(folder))?;
            let mut file =
                dir.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
            file.write_all(bytes)?;
            existing.map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
            dir.rename(&draft, dir, &place.path)
        };
        replace().map_err(|error| {
            _ = dir.remove_file(&draft);
            place.failed(error)
        })
    }

    /// Where a place is on disk, to list what lies beneath it. Nothing is opened by this path.
    pub fn to_walk(&self, place: &Place) -> Result<PathBuf, ToolError> {
        let root = self.root(place.is_temporary);
        root.dir.metadata(&place.path).map_err(|error| place.failed(error))?;
        Ok(root.path.join(&place.path).components().collect())
    }

    /// A path on disk, as the tools take it.
    pub fn name_of(&self, path: &Path) -> Option<String> {
        let temporary = || Some(Path::new("$TMPDIR").join(self.temp.strip(path)?));
        self.tree.strip(path).or_else(temporary)?.into_os_string().into_string().ok()
    }

    fn root(&self, is_temporary: bool) -> &Root {
        if is_temporary { &self.temp } else { &self.tree }
    }
}

impl Root {
    fn open(path: &Path) -> io::Result<Root> {
        let dir = Dir::open_ambient_dir(path, ambient_authority())?;
        Ok(Root { dir, path: path.to_owned(), names: vec![path.to_owned(), path.canonicalize()?] })
    }

    fn strip(&self, path: &Path) -> Option<PathBuf> {
        self.names.iter().find_map(|name| path.strip_prefix(name).ok()).map(Path::to_owned)
    }

    /// Follows each link on the way. `None` if one leads out or to nothing.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let mut resolved = PathBuf::new();
        for part in path.components().filter(|part| *part != Component::CurDir) {
            resolved.push(part);
            if self.dir.symlink_metadata(&resolved).is_ok_and(|found| found.is_symlink()) {
                resolved = self.dir.canonicalize(&resolved).ok()?;
            }
        }
        Some(if resolved.as_os_str().is_empty() { ".".into() } else { resolved })
    }
}

impl Place {
    /// The path as locks name it, unless the file is a temporary one.
    pub fn in_tree(&self) -> Option<String> {
        (!self.is_temporary).then(|| self.path.to_string_lossy().into_owned())
    }

    fn failed(&self, error: io::Error) -> ToolError {
        let path = self.as_given.clone();
        match error.kind() {
            ErrorKind::NotFound => ToolError::NotFound { path },
            _ => ToolError::Io { path, why: error.to_string() },
        }
    }
}
