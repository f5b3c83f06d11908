//! How a slot's commands are confined, and what the user has let in.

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
    /// Set-up has the network in any case.
    pub network: bool,
    /// Ports on the host's loopback that commands may reach.
    pub ports: Vec<u16>,
    /// Variables that commands get even though their names look secret.
    pub variables: Vec<String>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Hidden as the home folder is: the user's checkout, other slots, held-out tests.
    pub hidden: Vec<PathBuf>,
}
