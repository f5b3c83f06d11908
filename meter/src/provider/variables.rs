//! Reads the environment variables that a provider's settings name.

use super::SetupError;

pub(super) struct Variables<'a> {
    pub provider: &'a str,
    pub look_up: &'a dyn Fn(&str) -> Option<String>,
}

impl Variables<'_> {
    /// A variable's value, trimmed. A blank one counts as unset.
    pub fn get(&self, name: Option<&str>) -> Option<String> {
        let value = (self.look_up)(name?)?;
        let value = value.trim();
        if value.is_empty() { None } else { Some(value.to_owned()) }
    }

    /// Replaces each `${NAME}` in a setting.
    pub fn expand(&self, setting: &str) -> Result<String, SetupError> {
        let value_of = |name: &str| self.get(Some(name)).map(Some).ok_or(());
        match shellexpand::env_with_context(setting, value_of) {
            Ok(text) => Ok(text.into_owned()),
            Err(unset) => Err(SetupError {
                cause: format!(
                    "the provider `{}` needs {}, which is not set",
                    self.provider, unset.var_name
                ),
                mend: format!("export {}", unset.var_name),
            }),
        }
    }
}
