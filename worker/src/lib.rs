//! All that happens inside one pleach worktree: agents, tools and commands.
