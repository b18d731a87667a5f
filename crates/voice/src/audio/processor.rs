//! WebRTC's echo cancellation, noise suppression and gain control.

use sonora::config::{AdaptiveDigital, EchoCanceller, GainController2, HighPassFilter, NoiseSuppression};
use sonora::{AudioProcessing, Config, Error, StreamConfig};

use super::AudioSettings;
use super::device::{DEVICE_FRAME, DEVICE_RATE, Frame};

const DEVICE: StreamConfig = StreamConfig::new(DEVICE_RATE, 1);

pub(super) struct Processor {
    processing: AudioProcessing,
    output: StreamConfig,
    delay_ms: i32,
}

impl Processor {
    pub(super) fn new(settings: AudioSettings) -> Self {
        // WebRTC's own 15 dB at the start, and 50 at most, lift what is left of an echo to the level of speech.
        let gain = AdaptiveDigital { initial_gain_db: 0.0, max_gain_db: 24.0, ..Default::default() };
        let config = Config {
            high_pass_filter: Some(HighPassFilter::default()),
            echo_canceller: (!settings.headset).then(EchoCanceller::default),
            noise_suppression: Some(NoiseSuppression::default()),
            gain_controller2: Some(GainController2 { adaptive_digital: Some(gain), ..Default::default() }),
            ..Default::default()
        };
        Self {
            processing: AudioProcessing::builder().config(config).build(),
            output: StreamConfig::new(settings.rate, 1),
            delay_ms: settings.stream_delay_ms as i32,
        }
    }

    /// `heard` without its noise and the echo of all that was `played`, at the rate of the settings.
    pub(super) fn clean(&mut self, played: &Frame, heard: &Frame) -> Result<Vec<i16>, Error> {
        let to_floats = |frame: &Frame| frame.map(|sample| f32::from(sample) / 32768.0);
        let (processing, mut floats) = (&mut self.processing, [0.0; DEVICE_FRAME]);
        processing.process_render_f32_with_config(
            &[&to_floats(played)],
            &DEVICE,
            &DEVICE,
            &mut [&mut floats],
        )?;
        // The error only says that a guess beyond the canceller's 500 ms was cut to that.
        let _ = processing.set_stream_delay_ms(self.delay_ms);
        let clean = &mut floats[..self.output.num_frames()];
        processing.process_capture_f32_with_config(
            &[&to_floats(heard)],
            &DEVICE,
            &self.output,
            &mut [clean],
        )?;
        Ok(clean.iter().map(|sample| (sample * 32768.0) as i16).collect())
    }
}
