//! How one provider is doing, shared by all who call it: the back-off, and the halt.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::FutureExt;
use futures_util::future::Shared;
use tokio::sync::{oneshot, watch};

use crate::http::Refusal;
use crate::{Book, Fact, Halt, Provider};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(32);
/// Timers stand still while a laptop sleeps, so a wait looks at the wall clock this often.
const CLOCK_CHECK: Duration = Duration::from_secs(1);
/// Calls that waited together set off within this many milliseconds of each other.
const SPREAD_MS: u64 = 100;

pub(crate) struct Health {
    book: Book,
    state: watch::Sender<State>,
    halted: watch::Sender<Option<Halted>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct State {
    /// Some HTTP response came, so the base URL leads to a server.
    pub answered: bool,
    /// How many calls succeeded.
    pub served: u64,
    /// Back-offs since the last success.
    failures: u32,
    /// Back-offs ever. Calls that were sent in the same round and fail together count as one failure.
    round: u64,
    /// The sum of the back-offs since the last success, which sleep and long usage windows don't inflate.
    waited: Duration,
    until_ms: u64,
}

#[derive(Clone)]
struct Halted {
    message: String,
    stored: Shared<oneshot::Receiver<()>>,
}

impl Health {
    pub fn new(book: Book) -> Self {
        Self { book, state: watch::Sender::default(), halted: watch::Sender::default() }
    }

    pub fn state(&self) -> State {
        *self.state.borrow()
    }

    pub fn note_answer(&self) {
        self.state.send_modify(|state| state.answered = true);
    }

    pub fn note_success(&self) {
        self.state.send_modify(|state| {
            *state =
                State { served: state.served + 1, failures: 0, waited: Duration::ZERO, ..*state };
        });
    }

    /// Whether a call may be sent now.
    pub fn is_open(&self) -> bool {
        self.halted.borrow().is_none() && self.state().until_ms <= now_ms()
    }

    /// Returns when the back-off is over.
    pub async fn rested(&self) {
        while let left @ 1.. = self.state().until_ms.saturating_sub(now_ms()) {
            let left = Duration::from_millis(left.saturating_add(fastrand::u64(..SPREAD_MS)));
            tokio::time::sleep(left.min(CLOCK_CHECK)).await;
        }
    }

    /// Makes every call wait, for at least `asked`. Returns false if `patience` is used up.
    pub fn back_off(
        &self,
        sent_in: State,
        asked: Option<Duration>,
        patience: Duration,
        why: String,
    ) -> bool {
        let (mut patient, mut news) = (true, None);
        self.state.send_modify(|state| {
            let is_new = state.round == sent_in.round;
            if is_new && state.waited >= patience {
                patient = false;
                return;
            }
            let own =
                FIRST_DELAY.saturating_mul(2_u32.saturating_pow(state.failures)).min(LONGEST_DELAY);
            let delay = match asked {
                // A server that keeps saying "at once" is believed less each time.
                Some(asked) => asked.max(own / 8),
                None if is_new => own.mul_f64(1.0 - fastrand::f64() / 4.0),
                None => return,
            };
            let until_ms = now_ms().saturating_add(millis(delay)).saturating_add(1);
            if is_new {
                state.round += 1;
                state.failures = state.failures.saturating_add(1);
                state.waited = state.waited.saturating_add(delay.min(LONGEST_DELAY));
            }
            let is_much_later = until_ms > state.until_ms.saturating_add(millis(CLOCK_CHECK));
            state.until_ms = state.until_ms.max(until_ms);
            news = (is_new || is_much_later).then_some(state.until_ms);
        });
        if let Some(until_ms) = news {
            drop((self.book)(Fact::Throttled { until_ms, why }));
        }
        patient
    }

    /// Stops all further calls, and returns once the journal knows. Only the first halt is recorded.
    pub async fn halt(&self, provider: &Provider, halt: Halt, words: &str) -> Refusal {
        self.halted.send_if_modified(|halted| {
            let is_first = halted.is_none();
            halted.get_or_insert_with(|| {
                let message = explain(provider, halt, words);
                Halted {
                    stored: (self.book)(Fact::Halted { halt, message: message.clone() }).shared(),
                    message,
                }
            });
            is_first
        });
        self.until_halted().await
    }

    pub fn is_halted(&self) -> bool {
        self.halted.borrow().is_some()
    }

    /// Returns once the provider is halted and the journal knows.
    pub async fn until_halted(&self) -> Refusal {
        let halted = self
            .halted
            .subscribe()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|halted| halted.clone());
        let Some(Halted { message, stored }) = halted else { return std::future::pending().await };
        _ = stored.await;
        Refusal::halted(message)
    }
}

fn explain(provider: &Provider, halt: Halt, words: &str) -> String {
    let (name, url) = (provider.name(), provider.base_url());
    match (halt, &provider.config().key_env) {
        (Halt::BadKey, Some(variable)) => {
            format!("{name} refused access ({words}): set {variable} to a valid key")
        }
        (Halt::BadKey, None) => {
            format!("{name} refused access ({words}): give [providers.{name}] a key_env")
        }
        (Halt::NoCredit, _) => {
            format!("{name} has no credit left ({words}): add credit or raise its spend limit")
        }
        (Halt::Quota, _) => {
            format!("{name}'s usage limit is reached ({words}): resume when it has reset")
        }
        (Halt::Overspent, _) => {
            format!(
                "{name} reported {words}, so caps may not hold: check that it obeys output limits and adds no input"
            )
        }
        (Halt::Unreachable, _) => {
            format!(
                "{name} does not serve {url} ({words}): check the base URL and that the server is up"
            )
        }
        (Halt::UnknownModel, _) => {
            format!("{name} does not know the model ({words}): check the name in --model")
        }
    }
}

fn now_ms() -> u64 {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
