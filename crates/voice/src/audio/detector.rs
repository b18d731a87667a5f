//! Tells a voice from silence and noise, 10 ms at a time.

use sonora_agc2::vad_wrapper::VoiceActivityDetectorWrapper;

/// The network ignores loudness, and would take what is left of an echo for a voice. This is -50 dBFS.
const QUIETEST_VOICE: f32 = 104.0;
const LIKELY: f32 = 0.7;

/// WebRTC's small recurrent network, with a floor on loudness.
pub(crate) struct Detector {
    network: VoiceActivityDetectorWrapper,
}

impl Detector {
    pub(crate) fn new(rate: u32) -> Self {
        Self { network: VoiceActivityDetectorWrapper::new(sonora_simd::detect_backend(), rate as i32) }
    }

    /// Takes each frame of a stream in turn.
    pub(crate) fn is_voice(&mut self, frame: &[i16]) -> bool {
        let floats: Vec<f32> = frame.iter().copied().map(f32::from).collect();
        let (probability, loudness) = (self.network.analyze(&floats), Self::loudness(frame));
        probability > LIKELY && loudness > QUIETEST_VOICE
    }

    /// The root of the mean square.
    pub(crate) fn loudness(frame: &[i16]) -> f32 {
        (frame.iter().map(|&sample| f32::from(sample).powi(2)).sum::<f32>() / frame.len() as f32).sqrt()
    }
}
