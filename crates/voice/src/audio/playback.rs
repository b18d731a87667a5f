//! Sound on its way to the speaker.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use strands_core::lock;
use tokio::sync::Notify;

use super::Resampler;
use super::device::{DEVICE_FRAME, DEVICE_RATE, Frame};
use crate::Audio;

/// The queue for an [`AudioIo`](super::AudioIo)'s speaker. Clones share it. It pauses while a person speaks.
#[derive(Clone, Default)]
pub struct Playback(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    shrunk: Notify,
}

#[derive(Default)]
struct Queue {
    /// Samples by their rate. They are resampled as they are played, since much is cleared unheard.
    runs: VecDeque<(u32, VecDeque<i16>)>,
    /// For the first run.
    resampler: Option<Resampler>,
    /// At the device's rate.
    ready: VecDeque<i16>,
    is_closed: bool,
}

impl Playback {
    /// Plays `sound` after all that waits. Pieces of one stream join without a seam.
    pub fn play(&self, Audio { samples, sample_rate: rate }: Audio) {
        let mut queue = lock(&self.0.queue);
        if queue.is_closed {
            return;
        }
        match queue.runs.back_mut() {
            Some((last_rate, last)) if *last_rate == rate => last.extend(samples),
            _ => queue.runs.push_back((rate, samples.into())),
        }
    }

    /// Drops all that waits, for a barge-in.
    pub fn clear(&self) {
        let mut queue = lock(&self.0.queue);
        *queue = Queue { is_closed: queue.is_closed, ..Queue::default() };
        self.0.shrunk.notify_waiters();
    }

    /// How much sound waits.
    pub fn queued(&self) -> Duration {
        let time = |count: usize, rate: u32| Duration::from_secs(count as u64) / rate.max(1);
        let queue = lock(&self.0.queue);
        let runs: Duration = queue.runs.iter().map(|(rate, samples)| time(samples.len(), *rate)).sum();
        runs + time(queue.ready.len(), DEVICE_RATE)
    }

    /// Waits until no more than `left` is queued.
    pub async fn drain_to(&self, left: Duration) {
        loop {
            let shrunk = self.0.shrunk.notified();
            if self.queued() <= left {
                return;
            }
            shrunk.await;
        }
    }

    pub(super) fn close(&self) {
        lock(&self.0.queue).is_closed = true;
        self.clear();
    }

    /// The next 10 ms for the device.
    pub(super) fn next_frame(&self) -> Frame {
        let mut frame = [0; DEVICE_FRAME];
        let Queue { runs, resampler, ready, .. } = &mut *lock(&self.0.queue);
        while ready.len() < DEVICE_FRAME
            && let Some((rate, samples)) = runs.front_mut()
        {
            let converter = resampler.get_or_insert_with(|| Resampler::new(*rate, DEVICE_RATE));
            let block: Vec<i16> = samples.drain(..converter.block().min(samples.len())).collect();
            ready.extend(converter.convert(&block));
            // A whole block may be followed by more of its stream, which needs the filter's state.
            if block.len() < converter.block() {
                runs.pop_front();
                *resampler = None;
            }
        }
        let count = ready.len().min(DEVICE_FRAME);
        frame.iter_mut().zip(ready.drain(..count)).for_each(|(slot, sample)| *slot = sample);
        self.0.shrunk.notify_waiters();
        frame
    }
}
