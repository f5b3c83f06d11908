//! Time limits that count only the time for which this process was awake.

use std::time::Duration;

/// A sleeping machine or a suspended process loses at most this much of a limit.
const TICK: Duration = Duration::from_millis(250);

/// Returns the result of `work`, or drops it and returns `None` when the limit is reached.
pub async fn timeout_awake<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        result = work => Some(result),
        () = sleep_in_ticks(limit) => None,
    }
}

/// Counts ticks instead of reading a clock, so that a long suspension counts as one tick.
async fn sleep_in_ticks(mut left: Duration) {
    while !left.is_zero() {
        let tick = left.min(TICK);
        tokio::time::sleep(tick).await;
        left -= tick;
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_night_of_sleep_does_not_use_up_the_limit() {
        let mut limited =
            pin!(timeout_awake(Duration::from_secs(60), std::future::pending::<()>()));
        assert_eq!(limited.as_mut().now_or_never(), None);
        tokio::time::advance(Duration::from_secs(8 * 3600)).await;

        let woke = tokio::time::Instant::now();
        assert_eq!(limited.await, None);
        assert_eq!(woke.elapsed().as_secs(), 59);
    }
}
