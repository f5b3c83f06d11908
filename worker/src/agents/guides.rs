//! Finds the project's instructions for agents: each folder's AGENTS.md, else its CLAUDE.md, those
//! under `.claude/`, and the files that any of them imports.

use std::path::{Component, Path, PathBuf};

use pleach_prompts::agent::{Guide, ToolError};

use super::tools::Files;
use crate::protocol::TranscriptEntry;

const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const RULES_FOLDER: &str = ".claude/rules";
const MAX_ROOT_GUIDE_BYTES: usize = 32 << 10;
/// The limit for all the guides in the system prompt together. Beyond it, they are only named.
const MAX_TOTAL_BYTES: usize = 96 << 10;
const MAX_FILES: usize = 100;

struct GuideFile {
    path: String,
    text: String,
    /// It is for one folder, and comes with a tool's result.
    is_nested: bool,
}

/// The guides for the whole project, rendered for the system prompt.
pub fn at_root(files: &Files) -> Option<String> {
    let mut guides = Vec::from_iter(find_in(files, Path::new("")));
    guides.extend(read(files, ".claude/CLAUDE.md"));
    guides.extend(rule_files(files).iter().filter_map(|path| read(files, path)));

    let mut room = MAX_TOTAL_BYTES;
    let mut rendered = Vec::new();
    for guide in with_imports(files, guides) {
        let max_bytes = room.min(MAX_ROOT_GUIDE_BYTES);
        room -= guide.text.len().min(max_bytes);
        rendered.push(guide.render(max_bytes));
    }
    if rendered.is_empty() { None } else { Some(rendered.join("\n\n")) }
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
            for guide in with_imports(files, vec![guide]).into_iter().rev() {
                rendered.push(GuideFile { is_nested: true, ..guide }.render(max_bytes));
            }
        }
    }
    rendered.reverse();
    rendered
}

fn find_in(files: &Files, folder: &Path) -> Option<GuideFile> {
    FILE_NAMES.iter().find_map(|name| read(files, &folder.join(name).to_string_lossy()))
}

fn read(files: &Files, path: &str) -> Option<GuideFile> {
    match files.resolve(path).and_then(|file| files.read_text(&file)) {
        Ok(text) if text.trim().is_empty() => None,
        Ok(text) => Some(GuideFile { path: path.to_owned(), text, is_nested: false }),
        Err(ToolError::NotFound { .. }) => None,
        Err(error) => {
            tracing::warn!(path, %error, "could not read the project's instructions");
            None
        }
    }
}

/// The Markdown files in the rules folder, in the order of their paths.
fn rule_files(files: &Files) -> Vec<String> {
    let Ok(folder) = files.resolve(RULES_FOLDER).and_then(|it| files.absolute_path(&it)) else {
        return Vec::new();
    };
    let walk = ignore::WalkBuilder::new(&folder)
        .standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .build();
    let mut paths = Vec::new();
    for entry in walk.flatten().filter(|entry| entry.path().extension() == Some("md".as_ref())) {
        if let Ok(path) = entry.path().strip_prefix(&folder) {
            paths.push(format!("{RULES_FOLDER}/{}", path.display()));
        }
    }
    paths.truncate(MAX_FILES);
    paths
}

/// Adds each file that a guide names as `@PATH`, once, and those that these name in turn.
fn with_imports(files: &Files, mut guides: Vec<GuideFile>) -> Vec<GuideFile> {
    let mut next = 0;
    while let Some(guide) = guides.get(next) {
        let folder = Path::new(&guide.path).parent().unwrap_or(Path::new(""));
        let imports = pleach_text::guide_imports(&guide.text);
        let paths: Vec<String> = imports.iter().filter_map(|path| join(folder, path)).collect();
        for path in paths {
            if guides.len() < MAX_FILES && guides.iter().all(|guide| guide.path != path) {
                guides.extend(read(files, &path));
            }
        }
        next += 1;
    }
    guides
}

/// Returns `None` for a path that leads out of the worktree.
fn join(folder: &Path, relative: &str) -> Option<String> {
    let mut path = PathBuf::from(folder);
    for part in Path::new(relative).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    path.into_os_string().into_string().ok()
}

impl GuideFile {
    fn render(&self, max_bytes: usize) -> String {
        let end = self.text.floor_char_boundary(max_bytes);
        let guide = Guide {
            file: &self.path,
            text: self.text[..end].trim(),
            is_nested: self.is_nested,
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
