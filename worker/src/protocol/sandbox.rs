//! How a slot's commands are confined, and what the user has allowed them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    Bubblewrap,
    Landlock,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    /// `None` runs commands with the user's own rights.
    pub confinement: Option<Confinement>,
    /// Whether all commands have the network. Set-up always has it.
    pub network: bool,
    /// Ports on the host's loopback that commands may reach.
    pub ports: Vec<u16>,
    /// Variables that commands get even though their names look secret.
    pub variables: Vec<String>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// The paths of both kinds that the user has named. A slot has links to them where tools look.
    #[serde(default)]
    pub linked: Vec<PathBuf>,
    /// Paths to hide besides the home folder: the user's checkout, other slots, held-out tests.
    pub hidden: Vec<PathBuf>,
}
