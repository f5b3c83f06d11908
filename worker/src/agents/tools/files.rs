//! Gives the tools access to the files in the worktree and in the temporary folder, and no others.
//!
//! Tools run in the worker itself, outside any sandbox, so every access goes through a directory
//! handle that no link can lead out of.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, Permissions};
use pleach_prompts::agent::ToolError;
use rustix::fs::OFlags;

use super::utf16::Utf16;

const MAX_FILE_BYTES: u64 = 32 << 20;
const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

pub struct Files {
    tree: RootFolder,
    temp: RootFolder,
}

struct RootFolder {
    dir: Dir,
    path: PathBuf,
    /// The prefixes by which a path can name this folder.
    prefixes: Vec<PathBuf>,
}

/// A path that the tools may use. The file need not exist.
pub struct ResolvedPath {
    is_temporary: bool,
    /// The path relative to its root folder, with every link resolved.
    path: PathBuf,
    /// The path as the model wrote it, for error messages.
    as_given: String,
}

impl Files {
    pub fn open(tree: &Path, temp_dir: &Path) -> io::Result<Files> {
        let mut temp = RootFolder::open(temp_dir)?;
        temp.prefixes.extend(["$TMPDIR", "${TMPDIR}"].map(PathBuf::from));
        Ok(Files { tree: RootFolder::open(tree)?, temp })
    }

    /// Resolves a path from the model. Refuses one that leads outside, or into git's own data.
    pub fn resolve(&self, given: &str) -> Result<ResolvedPath, ToolError> {
        let outside = || ToolError::Outside { path: given.to_owned() };
        let in_temp = self.temp.strip_prefix(Path::new(given));
        let is_temporary = in_temp.is_some();
        let path = match in_temp {
            Some(path) => path,
            None => self.relative_path(Path::new(given)).ok_or_else(outside)?,
        };
        if path.starts_with("~") || path.components().any(|part| part == Component::ParentDir) {
            return Err(outside());
        }
        let path = self.root(is_temporary).follow_links(&path).ok_or_else(outside)?;
        if path.iter().any(|name| name.eq_ignore_ascii_case(".git")) {
            return Err(ToolError::GitData { path: given.to_owned() });
        }
        Ok(ResolvedPath { is_temporary, path, as_given: given.to_owned() })
    }

    /// Makes a path relative to the worktree. Gives `None` for an absolute path outside it.
    pub fn relative_path(&self, path: &Path) -> Option<PathBuf> {
        if path.is_absolute() { self.tree.strip_prefix(path) } else { Some(path.to_owned()) }
    }

    /// Makes a glob relative to the worktree. A glob outside it is returned unchanged.
    pub fn relative_glob(&self, glob: &str) -> String {
        match self.relative_path(Path::new(glob)) {
            Some(path) => path.to_string_lossy().into_owned(),
            None => glob.to_owned(),
        }
    }

    pub fn read_bytes(&self, file: &ResolvedPath) -> Result<Vec<u8>, ToolError> {
        let mut options = OpenOptions::new();
        // Without NONBLOCK, opening a FIFO would wait for a writer.
        options.read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
        let dir = &self.root(file.is_temporary).dir;
        let handle = dir.open_with(&file.path, &options).map_err(|error| file.error(error))?;
        let metadata = handle.metadata().map_err(|error| file.error(error))?;
        if !metadata.is_file() {
            return Err(ToolError::NotAFile { path: file.as_given.clone() });
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(ToolError::TooLarge { path: file.as_given.clone() });
        }
        let mut bytes = Vec::new();
        handle.take(metadata.len()).read_to_end(&mut bytes).map_err(|error| file.error(error))?;
        Ok(bytes)
    }

    pub fn read_text(&self, file: &ResolvedPath) -> Result<String, ToolError> {
        file.decode(&self.read_bytes(file)?)
    }

    pub fn read_and_remove(&self, file: &ResolvedPath) -> Result<String, ToolError> {
        let text = self.read_text(file);
        self.root(file.is_temporary).remove_if_present(&file.path);
        text
    }

    /// Creates or replaces a file by renaming a temporary one. A full disk or a kill then never
    /// leaves half a file, and a hard link into a package store is not written through.
    pub fn write(&self, file: &ResolvedPath, bytes: &[u8]) -> Result<(), ToolError> {
        let not_a_file = || ToolError::NotAFile { path: file.as_given.clone() };
        if file.as_given.ends_with('/') {
            return Err(not_a_file());
        }
        let root = self.root(file.is_temporary);
        let permissions = match root.dir.metadata(&file.path) {
            Ok(existing) if existing.is_file() => Some(existing.permissions()),
            Ok(_) => return Err(not_a_file()),
            // The file is new. If the error has another cause, the write below reports it.
            Err(_) => None,
        };
        let draft = file.path.with_file_name(format!(".pleach-{:x}", fastrand::u64(..)));
        let written = root
            .create(&draft, bytes, permissions)
            .and_then(|()| root.dir.rename(&draft, &root.dir, &file.path));
        if let Err(error) = written {
            root.remove_if_present(&draft);
            return Err(file.error(error));
        }
        Ok(())
    }

