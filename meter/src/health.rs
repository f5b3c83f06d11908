//! The back-off and the halt of one provider, which all of its callers share.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::FutureExt;
use futures_util::future::Shared;
use tokio::sync::{OwnedMutexGuard, oneshot, watch};

use crate::fact::wait_until_stored;
use crate::http::Refusal;
use crate::retry::Attempt;
use crate::upstream::SendFailure;
use crate::{Fact, FactSink, Halt, Provider, lock};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(32);
/// A failure that is charged makes the next try worth putting off for longer.
const MAX_DELAY_AFTER_CHARGE: Duration = Duration::from_secs(80);
/// Timers stand still while a laptop sleeps, so a waiting call checks the wall clock this often.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Calls that waited for the same back-off resume at random times within this many milliseconds.
const MAX_JITTER_MS: u64 = 100;

pub(crate) struct Health {
    journal: FactSink,
    state: Mutex<HealthState>,
    halt: watch::Sender<Option<HaltRecord>>,
    probe: Arc<tokio::sync::Mutex<()>>,
}

/// Held by the one call that is open while the provider's failures are being charged.
pub(crate) type Probe = OwnedMutexGuard<()>;

#[derive(Clone, Copy, Default)]
pub(crate) struct HealthState {
    /// Whether any HTTP response has come, which shows that the base URL leads to a server.
    pub has_responded: bool,
    /// The number of calls that have succeeded.
    pub successes: u64,
    /// Whether any answer has named the tier in which it was served.
    pub has_tiers: bool,
    /// The number of back-offs so far. Calls that were sent in the same round and fail together
    /// cause only one back-off.
    pub round: u64,
    back_offs_since_success: u32,
    /// Whether a failure since the last success was charged in full.
    has_charged_failure: bool,
    /// The sum of the delays since the last success. Each adds at most the longest delay, so that
    /// neither a sleeping laptop nor a long usage window uses up the time for retries.
    waited_since_success: Duration,
    /// The Unix time at which the current back-off ends.
    resume_at_ms: u64,
}

/// What [`Health::back_off`] decided.
pub(crate) enum BackOff {
    /// The call may be retried when the back-off ends.
    Waiting,
    /// The provider has kept failing for all of its `retry_seconds`.
    OutOfTime,
}

#[derive(Clone)]
struct HaltRecord {
    message: String,
    /// Resolves when the journal has stored the halt.
    stored: Shared<oneshot::Receiver<()>>,
}

impl Health {
    pub fn new(journal: FactSink) -> Self {
        Self {
            journal,
            state: Mutex::default(),
            halt: watch::Sender::default(),
            probe: Arc::default(),
        }
    }

    pub fn state(&self) -> HealthState {
        *lock(&self.state)
    }

    pub fn record_response(&self) {
        lock(&self.state).has_responded = true;
    }

    pub fn record_success(&self, names_tier: bool) {
        let mut state = lock(&self.state);
        state.has_tiers |= names_tier;
        state.successes += 1;
        state.back_offs_since_success = 0;
        state.waited_since_success = Duration::ZERO;
        state.has_charged_failure = false;
    }

    /// While failures are being charged, waits until no other call is trying the provider. One
    /// call is enough to find out whether it has recovered.
    pub async fn wait_for_turn(&self) -> Option<Probe> {
        if !self.state().has_charged_failure {
            return None;
        }
        let probe = self.probe.clone().lock_owned().await;
        if self.state().has_charged_failure { Some(probe) } else { None }
    }

    /// Whether a call may be sent now.
    pub fn accepts_call(&self, is_probe: bool) -> bool {
        let state = self.state();
        !self.is_halted()
            && state.resume_at_ms <= now_ms()
            && (is_probe || !state.has_charged_failure)
    }

    /// Returns when the current back-off has ended, or at once if there is none.
    pub async fn wait_for_back_off(&self) {
        loop {
            let remaining_ms = self.state().resume_at_ms.saturating_sub(now_ms());
            if remaining_ms == 0 {
                return;
            }
            let jitter_ms = fastrand::u64(..MAX_JITTER_MS);
            let delay = Duration::from_millis(remaining_ms.saturating_add(jitter_ms));
            tokio::time::sleep(delay.min(CLOCK_CHECK_INTERVAL)).await;
        }
    }

