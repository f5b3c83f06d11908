//! Takes one model call from its request to its response, with any retries.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use crate::health::Health;
use crate::http::{Refusal, Route};
use crate::ledger::{Ledger, PlannedCall, Reservation};
use crate::prompt::Prompt;
use crate::request_body::RequestBody;
use crate::retry::{NextStep, Retries};
use crate::upstream::Upstream;
use crate::{
    Cap, Catalog, FactSink, ModelRequest, ModelResponse, Provider, SetupError, Spend, Tokens, lock,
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
        // Installing fails only if the process already has a crypto provider, and any will do.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is far lighter to build than aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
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
        if route.is_free {
            return count_tokens(&upstream, provider, route, &request).await;
        }
        match self.generate(account, upstream, provider, route, &request).await {
            Ok(response) => response,
            Err(refusal) => refusal.into(),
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
        let body = RequestBody::parse(route.wire, &request.body)?;
        let plan = Arc::new(self.plan_call(account, provider, &body)?);
        let health = &upstream.health;
        let mut retries = Retries::new(health, provider);
        loop {
            let mut reservation = self.reserve(health, &plan).await?;
            let bytes = body.to_send(reservation.output_limit(), provider.config().limit_field);
            let sent_in_round = health.state().round;
            reservation.mark_sent();
            let sent = upstream.send(provider, route, request, bytes, body.is_streamed).await;
            let failure = match sent {
                Ok(answer) => {
                    health.record_success();
                    return Ok(answer.relay(reservation, upstream, provider).await);
                }
                Err(failure) => failure,
            };
            if !failure.may_be_billed() {
                reservation.mark_unused();
            }
            // Back off or halt before settling: otherwise a call that waits for the freed budget
            // would be sent to the failing provider.
            let next_step = retries.handle_failure(failure, sent_in_round).await;
            reservation.settle().await;
            if let NextStep::Respond(response) = next_step {
                return Ok(response);
            }
        }
    }

    fn plan_call(
        &self,
        account: &str,
        provider: &Provider,
        body: &RequestBody,
    ) -> Result<PlannedCall, Refusal> {
        let max_output = body.max_output(self.catalog.max_output(&body.model));
        Ok(PlannedCall {
            account: account.into(),
            model: body.model.clone(),
            price: self.catalog.price_at(provider.name(), &body.model).cloned(),
            prompt: Prompt::measure(body, self.catalog.context_window(&body.model))?,
            min_output: body.min_output().min(max_output),
            max_output,
        })
    }

    /// Waits until the provider accepts calls and the call fits under the caps. A halt ends the wait.
    async fn reserve(
        &self,
        health: &Health,
        plan: &Arc<PlannedCall>,
    ) -> Result<Reservation, Refusal> {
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
    ) -> Result<Reservation, Refusal> {
        loop {
            health.wait_for_back_off().await;
            let reservation = self.ledger.reserve(plan).await?;
            if health.accepts_calls() {
                return Ok(reservation);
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
    let is_streamed = false;
    match upstream.send(provider, route, request, request.body.clone(), is_streamed).await {
        Ok(answer) => answer.into_response(provider),
        Err(failure) => failure.into_response(),
    }
}
