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

/// The branch on which work will land, and where it stands.
pub(super) struct Target {
    pub name: String,
    pub tip: Oid,
    /// It has yet to be created.
    pub is_new: bool,
}

pub(super) fn target(repo: &Repo, into: Option<&str>) -> Result<Target> {
    let name = into.map(str::to_owned).or(repo.current_branch()?).ok_or_else(|| {
        Problem::new(
            "no branch is checked out",
            "Switch to one, or name the branch to land on with --into BRANCH.",
        )
    })?;
    if into.is_some() && !repo.is_valid_branch_name(&name)? {
        return Err(Problem::new(
            format!("`{name}` can't be the name of a branch"),
            "Give --into another.",
        ));
    }
    if let Some(tip) = repo.branch_tip(&name)? {
        return Ok(Target { name, tip, is_new: false });
    }
    if let Some(clash) = repo.name_clash(&name)? {
        let cause = format!("a branch `{name}` can't be created, because {clash} exists");
        return Err(Problem::new(cause, "Give --into another name."));
    }
    Ok(Target { name, tip: starting_commit(repo, None)?, is_new: true })
}

/// Where a run would start: on the branch `into` if it exists, else on what is checked out.
pub(crate) fn starting_commit(repo: &Repo, into: Option<&str>) -> Result<Oid> {
    let named = into.map(|name| repo.branch_tip(name)).transpose()?.flatten();
    match named.or(repo.head()?) {
        Some(commit) => Ok(commit),
        None => Ok(repo.commit(&repo.empty_tree()?, &[], "Start the project")?),
    }
}

/// The folder of branch names for pleach's runs, and the highest run number in it.
/// Git can't have both a branch `pleach` and branches under `pleach/`.
pub(crate) fn branch_folder(repo: &Repo, into: &str) -> Result<(String, u64)> {
    let mut folder = "pleach".to_owned();
    loop {
        let branches = repo.branches_under(&folder)?;
        if folder != into && !branches.contains(&folder) {
            let numbers =
                branches.iter().filter_map(|branch| branch.split('/').nth(1)?.parse::<u32>().ok());
            return Ok((folder, numbers.max().unwrap_or(0).into()));
        }
        folder += "-runs";
    }
}

/// Refuses a command whose first word is a program that is not installed.
pub(super) fn require_program(purpose: &str, command: &str) -> Result<()> {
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
