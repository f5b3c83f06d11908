//! Names the parts of the project's instructions that no agent will get.

use super::files::{CommittedFiles, join_to_parent};
use crate::text::clip;

pub(super) fn note_left_out(committed: &CommittedFiles, notes: &mut Vec<String>) {
    let read = |path| committed.read(path).ok().flatten().unwrap_or_default();
    let [agents, claude, own] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"].map(read);
    let has_agents = !agents.trim().is_empty();
    let adds_nothing =
        claude == agents || matches!(claude.trim(), "" | "@AGENTS.md" | "@./AGENTS.md");
    if has_agents && !adds_nothing && !pleach_text::guide_imports(&agents).contains(&"CLAUDE.md") {
        notes.push("Left out CLAUDE.md, since there is an AGENTS.md. A line `@CLAUDE.md` there brings it in.".to_owned());
    }

    let root = if has_agents { ("AGENTS.md", agents) } else { ("CLAUDE.md", claude) };
    for (file, text) in [root, (".claude/CLAUDE.md", own)] {
        for import in pleach_text::guide_imports(&text) {
            // Other words start with `@` too, such as a person's or a package's name.
            let is_a_path = import.starts_with("~/") || import.ends_with(".md");
            let path = join_to_parent(file, import);
            if is_a_path && path.is_none_or(|path| matches!(committed.read(&path), Ok(None))) {
                let import = clip(import, 80);
                notes
                    .push(format!("Left out of {file}: @{import}, which is not a committed file."));
            }
        }
    }
}
