//! The checks that reach a provider: a free one of its key, and the doctor's trial of a model.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bytes::Bytes;
use pleach_meter::{Cap, Fact, FactSink, Meter, ModelRequest, Provider, Spend, Trouble};
use pleach_worker::protocol::{Headers, Model};
use pleach_worker::{ModelResponse, ToMeter};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use super::Finding;
use crate::amount::Count;
use crate::settings::{Crew, ModelChoice, Settings};
use crate::{Problem, Result};

const ACCOUNT: &str = "doctor";
const TRIAL_TOKENS: u64 = 50_000;
const TRIAL_OUTPUT_LIMIT: u64 = 2000;
const TRIAL_TIME: Duration = Duration::from_secs(180);

/// Refuses a crew whose providers do not all accept their keys. This costs nothing.
pub(super) fn require_valid_keys(crew: &Crew) -> Result<()> {
    let runtime = runtime()?;
    let mut checked = Vec::new();
    for choice in crew.members().filter_map(|(_, member)| member.model.as_ref()) {
        if !checked.contains(&&choice.name) {
            checked.push(&choice.name);
            runtime
                .block_on(choice.provider.check_key(&choice.model.name))
                .map_err(Problem::plain)?;
        }
    }
    Ok(())
}

/// Makes two calls with a tool through a meter of its own, and reports on them.
pub(super) fn try_model(choice: &ModelChoice, settings: &Settings) -> Result<Finding> {
    let (sender, facts) = mpsc::channel();
    let book: FactSink = Arc::new(move |fact| {
        let (stored, receiver) = oneshot::channel();
        if sender.send(fact).is_err() || stored.send(()).is_err() {
            tracing::debug!("a model's trial ended before one of its calls did");
        }
        receiver
    });
    let meter = Meter::new(pleach_meter::Options {
        catalog: settings.catalog(),
        run_cap: settings.limits().run_cap,
        cache_read_weight: 1.0,
        spent: BTreeMap::new(),
        first_call: 0,
        book,
    })?;
    let provider = &choice.provider;
    let tokens = TRIAL_TOKENS + provider.reasoning_allowance(&choice.model.name);
    meter.set_cap(ACCOUNT, Cap { tokens: Some(tokens), usd: None });

    let model = Model { output_limit: Some(TRIAL_OUTPUT_LIMIT), ..choice.model.clone() };
    let trial = pleach_worker::try_model(&model, Direct { meter: &meter, provider });
    let outcome = match runtime()?.block_on(async { tokio::time::timeout(TRIAL_TIME, trial).await })
    {
        Ok(outcome) => outcome,
        Err(_elapsed) => Err(format!("no answer came in {} s", TRIAL_TIME.as_secs())),
    };
    let calls = Calls::of(facts.try_iter());
    let outcome = match (&calls.obstacle, meter.take_trouble(ACCOUNT, provider)) {
        (Some(obstacle), _) => Err(obstacle.clone()),
        (None, Some(Trouble::Declined(why) | Trouble::Interrupted(why))) => Err(why),
        (None, _) => outcome,
    };
    Ok(match outcome {
        Err(why) => Finding::Broken(Problem::plain(format!("{why}\n{}", calls.describe_spend()))),
        Ok(used_a_tool) => calls.finding(used_a_tool),
    })
}

fn runtime() -> Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Problem::plain)
}

/// Reaches the meter without a worker in between.
#[derive(Clone, Copy)]
struct Direct<'a> {
    meter: &'a Meter,
    provider: &'a Provider,
}

impl ToMeter for Direct<'_> {
    async fn post(self, path: &str, headers: Headers, body: Bytes) -> io::Result<ModelResponse> {
        let request = ModelRequest { method: "POST".into(), path: path.into(), headers, body };
        let response = self.meter.call(ACCOUNT, self.provider, request).await;
        Ok(ModelResponse {
            status: response.status,
            headers: response.headers,
            body: response.body,
        })
    }
}

/// What the meter recorded of a trial's calls.
#[derive(Default)]
struct Calls {
    spend: Spend,
    /// A call was charged all that was reserved for it.
    lacks_usage: bool,
    /// The halt or the cap that stopped the trial.
    obstacle: Option<String>,
}

impl Calls {
    fn of(facts: impl Iterator<Item = Fact>) -> Calls {
        let mut calls = Calls::default();
        let mut last_bound = Spend::default();
        for fact in facts {
            match fact {
                Fact::Reserved { bound, .. } => last_bound = bound,
                Fact::Settled { spend, .. } => {
                    calls.spend += spend;
                    calls.lacks_usage = spend == last_bound;
                }
                Fact::Halted { message, .. } => calls.obstacle = Some(message),
                Fact::Capped { .. } => {
                    calls.obstacle =
                        Some("a call did not fit under the trial's cap, or the run's".into())
                }
                Fact::Throttled { .. } => {}
            }
        }
        calls
    }

    fn finding(&self, used_a_tool: bool) -> Finding {
        let spend = self.describe_spend();
        let cached = self.spend.tokens.cache_read;
        if !used_a_tool {
            return Finding::Broken(Problem::new(
                format!("the key works, but the model made no tool call\n{spend}"),
                "Choose a model that supports tools, and check that its server has them turned on.",
            ));
        }
        if self.lacks_usage {
            return Finding::Doubtful(Problem::new(
                format!("the key and tool use work, but no usage is reported\n{spend}"),
                "Each call will be charged the most that it could cost, so caps will stop work early.",
            ));
        }
        if cached == 0 {
            return Finding::Doubtful(Problem::new(
                format!(
                    "the key, tool use and usage work, but nothing was read from a cache\n{spend}"
                ),
                "Without a cache, each step pays in full for the whole conversation.",
            ));
        }
        Finding::Fine(format!("the key, tool use, caching and usage work\n{spend}"))
    }

    fn describe_spend(&self) -> String {
        let tokens = self.spend.tokens;
        let cost = match self.spend.usd() {
            Some(usd) => format!("cost ${usd:.4}"),
            None if tokens.total() == 0 => "nothing was spent".to_owned(),
            None => "its price is not known".to_owned(),
        };
        format!(
            "{} tokens in, {} of them from the cache, and {} out; {cost}",
            Count(tokens.total() - tokens.output),
            Count(tokens.cache_read),
            Count(tokens.output),
        )
    }
}
