//! Takes one model call from its request to its response, with any retries.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::health::{Health, Probe};
use crate::http::{Refusal, Route};
use crate::ledger::{Ledger, PlannedCall, Reservation};
use crate::price::Tier;
use crate::prompt::Prompt;
use crate::relay::OpenCall;
use crate::request_body::RequestBody;
use crate::retry::{Attempt, NextStep, Retries};
use crate::upstream::{Outgoing, Upstream, key_of};
use crate::{
    Cap, Catalog, FactSink, Halt, ModelRequest, ModelResponse, Provider, SetupError, Spend, Tokens,
    Trouble, lock,
};

/// The settings of a new [`Meter`].
pub struct Options {
    pub catalog: Catalog,
    pub run_cap: Cap,
    /// How much a token read from the cache counts toward token caps, from 0 to 1.
    pub cache_read_weight: f64,
    /// What each account spent under earlier leads, with the bounds of calls that never settled.
    pub spent: BTreeMap<String, Spend>,
    /// The number of the next call, so that numbers stay unique in the journal.
    pub first_call: u64,
    /// Where the meter sends its facts to be journalled.
    pub book: FactSink,
}

/// The gateway. Its clones share their accounts.
#[derive(Clone)]
pub struct Meter {
    catalog: Arc<Catalog>,
    ledger: Arc<Ledger>,
    journal: FactSink,
    upstreams: Arc<Mutex<HashMap<UpstreamKey, Arc<Upstream>>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct UpstreamKey {
    provider_name: String,
    base_url: String,
}

impl Meter {
    pub fn new(options: Options) -> Result<Self, SetupError> {
        if !(0.0..=1.0).contains(&options.cache_read_weight) {
            return Err(SetupError {
                cause: format!("cache_read_weight is {}", options.cache_read_weight),
                mend: "give a number from 0 to 1".into(),
            });
        }
        let ledger = Arc::new(Ledger::new(&options));
        Ok(Self {
            catalog: Arc::new(options.catalog),
            ledger,
            journal: options.book,
            upstreams: Arc::default(),
        })
    }

    pub fn set_run_cap(&self, cap: Cap) {
        self.ledger.set_run_cap(cap);
    }

    /// Sets an account's own cap. Until then, only the run's cap applies to the account.
    pub fn set_cap(&self, account: &str, cap: Cap) {
        self.ledger.set_cap(account, cap);
    }

    /// Makes the calls of these accounts wait, and lets those of all others go on.
    pub fn set_parked(&self, accounts: HashSet<String>) {
        self.ledger.set_parked(accounts);
    }

    /// Why the account's last call brought no answer, if it did not. Ask when its agent has ended:
    /// an account whose conversation was declined can make calls again afterwards.
    pub fn take_trouble(&self, account: &str, provider: &Provider) -> Option<Trouble> {
        let trouble = self.upstream_for(provider).troubles.take(account);
        if self.ledger.take_was_parked(account) && trouble.is_none() {
            return Some(Trouble::Interrupted("its calls waited for money".into()));
        }
        trouble
    }

    /// Forgets the token counts of the account's conversations. Its spend and its cap stay.
    pub fn forget(&self, account: &str) {
        self.ledger.forget_prompts(account);
    }

    /// Charges tokens that an agent has already used on its own login, so its cap can be overshot.
    /// Returns whether any tokens are left under the caps.
    pub async fn charge_reported(&self, account: &str, tokens: Tokens) -> bool {
        self.ledger.charge_reported(account, Spend { tokens, nano_usd: None }).await
    }

    /// Makes a call at the account's expense. The future and the body may be dropped at any point.
    pub async fn call(
        &self,
        account: &str,
        provider: &Provider,
        request: ModelRequest,
    ) -> ModelResponse {
        let route = match request.route() {
            Ok(route) => route,
            Err(refusal) => return refusal.into(),
        };
        let upstream = self.upstream_for(provider);
        if upstream.health.is_halted() {
            return upstream.health.wait_for_halt().await.into();
        }
        if !provider.serves(route) {
            return Refusal::not_served(&request.method, route.endpoint).into();
        }
        if route.is_free {
            return count_tokens(&upstream, provider, route, &request).await;
        }
        match self.generate(account, upstream.clone(), provider, route, &request).await {
            Ok(response) => response,
            Err(refusal) => {
                if let Some(fault) = refusal.fault_of_request() {
                    upstream.troubles.record(account, Trouble::Rejected(fault.to_owned()));
                }
                refusal.into()
            }
        }
    }

    fn upstream_for(&self, provider: &Provider) -> Arc<Upstream> {
        let key = UpstreamKey {
            provider_name: provider.name().to_owned(),
            base_url: provider.base_url().to_owned(),
        };
        let new_upstream = || Arc::new(Upstream::new(self.journal.clone()));
        lock(&self.upstreams).entry(key).or_insert_with(new_upstream).clone()
    }

