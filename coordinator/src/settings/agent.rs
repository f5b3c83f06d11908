//! Chooses the agent and the model for a role, and decides who pays for its calls.

use std::collections::BTreeMap;

use pleach_meter::{Provider, ProviderConfig, Wire};
use pleach_worker::protocol::{self, Agent, Billing, Model, Outside};

use super::layer::Role;
use super::{AgentKind, Settings};
use crate::text::suggest;
use crate::{Problem, Result, programs};

/// A key that is shorter than this can only be a placeholder, as for a local server.
const MIN_KEY_LENGTH: usize = 16;

struct DefaultModel {
    name: &'static str,
    wire: Wire,
    key_variable: &'static str,
}

/// With no model set, an agent takes the first of these that it supports and whose key is set.
const DEFAULT_MODELS: &[DefaultModel] = &[
    DefaultModel {
        name: "anthropic/claude-sonnet-5-6",
        wire: Wire::Messages,
        key_variable: "ANTHROPIC_API_KEY",
    },
    DefaultModel {
        name: "openai/gpt-6.2-sol",
        wire: Wire::Responses,
        key_variable: "OPENAI_API_KEY",
    },
];

#[derive(Clone)]
pub struct AgentChoice {
    pub agent: Agent,
    /// `None` if the agent's calls do not go through the meter.
    pub model: Option<ModelChoice>,
    /// The role's own prompt.
    pub(crate) instructions: Option<String>,
}

#[derive(Clone)]
pub struct ModelChoice {
    /// The model as `PROVIDER/NAME`.
    pub name: String,
    pub provider: Provider,
    pub(crate) model: Model,
}

impl ModelChoice {
    /// The model, and the address to which its calls go.
    pub fn describe(&self) -> String {
        let (name, url) = (&self.name, self.provider.base_url());
        match self.provider.base_url_env() {
            Some(variable) => format!("{name} at {url} (from {variable})"),
            None => format!("{name} at {url}"),
        }
    }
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

    /// Names the agent and the model. A conversation is continued only by the pair that began it.
    pub(crate) fn identity(&self) -> String {
        match &self.model {
            Some(model) => format!("{} {}", self.name(), model.name),
            None => self.name().to_owned(),
        }
    }

    /// The provider's key, unless it is only a placeholder.
    pub(crate) fn key(&self) -> Option<String> {
        let variable = self.model.as_ref()?.provider.key_env()?;
        let key = env_value(variable)?.trim().to_owned();
        if key.len() < MIN_KEY_LENGTH { None } else { Some(key) }
    }

    pub(crate) fn is_builtin(&self) -> bool {
        matches!(self.agent, Agent::Builtin { .. })
    }

    /// Whether the agent keeps its conversation between attempts, and so need only be told what is new.
    pub(crate) fn keeps_conversation(&self) -> bool {
        !matches!(self.agent, Agent::Command { .. })
    }
}

impl Settings {
    /// Chooses a role's agent and model. What the role does not set comes from the run's settings.
    pub(super) fn choose_agent(&self, role: &Role) -> Result<AgentChoice> {
        let (kind, script) = if role.agent.is_some() || role.agent_command.is_some() {
            (role.agent, &role.agent_command)
        } else {
            (self.all.agent, &self.all.agent_command)
        };
        let program = outside_program(kind);
        let model_name = role.model.as_deref().or_else(|| self.inherited_model(kind));

        if let Some(script) = script {
            return self.command_agent(script, model_name, role);
        }
        if let Some(program) = program
            && self.all.agent_login == Some(true)
        {
            return Ok(login_agent(program, model_name, role));
        }
        self.metered_agent(program, model_name, role)
    }

    /// The run's model, unless `kind` is not the run's agent and does not support that model.
    fn inherited_model(&self, kind: Option<AgentKind>) -> Option<&str> {
        let name = self.all.model.as_deref()?;
        if kind != self.all.agent
            && let Some(wire) = self.wire_of(name)
            && !supports(outside_program(kind), wire)
        {
            return None;
        }
        Some(name)
    }

