//! When a failed model call is made again.

use std::time::Duration;

use crate::{Event, ModelError, ModelErrorKind, Run};

/// Exponential back-off for throttled and transient failures. The count restarts with each model call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RetryPolicy {
    /// Attempts in all, the first included.
    pub max_attempts: u32,
    pub initial_delay: Duration,
    /// The longest wait, even if the server asks for more.
    pub max_delay: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { max_attempts: 6, initial_delay: Duration::from_secs(4), max_delay: Duration::from_secs(240) }
    }
}

impl RetryPolicy {
    pub(crate) fn start(self) -> Retries {
        Retries { policy: self, attempt: 1 }
    }
}

pub(crate) struct Retries {
    policy: RetryPolicy,
    attempt: u32,
}

impl Retries {
    /// Waits until the next attempt is due or the run is cancelled, or gives the error back.
    pub(crate) async fn wait(&mut self, mut error: ModelError, run: &Run) -> Result<(), ModelError> {
        let RetryPolicy { max_attempts, initial_delay, max_delay } = self.policy;
        if !matches!(error.kind, ModelErrorKind::Throttled | ModelErrorKind::Transient) {
            return Err(error);
        }
        if self.attempt >= max_attempts {
            if self.attempt > 1 {
                error.message = format!("{} (gave up after {} attempts)", error.message, self.attempt);
            }
            return Err(error);
        }
        let backoff = initial_delay.saturating_mul(2_u32.saturating_pow(self.attempt - 1)).min(max_delay);
        // Jitter keeps agents that were throttled together from returning together.
        let jittered = backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
        let delay = error.retry_after.map_or(jittered, |asked| asked.min(max_delay));
        self.attempt += 1;
        tracing::warn!(attempt = self.attempt, ?delay, "retrying: {error}");
        run.emit(Event::Retrying {
            attempt: self.attempt,
            max_attempts,
            delay_ms: delay.as_millis() as u64,
            reason: error.message,
        });
        run.cancel.run_until_cancelled(tokio::time::sleep(delay)).await;
        Ok(())
    }
}
