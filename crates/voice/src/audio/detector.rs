//! Tells a voice from silence and noise, 10 ms at a time.

use std::collections::VecDeque;

use sonora_agc2::vad_wrapper::VoiceActivityDetectorWrapper;

use super::processor::{RATE, floats, power};

/// A power of -50 dBFS.
const QUIETEST_VOICE: f32 = 104.0 * 104.0;
/// Speech has a dip in every second, so the quietest frame of the last one is the noise.
const NOISE_FRAMES: usize = 100;
/// 8 dB.
const ABOVE_NOISE: f32 = 6.3;

/// WebRTC's small recurrent network. It ignores loudness, and takes a hum or a faint echo for a voice, so a
/// frame must also stand out from the noise.
pub(crate) struct Detector {
    network: VoiceActivityDetectorWrapper,
    noise: Noise,
}

impl Detector {
    /// A probability above which a voice has begun.
    pub(crate) const LIKELY: f32 = 0.7;
    /// And one above which it goes on.
    pub(crate) const POSSIBLE: f32 = 0.3;

    pub(crate) fn new() -> Self {
        let network = VoiceActivityDetectorWrapper::new(sonora_simd::detect_backend(), RATE as i32);
        Self { network, noise: Noise::default() }
    }

    /// The probability of a voice, for each frame of a 16 kHz stream in turn.
    pub(crate) fn voice(&mut self, frame: &[i16]) -> f32 {
        let probability = self.network.analyze(&floats(frame));
        if self.noise.is_exceeded_by(power(frame)) { probability } else { 0.0 }
    }
}

/// The steady background of a stream.
#[derive(Default)]
pub(super) struct Noise(VecDeque<f32>);

impl Noise {
    /// Takes the power of each frame in turn, and tells whether it is enough for a voice.
    pub(super) fn is_exceeded_by(&mut self, power: f32) -> bool {
        self.0.truncate(NOISE_FRAMES - 1);
        self.0.push_front(power);
        power > QUIETEST_VOICE.max(self.power() * ABOVE_NOISE)
    }

    pub(super) fn power(&self) -> f32 {
        self.0.iter().copied().reduce(f32::min).unwrap_or(0.0)
    }
}
