//! One folder of one commit, in which a stack looks for its files.

use std::path::PathBuf;

use pleach_git::{Oid, Repo};

use crate::programs;

pub(super) struct Project<'a> {
    pub repo: &'a Repo,
    pub commit: &'a Oid,
    /// The folder's path with a slash at its end. It is empty for the top of the repository.
    pub prefix: String,
    /// The paths of the files in it and below it, without `prefix`.
    pub files: Vec<String>,
    /// The user's own test command, which is used in place of a detected one.
    pub given_test: Option<&'a str>,
}

impl<'a> Project<'a> {
    pub fn subfolder(&self, name: &str) -> Project<'a> {
        let start = format!("{name}/");
        let files = self.files.iter().filter_map(|path| path.strip_prefix(&start));
        Project {
            prefix: format!("{}{start}", self.prefix),
            files: files.map(str::to_owned).collect(),
            ..*self
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.iter().any(|file| file == path)
    }

    /// A file's text, which is empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        match self.repo.load_file(self.commit, &format!("{}{path}", self.prefix)) {
            Ok(Some(bytes)) => pleach_text::from_output(&bytes).replace('\u{feff}', ""),
            Ok(None) => String::new(),
            Err(error) => {
                tracing::warn!(path, %error, "could not read a file to detect the project's commands");
                String::new()
            }
        }
    }

    /// Whether any file of this name, at any depth, has one of the words.
    pub fn mentions(&self, file_name: &str, words: &[&str]) -> bool {
        let mut paths = self.files.iter().filter(|path| path.rsplit('/').next() == Some(file_name));
        paths.any(|path| {
            let text = self.read(path).to_lowercase();
            words.iter().any(|word| text.contains(word))
        })
    }

    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        programs::find_for_slot(self.repo, name)
    }
}