    /// Makes a call that costs money. Each attempt has a reservation of its own.
    async fn generate(
        &self,
        account: &str,
        upstream: Arc<Upstream>,
        provider: &Provider,
        route: Route,
        request: &ModelRequest,
    ) -> Result<ModelResponse, Refusal> {
        if let Some(why) = upstream.troubles.why_declined(account) {
            return Err(Refusal::declined(why));
        }
        let body = RequestBody::parse(route.wire, &request.body, provider)?;
        let max_output = body.max_output(provider, self.catalog.max_output(&body.model));
        let mut plan = Arc::new(self.plan_call(account, provider, &body, max_output)?);
        let mut retries = Retries::new(&upstream, provider);
        loop {
            let (mut reservation, probe) = self.reserve(&upstream.health, &plan).await?;
            let mut attempt = Attempt {
                account: account.to_owned(),
                round: upstream.health.state().round,
                sent_at: Instant::now(),
                output_limit: reservation.output_limit(),
                key: None,
            };
            let outgoing = Outgoing {
                route,
                model: &body.model,
                is_streamed: body.is_streamed,
                query: request.query(),
                headers: &request.headers,
                body: body.to_send(attempt.output_limit, provider),
            };
            let sent = match key_of(provider).await {
                Ok(key) => {
                    attempt.key = key;
                    reservation.mark_sent();
                    upstream.send(provider, attempt.key.as_deref(), outgoing).await
                }
                Err(failure) => Err(failure),
            };
            let failure = match sent {
                Ok(answer) => {
                    let provider = provider.clone();
                    let call = OpenCall { attempt, reservation, probe, upstream, provider };
                    return Ok(answer.relay(call).await);
                }
                Err(failure) => failure,
            };
            // Back off or halt before settling: otherwise a call that waits for the freed budget
            // would be sent to the failing provider.
            if let Some(overspend) = reservation.record_usage(failure.usage()) {
                upstream.health.halt(provider, Halt::Overspent, failure.status(), &overspend).await;
            }
            let next_step = retries.handle_failure(failure, &attempt).await;
            reservation.settle().await;
            match next_step {
                NextStep::Retry => {}
                NextStep::RetryWithOutputLimit(limit) => {
                    plan = Arc::new(self.plan_call(account, provider, &body, limit)?);
                }
                NextStep::Respond(response) => return Ok(response),
            }
        }
    }

    fn plan_call(
        &self,
        account: &str,
        provider: &Provider,
        body: &RequestBody,
        max_output: u64,
    ) -> Result<PlannedCall, Refusal> {
        let health = self.upstream_for(provider).health.state();
        let may_have_tiers = health.has_tiers || health.successes == 0;
        Ok(PlannedCall {
            account: account.into(),
            model: body.model.clone(),
            price: self.catalog.price_at(provider.name(), &body.model).cloned(),
            prompt: Prompt::measure(body, self.catalog.context_window(&body.model))?,
            min_output: body.min_output().min(max_output),
            max_output,
            reasoning_allowance: provider.reasoning_allowance(&body.model),
            dearest_tier: if may_have_tiers { Tier::dearest(body.wire) } else { Tier::default() },
        })
    }

    /// Waits until the provider accepts calls and the call fits under the caps. A halt ends the wait.
    async fn reserve(
        &self,
        health: &Health,
        plan: &Arc<PlannedCall>,
    ) -> Result<(Reservation, Option<Probe>), Refusal> {
        tokio::select! {
            biased;
            refusal = health.wait_for_halt() => Err(refusal),
            reserved = self.reserve_after_back_off(health, plan) => reserved,
        }
    }

    async fn reserve_after_back_off(
        &self,
        health: &Health,
        plan: &Arc<PlannedCall>,
    ) -> Result<(Reservation, Option<Probe>), Refusal> {
        loop {
            // A parked call must not keep its turn, or it would hold up those that have the money.
            self.ledger.wait_while_parked(&plan.account).await;
            let probe = health.wait_for_turn().await;
            health.wait_for_back_off().await;
            let Some(reservation) = self.ledger.reserve(plan).await? else { continue };
            if health.accepts_call(probe.is_some()) {
                return Ok((reservation, probe));
            }
            // A back-off or a halt began during the wait for budget, so give the budget back.
            reservation.settle().await;
            if health.is_halted() {
                return Err(health.wait_for_halt().await);
            }
        }
    }
}

/// Passes on a free request to count tokens. Many servers lack these endpoints, so a failure causes
/// no retry and no halt.
async fn count_tokens(
    upstream: &Upstream,
    provider: &Provider,
    route: Route,
    request: &ModelRequest,
) -> ModelResponse {
    let key = match key_of(provider).await {
        Ok(key) => key,
        Err(failure) => return failure.into_response(),
    };
    let outgoing = Outgoing {
        route,
        model: "",
        is_streamed: false,
        query: request.query(),
        headers: &request.headers,
        body: request.body.clone(),
    };
    match upstream.send(provider, key.as_deref(), outgoing).await {
        Ok(answer) => answer.into_response(provider),
        Err(failure) => failure.into_response(),
    }
}
