//! Looks up a model's price and limits by its name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::Price;

/// The version suffixes that a model's name may have. `#` stands for a digit.
const VERSION_SUFFIXES: [&str; 4] = ["-########", "@########", "-####-##-##", "-latest"];

static MODELS: LazyLock<BTreeMap<String, Model>> = LazyLock::new(|| {
    toml::from_str(include_str!("../data/models.toml")).expect("the built-in models are valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Model {
    context_window: u64,
    max_output: u64,
    price: Price,
}

/// The built-in models, with the user's prices on top. A name with a date at its end finds the undated entry.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    user_prices: BTreeMap<String, Price>,
}

impl Catalog {
    /// The keys of `user_prices` are `NAME` or `PROVIDER/NAME`.
    pub fn new(user_prices: BTreeMap<String, Price>) -> Self {
        Self { user_prices }
    }

    /// The model's price at any provider. Where the provider is known, [`Self::price_at`] is exact.
    pub fn price(&self, model: &str) -> Option<&Price> {
        let user_price = look_up(model, |name| {
            self.user_prices.get(name).or_else(|| self.user_price_at_any_provider(name))
        });
        user_price.or_else(|| built_in_price(model))
    }

    /// The price that calls to this model at this provider are charged.
    pub fn price_at(&self, provider: &str, model: &str) -> Option<&Price> {
        let user_price = look_up(model, |name| {
            let at_provider = self.user_prices.get(&format!("{provider}/{name}"));
            at_provider.or_else(|| self.user_prices.get(name))
        });
        user_price.or_else(|| built_in_price(model))
    }

    fn user_price_at_any_provider(&self, model: &str) -> Option<&Price> {
        for (key, price) in &self.user_prices {
            if let Some((_provider, name)) = key.split_once('/')
                && name == model
            {
                return Some(price);
            }
        }
        None
    }

    pub fn context_window(&self, model: &str) -> Option<u64> {
        Some(built_in(without_maker(model))?.context_window)
    }

    pub fn max_output(&self, model: &str) -> Option<u64> {
        Some(built_in(without_maker(model))?.max_output)
    }
}

fn built_in(model: &str) -> Option<&'static Model> {
    look_up(model, |name| MODELS.get(name))
}

fn built_in_price(model: &str) -> Option<&'static Price> {
    Some(&built_in(model)?.price)
}

/// Tries the model's full name, and then its name without a version suffix.
fn look_up<T>(model: &str, get: impl Fn(&str) -> Option<T>) -> Option<T> {
    get(model).or_else(|| get(strip_version_suffix(model)?))
}

/// Removes the `maker/` or `maker.` that resellers put before a model's name. This is only for looking up
/// limits, because a reseller's price may differ from the maker's.
fn without_maker(model: &str) -> &str {
    let model = model.rsplit_once('/').map_or(model, |(_, name)| name);
    for maker in ["anthropic.", "openai."] {
        if let Some((_region, name)) = model.split_once(maker) {
            return name;
        }
    }
    model
}

fn strip_version_suffix(model: &str) -> Option<&str> {
    for pattern in VERSION_SUFFIXES {
        let Some(name_len) = model.len().checked_sub(pattern.len()) else { continue };
        let Some((name, suffix)) = model.split_at_checked(name_len) else { continue };
        let masked = suffix.chars().map(|c| if c.is_ascii_digit() { '#' } else { c });
        if masked.eq(pattern.chars()) {
            return Some(name);
        }
    }
    None
}
