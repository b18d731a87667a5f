//! WebRTC's echo cancellation, noise suppression and gain control, in that order.

use sonora::config::{AdaptiveDigital, GainController2, NoiseSuppression};
use sonora::high_pass_filter::HighPassFilter;
use sonora::{AudioProcessing, Config, Error, StreamConfig};

use super::device::{DEVICE_RATE, Frame};
use super::echo::{EchoCanceller, Residue};
use super::{AudioSettings, Resampler};

/// The rate at which sound is cleaned. Speech models use nothing above the 8 kHz that it carries.
pub(super) const RATE: u32 = 16_000;
const FRAME: usize = RATE as usize / 100;

pub(super) struct Processor {
    played: Resampler,
    heard: Resampler,
    high_pass: HighPassFilter,
    echo: Option<EchoCanceller>,
    noise_and_gain: AudioProcessing,
}

/// 10 ms from the microphone, at [`RATE`].
pub(super) struct Cleaned {
    pub(super) samples: [i16; FRAME],
    /// Absent with a headset.
    pub(super) residue: Option<Residue>,
}

impl Processor {
    pub(super) fn new(settings: AudioSettings) -> Self {
        // WebRTC's own 15 dB at the start, and 50 at most, lift what is left of an echo to the level of speech.
        let gain = AdaptiveDigital { initial_gain_db: 0.0, max_gain_db: 24.0, ..Default::default() };
        let config = Config {
            noise_suppression: Some(NoiseSuppression::default()),
            gain_controller2: Some(GainController2 { adaptive_digital: Some(gain), ..Default::default() }),
            ..Default::default()
        };
        let stream = StreamConfig::new(RATE, 1);
        Self {
            played: Resampler::new(DEVICE_RATE, RATE),
            heard: Resampler::new(DEVICE_RATE, RATE),
            high_pass: HighPassFilter::new(RATE as i32, 1),
            echo: (!settings.headset).then(|| EchoCanceller::new(settings.stream_delay_ms)),
            noise_and_gain: AudioProcessing::builder().config(config).capture_config(stream).build(),
        }
    }

    /// `heard` without its noise and the echo of all that was `played`.
    pub(super) fn clean(&mut self, played: &Frame, heard: &Frame) -> Result<Cleaned, Error> {
        let mut channels = [floats(self.heard.convert(heard))];
        self.high_pass.process_channels(&mut channels);
        let [heard] = &mut channels;
        let residue = self.echo.as_mut().map(|echo| echo.cancel(&floats(self.played.convert(played)), heard));
        let (noisy, mut samples): ([i16; FRAME], _) =
            (std::array::from_fn(|at| heard[at] as i16), [0; FRAME]);
        self.noise_and_gain.process_capture_i16(&noisy, &mut samples)?;
        Ok(Cleaned { samples, residue })
    }
}

pub(super) fn floats(samples: &[i16]) -> Vec<f32> {
    samples.iter().copied().map(f32::from).collect()
}

/// The mean square.
pub(crate) fn power<T: Copy + Into<f32>>(samples: &[T]) -> f32 {
    samples.iter().map(|&sample| sample.into().powi(2)).sum::<f32>() / samples.len() as f32
}