    /// The user's own program gets no default model, so that it can't spend a key that merely
    /// happens to be in the shell.
    fn command_agent(
        &self,
        script: &str,
        model_name: Option<&str>,
        role: &Role,
    ) -> Result<AgentChoice> {
        let choice = match model_name {
            Some(name) => Some(self.choose_model(name, role)?),
            None => None,
        };
        let model = choice.as_ref().map(|choice| choice.model.clone());
        let agent = Agent::Command { script: script.to_owned(), model };
        Ok(AgentChoice { agent, model: choice, instructions: role.prompt.clone() })
    }

    /// An agent whose calls go through the meter: `program`, or else the built-in agent.
    fn metered_agent(
        &self,
        program: Option<Outside>,
        model_name: Option<&str>,
        role: &Role,
    ) -> Result<AgentChoice> {
        let model_name = match model_name {
            Some(name) => name,
            None => self.default_model(program)?,
        };
        let choice = self.choose_model(model_name, role)?;
        let model = choice.model.clone();
        let agent = match program {
            Some(program) if !supports(Some(program), choice.provider.wire()) => {
                return Err(unsupported_model(program, &choice.name));
            }
            Some(program) => Agent::Outside { program, billing: Billing::Metered(model) },
            None => Agent::Builtin { model },
        };
        Ok(AgentChoice { agent, model: Some(choice), instructions: role.prompt.clone() })
    }

    /// Every variable that may hold a provider's key or a forge's token, so that no worker inherits one. That includes
    /// those of presets that the user has replaced.
    pub(crate) fn key_variables(&self) -> Vec<String> {
        let keys =
            self.provider_definitions().flat_map(|(_, provider)| provider.secret_variables());
        keys.chain(self.token_variables()).collect()
    }

    /// Whether the settings name a model or an agent. A key that is merely in the shell does not count.
    pub(crate) fn names_an_agent(&self) -> bool {
        let all = &self.all;
        all.model.is_some()
            || all.agent.is_some()
            || all.agent_command.is_some()
            || all.roles.contains_key(super::crew::WORKER)
    }

    /// The presets, and then the user's own providers.
    fn provider_definitions(&self) -> impl Iterator<Item = (String, ProviderConfig)> {
        let users = self.all.providers.clone().unwrap_or_default();
        pleach_meter::presets().into_iter().chain(users)
    }

    /// The providers by name. A user's provider replaces a preset of the same name.
    fn providers(&self) -> BTreeMap<String, ProviderConfig> {
        self.provider_definitions().collect()
    }

    fn wire_of(&self, full_name: &str) -> Option<Wire> {
        let (provider, _) = full_name.split_once('/')?;
        self.providers().get(provider).map(|config| config.wire)
    }

    fn default_model(&self, program: Option<Outside>) -> Result<&'static str> {
        // A default model's key must never be sent to an address that was meant for another.
        if self.all.base_url.is_some() && self.all.model.is_none() {
            return Err(Problem::new(
                "--base-url needs --model too, even when a key is set",
                "Name the model that the server has, as in --model chat/NAME.",
            ));
        }
        let with_key = default_models(program).find(|model| self.has_key(model));
        let Some(DefaultModel { name, key_variable, .. }) = with_key else {
            return Err(no_key_found(program));
        };
        // A subscriber who also has a key in their shell must not find that key billed.
        if let Some(program) = program
            && let Some(home) = std::env::home_dir()
            && program.may_have_login(&home)
        {
            let agent = program.name();
            return Err(Problem::new(
                format!("{agent} may have a login of its own, and {key_variable} is set too"),
                format!(
                    "Say which pays: --agent-login for the login, or --model {name} for the key."
                ),
            ));
        }
        Ok(name)
    }

    fn has_key(&self, model: &DefaultModel) -> bool {
        let provider = model.name.split('/').next().unwrap_or_default();
        let Some(config) = self.providers().remove(provider) else { return false };
        let mut variables = config.key_env.iter().chain(&config.token_env);
        env_value(model.key_variable).is_some()
            || config.key_command.is_some()
            || variables.any(|name| env_value(name).is_some())
    }

    /// Resolves a model that is named as `PROVIDER/NAME`.
    fn choose_model(&self, full_name: &str, role: &Role) -> Result<ModelChoice> {
        let (provider, name) = self.resolve_provider(full_name)?;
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
        let configured_window = self.all.builtin.context_window.map(|tokens| tokens.0);
        let model = Model {
            name: name.to_owned(),
            wire,
            context_window: configured_window.or(catalog.context_window(name)),
            max_output: catalog.max_output(name),
            output_limit: provider.max_output(),
            effort: role.effort.clone(),
        };
        Ok(ModelChoice { name: full_name.to_owned(), provider, model })
    }

    /// Splits `PROVIDER/NAME`, and returns the provider with the model's own name.
    fn resolve_provider<'a>(&self, full_name: &'a str) -> Result<(Provider, &'a str)> {
        let providers = self.providers();
        let known: Vec<&str> = providers.keys().map(String::as_str).collect();
        let (provider, name) = full_name.split_once('/').unwrap_or((full_name, ""));
        if name.trim().is_empty() {
            let known = known.join(", ");
            return Err(Problem::new(
                format!("the model `{full_name}` is not a provider and a name"),
                format!("Write it as PROVIDER/NAME, where the provider is one of: {known}."),
            ));
        }
        let Some(config) = providers.get(provider) else {
            let cause = format!("`{full_name}` names the unknown provider `{provider}`");
            return Err(Problem::new(cause, suggest(provider, &known)));
        };
        let provider =
            Provider::resolve(provider, config, self.base_url_for(provider), &env_value)?;
        Ok((provider, name))
    }

    /// `base_url` applies only to the provider of the run's model, so that no other's key is sent there.
    fn base_url_for(&self, provider: &str) -> Option<&str> {
        if let Some(run_model) = &self.all.model
            && run_model.split('/').next() != Some(provider)
        {
            return None;
        }
        self.all.base_url.as_deref()
    }

    fn has_dollar_cap(&self) -> bool {
        self.all.caps.worker_usd.is_some()
            || self.all.caps.run_usd.is_some()
            || self.all.roles.values().any(|role| role.worker_usd.is_some())
    }
}