    /// The absolute path of an existing file or folder. Use it only to list files, never to open
    /// one: that would bypass the directory handle.
    pub fn absolute_path(&self, file: &ResolvedPath) -> Result<PathBuf, ToolError> {
        let root = self.root(file.is_temporary);
        root.dir.metadata(&file.path).map_err(|error| file.error(error))?;
        // Collecting the components drops a trailing `.`.
        Ok(root.path.join(&file.path).components().collect())
    }

    /// Converts an absolute path to the form in which the model can pass it to a tool.
    pub fn name_for_model(&self, path: &Path) -> Option<String> {
        let name = match self.tree.strip_prefix(path) {
            Some(in_tree) => in_tree,
            None => Path::new("$TMPDIR").join(self.temp.strip_prefix(path)?),
        };
        name.to_str().map(str::to_owned)
    }

    fn root(&self, is_temporary: bool) -> &RootFolder {
        if is_temporary { &self.temp } else { &self.tree }
    }
}

impl RootFolder {
    fn open(path: &Path) -> io::Result<RootFolder> {
        let dir = Dir::open_ambient_dir(path, ambient_authority())?;
        let prefixes = vec![path.to_owned(), path.canonicalize()?];
        Ok(RootFolder { dir, path: path.to_owned(), prefixes })
    }

    fn strip_prefix(&self, path: &Path) -> Option<PathBuf> {
        self.prefixes.iter().find_map(|prefix| path.strip_prefix(prefix).ok()).map(Path::to_owned)
    }

    /// Resolves each link in a path. Gives `None` if a link is broken or leads out of this folder.
    fn follow_links(&self, path: &Path) -> Option<PathBuf> {
        let mut resolved = PathBuf::new();
        for part in path.components().filter(|part| *part != Component::CurDir) {
            resolved.push(part);
            if self.dir.symlink_metadata(&resolved).is_ok_and(|metadata| metadata.is_symlink()) {
                resolved = self.dir.canonicalize(&resolved).ok()?;
            }
        }
        if resolved.as_os_str().is_empty() {
            resolved.push(".");
        }
        Some(resolved)
    }

    /// Creates a new file, and any folders above it that are missing.
    fn create(
        &self,
        path: &Path,
        bytes: &[u8],
        permissions: Option<Permissions>,
    ) -> io::Result<()> {
        if let Some(folder) = path.parent() {
            self.dir.create_dir_all(folder)?;
        }
        let mut file = self.dir.open_with(path, OpenOptions::new().write(true).create_new(true))?;
        file.write_all(bytes)?;
        if let Some(permissions) = permissions {
            file.set_permissions(permissions)?;
        }
        Ok(())
    }

    fn remove_if_present(&self, path: &Path) {
        if let Err(error) = self.dir.remove_file(path)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!(path = %path.display(), %error, "could not remove a temporary file");
        }
    }
}

impl ResolvedPath {
    /// The path relative to the worktree, as locks name it. A temporary file has none.
    pub fn path_in_tree(&self) -> Option<String> {
        if self.is_temporary { None } else { Some(self.path.to_string_lossy().into_owned()) }
    }

    /// Turns this file's bytes into text to show or search. Refuses a binary file.
    pub fn decode(&self, bytes: &[u8]) -> Result<String, ToolError> {
        let binary = || ToolError::Binary { path: self.as_given.clone() };
        if Utf16::from_bom(bytes).is_some() {
            return pleach_text::from_file(bytes).map_err(|_| binary());
        }
        if bytes.contains(&0) {
            return Err(binary());
        }
        // Decode leniently, so that one Latin-1 byte does not hide a whole file from the model.
        Ok(pleach_text::from_output(bytes.strip_prefix(UTF8_BOM).unwrap_or(bytes)))
    }

    fn error(&self, error: io::Error) -> ToolError {
        let path = self.as_given.clone();
        match error.kind() {
            ErrorKind::NotFound => ToolError::NotFound { path },
            _ => ToolError::Io { path, why: error.to_string() },
        }
    }
}

/// Whether a file is neither valid UTF-8 nor marked as UTF-16. Latin-1 is an example.
pub fn has_unknown_encoding(bytes: &[u8]) -> bool {
    Utf16::from_bom(bytes).is_none() && str::from_utf8(bytes).is_err()
}
