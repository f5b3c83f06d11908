//! What is known of models by name: prices and limits.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::Price;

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
        let at_any_provider = |name: &str| {
            let names_it = |key: &str| key.split_once('/').is_some_and(|(_, bare)| bare == name);
            self.user_prices.iter().find_map(|(key, price)| names_it(key).then_some(price))
        };
        find(model, |name| self.user_prices.get(name).or_else(|| at_any_provider(name)))
            .or_else(|| Some(&built_in(model)?.price))
    }

    /// The price that calls to this model at this provider are charged.
    pub fn price_at(&self, provider: &str, model: &str) -> Option<&Price> {
        find(model, |name| {
            self.user_prices
                .get(&format!("{provider}/{name}"))
                .or_else(|| self.user_prices.get(name))
        })
        .or_else(|| Some(&built_in(model)?.price))
    }

    pub fn context_window(&self, model: &str) -> Option<u64> {
        Some(built_in(without_maker(model))?.context_window)
    }

    pub fn max_output(&self, model: &str) -> Option<u64> {
        Some(built_in(without_maker(model))?.max_output)
    }
}

fn built_in(model: &str) -> Option<&'static Model> {
    find(model, |name| MODELS.get(name))
}

fn find<T>(model: &str, get: impl Fn(&str) -> Option<T>) -> Option<T> {
    get(model).or_else(|| get(undated(model)?))
}

/// Resellers put the maker before a model's name. Its limits carry over, but its price may not.
fn without_maker(model: &str) -> &str {
    model.rsplit_once('/').map_or(model, |(_, name)| name)
}

fn undated(model: &str) -> Option<&str> {
    ["-########", "@########", "-####-##-##", "-latest"].into_iter().find_map(|shape| {
        let (name, suffix) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        let blanked = suffix.chars().map(|c| if c.is_ascii_digit() { '#' } else { c });
        blanked.eq(shape.chars()).then_some(name)
    })
}
