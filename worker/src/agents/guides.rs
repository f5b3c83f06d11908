//! The project's instructions for agents: each folder's AGENTS.md, else its CLAUDE.md.

use std::path::Path;

use pleach_prompts::agent::Guide;

use super::tools::Files;
use crate::protocol::Entry;

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_ROOT_BYTES: usize = 32 << 10;

pub fn at_root(files: &Files) -> Option<String> {
    let (file, text) = find(files, Path::new(""))?;
    Some(quote(&file, &text, MAX_ROOT_BYTES))
}

/// The guides between the root and a file, outermost first, that `entries` don't hold yet.
pub fn unseen(files: &Files, touched: &str, entries: &[Entry], max_bytes: usize) -> Vec<String> {
    let is_seen = |file: &str| {
        let heading = quote(file, "", 0);
        let has_heading = |entry: &Entry| matches!(entry, Entry::ToolResult { text, .. } if text.contains(&heading));
        file == touched || entries.iter().any(has_heading)
    };
    let folders = Path::new(touched).ancestors().skip(1).filter(|folder| *folder != Path::new(""));
    let guides =
        folders.filter_map(|folder| find(files, folder)).filter(|(file, _)| !is_seen(file));
    let mut quoted: Vec<_> = guides.map(|(file, text)| quote(&file, &text, max_bytes)).collect();
    quoted.reverse();
    quoted
}

fn find(files: &Files, folder: &Path) -> Option<(String, String)> {
    NAMES.into_iter().find_map(|name| {
        let file = folder.join(name).to_string_lossy().into_owned();
        let text = files.read(&files.locate(&file).ok()?).ok()?.content;
        (!text.trim().is_empty()).then_some((file, text))
    })
}

fn quote(file: &str, text: &str, max_bytes: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(max_bytes));
    Guide { file, text: kept.trim(), is_nested: file.contains('/'), is_cut: !rest.is_empty() }
        .to_string()
}
