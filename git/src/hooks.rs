//! Finding the user's commit hooks. Running them is the caller's job, in a sandbox.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Repo, Result};

/// The hooks that can refuse or change a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hook {
    PreCommit,
    PrepareCommitMsg,
    CommitMsg,
}

impl Hook {
    pub fn name(self) -> &'static str {
        match self {
            Hook::PreCommit => "pre-commit",
            Hook::PrepareCommitMsg => "prepare-commit-msg",
            Hook::CommitMsg => "commit-msg",
        }
    }
}

impl Repo {
    /// The programs that `git commit` would run in the user's checkout, in its order.
    pub fn commit_hooks(&self) -> Result<Vec<(Hook, PathBuf)>> {
        let folder = match self.hooks_folder.get() {
            Some(folder) => folder,
            None => {
                let folder = self.find_hooks_folder()?;
                self.hooks_folder.get_or_init(|| folder)
            }
        };
        let is_program = |(_, path): &(Hook, PathBuf)| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 > 0)
        };
        let hooks = [Hook::PreCommit, Hook::PrepareCommitMsg, Hook::CommitMsg].into_iter();
        Ok(hooks.map(|hook| (hook, folder.join(hook.name()))).filter(is_program).collect())
    }

    fn find_hooks_folder(&self) -> Result<PathBuf> {
        let ask = ["config", "-z", "--show-scope", "--type=path", "--get-all", "core.hooksPath"];
        let answer = self.git_in_checkout().args(ask).output(1)?.stdout;
        let fields: Vec<&[u8]> = answer.split(|&byte| byte == 0).collect();
        // The scope `command` is that of pleach's own flags.
        Ok(match fields.as_chunks().0.iter().rfind(|[scope, _]| *scope != b"command") {
            Some([_, []]) => "/dev/null".into(),
            Some([_, path]) => {
                self.checkout().unwrap_or(self.common_dir()).join(OsStr::from_bytes(path))
            }
            None => self.common_dir().join("hooks"),
        })
    }
}
