//! The log-mel spectrogram that Whisper was trained on.

use std::f32::consts::TAU;
use std::sync::Arc;

use candle_core::{Device, Error, Result, Tensor};
use realfft::{RealFftPlanner, RealToComplex};

use crate::local::SPEECH_RATE;

/// The samples from one column to the next.
pub(super) const HOP: usize = 160;
const WINDOW: usize = 400;
const BINS: usize = WINDOW / 2 + 1;

pub(super) struct Spectrogram {
    fft: Arc<dyn RealToComplex<f32>>,
    hann: Vec<f32>,
    /// `[bands, BINS]`.
    filters: Tensor,
}

impl Spectrogram {
    pub(super) fn new(bands: usize) -> Result<Self> {
        let hann = (0..WINDOW).map(|index| 0.5 - 0.5 * (TAU * index as f32 / WINDOW as f32).cos()).collect();
        Ok(Self { fft: RealFftPlanner::new().plan_fft_forward(WINDOW), hann, filters: filters(bands)? })
    }

    /// `[bands, columns]`. Silence fills the columns past the end of `samples`.
    pub(super) fn of(&self, samples: &[i16], columns: usize) -> Result<Tensor> {
        let (mut input, mut output) = (self.fft.make_input_vec(), self.fft.make_output_vec());
        let mut power = Vec::with_capacity(columns * BINS);
        for column in 0..columns.min((samples.len() + WINDOW).div_ceil(HOP)) {
            for (index, slot) in input.iter_mut().enumerate() {
                // Windows are centred, and the sound is mirrored at its start.
                let sample = samples.get((column * HOP + index).abs_diff(WINDOW / 2));
                *slot = sample.map_or(0.0, |&sample| f32::from(sample) / 32768.0 * self.hann[index]);
            }
            self.fft.process(&mut input, &mut output).map_err(Error::wrap)?;
            power.extend(output.iter().map(|bin| bin.norm_sqr()));
        }
        power.resize(columns * BINS, 0.0);
        let mel = self.filters.matmul(&Tensor::from_vec(power, (columns, BINS), &Device::Cpu)?.t()?)?;
        let log = (mel.maximum(1e-10_f32)?.log()? * std::f64::consts::LOG10_E)?;
        let loudest: f32 = log.max_all()?.to_scalar()?;
        log.maximum(loudest - 8.0)?.affine(0.25, 1.0)
    }
}

/// Triangles of equal area on Slaney's scale, which is linear up to 1 kHz (15 mels) and logarithmic above.
fn filters(bands: usize) -> Result<Tensor> {
    let (step, nyquist) = (6.4_f32.ln() / 27.0, SPEECH_RATE as f32 / 2.0);
    let top = 15.0 + (nyquist / 1000.0).ln() / step;
    let edge = |index: usize| match top * index as f32 / (bands + 1) as f32 {
        mel @ ..15.0 => mel * 1000.0 / 15.0,
        mel => 1000.0 * (step * (mel - 15.0)).exp(),
    };
    let weights = (0..bands).flat_map(|band| {
        let (low, peak, high) = (edge(band), edge(band + 1), edge(band + 2));
        (0..BINS).map(move |bin| {
            let hertz = nyquist * bin as f32 / (BINS - 1) as f32;
            ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak)).max(0.0) * 2.0 / (high - low)
        })
    });
    Tensor::from_iter(weights, &Device::Cpu)?.reshape((bands, BINS))
}
