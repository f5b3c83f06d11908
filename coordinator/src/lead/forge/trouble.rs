//! What a failure to reach the forge means for the run, and how long to wait after it.

use std::time::{Duration, Instant};

use crate::Problem;
use crate::core::{ForgeFact, Pulls, Reason, ReasonCode};
use crate::text::one_line;

const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const MAX_BACK_OFF: Duration = Duration::from_secs(300);
/// A forge can refuse a request for a branch that it has only just been given.
const REFUSALS_BEFORE_GIVING_UP: u32 = 5;
/// After an outage this long, a run that has nothing else to do ends.
const MAX_OUTAGE: Duration = Duration::from_secs(2 * 3600);
const MAX_CAUSE_CHARACTERS: usize = 500;

/// What git prints when the remote was reached, and said no.
const GIT_REFUSALS: [&str; 5] =
    ["[remote rejected]", "Authentication failed", "Permission denied", "error: 403", "not found"];

pub(super) struct Failure {
    cause: String,
    /// Waiting is unlikely to help.
    pub is_refusal: bool,
    /// How long the forge has asked us to stay away.
    wait: Option<Duration>,
}

/// The failures since the last round that had none.
pub(super) struct Failures {
    began: Option<Instant>,
    refusals: u32,
    back_off: Duration,
}

impl Failures {
    pub fn new(poll: Duration) -> Failures {
        Failures { began: None, refusals: 0, back_off: poll.min(FIRST_BACK_OFF) }
    }

    /// Returns the fact to record, if the run does not know it yet, and how long to wait.
    pub fn add(&mut self, failure: &Failure, pulls: &Pulls) -> (Option<ForgeFact>, Duration) {
        tracing::warn!(cause = failure.cause, "the forge could not be followed");
        self.refusals = if failure.is_refusal { self.refusals + 1 } else { 0 };
        let began = *self.began.get_or_insert_with(Instant::now);
        let is_lasting = self.refusals >= REFUSALS_BEFORE_GIVING_UP || began.elapsed() > MAX_OUTAGE;
        let wait = failure.wait.unwrap_or_default().max(self.back_off);
        self.back_off = MAX_BACK_OFF.min(self.back_off * 2);

        let reason =
            Reason::new(ReasonCode::ForgeFailed, one_line(&failure.cause, MAX_CAUSE_CHARACTERS));
        let is_news =
            pulls.trouble.as_ref() != Some(&reason) || pulls.is_trouble_lasting != is_lasting;
        (is_news.then_some(ForgeFact::Trouble { reason, is_lasting }), wait)
    }
}

/// Keeps the first refusal for the end of the round, since it may concern only one pull request.
pub(super) fn defer_refusal(
    result: Result<(), Failure>,
    first: &mut Option<Failure>,
) -> Result<(), Failure> {
    match result {
        Err(failure) if failure.is_refusal => {
            first.get_or_insert(failure);
            Ok(())
        }
        other => other,
    }
}

impl From<pleach_forge::Error> for Failure {
    fn from(error: pleach_forge::Error) -> Failure {
        match error {
            pleach_forge::Error::Temporary { cause, wait } => {
                Failure { cause, is_refusal: false, wait }
            }
            other => Failure { cause: other.to_string(), is_refusal: true, wait: None },
        }
    }
}

impl From<pleach_git::Error> for Failure {
    fn from(error: pleach_git::Error) -> Failure {
        let cause = error.to_string();
        Failure {
            is_refusal: GIT_REFUSALS.iter().any(|text| cause.contains(text)),
            cause,
            wait: None,
        }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Failure {
        Failure { cause: problem.cause, is_refusal: true, wait: None }
    }
}
