//! What is checked before a token is spent.

use pleach_git::{Oid, Repo};

use crate::settings::Launcher;
use crate::text::{counted, some_of};
use crate::{Problem, Result, programs};

/// Words that start a command without being a program.
const SHELL_WORDS: [&str; 28] = [
    "alias", "break", "case", "cd", "command", "echo", "eval", "exec", "exit", "export", "false",
    "for", "if", "kill", "printf", "pwd", "read", "set", "source", "test", "time", "trap", "true",
    "ulimit", "umask", "unset", "until", "while",
];

pub(super) const NO_TEST_COMMAND: &str =
    "no test command is set, and none was found in the project's files";

/// Refuses a command whose first word is a program that is not installed.
pub(in crate::lead) fn require_program(purpose: &str, command: &str) -> Result<()> {
    let program = command.split_whitespace().next().unwrap_or_default();
    let is_name =
        program.chars().all(|c| c.is_alphanumeric() || "-_.+/".contains(c)) && program.len() > 1;
    // A relative path lies in the worktree, where a task may yet create it.
    let is_found =
        (program.contains('/') && !program.starts_with('/')) || programs::find(program).is_some();
    if is_found || !is_name || SHELL_WORDS.contains(&program) {
        return Ok(());
    }
    Err(Problem::new(
        format!("the {purpose} command needs `{program}`, which was not found"),
        format!("Install `{program}`, or give another {purpose} command."),
    ))
}

pub(super) fn require_launchable(repo: &Repo, commit: &Oid, launcher: &Launcher) -> Result<()> {
    match launcher {
        Launcher::Command(command) if command.starts_with('.') => {
            return Err(Problem::new(
                "a launcher can't be a relative path, where landed work could change it",
                "Give the whole path of a program outside the repository.",
            ));
        }
        Launcher::Command(command) => require_program("launcher", command)?,
        Launcher::Kubernetes(_) if programs::find("kubectl").is_none() => {
            return Err(Problem::new(
                "pods are started with `kubectl`, which was not found",
                "Install it.",
            ));
        }
        Launcher::Kubernetes(_) => {}
    }
    repo.unmirrored(commit)?.map_or(Ok(()), |what| {
        let cause = format!("this repository uses {what}, which a remote slot can't check out");
        Err(Problem::new(cause, "Run on this machine, with --remote none."))
    })
}

/// An agent's script that is not committed is not in any worktree.
pub(super) fn require_committed(repo: &Repo, commit: &Oid, command: &str) -> Result<()> {
    let program = command.split_whitespace().next().unwrap_or_default();
    let is_plain = |path: &&str| {
        path.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c)) && !path.contains("..")
    };
    match program.strip_prefix("./").filter(is_plain) {
        Some(path) if repo.read_file(commit, path)?.is_none() => Err(Problem::new(
            format!(
                "the agent command needs `{program}`, which is not committed, so no worktree has it"
            ),
            "Commit it, or give its absolute path.",
        )),
        _ => Ok(()),
    }
}

/// Where the user signs, a key that can't be used now would hold up every landing.
pub(super) fn signs_commits(repo: &Repo) -> Result<bool> {
    if !repo.signs_commits()? {
        return Ok(false);
    }
    repo.try_signing().map(|()| true).map_err(|error| {
        let mend =
            "Unlock your signing key in its agent, so that `git commit -S` asks for nothing.";
        Problem::new(format!("commit.gpgSign is on, but a commit can't be signed: {error}"), mend)
    })
}

pub(super) fn unseen_files(repo: &Repo) -> Result<Option<String>> {
    let mut files = repo.uncommitted_files()?;
    files.retain(|file| {
        ![crate::settings::FILE_NAME, crate::plan::FILE_NAME].contains(&file.as_str())
    });
    let (count, names) = (counted(files.len(), "uncommitted file"), some_of(&files, 3));
    Ok((!files.is_empty()).then(|| format!("workers won't see {count}: {names}")))
}