/// An outside agent that pays through its own login, so that its calls bypass the meter.
fn login_agent(program: Outside, model_name: Option<&str>, role: &Role) -> AgentChoice {
    let billing =
        Billing::Login { model: model_name.map(str::to_owned), effort: role.effort.clone() };
    let agent = Agent::Outside { program, billing };
    AgentChoice { agent, model: None, instructions: role.prompt.clone() }
}

/// Returns `None` for the built-in agent.
fn outside_program(kind: Option<AgentKind>) -> Option<Outside> {
    match kind? {
        AgentKind::Builtin => None,
        AgentKind::Claude => Some(Outside::Claude),
        AgentKind::Codex => Some(Outside::Codex),
        AgentKind::Opencode => Some(Outside::Opencode),
    }
}

/// Whether `program`, or else the built-in agent, can use a provider's wire format.
fn supports(program: Option<Outside>, wire: Wire) -> bool {
    match program {
        Some(Outside::Claude) => wire == Wire::Messages,
        Some(Outside::Codex) => wire == Wire::Responses,
        Some(Outside::Opencode) | None => true,
    }
}

/// The default models that `program`, or else the built-in agent, supports.
fn default_models(program: Option<Outside>) -> impl Iterator<Item = &'static DefaultModel> {
    DEFAULT_MODELS.iter().filter(move |model| supports(program, model.wire))
}

fn unsupported_model(program: Outside, model: &str) -> Problem {
    let example = default_models(Some(program)).next().map_or("", |model| model.name);
    Problem::new(
        format!("{} does not support the API of the provider of `{model}`", program.name()),
        format!("Give it a model such as {example}."),
    )
}

fn no_key_found(program: Option<Outside>) -> Problem {
    let variables: Vec<&str> = default_models(program).map(|model| model.key_variable).collect();
    let variables = variables.join(" or ");
    if let Some(program) = program {
        return Problem::new(
            format!("no API key was found for {}", program.name()),
            format!(
                "Set {variables}, or add --agent-login to use its own login, under a soft cap."
            ),
        );
    }

    let mut advice = Vec::new();
    for name in Outside::ALL.map(Outside::name) {
        if programs::find(name).is_some() {
            advice.push(format!(
                "Found {name}: to use it on its own login, add --agent {name} --agent-login."
            ));
        }
    }
    advice.push(format!(
        "Set {variables}, name a local server with --model chat/NAME --base-url URL, or bring \
         your own agent with --agent-command. `pleach demo` needs none of these."
    ));
    Problem::new("no model is set, and no API key was found", advice.join("\n"))
}

/// The value of an environment variable. A blank one counts as unset.
fn env_value(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
