//! An agent's last message, split into the parts that its prompt asks for.

use std::fmt;
use std::iter::Peekable;
use std::str::Lines;

use crate::text::clip_at_word;

const MISSING_TAG: &str = "MISSING:";
const NOTE_TAG: &str = "NOTE:";
const TEST_EDIT_TAG: &str = "TEST EDIT:";
const SUBJECT_TAG: &str = "Commit subject:";

/// How agents say that a list is empty.
const NOTHING: [&str; 4] = ["", "n/a", "none", "nothing"];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct HandOff {
    /// The subject that the agent offers for its commit.
    pub subject: Option<String>,
    /// All the lines that have no tag.
    pub summary: String,
    /// What the task asked for and the agent has not done. These are never cut.
    pub missing: Vec<String>,
    /// Why it has changed the user's tests.
    pub test_edits: Vec<String>,
    /// What every later agent should know.
    pub notes: Vec<String>,
}

impl HandOff {
    pub const MAX_SUMMARY_CHARACTERS: usize = 2000;
    pub const MAX_NOTE_CHARACTERS: usize = 500;

    pub fn parse(message: &str) -> HandOff {
        let mut hand_off = HandOff::default();
        let mut summary = Vec::new();
        let mut lines = message.lines().peekable();
        while let Some(line) = lines.next() {
            if let Some(subject) = after_tag(line, SUBJECT_TAG) {
                if !subject.is_empty() {
                    hand_off.subject = Some(without_quotes(subject).to_owned());
                }
            } else if let Some(note) = after_tag(line, NOTE_TAG) {
                let note = with_wrapped_lines(note, &mut lines);
                if !is_nothing(&note) {
                    hand_off.notes.push(clip_at_word(&note, HandOff::MAX_NOTE_CHARACTERS));
                }
            } else if let Some(reason) = after_tag(line, TEST_EDIT_TAG) {
                let reason = with_wrapped_lines(reason, &mut lines);
                if !is_nothing(&reason) {
                    hand_off.test_edits.push(clip_at_word(&reason, HandOff::MAX_NOTE_CHARACTERS));
                }
            } else if let Some(gap) = after_tag(line, MISSING_TAG) {
                hand_off.missing.push(with_wrapped_lines(gap, &mut lines));
                // A tag on a line of its own is the heading of a list.
                while gap.is_empty()
                    && let Some(line) =
                        lines.next_if(|line| line.trim().is_empty() || list_item(line).is_some())
                {
                    hand_off.missing.extend(list_item(line).map(str::to_owned));
                }
            } else {
                summary.push(line);
            }
        }
        hand_off.missing.retain(|gap| !is_nothing(gap));
        hand_off.summary = clip_at_word(summary.join("\n").trim(), HandOff::MAX_SUMMARY_CHARACTERS);
        hand_off
    }

    /// The summary and the gaps, which is what another agent needs of this one task.
    pub fn for_another_agent(self) -> String {
        HandOff { subject: None, notes: Vec::new(), ..self }.to_string()
    }
}

/// Writes a message that parses to the same hand-off.
impl fmt::Display for HandOff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        lines.extend(self.subject.iter().map(|subject| format!("{SUBJECT_TAG} {subject}")));
        if !self.summary.is_empty() {
            lines.push(self.summary.clone());
        }
        lines.extend(self.missing.iter().map(|gap| format!("{MISSING_TAG} {gap}")));
        lines.extend(self.test_edits.iter().map(|reason| format!("{TEST_EDIT_TAG} {reason}")));
        lines.extend(self.notes.iter().map(|note| format!("{NOTE_TAG} {note}")));
        f.write_str(&lines.join("\n"))
    }
}

/// The rest of a line that starts with the tag. Agents often write it as a list item, or in bold.
fn after_tag<'a>(line: &'a str, tag: &str) -> Option<&'a str> {
    let rest = line.trim_start_matches([' ', '-', '*', '#']).strip_prefix(tag)?;
    Some(rest.trim_start_matches('*').trim())
}

/// Adds the lines over which a sentence goes on. Those begin with a lower-case letter.
fn with_wrapped_lines(start: &str, lines: &mut Peekable<Lines>) -> String {
    let mut text = start.to_owned();
    while let Some(line) = lines.next_if(|line| line.trim().starts_with(char::is_lowercase)) {
        text = format!("{text} {}", line.trim());
    }
    text.trim().to_owned()
}

fn without_quotes(text: &str) -> &str {
    let inner = text.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    inner.filter(|inner| !inner.contains('`')).unwrap_or(text)
}

fn list_item(line: &str) -> Option<&str> {
    let (marker, text) = line.trim().split_once(' ')?;
    let is_number = marker.strip_suffix('.').is_some_and(|number| number.parse::<u32>().is_ok());
    if is_number || marker == "-" || marker == "*" { Some(text.trim()) } else { None }
}

fn is_nothing(text: &str) -> bool {
    NOTHING.contains(&text.trim_end_matches('.').to_lowercase().as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_found_however_they_are_written_and_outlast_any_summary() {
        let long_gap = "floats ".repeat(1000);
        let message = format!(
            "Commit subject: Add it\n{}\n- **MISSING:** {long_gap}\nMISSING: None.\n\
             ## MISSING:\n\n1. unions\n- bit fields\nNOTE: use tabs",
            "word ".repeat(1000)
        );
        let hand_off = HandOff::parse(&message);
        assert_eq!(hand_off.missing, [long_gap.trim(), "unions", "bit fields"]);
        assert!(hand_off.summary.ends_with(" word…"));
        assert_eq!(hand_off.notes, ["use tabs"]);
        assert_eq!(HandOff::parse(&hand_off.to_string()), hand_off);
    }

    #[test]
    fn a_wrapped_gap_stays_whole_and_a_subject_loses_its_backticks() {
        let hand_off = HandOff::parse(
            "**Commit subject:** `Add b`\nMISSING: floats,\nfor want of time.\nDone.",
        );
        assert_eq!(hand_off.subject.as_deref(), Some("Add b"));
        assert_eq!(hand_off.missing, ["floats, for want of time."]);
        assert_eq!(hand_off.summary, "Done.");
    }
}
