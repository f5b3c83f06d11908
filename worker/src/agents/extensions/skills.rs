//! Lists skills by name and description, and loads one when the model asks for it.
//!
//! No file is opened here. The lead has read each `SKILL.md`, and the agent reaches a skill's other
//! files with its ordinary tools, within their limits.

use pleach_prompts::extensions::{ExtensionMessage, Instructions, SkillTool};
use serde_json::Value;

use super::{ExtraTool, truncate};
use crate::protocol::Skill;

pub const TOOL_NAME: &str = "skill";

/// The list is sent with every request, so skills beyond this size are listed by name only.
const MAX_DESCRIBED_BYTES: usize = 8_000;
const MAX_DESCRIPTION_CHARS: usize = 1_024;
const MAX_NAME_LIST_CHARS: usize = 2_000;

/// The tool that loads a skill, if there are any skills.
pub fn tool(skills: &[Skill]) -> Option<ExtraTool> {
    if skills.is_empty() {
        return None;
    }
    match serde_json::from_str(&SkillTool.to_string()) {
        Ok(tool) => Some(tool),
        Err(error) => {
            tracing::warn!(%error, "the skill tool's template is not valid");
            None
        }
    }
}

/// The list of skills for the system prompt, if there are any.
pub fn listing(skills: &[Skill]) -> Option<String> {
    if skills.is_empty() {
        return None;
    }
    let mut described = Vec::new();
    let mut bytes = 0;
    for skill in skills {
        let description = truncate(&skill.description, MAX_DESCRIPTION_CHARS);
        bytes += skill.name.len() + description.len();
        if bytes > MAX_DESCRIBED_BYTES {
            break;
        }
        described.push((skill.name.as_str(), description));
    }
    let others = name_list(&skills[described.len()..]);
    Some(Instructions::Skills { described: &described, others: &others }.to_string())
}

/// Answers a call of the skill tool.
pub fn load(skills: &[Skill], arguments: &Value) -> Result<String, String> {
    let Some(skill) = skills.iter().find(|skill| arguments["name"] == skill.name) else {
        return Err(ExtensionMessage::UnknownSkill { known: &name_list(skills) }.to_string());
    };
    let folder = skill.folder.to_string_lossy();
    let body = skill.body.replace("${CLAUDE_SKILL_DIR}", &folder);
    let is_in_tree = skill.folder.is_relative();
    Ok(ExtensionMessage::Skill { body: &body, folder: &folder, is_in_tree }.to_string())
}

fn name_list(skills: &[Skill]) -> String {
    let names: Vec<&str> = skills.iter().map(|skill| skill.name.as_str()).collect();
    truncate(&names.join(", "), MAX_NAME_LIST_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_stays_small_however_many_skills_there_are() {
        let skill = |number| Skill {
            name: format!("skill-{number}"),
            description: "word ".repeat(1_000),
            body: String::new(),
            folder: "skills".into(),
        };
        let list = listing(&(0..1_000).map(skill).collect::<Vec<_>>()).unwrap();
        assert!(list.len() < 11_000, "{}", list.len());
        assert!(list.contains("- skill-0: word") && list.contains(", skill-99,"), "{list}");
        assert_eq!(listing(&[]), None);
    }
}
