//! Waivers: the exceptions that one task has been granted.

use std::fmt;

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use super::{ReasonCode, Setback};

const FEWER_USER_TESTS: &str = "fewer tests";
const FEWER_AGENT_TESTS: &str = "fewer of the tests that the run wrote";

/// One exception to the rule. It belongs to one task, and never covers another's change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Waiver {
    /// This exact edit of a user's test or a protected file. `change` identifies the edited lines.
    Edit { path: String, change: Oid },
    /// Deleting up to this many files, though that is most of the project.
    MassDeletion { files: usize },
    /// The test with this id may stop running.
    LostTest(String),
    /// Fewer of the user's tests may pass. It is for runners that name no tests.
    FewerUserTests,
    /// Fewer of the tests that the run wrote may pass. It is for runners that name no tests.
    FewerAgentTests,
    /// The agent may make this tool call.
    ToolCall(String),
}

impl Waiver {
    /// Whether it excuses a test result. A result can't be traced to one task of a batch.
    pub fn excuses_a_result(&self) -> bool {
        matches!(self, Waiver::LostTest(_) | Waiver::FewerUserTests | Waiver::FewerAgentTests)
    }

    /// Reads the stored text of one of a setback's waivers. The setback tells which kind it is.
    fn parse(text: &str, setback: &Setback) -> Option<Waiver> {
        if setback.code == ReasonCode::CommandApproval {
            return Some(Waiver::ToolCall(text.to_owned()));
        }
        if setback.code == ReasonCode::MassDeletion {
            let count = text.strip_prefix("delete ")?.strip_suffix(" files")?;
            return Some(Waiver::MassDeletion { files: count.parse().ok()? });
        }
        if setback.names.is_empty() && text == FEWER_USER_TESTS {
            return Some(Waiver::FewerUserTests);
        }
        if setback.names.is_empty() && text == FEWER_AGENT_TESTS {
            return Some(Waiver::FewerAgentTests);
        }
        if let Some((path, change)) = text.rsplit_once(' ')
            && let Ok(change) = Oid::try_from(change.to_owned())
            && setback.names.iter().any(|name| name == path)
        {
            return Some(Waiver::Edit { path: path.to_owned(), change });
        }
        Some(Waiver::LostTest(text.to_owned()))
    }
}

/// The text under which the journal stores a waiver.
impl fmt::Display for Waiver {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Waiver::Edit { path, change } => write!(f, "{path} {change}"),
            Waiver::MassDeletion { files } => write!(f, "delete {files} files"),
            Waiver::LostTest(text) | Waiver::ToolCall(text) => f.write_str(text),
            Waiver::FewerUserTests => f.write_str(FEWER_USER_TESTS),
            Waiver::FewerAgentTests => f.write_str(FEWER_AGENT_TESTS),
        }
    }
}

impl Setback {
    /// Records the waivers that would let the same work pass.
    pub(crate) fn waivable_by(mut self, waivers: impl IntoIterator<Item = Waiver>) -> Setback {
        self.waivers = waivers.into_iter().map(|waiver| waiver.to_string()).collect();
        self
    }

    /// The waivers that would let the same work pass.
    pub(crate) fn needed_waivers(&self) -> Vec<Waiver> {
        self.waivers.iter().filter_map(|text| Waiver::parse(text, self)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ReasonCode::*;

    #[test]
    fn each_kind_is_stored_in_the_words_of_format_1_and_read_back() {
        let change = Oid::try_from("a".repeat(40)).unwrap();
        let stored_edit = format!("my tests/a.py {change}");
        let edit = Waiver::Edit { path: "my tests/a.py".into(), change };
        let lost = |id: &str| Waiver::LostTest(id.into());
        let cases: [(_, &[&str], _, &str); 8] = [
            (TestsEdited, &["my tests/a.py"], edit.clone(), &stored_edit),
            (ProtectedFile, &["my tests/a.py"], edit, &stored_edit),
            (MassDeletion, &["a"], Waiver::MassDeletion { files: 30 }, "delete 30 files"),
            (TestsEdited, &["a::b"], lost("a::b"), "a::b"),
            (TestsEdited, &["fewer tests"], lost("fewer tests"), "fewer tests"),
            (TestsEdited, &[], Waiver::FewerUserTests, "fewer tests"),
            (TestsVanished, &[], Waiver::FewerAgentTests, "fewer of the tests that the run wrote"),
            (CommandApproval, &[], Waiver::ToolCall("fewer tests".into()), "fewer tests"),
        ];
        for (code, names, waiver, stored) in cases {
            let names = names.iter().map(|name| name.to_string()).collect();
            let setback = Setback { names, ..Setback::new(code, "", "") };
            let setback = setback.waivable_by([waiver.clone()]);
            assert_eq!(setback.waivers, [stored]);
            assert_eq!(setback.needed_waivers(), [waiver]);
        }
    }
}
