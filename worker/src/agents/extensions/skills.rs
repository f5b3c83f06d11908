//! Skills: listed by name and description, and loaded when the model asks.
//!
//! No file is opened here. The lead has read each `SKILL.md`, and the agent reaches a skill's other
//! files with its ordinary tools, within their bounds.

use pleach_prompts::extensions::{Instructions, Said, SkillTool};
use serde_json::Value;

use super::{ExtraTool, clip};
use crate::protocol::Skill;

pub const TOOL: &str = "skill";

/// The list is sent with every request, so skills beyond these bounds get only their names.
const DESCRIPTIONS_BYTES: usize = 8_000;
const DESCRIPTION_CHARS: usize = 1_024;
const NAMES_CHARS: usize = 2_000;

pub fn tool(skills: &[Skill]) -> Option<ExtraTool> {
    skills.first().and_then(|_| serde_json::from_str(&SkillTool.to_string()).ok())
}

pub fn listing(skills: &[Skill]) -> Option<String> {
    let mut room = DESCRIPTIONS_BYTES;
    let described = skills.iter().map_while(|skill| {
        let description = clip(&skill.description, DESCRIPTION_CHARS);
        room = room.checked_sub(skill.name.len() + description.len())?;
        Some((skill.name.as_str(), description))
    });
    let described: Vec<_> = described.collect();
    let others = names(skills.iter().skip(described.len()));
    skills
        .first()
        .map(|_| Instructions::Skills { described: &described, others: &others }.to_string())
}

pub fn load(skills: &[Skill], arguments: &Value) -> Result<String, String> {
    let Some(skill) = skills.iter().find(|skill| arguments["name"] == skill.name) else {
        return Err(Said::UnknownSkill { known: &names(skills.iter()) }.to_string());
    };
    let folder = skill.folder.to_string_lossy();
    let body = skill.body.replace("${CLAUDE_SKILL_DIR}", &folder);
    Ok(Said::Skill { body: &body, folder: &folder, is_in_tree: skill.folder.is_relative() }
        .to_string())
}

fn names<'a>(skills: impl Iterator<Item = &'a Skill>) -> String {
    clip(&skills.map(|skill| skill.name.as_str()).collect::<Vec<_>>().join(", "), NAMES_CHARS)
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
