//! Decides what follows a failed attempt to send a call: a retry, an error for the agent, or a halt.

use crate::health::{BackOff, Health};
use crate::provider_error::{ErrorKind, ProviderError};
use crate::upstream::SendFailure;
use crate::{Halt, ModelResponse, Provider};

/// A base URL that has never responded is more likely a typo than an outage, so it gets few attempts.
const MAX_FIRST_CONTACT_ATTEMPTS: u32 = 3;
/// Each attempt whose answer is lost is charged in full, so a call gets few of them.
const MAX_LOST_ANSWERS: u32 = 3;
/// A call that gets HTTP 500 this often while other calls succeed is itself the likely cause.
const MAX_SERVER_ERRORS: u32 = 4;

/// Counts the failures of one call.
pub(crate) struct Retries<'a> {
    health: &'a Health,
    provider: &'a Provider,
    /// The provider's count of successful calls when this call began.
    successes_at_start: u64,
    failed_first_contacts: u32,
    lost_answers: u32,
    server_errors: u32,
}

pub(crate) enum NextStep {
    Retry,
    Respond(ModelResponse),
}

enum Decision {
    /// Back off and send the call again, unless the time for retries has run out.
    Retry {
        halt_if_out_of_time: Halt,
    },
    Halt(Halt),
    /// Give the error to the agent. Other calls carry on.
    ReturnError,
}

impl<'a> Retries<'a> {
    pub fn new(health: &'a Health, provider: &'a Provider) -> Self {
        Self {
            health,
            provider,
            successes_at_start: health.state().successes,
            failed_first_contacts: 0,
            lost_answers: 0,
            server_errors: 0,
        }
    }

    /// Starts the back-off or the halt that a failure calls for. `sent_in_round` is the provider's
    /// back-off round at the time when the attempt was sent.
    pub async fn handle_failure(&mut self, failure: SendFailure, sent_in_round: u64) -> NextStep {
        let provider = self.provider.name();
        let status = failure.status();
        let kind = failure.kind_name();
        let halt = match self.decide(&failure) {
            Decision::ReturnError => {
                tracing::debug!(provider, status, kind, "returning a failure to the agent");
                return NextStep::Respond(failure.into_response());
            }
            Decision::Halt(halt) => halt,
            Decision::Retry { halt_if_out_of_time } => {
                match self.health.back_off(self.provider, &failure, sent_in_round) {
                    BackOff::Waiting => {
                        tracing::debug!(provider, status, kind, "retrying a model call");
                        return NextStep::Retry;
                    }
                    BackOff::OutOfTime => halt_if_out_of_time,
                }
            }
        };
        let detail = failure.message();
        let refusal = self.health.halt(self.provider, halt, status, detail).await;
        NextStep::Respond(refusal.into())
    }

    fn decide(&mut self, failure: &SendFailure) -> Decision {
        match failure {
            SendFailure::NotConnected { timed_out, .. } => self.after_failed_connection(*timed_out),
            SendFailure::AnswerLost { .. } => self.after_lost_answer(),
            SendFailure::Rejected { error, .. } => self.after_rejection(error),
        }
    }

    fn after_failed_connection(&mut self, timed_out: bool) -> Decision {
        if !self.health.state().has_responded {
            self.failed_first_contacts += 1;
            if timed_out || self.failed_first_contacts >= MAX_FIRST_CONTACT_ATTEMPTS {
                return Decision::Halt(Halt::Unreachable);
            }
        }
        Decision::Retry { halt_if_out_of_time: Halt::Unreachable }
    }

    fn after_lost_answer(&mut self) -> Decision {
        self.lost_answers += 1;
        if self.lost_answers < MAX_LOST_ANSWERS {
            Decision::Retry { halt_if_out_of_time: Halt::Unreachable }
        } else if self.health.state().has_responded {
            Decision::ReturnError
        } else {
            Decision::Halt(Halt::Unreachable)
        }
    }

    fn after_rejection(&mut self, error: &ProviderError) -> Decision {
        let successes = self.health.state().successes;
        match error.kind {
            ErrorKind::Permanent(halt) => Decision::Halt(halt),
            // No call has ever succeeded, so the base URL is probably wrong.
            ErrorKind::NoSuchPath if successes == 0 => Decision::Halt(Halt::Unreachable),
            ErrorKind::NoSuchPath | ErrorKind::BadRequest => Decision::ReturnError,
            ErrorKind::Transient { .. } if error.status == 429 => {
                Decision::Retry { halt_if_out_of_time: Halt::Quota }
            }
            ErrorKind::Transient { .. } => {
                if error.status == 500 {
                    self.server_errors = self.server_errors.saturating_add(1);
                    let other_calls_succeed = successes > self.successes_at_start;
                    if self.server_errors >= MAX_SERVER_ERRORS && other_calls_succeed {
                        return Decision::ReturnError;
                    }
                }
                Decision::Retry { halt_if_out_of_time: Halt::Unreachable }
            }
        }
    }
}
