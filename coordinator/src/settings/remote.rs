//! Which slots run on other machines, and what starts them there.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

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

/// As the cluster takes it: `2`, `0.5` or `"4Gi"`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "a quantity such as 2 or \"4Gi\"")]
pub enum Quantity {
    Number(serde_json::Number),
    Text(String),
}

impl Remote {
    pub(super) fn of(layer: &Layer) -> Result<Option<Remote>> {
        let slots = layer.remote.unwrap_or(RemoteSlots::All);
        let launcher = match (&layer.launcher, &layer.kubernetes.image) {
            _ if slots == RemoteSlots::None => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(Problem::new(
                    "both `launcher` and `kubernetes.image` are set",
                    "Keep one of them.",
                ));
            }
            (Some(command), None) if command.trim().is_empty() => {
                return Err(Problem::new(
                    "the launcher is empty",
                    "Give one, such as --launcher \"ssh HOST\".",
                ));
            }
            (Some(command), None) => Launcher::Command(command.trim().to_owned()),
            (None, Some(_)) => {
                let template = layer.kubernetes.template.as_ref();
                let template =
                    template.map(|path| super::sandbox::existing("kubernetes.template", path));
                Launcher::Kubernetes(Box::new(Kubernetes {
                    template: template.transpose()?,
                    ..layer.kubernetes.clone()
                }))
            }
            (None, None) if layer.remote.is_some() => {
                let cause = "`remote` is set, but nothing to start remote slots with";
                return Err(Problem::new(cause, "Add --launcher CMD or --kubernetes IMAGE."));
            }
            (None, None) => return Ok(None),
        };
        Ok(Some(Remote { launcher, slots }))
    }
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
