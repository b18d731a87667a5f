//! When a failed model call is made again.

use std::time::Duration;

use crate::{Event, ModelError, ModelErrorKind, Run};

/// Back-off for throttled and transient failures. The count restarts with each model call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RetryPolicy {
    /// Attempts in all, the first included.
    pub max_attempts: u32,
    /// The wait after the first failure, before jitter.
    pub initial_delay: Duration,
    /// The longest wait, even if the server asks for more.
    pub max_delay: Duration,
    /// How the wait grows.
    pub backoff: Backoff,
    /// How the wait is varied, so that agents that were throttled together do not return together.
    pub jitter: Jitter,
}

/// How the wait grows from one failure to the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Backoff {
    /// Always the initial delay.
    Constant,
    /// The initial delay times the number of failures.
    Linear,
    /// Twice as long each time.
    #[default]
    Exponential,
}

/// How a wait is varied at random.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Jitter {
    /// Not at all.
    None,
    /// From nothing to the whole wait.
    Full,
    /// From half of the wait to the whole.
    #[default]
    Equal,
    /// From the initial delay to three times the last wait, whatever the back-off.
    Decorrelated,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            max_attempts: 6,
            initial_delay: Duration::from_secs(4),
            max_delay: Duration::from_secs(240),
            backoff: Backoff::default(),
            jitter: Jitter::default(),
        }
    }
}

impl RetryPolicy {
    /// Starts to count the attempts at one thing.
    pub fn start(self) -> Retries {
        Retries { policy: self, attempt: 1, last_delay: self.initial_delay }
    }
}

/// The attempts made so far under a [`RetryPolicy`].
pub struct Retries {
    policy: RetryPolicy,
    attempt: u32,
    last_delay: Duration,
}

impl Retries {
    /// Waits until the next attempt is due or the run is cancelled, or gives the error back.
    pub async fn wait(&mut self, mut error: ModelError, run: &Run) -> Result<(), ModelError> {
        let RetryPolicy { max_attempts, initial_delay, max_delay, backoff, jitter } = self.policy;
        if !matches!(error.kind, ModelErrorKind::Throttled | ModelErrorKind::Transient) {
            return Err(error);
        }
        if self.attempt >= max_attempts {
            if self.attempt > 1 {
                error.message = format!("{} (gave up after {} attempts)", error.message, self.attempt);
            }
            return Err(error);
        }
        let factor = match backoff {
            Backoff::Constant => 1,
            Backoff::Linear => self.attempt,
            Backoff::Exponential => 2_u32.saturating_pow(self.attempt - 1),
        };
        let whole = initial_delay.saturating_mul(factor).min(max_delay);
        let (least, most) = match jitter {
            Jitter::None => (whole, whole),
            Jitter::Full => (Duration::ZERO, whole),
            Jitter::Equal => (whole / 2, whole),
            Jitter::Decorrelated => (initial_delay, self.last_delay.saturating_mul(3)),
        };
        let jittered =
            least.saturating_add(most.saturating_sub(least).mul_f64(fastrand::f64())).min(max_delay);
        self.last_delay = jittered;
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
