//! Providers, prices and the stored form of facts.

use std::collections::BTreeMap;

use pleach_meter::*;
use serde_json::json;

use crate::harness::{KEY, options, tokens};

fn resolve(name: &str, base_url: Option<&str>, key: Option<&str>) -> Result<Provider, SetupError> {
    let config = &presets()[name];
    Provider::resolve(name, config, base_url, &|variable| match variable {
        "ANTHROPIC_VERTEX_PROJECT_ID" => Some("project".into()),
        _ if Some(variable) == config.key_env.as_deref() => key.map(String::from),
        _ => None,
    })
}

#[test]
fn every_preset_resolves_and_hides_its_key() {
    for (name, config) in presets() {
        let provider = resolve(&name, Some("http://localhost:1"), Some(KEY)).unwrap();
        assert_eq!(provider.key_env(), config.key_env.as_deref());
        assert!(!format!("{provider:?}").contains(KEY));
    }
}

#[test]
fn a_base_url_is_taken_with_or_without_its_version() {
    for (given, used) in [
        ("http://v1.test:1", "http://v1.test:1/v1"),
        ("http://h.test/v1/", "http://h.test/v1"),
        ("https://h.test/api/", "https://h.test/api/v1"),
        ("https://h.test/v1beta/openai/", "https://h.test/v1beta/openai"),
        ("https://h.test/v1/chat/completions", "https://h.test/v1"),
    ] {
        assert_eq!(resolve("chat", Some(given), None).unwrap().base_url(), used);
    }
}

#[test]
fn bad_settings_name_their_fix_and_no_secret() {
    assert!(resolve("chat", None, None).unwrap_err().mend.contains("--base-url"));
    assert!(resolve("anthropic", None, Some(" ")).unwrap_err().mend.contains("ANTHROPIC_API_KEY"));
    assert_eq!(resolve("chat", Some("http://h.test"), None).unwrap().key_env(), None);
    for url in [
        "",
        "localhost:8080",
        "ftp://h.test",
        "http://me:secret@h.test",
        "http://h.test?key=secret",
    ] {
        assert!(!resolve("chat", Some(url), None).unwrap_err().to_string().contains("secret"));
    }
    for key in ["secret key", "secret\nx", "\"secret\"", "secreté"] {
        assert!(!resolve("openai", None, Some(key)).unwrap_err().to_string().contains("secret"));
    }
    for cache_read_weight in [-0.1, 1.1, f64::NAN] {
        assert!(Meter::new(Options { cache_read_weight, ..options(&Default::default()) }).is_err());
    }
}

#[test]
fn a_price_is_finite_and_not_negative() {
    assert!(toml::from_str::<Price>("input = 0\noutput = 1.5").is_ok());
    for bad in ["output = -1", "output = nan", "output = inf", "", "output = 1\ncached = 1"] {
        assert!(toml::from_str::<Price>(&format!("input = 1\n{bad}")).is_err(), "{bad}");
    }
}

#[test]
fn the_catalog_finds_dated_names_and_prefers_the_users_prices() {
    let mine: Price = toml::from_str("input = 7\noutput = 9").unwrap();
    let catalog = Catalog::new(BTreeMap::from(
        ["gpt-6-luna", "home/q"].map(|name| (name.into(), mine.clone())),
    ));
    assert_eq!(catalog.price("gpt-6-luna-2026-05-01"), Some(&mine));
    assert_eq!(catalog.price("q"), Some(&mine));
    assert_eq!(catalog.price_at("home", "q"), Some(&mine));
    assert_eq!(catalog.price_at("away", "q"), None);
    assert_eq!(catalog.max_output("claude-haiku-4-5-20251001"), Some(64_000));
    assert_eq!(catalog.context_window("anthropic/claude-haiku-4-5"), Some(200_000));
    assert_eq!(catalog.price("claude-haiku-4-5-pro"), None);
    assert_eq!(catalog.price("ééééééééééé"), None);
}

#[test]
fn sums_saturate_and_keep_a_known_price() {
    let mut spend = Spend { tokens: tokens(u64::MAX, 1), nano_usd: None };
    spend += Spend { tokens: tokens(1, 1), nano_usd: Some(1_500_000_000) };
    assert_eq!(spend.tokens.total(), u64::MAX);
    assert_eq!(spend.usd(), Some(1.5));
    assert_eq!(weighted(Tokens { cache_read: 100_000, ..tokens(500, 1) }, 0.1), 10_501);
}

#[test]
fn stored_facts_stay_readable() {
    let spend = json!({"tokens": {"input": 1, "cache_read": 2, "cache_write": 3, "output": 4}, "nano_usd": 5});
    let stored = json!([
        {"fact": "reserved", "call": 1, "account": "a", "bound": spend},
        {"fact": "settled", "call": 1, "account": "a", "spend": spend},
        {"fact": "capped", "account": "a", "limit": "run_usd"},
        {"fact": "throttled", "until_ms": 7, "why": "w"},
        {"fact": "halted", "halt": "no_credit", "message": "m"},
    ]);
    let facts: Vec<Fact> = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(json!(facts), stored);
}

#[test]
fn a_clouds_address_is_made_from_its_variables() {
    let variables = |name: &str| match name {
        "AWS_REGION" | "CLOUD_ML_REGION" => Some("us-east5".to_owned()),
        "ANTHROPIC_VERTEX_PROJECT_ID" | "AWS_BEARER_TOKEN_BEDROCK" => Some("x".to_owned()),
        _ => None,
    };
    let resolve = |name: &str| Provider::resolve(name, &presets()[name], None, &variables);
    let url = |name| resolve(name).unwrap().base_url().to_owned();
    assert_eq!(url("bedrock"), "https://bedrock-mantle.us-east5.api.aws/anthropic/v1");
    assert_eq!(url("vertex"), "https://us-east5-aiplatform.googleapis.com/v1");
    assert_eq!(resolve("azure").unwrap_err().mend, "export AZURE_OPENAI_ENDPOINT");
}
