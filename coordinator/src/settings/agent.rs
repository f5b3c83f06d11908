//! Which agent works, with which model, and on whose key.

use pleach_meter::{Provider, Wire};
use pleach_worker::protocol::{self, Agent, Model};

use super::Settings;
use crate::text::suggest;
use crate::{Problem, Result};

/// With no model set, the built-in agent takes the first of these whose key is there.
const DEFAULT_MODELS: [(&str, &str); 2] = [
    ("ANTHROPIC_API_KEY", "anthropic/claude-sonnet-5-6"),
    ("OPENAI_API_KEY", "openai/gpt-6.2-sol"),
];

#[derive(Clone)]
pub struct AgentChoice {
    pub agent: Agent,
    pub model: Option<ModelChoice>,
}

#[derive(Clone)]
pub struct ModelChoice {
    /// `PROVIDER/NAME`.
    pub name: String,
    pub provider: Provider,
    model: Model,
}

impl AgentChoice {
    /// A conversation goes on only with the agent and model that began it.
    pub(crate) fn identity(&self) -> String {
        let kind = match self.agent {
            Agent::Builtin { .. } => "builtin",
            Agent::Command { .. } => "command",
        };
        self.model.iter().fold(kind.to_owned(), |kind, model| format!("{kind} {}", model.name))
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
    pub(crate) fn agent(&self) -> Result<AgentChoice> {
        let named = self.all.model.as_deref();
        if let Some(script) = self.all.agent_command.clone() {
            // A program gets at a key that happens to be in the shell only if the user names a model.
            let model = named.map(|name| self.model(name)).transpose()?;
            let agent =
                Agent::Command { script, model: model.as_ref().map(|choice| choice.model.clone()) };
            return Ok(AgentChoice { agent, model });
        }
        let with_key =
            DEFAULT_MODELS.iter().find(|(key, _)| variable(key).is_some()).map(|(_, model)| *model);
        // A default key must never be sent to an address that was meant for another.
        let name = named.or(with_key.filter(|_| self.all.base_url.is_none())).ok_or_else(|| match self.all.base_url {
            Some(_) => Problem::new("--base-url is given, but no model", "Name it too, as in --model chat/NAME."),
            None => Problem::new(
                "no model is set, and no API key was found",
                "Set ANTHROPIC_API_KEY or OPENAI_API_KEY, name a local server with --model chat/NAME \
                 --base-url URL, or bring your own agent with --agent-command. `pleach demo` needs none of these.",
            ),
        })?;
        let model = self.model(name)?;
        Ok(AgentChoice { agent: Agent::Builtin { model: model.model.clone() }, model: Some(model) })
    }

    /// Every variable that may hold a provider's key, so that no worker inherits one.
    pub(crate) fn key_variables(&self) -> Vec<String> {
        let providers = pleach_meter::presets()
            .into_iter()
            .chain(self.all.providers.clone().unwrap_or_default());
        providers.filter_map(|(_, provider)| provider.key_env).collect()
    }

    fn model(&self, full_name: &str) -> Result<ModelChoice> {
        let mut providers = pleach_meter::presets();
        providers.extend(self.all.providers.clone().unwrap_or_default());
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
        let provider =
            Provider::resolve(provider, config, self.all.base_url.as_deref(), &variable)?;
        let (catalog, caps) = (self.catalog(), &self.all.caps);
        if caps.worker_usd.or(caps.run_usd).is_some()
            && catalog.price_at(provider.name(), name).is_none()
        {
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
        let max_output = catalog.max_output(name);
        let model = Model { name: name.to_owned(), wire, context_window, max_output };
        Ok(ModelChoice { name: full_name.to_owned(), provider, model })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
