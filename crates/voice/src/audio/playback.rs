//! Sound on its way to the speaker.
//!
//! To be sure that a person is speaking takes a listener, or a service, some tenths of a second. So playback
//! pauses at the first sign of a voice, and goes on from the same place if nobody has cleared it: a real
//! interruption is obeyed at once, and a cough loses nothing.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use strands_core::lock;
use tokio::sync::Notify;

use super::Resampler;
use super::detector::Detector;
use super::device::{DEVICE_FRAME, DEVICE_RATE, Frame};
use crate::Audio;

/// How many frames of voice in a row pause playback.
const ONSET_FRAMES: u32 = 2;
/// How many frames after the last of them it goes on.
const PAUSE_FRAMES: u32 = 50;

/// The queue for an [`AudioIo`](super::AudioIo)'s speaker. Clones share it.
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
}

/// The audio thread's end of a [`Playback`].
pub(super) struct Player {
    playback: Playback,
    detector: Detector,
    voice_frames: u32,
    paused_frames: u32,
}

impl Player {
    pub(super) fn new(playback: Playback, microphone_rate: u32) -> Self {
        Self { playback, detector: Detector::new(microphone_rate), voice_frames: 0, paused_frames: 0 }
    }

    pub(super) fn next_frame(&mut self) -> Frame {
        let mut frame = [0; DEVICE_FRAME];
        if self.paused_frames > 0 {
            self.paused_frames -= 1;
            return frame;
        }
        let Queue { runs, resampler, ready, .. } = &mut *lock(&self.playback.0.queue);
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
        self.playback.0.shrunk.notify_waiters();
        frame
    }

    /// Takes each cleaned frame from the microphone.
    pub(super) fn listen(&mut self, frame: &[i16]) {
        self.voice_frames = if self.detector.is_voice(frame) { self.voice_frames + 1 } else { 0 };
        if self.voice_frames >= ONSET_FRAMES {
            self.paused_frames = PAUSE_FRAMES;
        }
    }
}
