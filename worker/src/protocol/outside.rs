//! The coding agents of other makers that pleach can drive.

use std::path::Path;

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
    /// The agent uses its own login, and reports its own usage. `model` is as the user wrote it.
    Login { model: Option<String> },
}

/// Tokens that an agent says it has used since its last report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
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
