//! The coding agents of other makers that pleach can drive.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Model;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outside {
    Claude,
    Codex,
    Opencode,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Billing {
    /// Every call passes the meter.
    Metered(Model),
    /// The agent uses its own login, and reports its own usage. Both fields are as the user wrote them.
    Login { model: Option<String>, effort: Option<String> },
}

/// Tokens that an agent says it has used since its last report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

/// A conversation that an agent keeps in its own files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    /// The worktree in which it began.
    pub tree: PathBuf,
    /// All that has been reported of it, on the agent's own login.
    pub used: Usage,
}

impl Usage {
    pub fn plus(self, other: Usage) -> Usage {
        self.zip(other, u64::saturating_add)
    }

    /// By how much each count exceeds the other's.
    pub fn beyond(self, other: Usage) -> Usage {
        self.zip(other, u64::saturating_sub)
    }

    fn zip(self, other: Usage, join: fn(u64, u64) -> u64) -> Usage {
        Usage {
            input: join(self.input, other.input),
            cache_read: join(self.cache_read, other.cache_read),
            cache_write: join(self.cache_write, other.cache_write),
            output: join(self.output, other.output),
        }
    }
}

impl Outside {
    pub const ALL: [Outside; 3] = [Outside::Claude, Outside::Codex, Outside::Opencode];

    /// Also the name of its program.
    pub fn name(self) -> &'static str {
        match self {
            Outside::Claude => "claude",
            Outside::Codex => "codex",
            Outside::Opencode => "opencode",
        }
    }

    /// Only looks for the file that a login leaves. pleach never reads one.
    pub fn may_have_login(self, home: &Path) -> bool {
        let sign = match self {
            // On macOS the login itself is in the keychain.
            Outside::Claude => ".claude",
            Outside::Codex => ".codex/auth.json",
            Outside::Opencode => ".local/share/opencode/auth.json",
        };
        home.join(sign).exists()
    }
}
