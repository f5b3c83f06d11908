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
    /// Every model call goes through the meter.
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
    /// The worktree in which the conversation began.
    pub tree: PathBuf,
    /// The usage that has been reported to the lead so far. It stays zero for a metered agent.
    pub used: Usage,
}

impl Usage {
    pub fn plus(self, other: Usage) -> Usage {
        self.combine(other, u64::saturating_add)
    }

    /// Subtracts each of the other's counts, stopping at zero.
    pub fn saturating_sub(self, other: Usage) -> Usage {
        self.combine(other, u64::saturating_sub)
    }

    fn combine(self, other: Usage, operation: fn(u64, u64) -> u64) -> Usage {
        Usage {
            input: operation(self.input, other.input),
            cache_read: operation(self.cache_read, other.cache_read),
            cache_write: operation(self.cache_write, other.cache_write),
            output: operation(self.output, other.output),
        }
    }
}

impl Outside {
    pub const ALL: [Outside; 3] = [Outside::Claude, Outside::Codex, Outside::Opencode];

    /// The agent's name, which is also the name of its program.
    pub fn name(self) -> &'static str {
        match self {
            Outside::Claude => "claude",
            Outside::Codex => "codex",
            Outside::Opencode => "opencode",
        }
    }

    /// Whether the file that a login leaves in `home` exists. pleach never reads that file.
    pub fn may_have_login(self, home: &Path) -> bool {
        let login_file = match self {
            // On macOS the login itself is in the keychain.
            Outside::Claude => ".claude",
            Outside::Codex => ".codex/auth.json",
            Outside::Opencode => ".local/share/opencode/auth.json",
        };
        home.join(login_file).exists()
    }
}