    /// Makes every call to the provider wait, because this attempt failed.
    pub fn back_off(
        &self,
        provider: &Provider,
        failure: &SendFailure,
        attempt: &Attempt,
    ) -> BackOff {
        let mut state = lock(&self.state);
        state.has_charged_failure |= failure.is_charged_in_full();
        let starts_round = state.round == attempt.round;
        if starts_round {
            // A provider that hangs uses up the time for retries too.
            state.waited_since_success += attempt.sent_at.elapsed().min(provider.idle_timeout());
        }
        if starts_round && state.waited_since_success >= provider.retry_time_limit() {
            return BackOff::OutOfTime;
        }
        let delay = match failure.retry_after() {
            // The lower limit grows with each failure, in case the server keeps asking for no delay.
            Some(retry_after) => retry_after.max(state.exponential_delay() / 8),
            None if starts_round => state.exponential_delay().mul_f64(1.0 - fastrand::f64() / 4.0),
            // Another call from the same round has already started the back-off.
            None => return BackOff::Waiting,
        };
        if starts_round {
            state.start_round(delay);
        }
        let previous_end_ms = state.resume_at_ms;
        // The extra millisecond makes up for rounding down.
        let until_ms =
            now_ms().saturating_add(millis(delay)).saturating_add(1).max(previous_end_ms);
        state.resume_at_ms = until_ms;
        drop(state);

        tracing::debug!(
            provider = provider.name(),
            status = failure.status(),
            kind = failure.kind_name(),
            delay_ms = millis(delay),
            "backing off"
        );
        let ends_much_later =
            until_ms > previous_end_ms.saturating_add(millis(CLOCK_CHECK_INTERVAL));
        if starts_round || ends_much_later {
            let why = format!("{}: {}", provider.name(), failure.message());
            // This fact only informs the user, so the call does not wait until it is stored.
            drop((self.journal)(Fact::Throttled { until_ms, why }));
        }
        BackOff::Waiting
    }

    /// Stops all further calls, and returns once the journal has stored the halt. Only the first
    /// halt is recorded. `status` and `detail` come from the response that caused it.
    pub async fn halt(
        &self,
        provider: &Provider,
        halt: Halt,
        status: Option<u16>,
        detail: &str,
    ) -> Refusal {
        self.halt.send_if_modified(|record| {
            if record.is_some() {
                return false;
            }
            tracing::debug!(provider = provider.name(), status, kind = ?halt, "halting all calls");
            let message = halt_message(provider, halt, detail);
            let stored = (self.journal)(Fact::Halted { halt, message: message.clone() }).shared();
            *record = Some(HaltRecord { message, stored });
            true
        });
        self.wait_for_halt().await
    }

    pub fn is_halted(&self) -> bool {
        self.halt.borrow().is_some()
    }

    /// Returns once the provider is halted and the journal has stored the halt.
    pub async fn wait_for_halt(&self) -> Refusal {
        let mut updates = self.halt.subscribe();
        loop {
            let record = updates.borrow_and_update().clone();
            if let Some(record) = record {
                wait_until_stored(record.stored).await;
                return Refusal::halted(record.message);
            }
            updates.changed().await.expect("`self` keeps the sender alive");
        }
    }
}

impl HealthState {
    /// The delay to use when the provider names none. It doubles with each back-off.
    fn exponential_delay(&self) -> Duration {
        let factor = 2_u32.saturating_pow(self.back_offs_since_success);
        FIRST_DELAY.saturating_mul(factor).min(self.max_delay())
    }

    fn max_delay(&self) -> Duration {
        if self.has_charged_failure { MAX_DELAY_AFTER_CHARGE } else { MAX_DELAY }
    }

    fn start_round(&mut self, delay: Duration) {
        self.round += 1;
        self.back_offs_since_success = self.back_offs_since_success.saturating_add(1);
        self.waited_since_success =
            self.waited_since_success.saturating_add(delay.min(self.max_delay()));
    }
}

/// One line that tells the user why the provider is halted and how to fix it.
pub(crate) fn halt_message(provider: &Provider, halt: Halt, detail: &str) -> String {
    let name = provider.name();
    match halt {
        Halt::BadKey if provider.has_key_command() => {
            format!("{name} has no valid key ({detail}): check its key_command")
        }
        Halt::BadKey => match provider.key_env().or(provider.config().key_env.as_deref()) {
            Some(variable) => {
                format!("{name} refused access ({detail}): set {variable} to a valid key")
            }
            None => format!("{name} refused access ({detail}): give [providers.{name}] a key_env"),
        },
        Halt::Account => format!(
            "{name} refuses this account's calls ({detail}): fix that in the account, or give the \
             header that it needs under [providers.{name}]"
        ),
        Halt::NoCredit => {
            format!("{name} has no credit left ({detail}): add credit or raise its spend limit")
        }
        Halt::Quota => {
            format!("{name}'s usage limit is reached ({detail}): resume when it has reset")
        }
        Halt::Overspent => format!(
            "{name} reported {detail}, so caps may not hold: check its prices, and that it obeys output limits and adds no input"
        ),
        Halt::Unreachable => format!(
            "{name} does not serve {} ({detail}): check the base URL and that the server is up",
            provider.base_url()
        ),
        Halt::UnknownModel => {
            format!("{name} does not know the model ({detail}): check the name in --model")
        }
    }
}

fn now_ms() -> u64 {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
