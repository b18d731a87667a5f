//! Decides when the speaker should give way to a person.
//!
//! To be sure that someone is speaking takes a listener, or a service, some tenths of a second. So playback
//! pauses at the first sound that the echo does not explain, and stays paused for as long as there is a voice.
//! It goes on from the same place if nobody has cleared it: a real interruption is obeyed at once, and a cough
//! loses nothing.

use super::detector::{Detector, Noise};
use super::echo::Residue;
use super::processor::Cleaned;

/// A sound is new if it is this many times the share of the speaker's power that has lately leaked through.
const JUMP: f32 = 2.5;
/// What is left of that share after each frame of playback.
const DECAY: f32 = 0.98;
/// A frame counts towards it only after this many more, so that a sound does not hide its own rise.
const LAG: usize = 3;
/// It is never taken to be less than this, which is -27 dB.
const LEAST_LEAK: f32 = 0.002;
/// The most of it that one new sound is taken to show.
const SUSPECTED_LEAK: f32 = 0.05;
/// Below this power the speaker is as good as silent.
const FAINT: f32 = 1e4;
/// The echo of the first sounds is not predicted at all, so they only teach.
const LEARNING_FRAMES: u32 = 50;
/// Until the canceller has learnt from this many, it lets through bits that sound like a voice.
const SETTLING_FRAMES: u32 = 200;
/// How many frames of voice in a row are a person.
const VOICE_FRAMES: u32 = 3;
/// How many frames a pause lasts after a new sound, and after a voice.
const SOUND_PAUSE: u32 = 25;
const VOICE_PAUSE: u32 = 50;

pub(super) struct Floor {
    detector: Detector,
    voice_frames: u32,
    paused_frames: u32,
    leak: Leak,
}

/// How much of the speaker's sound gets past the canceller's first stage.
#[derive(Default)]
struct Leak {
    noise: Noise,
    /// The shares of the last frames, newest first.
    recent: [f32; LAG],
    peak: f32,
    frames: u32,
}

impl Floor {
    pub(super) fn new() -> Self {
        Self { detector: Detector::new(), voice_frames: 0, paused_frames: 0, leak: Leak::default() }
    }

    pub(super) fn is_taken(&self) -> bool {
        self.paused_frames > 0
    }

    /// Takes each frame from the microphone, and silences one that may be the echo alone.
    pub(super) fn listen(&mut self, frame: &mut Cleaned) {
        if self.is_taken() {
            self.paused_frames -= 1;
        } else if let Some(residue) = frame.residue {
            if self.leak.is_exceeded_by(residue) {
                self.paused_frames = SOUND_PAUSE;
            } else if residue.source >= FAINT && self.leak.frames < SETTLING_FRAMES {
                frame.samples.fill(0);
            }
        }
        let voice = self.detector.voice(&frame.samples);
        self.voice_frames = if voice > Detector::LIKELY { self.voice_frames + 1 } else { 0 };
        if self.voice_frames >= VOICE_FRAMES {
            self.paused_frames = VOICE_PAUSE;
        }
    }
}

impl Leak {
    fn is_exceeded_by(&mut self, Residue { left, source }: Residue) -> bool {
        let is_audible = self.noise.is_exceeded_by(left);
        let share = (left - 2.0 * self.noise.power()).max(0.0) / source.max(FAINT);
        if source < FAINT {
            return is_audible && self.frames > LEARNING_FRAMES && share > self.peak * JUMP;
        }
        self.peak = (self.peak * DECAY).max(self.recent[LAG - 1]).max(LEAST_LEAK);
        self.recent.rotate_right(1);
        self.recent[0] = share;
        self.frames = self.frames.saturating_add(1);
        let is_new = is_audible && self.frames > LEARNING_FRAMES && share > self.peak * JUMP;
        if is_new {
            // It may be the echo after all, of a speaker that was moved or turned up: a few pauses learn that.
            self.peak = (2.0 * self.peak).max(share.min(SUSPECTED_LEAK));
            self.recent = [0.0; LAG];
        }
        is_new
    }
}
