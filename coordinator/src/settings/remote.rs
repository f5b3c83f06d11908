//! The settings that say which slots run on other machines, and what starts them there.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::sandbox::resolve_path;
use super::{Layer, Settings};
use crate::{Problem, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remote {
    pub launcher: Launcher,
    pub slots: RemoteSlots,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Launcher {
    /// A shell command, to which `pleach worker` is appended.
    Command(String),
    Kubernetes(Box<Kubernetes>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemoteSlots {
    All,
    Workers,
    Gates,
    None,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kubernetes {
    pub image: Option<String>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
    /// A file with a pod, to which pleach adds its own fields.
    pub template: Option<PathBuf>,
}

/// An amount of a resource as Kubernetes writes it: `2`, `0.5` or `"4Gi"`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "a quantity such as 2 or \"4Gi\"")]
pub enum Quantity {
    Number(serde_json::Number),
    Text(String),
}

impl Remote {
    /// Reads the remote settings of a layer. Returns `None` if every slot is local.
    pub(super) fn of(layer: &Layer) -> Result<Option<Remote>> {
        if layer.remote == Some(RemoteSlots::None) {
            return Ok(None);
        }
        let launcher = match (&layer.launcher, &layer.kubernetes.image) {
            (Some(command), None) => command_launcher(command)?,
            (None, Some(_)) => kubernetes_launcher(&layer.kubernetes)?,
            (Some(_), Some(_)) => {
                let cause = "both `launcher` and `kubernetes.image` are set";
                return Err(Problem::new(cause, "Keep one of them."));
            }
            (None, None) if layer.remote.is_some() => {
                let cause = "`remote` is set, but nothing to start remote slots with";
                return Err(Problem::new(cause, "Add --launcher CMD or --kubernetes IMAGE."));
            }
            (None, None) => return Ok(None),
        };
        Ok(Some(Remote { launcher, slots: layer.remote.unwrap_or(RemoteSlots::All) }))
    }
}

fn command_launcher(command: &str) -> Result<Launcher> {
    let command = command.trim();
    if command.is_empty() {
        let fix = "Give one, such as --launcher \"ssh HOST\".";
        return Err(Problem::new("the launcher is empty", fix));
    }
    Ok(Launcher::Command(command.to_owned()))
}

fn kubernetes_launcher(settings: &Kubernetes) -> Result<Launcher> {
    let mut cluster = settings.clone();
    if let Some(template) = &settings.template {
        cluster.template = Some(resolve_path("kubernetes.template", template)?);
    }
    Ok(Launcher::Kubernetes(Box::new(cluster)))
}

impl Settings {
    pub(crate) fn has_local_workers(&self) -> bool {
        self.remote.as_ref().is_none_or(|remote| remote.slots == RemoteSlots::Gates)
    }

    pub(crate) fn has_local_gates(&self) -> bool {
        self.remote.as_ref().is_none_or(|remote| remote.slots == RemoteSlots::Workers)
    }

    pub(crate) fn has_local_slots(&self) -> bool {
        self.has_local_workers() || self.has_local_gates()
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slots = match self.slots {
            RemoteSlots::Workers => "workers",
            RemoteSlots::Gates => "gates",
            RemoteSlots::All | RemoteSlots::None => "workers and gates",
        };
        match &self.launcher {
            Launcher::Command(command) => write!(f, "{slots}, through `{command}`"),
            Launcher::Kubernetes(cluster) => {
                write!(f, "{slots}, in pods of {}", cluster.image.as_deref().unwrap_or_default())
            }
        }
    }
}
