//! Tells the model when a landing has changed a file that it has read or edited.

use pleach_prompts::lead::LandedMeanwhile;
use serde_json::Value;

use crate::agents::tools::Toolbox;
use crate::protocol::TranscriptEntry;

const MAX_FILES_NAMED: usize = 5;

/// The notice for the landings since the last call, if they concern this conversation.
pub fn notice(tools: &Toolbox, history: &[TranscriptEntry]) -> Option<String> {
    let landed = tools.link.take_landed_files();
    if landed.is_empty() {
        return None;
    }
    let mut seen = Vec::new();
    for entry in history {
        let TranscriptEntry::Reply { calls, .. } = entry else { continue };
        for call in
            calls.iter().filter(|call| ["read", "write", "edit"].contains(&call.name.as_str()))
        {
            let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
            if let Some(given) = arguments["path"].as_str().or(arguments["file_path"].as_str())
                && let Some(path) =
                    tools.files().resolve(given).ok().and_then(|file| file.path_in_tree())
                && landed.contains(&path)
                && !seen.contains(&path)
            {
                seen.push(path);
            }
        }
    }
    let mut files = seen[..seen.len().min(MAX_FILES_NAMED)].join(", ");
    if seen.len() > MAX_FILES_NAMED {
        files += &format!(" and {} more", seen.len() - MAX_FILES_NAMED);
    }
    (!seen.is_empty()).then(|| LandedMeanwhile { files: &files }.to_string())
}
