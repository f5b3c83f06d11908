//! What is checked before a token is spent.

use pleach_git::{Oid, Repo};
use rustix::process::{Resource, getrlimit};

use crate::settings::{self, Launcher, Limits};
use crate::text::{counted, some_of};
use crate::{Problem, Result, plan, programs};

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
    // Only a plain name is looked up. Anything else, such as `A=1` or `$CC`, is the shell's to read.
    let is_plain_name =
        program.len() > 1 && program.chars().all(|c| c.is_alphanumeric() || "-_.+/".contains(c));
    // A relative path lies in the worktree, where a task may yet create it.
    let is_relative_path = program.contains('/') && !program.starts_with('/');
    if !is_plain_name || is_relative_path || SHELL_WORDS.contains(&program) {
        return Ok(());
    }
    if programs::find(program).is_some() {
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
    if let Some(feature) = repo.unsupported_in_mirror(commit)? {
        let cause = format!("this repository uses {feature}, which a remote slot can't check out");
        return Err(Problem::new(cause, "Run on this machine, with --remote none."));
    }
    Ok(())
}

/// Refuses an agent's script such as `./agent.sh` that is not committed, and so is in no worktree.
pub(super) fn require_committed(repo: &Repo, commit: &Oid, command: &str) -> Result<()> {
    let program = command.split_whitespace().next().unwrap_or_default();
    let Some(path) = program.strip_prefix("./") else { return Ok(()) };
    let is_plain_path =
        !path.contains("..") && path.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    if !is_plain_path || repo.find_file(commit, path)?.is_some() {
        return Ok(());
    }
    Err(Problem::new(
        format!(
            "the agent command needs `{program}`, which is not committed, so no worktree has it"
        ),
        "Commit it, or give its absolute path.",
    ))
}

/// Whether the user signs commits. The key is tried now, since a locked one would block every landing.
pub(super) fn signs_commits(repo: &Repo) -> Result<bool> {
    if !repo.signs_commits()? {
        return Ok(false);
    }
    if let Err(error) = repo.try_signing() {
        return Err(Problem::new(
            format!("commit.gpgSign is on, but a commit can't be signed: {error}"),
            "Unlock your signing key in its agent, so that `git commit -S` asks for nothing.",
        ));
    }
    Ok(true)
}

/// Refuses more slots than the lead could keep files open for.
pub(super) fn require_open_files(limits: &Limits) -> Result<()> {
    const FOR_THE_LEAD: u64 = 48;
    const FOR_EACH_SLOT: u64 = 8;
    let Some(allowed) = getrlimit(Resource::Nofile).maximum else { return Ok(()) };
    let needed = FOR_THE_LEAD + FOR_EACH_SLOT * (limits.workers + limits.all_gate_slots()) as u64;
    if needed <= allowed {
        return Ok(());
    }
    let slots = allowed.saturating_sub(FOR_THE_LEAD) / FOR_EACH_SLOT;
    let workers = slots.saturating_sub(limits.all_gate_slots() as u64).max(1);
    Err(Problem::new(
        format!(
            "{} need {needed} open files, and the hard limit is {allowed}",
            counted(limits.workers, "worker")
        ),
        format!("Raise the limit that `ulimit -Hn` shows, or use --workers {workers}."),
    ))
}

/// A note on the user's uncommitted files, which no worker will see.
pub(super) fn uncommitted_files_note(repo: &Repo) -> Result<Option<String>> {
    let mut files = repo.uncommitted_files().map_err(|error| {
        Problem::new(
            error.to_string(),
            "Make `git status` work here. A filter such as Git LFS must be installed.",
        )
    })?;
    files.retain(|file| file != settings::FILE_NAME && file != plan::FILE_NAME);
    if files.is_empty() {
        return Ok(None);
    }
    let count = counted(files.len(), "uncommitted file");
    Ok(Some(format!("workers won't see {count}: {}", some_of(&files, 3))))
}
