//! Finds the project's instructions for agents: each folder's AGENTS.md, else its CLAUDE.md.

use std::path::Path;

use pleach_prompts::agent::{Guide, ToolError};

use super::tools::Files;
use crate::protocol::TranscriptEntry;

const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_ROOT_GUIDE_BYTES: usize = 32 << 10;

struct GuideFile {
    path: String,
    text: String,
}

/// The guide at the root of the worktree, rendered for the system prompt.
pub fn at_root(files: &Files) -> Option<String> {
    let guide = find_in(files, Path::new(""))?;
    Some(guide.render(MAX_ROOT_GUIDE_BYTES))
}

/// The guides in the subfolders above `path` that the model has not seen yet, outermost first.
pub fn unseen(
    files: &Files,
    path: &str,
    history: &[TranscriptEntry],
    max_bytes: usize,
) -> Vec<String> {
    let mut rendered = Vec::new();
    for folder in Path::new(path).ancestors().skip(1) {
        // The root's guide is in the system prompt already.
        if folder == Path::new("") {
            continue;
        }
        if let Some(guide) = find_in(files, folder)
            && guide.path != path
            && !guide.is_in(history)
        {
            rendered.push(guide.render(max_bytes));
        }
    }
    rendered.reverse();
    rendered
}

fn find_in(files: &Files, folder: &Path) -> Option<GuideFile> {
    for name in FILE_NAMES {
        let path = folder.join(name).to_string_lossy().into_owned();
        match files.resolve(&path).and_then(|file| files.read_text(&file)) {
            Ok(text) if text.trim().is_empty() => {}
            Ok(text) => return Some(GuideFile { path, text }),
            Err(ToolError::NotFound { .. }) => {}
            Err(error) => tracing::warn!(path, %error, "could not read the project's instructions"),
        }
    }
    None
}

impl GuideFile {
    fn render(&self, max_bytes: usize) -> String {
        let end = self.text.floor_char_boundary(max_bytes);
        let guide = Guide {
            file: &self.path,
            text: self.text[..end].trim(),
            is_nested: self.path.contains('/'),
            is_cut: end < self.text.len(),
        };
        guide.to_string()
    }

    /// Whether an earlier tool result has this guide's heading.
    fn is_in(&self, history: &[TranscriptEntry]) -> bool {
        let heading = Guide { file: &self.path, text: "", is_nested: true, is_cut: false };
        let heading = heading.to_string();
        history.iter().any(|entry| match entry {
            TranscriptEntry::ToolResult { text, .. } => text.contains(&heading),
            _ => false,
        })
    }
}
