//! The gateway itself: one call from request to response, with its retries.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use crate::ask::Ask;
use crate::health::Health;
use crate::http::{Refusal, Route};
use crate::ledger::{Ledger, Order, Reservation};
use crate::prompt::Prompt;
use crate::retry::Retries;
use crate::upstream::{Failure, Upstream};
use crate::{Book, Cap, Catalog, Provider, Request, Response, SetupError, Spend, Tokens, lock};

pub struct Options {
    pub catalog: Catalog,
    pub run_cap: Cap,
    /// How much a token read from the cache counts toward token caps, from 0 to 1.
    pub cache_read_weight: f64,
    /// What each account spent under earlier leads, with the bounds of calls that never settled.
    pub spent: BTreeMap<String, Spend>,
    /// The number of the next call, so that numbers stay unique in the journal.
    pub first_call: u64,
    pub book: Book,
}

/// The gateway. Its clones share their accounts.
#[derive(Clone)]
pub struct Meter {
    catalog: Arc<Catalog>,
    ledger: Arc<Ledger>,
    book: Book,
    /// By the provider's name and base URL.
    upstreams: Arc<Mutex<HashMap<[String; 2], Arc<Upstream>>>>,
}

impl Meter {
    pub fn new(options: Options) -> Result<Self, SetupError> {
        if !(0.0..=1.0).contains(&options.cache_read_weight) {
            return Err(SetupError {
                cause: format!("cache_read_weight is {}", options.cache_read_weight),
                mend: "give a number from 0 to 1".into(),
            });
        }
        // This fails only if one is installed already, which serves as well.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is far lighter to build than aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let ledger = Arc::new(Ledger::new(&options));
        Ok(Self {
            catalog: Arc::new(options.catalog),
            ledger,
            book: options.book,
            upstreams: Arc::default(),
        })
    }

    pub fn set_run_cap(&self, cap: Cap) {
        self.ledger.set_run_cap(cap);
    }

    /// Until this is called for an account, only the run's cap holds it.
    pub fn set_cap(&self, account: &str, cap: Cap) {
        self.ledger.set_cap(account, cap);
    }

    /// Drops what is remembered of the account's conversations. Its spend and its cap stay.
    pub fn forget(&self, account: &str) {
        self.ledger.forget(account);
    }

    /// Charges tokens that an agent used on its own login, after the fact. That makes its cap a soft
    /// one. Returns whether there is still room.
    pub async fn charge_reported(&self, account: &str, tokens: Tokens) -> bool {
        self.ledger.charge_reported(account, Spend { tokens, nano_usd: None }).await
    }

    /// Makes a call at the account's expense. The future and the body may be dropped at any point.
    pub async fn call(&self, account: &str, provider: &Provider, request: Request) -> Response {
        let key = [provider.name().to_owned(), provider.base_url().to_owned()];
        let upstream = lock(&self.upstreams)
            .entry(key)
            .or_insert_with(|| Arc::new(Upstream::new(self.book.clone())))
            .clone();
        let served = match request.route() {
            Ok(_) if upstream.health.is_halted() => Err(upstream.health.until_halted().await),
            Ok(route) if route.free => count_tokens(&upstream, provider, route, &request).await,
            Ok(route) => self.generate(account, upstream, provider, route, &request).await,
            Err(refusal) => Err(refusal),
        };
        served.unwrap_or_else(Response::from)
    }

    async fn generate(
        &self,
        account: &str,
        upstream: Arc<Upstream>,
        provider: &Provider,
        route: Route,
        request: &Request,
    ) -> Result<Response, Refusal> {
        let ask = Ask::read(route.wire, &request.body)?;
        let order = Arc::new(self.order(account, provider, &ask)?);
        let health = &upstream.health;
        let mut retries = Retries::new(health, provider);
        loop {
            let mut reservation = self.reserve(health, &order).await?;
            let body = ask.body(reservation.output_limit(), provider.config().limit_field);
            let sent_in = health.state();
            reservation.mark_sent();
            let failure = match upstream.send(provider, route, request, body, ask.streamed).await {
                Ok(answer) => {
                    health.note_success();
                    return Ok(answer.relay(reservation, upstream, provider).await);
                }
                Err(failure) => failure,
            };
            if !matches!(failure, Failure::Lost(_)) {
                reservation.mark_refused();
            }
            // The halt or the back-off comes first, so that no call which waits for this room is sent into it.
            let last_word = retries.after(failure, sent_in).await;
            reservation.settle().await;
            if let Some(response) = last_word {
                return Ok(response);
            }
        }
    }

    fn order(&self, account: &str, provider: &Provider, ask: &Ask) -> Result<Order, Refusal> {
        let (least_output, most_output) = ask.output_range(self.catalog.max_output(&ask.model));
        Ok(Order {
            account: account.into(),
            model: ask.model.clone(),
            price: self.catalog.price_at(provider.name(), &ask.model).cloned(),
            prompt: Prompt::measure(ask, self.catalog.context_window(&ask.model))?,
            least_output,
            most_output,
        })
    }

    /// Waits until the provider takes calls and the caps have room, both at once.
    async fn reserve(&self, health: &Health, order: &Arc<Order>) -> Result<Reservation, Refusal> {
        let reserved = async {
            loop {
                health.rested().await;
                let reservation = self.ledger.reserve(order).await?;
                if health.is_open() {
                    return Ok(reservation);
                }
                reservation.settle().await;
                if health.is_halted() {
                    return Err(health.until_halted().await);
                }
            }
        };
        tokio::select! {
            biased;
            refusal = health.until_halted() => Err(refusal),
            reserved = reserved => reserved,
        }
    }
}

/// Many servers lack these routes, so a failure here says nothing about the provider and is only passed on.
async fn count_tokens(
    upstream: &Upstream,
    provider: &Provider,
    route: Route,
    request: &Request,
) -> Result<Response, Refusal> {
    match upstream.send(provider, route, request, request.body.clone(), false).await {
        Ok(answer) => Ok(answer.pass(provider)),
        Err(Failure::Refused(_, response)) => Ok(response),
        Err(Failure::NotConnected { why, .. } | Failure::Lost(why)) => {
            Err(Refusal::no_answer(&why))
        }
    }
}
