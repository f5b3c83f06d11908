//! Works out which of the user's files the commit hooks need in a slot.

use std::path::{Path, PathBuf};

use pleach_git::{Hook, HookProgram, Oid, Repo};

use crate::Result;

/// The hooks for a commit. One that is committed just as the user has it runs from the worktree,
/// where the files beside it are. Any other runs from the user's own copy, which no task can change.
pub(super) fn hooks_for(repo: &Repo, commit: &Oid) -> Result<Vec<(Hook, HookProgram)>> {
    let mut hooks = repo.commit_hooks()?;
    for (_, program) in &mut hooks {
        if let HookProgram::File(file) = program
            && let Some(checkout) = repo.checkout()
            && let Ok(real) = file.canonicalize()
            && let Some(path) = real.strip_prefix(checkout).ok().and_then(Path::to_str)
            && !real.starts_with(repo.common_dir())
            && repo
                .load_file(commit, path)?
                .is_some_and(|committed| Some(committed) == std::fs::read(&real).ok())
        {
            *file = Path::new(".").join(path);
        }
    }
    Ok(hooks)
}

/// The folder that the sandbox must show for the hooks to run.
pub(super) fn folder(hooks: &[(Hook, HookProgram)]) -> Option<PathBuf> {
    for (_, program) in hooks {
        if let HookProgram::File(file) = program
            && file.is_absolute()
        {
            // Husky's hooks are in `.husky/_`, and call the scripts one folder up.
            let folder = file.ancestors().skip(1).find(|dir| !dir.ends_with("_"))?;
            return Some(folder.to_owned());
        }
    }
    None
}

/// The installed tools that the hooks name by their whole path, as generated hooks do.
pub(super) fn tools(hooks: &[(Hook, HookProgram)]) -> Vec<PathBuf> {
    let mut tools = Vec::new();
    for file in
        hooks.iter().filter_map(|(_, program)| program.file()).filter(|file| file.is_absolute())
    {
        let script = pleach_text::from_output(&std::fs::read(file).unwrap_or_default());
        let is_separator = |c: char| c.is_whitespace() || "\"'=;()".contains(c);
        for path in script.split(is_separator).map(Path::new) {
            if path.is_absolute() && path.is_file() {
                tools.extend(environment_of(path));
            }
        }
        // The `pre-commit` program keeps the tools that it has installed in a cache.
        if script.contains("pre_commit") {
            let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
            let cache = cache.or(std::env::home_dir().map(|home| home.join(".cache")));
            let own = std::env::var_os("PRE_COMMIT_HOME").map(PathBuf::from);
            tools.extend(
                own.or(cache.map(|cache| cache.join("pre-commit"))).filter(|it| it.is_dir()),
            );
        }
    }
    tools
}

/// The virtual environment or `node_modules` that a program is a part of.
fn environment_of(program: &Path) -> Option<PathBuf> {
    let is_environment = |folder: &&Path| {
        folder.ends_with("node_modules")
            || folder.ends_with(".venv")
            || folder.join("pyvenv.cfg").exists()
    };
    program.ancestors().filter(is_environment).last().map(Path::to_owned)
}
