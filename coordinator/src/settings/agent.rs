//! Which agent plays a role, with which model, and on whose bill.

use pleach_meter::{Provider, Wire};
use pleach_worker::protocol::{self, Agent, Billing, Model, Outside};

use super::layer::Role;
use super::{AgentKind, Settings};
use crate::text::suggest;
use crate::{Problem, Result, programs};

/// With no model set, an agent takes the first of these that it can speak to and whose key is there.
const DEFAULT_MODELS: [(Wire, &str, &str); 2] = [
    (Wire::Messages, "ANTHROPIC_API_KEY", "anthropic/claude-sonnet-5-6"),
    (Wire::Responses, "OPENAI_API_KEY", "openai/gpt-6.2-sol"),
];

#[derive(Clone)]
pub struct AgentChoice {
    pub agent: Agent,
    /// `None` where no call passes the meter.
    pub model: Option<ModelChoice>,
    /// The role's own prompt.
    pub(crate) instructions: Option<String>,
}

#[derive(Clone)]
pub struct ModelChoice {
    /// `PROVIDER/NAME`.
    pub name: String,
    pub provider: Provider,
    model: Model,
}

impl AgentChoice {
    pub fn name(&self) -> &'static str {
        match self.agent {
            Agent::Builtin { .. } => "builtin",
            Agent::Command { .. } => "command",
            Agent::Outside { program, .. } => program.name(),
        }
    }

    pub fn has_login(&self) -> bool {
        matches!(self.agent, Agent::Outside { billing: Billing::Login { .. }, .. })
    }

    /// A conversation goes on only with the agent and model that began it.
    pub(crate) fn identity(&self) -> String {
        self.model
            .iter()
            .fold(self.name().to_owned(), |name, model| format!("{name} {}", model.name))
    }

    /// The provider's key, unless it is so short that it can only be a stand-in.
    pub(crate) fn key(&self) -> Option<String> {
        let key = variable(self.model.as_ref()?.provider.key_env()?)?;
        Some(key.trim().to_owned()).filter(|key| key.len() >= 16)
    }

    /// Whether it can be told only what is new, since it remembers the rest.
    pub(crate) fn remembers(&self) -> bool {
        !matches!(self.agent, Agent::Command { .. })
    }
}

impl Settings {
    /// What the role leaves open comes from the run's own agent and model.
    pub(super) fn agent(&self, role: &Role) -> Result<AgentChoice> {
        let (kind, script) = match (role.agent, &role.agent_command) {
            (None, None) => (self.all.agent, &self.all.agent_command),
            own => own,
        };
        let program = match kind {
            Some(AgentKind::Claude) => Some(Outside::Claude),
            Some(AgentKind::Codex) => Some(Outside::Codex),
            Some(AgentKind::Opencode) => Some(Outside::Opencode),
            Some(AgentKind::Builtin) | None => None,
        };
        // The run's model is not forced on another agent that could not speak to it.
        let suits = |name: &&str| {
            kind == self.all.agent || self.wire_of(name).is_none_or(|wire| speaks(program, wire))
        };
        let named = role.model.as_deref().or(self.all.model.as_deref().filter(suits));
        let (agent, model) = match (script, program) {
            // A program gets at a key that happens to be in the shell only if the user names a model.
            (Some(script), _) => {
                let choice = named.map(|name| self.model(name, role)).transpose()?;
                (
                    Agent::Command {
                        script: script.clone(),
                        model: choice.as_ref().map(|choice| choice.model.clone()),
                    },
                    choice,
                )
            }
            (None, Some(program)) if self.all.agent_login == Some(true) => (
                Agent::Outside {
                    program,
                    billing: Billing::Login {
                        model: named.map(str::to_owned),
                        effort: role.effort.clone(),
                    },
                },
                None,
            ),
            (None, _) => {
                let choice =
                    self.model(named.map_or_else(|| self.default_model(program), Ok)?, role)?;
                let model = choice.model.clone();
                let agent = match program {
                    Some(program) if !speaks(Some(program), choice.provider.wire()) => {
                        return Err(mismatch(program, &choice.name));
                    }
                    Some(program) => Agent::Outside { program, billing: Billing::Metered(model) },
                    None => Agent::Builtin { model },
                };
                (agent, Some(choice))
            }
        };
        Ok(AgentChoice { agent, model, instructions: role.prompt.clone() })
    }

    /// Every variable that may hold a provider's key, so that no worker inherits one. That includes
    /// those of presets that the user has replaced.
    pub(crate) fn key_variables(&self) -> Vec<String> {
        let providers = pleach_meter::presets()
            .into_iter()
            .chain(self.all.providers.clone().unwrap_or_default());
        providers.filter_map(|(_, provider)| provider.key_env).collect()
    }

