//! What a save leaves out of its commit, and why.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Something in a worktree that is not in its commit. The journal stores it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeftOut {
    /// A file, a folder with a slash at its end, or the branch that keeps a stash or a side branch.
    pub name: String,
    pub why: WhyLeftOut,
}

/// The reasons that most often mean lost work come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhyLeftOut {
    Unreadable,
    /// Git would not store it, for its name or because its filter failed.
    Refused,
    Stash,
    SideBranch,
    /// A link to a place that only this machine has.
    Link,
    Ignored,
    /// A copy from the user's checkout, which `.worktreeinclude` lists.
    Included,
    MadeBySetup,
    /// A cache, a virtual environment, build output or a tool's own file.
    Generated,
}

impl LeftOut {
    pub fn new(name: &[u8], why: WhyLeftOut) -> LeftOut {
        LeftOut { name: pleach_text::from_output(name), why }
    }
}

impl WhyLeftOut {
    /// Whether the work is kept on a branch of its own, which [`LeftOut::name`] then names.
    pub fn is_on_a_branch(self) -> bool {
        matches!(self, WhyLeftOut::Stash | WhyLeftOut::SideBranch)
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        let why = match self.why {
            WhyLeftOut::Stash => return write!(f, "a stash (kept as {name})"),
            WhyLeftOut::SideBranch => return write!(f, "a side branch (kept as {name})"),
            WhyLeftOut::Unreadable => "can't be read",
            WhyLeftOut::Refused => "git can't store it",
            WhyLeftOut::Link => "a link to a path on this machine",
            WhyLeftOut::Ignored => "ignored by git",
            WhyLeftOut::Included => "a copy that .worktreeinclude lists",
            WhyLeftOut::MadeBySetup => "made by set-up",
            WhyLeftOut::Generated => "a cache, or a tool's own output",
        };
        write!(f, "{name} ({why})")
    }
}
