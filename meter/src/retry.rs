//! Decides what follows a failed try: another one, the error for the agent, or a halt.

use std::time::Duration;

use crate::health::{Health, State};
use crate::http::Refusal;
use crate::trouble::Kind;
use crate::upstream::Failure;
use crate::{Halt, Provider, Response};

/// Tries at a base URL that has never answered, which is more likely a typo than an outage.
const FIRST_CONTACT_TRIES: u32 = 3;
/// Tries of a call whose answers get lost. Each is charged in full.
const LOST_TRIES: u32 = 3;
/// Tries of a call that makes the server fail while other calls succeed.
const FAULT_TRIES: u32 = 4;

/// The failures of one call so far.
pub(crate) struct Retries<'a> {
    health: &'a Health,
    provider: &'a Provider,
    served_before: u64,
    unconnected: u32,
    lost: u32,
    faults: u32,
}

enum Next {
    /// Try again after a back-off, or halt like this if patience has run out.
    Retry(Option<Duration>, Halt),
    Halt(Halt),
    Answer(Response),
}

impl<'a> Retries<'a> {
    pub fn new(health: &'a Health, provider: &'a Provider) -> Self {
        Self {
            health,
            provider,
            served_before: health.state().served,
            unconnected: 0,
            lost: 0,
            faults: 0,
        }
    }

    /// The agent's response, or `None` to try again. `sent_in` is the provider's state when the try began.
    pub async fn after(&mut self, failure: Failure, sent_in: State) -> Option<Response> {
        let words = failure.words().to_owned();
        let halt = match self.next(failure) {
            Next::Answer(response) => return Some(response),
            Next::Halt(halt) => halt,
            Next::Retry(asked, halt) => {
                let why = format!("{}: {words}", self.provider.name());
                if self.health.back_off(sent_in, asked, self.provider.patience(), why) {
                    return None;
                }
                halt
            }
        };
        Some(self.health.halt(self.provider, halt, &words).await.into())
    }

    fn next(&mut self, failure: Failure) -> Next {
        let State { answered, served, .. } = self.health.state();
        let used_up = |tries: &mut u32, most: u32| {
            *tries = tries.saturating_add(1);
            *tries >= most
        };
        match failure {
            Failure::NotConnected { slow, .. }
                if !answered && (slow || used_up(&mut self.unconnected, FIRST_CONTACT_TRIES)) =>
            {
                Next::Halt(Halt::Unreachable)
            }
            Failure::Lost(why) if used_up(&mut self.lost, LOST_TRIES) => {
                if answered {
                    Next::Answer(Refusal::no_answer(&why).into())
                } else {
                    Next::Halt(Halt::Unreachable)
                }
            }
            Failure::NotConnected { .. } | Failure::Lost(_) => Next::Retry(None, Halt::Unreachable),
            Failure::Refused(trouble, response) => match (trouble.kind, trouble.status) {
                (Kind::Lasting(halt), _) => Next::Halt(halt),
                (Kind::NoSuchPath, _) if served == 0 => Next::Halt(Halt::Unreachable),
                (Kind::NoSuchPath | Kind::Request, _) => Next::Answer(response),
                (Kind::Passing(asked), 429) => Next::Retry(asked, Halt::Quota),
                (Kind::Passing(_), 500)
                    if used_up(&mut self.faults, FAULT_TRIES) && served > self.served_before =>
                {
                    Next::Answer(response)
                }
                (Kind::Passing(asked), _) => Next::Retry(asked, Halt::Unreachable),
            },
        }
    }
}
