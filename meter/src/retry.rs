//! Decides what follows a failed call: a retry, an error for the agent, or a halt.
//!
//! A failure means the same wherever it comes: as a status, before the first content of a stream,
//! or in its middle. Only in the last case must the agent itself send the call again.

use std::time::Instant;

use crate::health::BackOff;
use crate::http::Refusal;
use crate::provider_error::{ErrorKind, ProviderError};
use crate::upstream::{SendFailure, Upstream};
use crate::{Halt, ModelResponse, Provider, Trouble};

/// A base URL that has never responded is more likely a typo than an outage, so it gets few attempts.
const MAX_FIRST_CONTACT_ATTEMPTS: u32 = 3;
/// An output limit that does not fit the model's window is halved until it is this low.
const LOWEST_HALVED_LIMIT: u64 = 4096;

/// One attempt to send a call.
pub(crate) struct Attempt {
    pub account: String,
    /// The provider's back-off round at the time when the attempt was sent.
    pub round: u64,
    pub sent_at: Instant,
    pub output_limit: u64,
    pub key: Option<String>,
}

/// Counts the failures of one call.
pub(crate) struct Retries<'a> {
    upstream: &'a Upstream,
    provider: &'a Provider,
    failed_first_contacts: u32,
    /// Whether the last failure was a refused key, which has since been replaced.
    has_new_key: bool,
}

pub(crate) enum NextStep {
    Retry,
    RetryWithOutputLimit(u64),
    Respond(ModelResponse),
}

enum Decision {
    /// Back off and send the call again, unless the time for retries has run out.
    BackOff {
        halt_if_out_of_time: Halt,
    },
    RenewKey,
    HalveOutputLimit,
    Halt(Halt),
    /// Give the error to the agent. Other calls carry on.
    ReturnError,
    /// Send no more calls for this conversation. Other calls carry on.
    Decline,
}

impl<'a> Retries<'a> {
    pub fn new(upstream: &'a Upstream, provider: &'a Provider) -> Self {
        Self { upstream, provider, failed_first_contacts: 0, has_new_key: false }
    }

    /// Starts the back-off or the halt that a failure calls for.
    pub async fn handle_failure(&mut self, failure: SendFailure, attempt: &Attempt) -> NextStep {
        let Upstream { health, troubles, .. } = self.upstream;
        let provider = self.provider.name();
        let status = failure.status();
        let kind = failure.kind_name();
        let message = format!("{provider}: {}", failure.message());
        tracing::debug!(provider, status, kind, "a model call failed");

        let decision = self.decide(&failure, attempt);
        self.has_new_key = matches!(decision, Decision::RenewKey);
        let halt = match decision {
            Decision::RenewKey => {
                troubles.record(&attempt.account, Trouble::Interrupted(message));
                self.provider.credentials().expire(attempt.key.as_deref());
                return NextStep::Retry;
            }
            Decision::HalveOutputLimit => {
                return NextStep::RetryWithOutputLimit(attempt.output_limit / 2);
            }
            Decision::ReturnError => {
                troubles.record(&attempt.account, Trouble::Rejected(message));
                return NextStep::Respond(failure.into_response());
            }
            Decision::Decline => {
                troubles.record(&attempt.account, Trouble::Declined(message.clone()));
                return NextStep::Respond(Refusal::declined(message).into());
            }
            Decision::Halt(halt) => halt,
            Decision::BackOff { halt_if_out_of_time } => {
                troubles.record(&attempt.account, Trouble::Interrupted(message));
                match health.back_off(self.provider, &failure, attempt) {
                    BackOff::Waiting => return NextStep::Retry,
                    BackOff::OutOfTime => halt_if_out_of_time,
                }
            }
        };
        let refusal = health.halt(self.provider, halt, status, failure.message()).await;
        NextStep::Respond(refusal.into())
    }

    fn decide(&mut self, failure: &SendFailure, attempt: &Attempt) -> Decision {
        let has_responded = self.upstream.health.state().has_responded;
        match failure {
            SendFailure::Rejected { error, .. } => self.after_rejection(error, attempt),
            SendFailure::NoKey { .. } if has_responded => {
                Decision::BackOff { halt_if_out_of_time: Halt::BadKey }
            }
            SendFailure::NoKey { .. } => Decision::Halt(Halt::BadKey),
            SendFailure::AnswerLost { .. } if has_responded => self.after_server_failure(attempt),
            SendFailure::NotConnected { .. } if has_responded => {
                Decision::BackOff { halt_if_out_of_time: Halt::Unreachable }
            }
            SendFailure::NotConnected { timed_out: true, .. } => Decision::Halt(Halt::Unreachable),
            SendFailure::NotConnected { .. } | SendFailure::AnswerLost { .. } => {
                self.failed_first_contacts += 1;
                if self.failed_first_contacts >= MAX_FIRST_CONTACT_ATTEMPTS {
                    return Decision::Halt(Halt::Unreachable);
                }
                Decision::BackOff { halt_if_out_of_time: Halt::Unreachable }
            }
        }
    }

    fn after_rejection(&self, error: &ProviderError, attempt: &Attempt) -> Decision {
        let can_renew_key = self.provider.has_key_command() && !self.has_new_key;
        let has_succeeded = self.upstream.health.state().successes > 0;
        match error.kind {
            ErrorKind::Permanent(Halt::BadKey) if can_renew_key => Decision::RenewKey,
            ErrorKind::Permanent(halt) => Decision::Halt(halt),
            ErrorKind::Policy => Decision::Decline,
            ErrorKind::OutputLimitTooHigh if attempt.output_limit > LOWEST_HALVED_LIMIT => {
                Decision::HalveOutputLimit
            }
            // No call has ever succeeded, so the base URL is probably wrong.
            ErrorKind::NoSuchPath if !has_succeeded => Decision::Halt(Halt::Unreachable),
            ErrorKind::NoSuchPath | ErrorKind::BadRequest | ErrorKind::OutputLimitTooHigh => {
                Decision::ReturnError
            }
            ErrorKind::Transient { .. } => match error.status {
                402 | 429 => Decision::BackOff { halt_if_out_of_time: Halt::Quota },
                500 => self.after_server_failure(attempt),
                _ => Decision::BackOff { halt_if_out_of_time: Halt::Unreachable },
            },
        }
    }

    /// The server broke down on this call, which an outage or the request itself may have caused.
    fn after_server_failure(&self, attempt: &Attempt) -> Decision {
        let successes = self.upstream.health.state().successes;
        if self.upstream.troubles.count_failure(&attempt.account, successes) {
            return Decision::ReturnError;
        }
        Decision::BackOff { halt_if_out_of_time: Halt::Unreachable }
    }
}