    fn default_model(&self, program: Option<Outside>) -> Result<&'static str> {
        // A default key must never be sent to an address that was meant for another.
        if self.all.base_url.is_some() && self.all.model.is_none() {
            return Err(Problem::new(
                "--base-url is given, but no model",
                "Name it too, as in --model chat/NAME.",
            ));
        }
        let mut models = DEFAULT_MODELS.into_iter().filter(|(wire, ..)| speaks(program, *wire));
        let Some((_, key, model)) = models.clone().find(|(_, key, _)| variable(key).is_some())
        else {
            return Err(no_key(
                program,
                &models.by_ref().map(|(_, key, _)| key).collect::<Vec<_>>().join(" or "),
            ));
        };
        let has_login = |program: &Outside| {
            std::env::home_dir().is_some_and(|home| program.may_have_login(&home))
        };
        match program.filter(has_login) {
            // A subscriber who has a key in their shell must not find it billed.
            Some(program) => Err(Problem::new(
                format!("{} may have a login of its own, and {key} is set too", program.name()),
                format!(
                    "Say which pays: --agent-login for the login, or --model {model} for the key."
                ),
            )),
            None => Ok(model),
        }
    }

    fn providers(&self) -> std::collections::BTreeMap<String, pleach_meter::ProviderConfig> {
        pleach_meter::presets()
            .into_iter()
            .chain(self.all.providers.clone().unwrap_or_default())
            .collect()
    }

    fn wire_of(&self, full_name: &str) -> Option<Wire> {
        Some(self.providers().get(full_name.split_once('/')?.0)?.wire)
    }

    fn model(&self, full_name: &str, role: &Role) -> Result<ModelChoice> {
        let providers = self.providers();
        let known: Vec<_> = providers.keys().map(String::as_str).collect();
        let Some((provider, name)) =
            full_name.split_once('/').filter(|(_, name)| !name.trim().is_empty())
        else {
            let mend = format!(
                "Write it as PROVIDER/NAME, where the provider is one of: {}.",
                known.join(", ")
            );
            return Err(Problem::new(
                format!("the model `{full_name}` is not a provider and a name"),
                mend,
            ));
        };
        let config = providers.get(provider).ok_or_else(|| {
            Problem::new(
                format!("`{full_name}` names the unknown provider `{provider}`"),
                suggest(provider, &known),
            )
        })?;
        // The address is that of the run's own provider, and no other's key may be sent to it.
        let is_the_runs =
            self.all.model.as_ref().is_none_or(|model| model.split('/').next() == Some(provider));
        let provider = Provider::resolve(
            provider,
            config,
            self.all.base_url.as_deref().filter(|_| is_the_runs),
            &variable,
        )?;
        let catalog = self.catalog();
        if self.has_dollar_cap() && catalog.price_at(provider.name(), name).is_none() {
            return Err(Problem::new(
                format!("a dollar cap is set, but the price of `{name}` is not known"),
                format!(
                    "Cap tokens instead (--worker-tokens, --run-tokens), or add [prices.\"{name}\"] with \
                     `input` and `output` in dollars per million tokens to {}.",
                    super::user_file()?.display()
                ),
            ));
        }
        let wire = match provider.wire() {
            Wire::Messages => protocol::Wire::Messages,
            Wire::Responses => protocol::Wire::Responses,
            Wire::Chat => protocol::Wire::Chat,
        };
        let context_window =
            self.all.builtin.context_window.map(|tokens| tokens.0).or(catalog.context_window(name));
        let model = Model {
            name: name.to_owned(),
            wire,
            context_window,
            max_output: catalog.max_output(name),
            effort: role.effort.clone(),
        };
        Ok(ModelChoice { name: full_name.to_owned(), provider, model })
    }

    fn has_dollar_cap(&self) -> bool {
        let of_roles = self.all.roles.values().map(|role| role.worker_usd);
        of_roles.chain([self.all.caps.worker_usd, self.all.caps.run_usd]).any(|cap| cap.is_some())
    }
}

fn speaks(program: Option<Outside>, wire: Wire) -> bool {
    match program {
        Some(Outside::Claude) => wire == Wire::Messages,
        Some(Outside::Codex) => wire == Wire::Responses,
        Some(Outside::Opencode) | None => true,
    }
}

fn mismatch(program: Outside, model: &str) -> Problem {
    let example = DEFAULT_MODELS
        .iter()
        .find(|(wire, ..)| speaks(Some(program), *wire))
        .map_or("", |(.., model)| model);
    Problem::new(
        format!("{} can't speak to the provider of `{model}`", program.name()),
        format!("Give it a model such as {example}."),
    )
}

fn no_key(program: Option<Outside>, keys: &str) -> Problem {
    if let Some(program) = program {
        let mend =
            format!("Set {keys}, or add --agent-login to use its own login, under a soft cap.");
        return Problem::new(format!("no API key was found for {}", program.name()), mend);
    }
    let found =
        Outside::ALL.into_iter().map(Outside::name).filter(|name| programs::find(name).is_some());
    let found: String = found
        .map(|name| {
            format!("Found {name}: to use it on its own login, add --agent {name} --agent-login.\n")
        })
        .collect();
    let others = "name a local server with --model chat/NAME --base-url URL, or bring your own agent with --agent-command";
    Problem::new(
        "no model is set, and no API key was found",
        format!("{found}Set {keys}, {others}. `pleach demo` needs none of these."),
    )
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
