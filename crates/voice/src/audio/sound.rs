//! Sound from WAV files, and changes of its sample rate.

use std::io::{self, ErrorKind, Read};
use std::ops::RangeInclusive;

use hound::{SampleFormat, WavReader, WavSpec};
use sonora_common_audio::push_sinc_resampler::PushSincResampler;

use crate::Audio;

const RATES: RangeInclusive<u32> = 8000..=384_000;

impl Audio {
    /// Reads a WAV file of any depth, and mixes its channels. It may be shorter than its header says, as
    /// one that was written to a pipe is.
    pub fn from_wav(file: impl Read) -> io::Result<Self> {
        let mut wav = WavReader::new(file).map_err(io::Error::other)?;
        let WavSpec { channels, sample_rate: rate, bits_per_sample, sample_format } = wav.spec();
        if !RATES.contains(&rate) {
            return Err(io::Error::other(format!("its rate of {rate} Hz is not from 8000 to 384000")));
        }
        let scale = (16.0 - f32::from(bits_per_sample)).exp2();
        let scaled: Box<dyn Iterator<Item = hound::Result<f32>>> = match sample_format {
            SampleFormat::Float => Box::new(wav.samples::<f32>().map(|sample| Ok(sample? * 32768.0))),
            SampleFormat::Int => Box::new(wav.samples::<i32>().map(|sample| Ok(sample? as f32 * scale))),
        };
        let (mut samples, mut sum) = (Vec::new(), 0.0);
        for (index, sample) in scaled.enumerate() {
            match sample {
                Ok(sample) => sum += sample,
                // This is how hound reports the end of the file.
                Err(hound::Error::IoError(error))
                    if matches!(error.kind(), ErrorKind::Other | ErrorKind::UnexpectedEof) =>
                {
                    break;
                }
                Err(error) => return Err(io::Error::other(error)),
            }
            if (index + 1).is_multiple_of(channels.into()) {
                samples.push((std::mem::take(&mut sum) / f32::from(channels)) as i16);
            }
        }
        Ok(Self { samples, sample_rate: rate })
    }

    /// The same sound at another rate. The nearer limit stands in for a rate outside 8,000 to 384,000.
    pub fn resampled(&self, rate: u32) -> Self {
        let mut resampler = Resampler::new(self.sample_rate, rate);
        let mut samples = Vec::new();
        self.samples.chunks(resampler.block()).for_each(|block| samples.extend(resampler.convert(block)));
        samples.truncate((self.samples.len() * resampler.output.len()).div_ceil(resampler.block()));
        Self { samples, sample_rate: within_limits(rate) }
    }
}

/// Converts a stream, one block at a time.
pub(crate) struct Resampler {
    /// Absent between equal rates, where it would only dull the sound.
    filter: Option<PushSincResampler>,
    input: Vec<i16>,
    output: Vec<i16>,
}

impl Resampler {
    pub(crate) fn new(from: u32, to: u32) -> Self {
        let [from, to] = [from, to].map(|rate| within_limits(rate) as usize);
        // The shortest block of at least 10 ms that is a whole number of samples at both rates.
        let is_whole = |&count: &usize| from.is_multiple_of(count) && to.is_multiple_of(count);
        let per_second = (1..=100).rev().find(is_whole).unwrap_or(1);
        let (input, output) = (vec![0; from / per_second], vec![0; to / per_second]);
        Self {
            filter: (from != to).then(|| PushSincResampler::new(input.len(), output.len())),
            input,
            output,
        }
    }

    /// How many samples [`Self::convert`] takes.
    pub(crate) fn block(&self) -> usize {
        self.input.len()
    }

    /// Silence makes up a short block.
    pub(crate) fn convert(&mut self, block: &[i16]) -> &[i16] {
        self.input.fill(0);
        self.input[..block.len()].copy_from_slice(block);
        let Some(filter) = &mut self.filter else { return &self.input };
        filter.resample_i16(&self.input, &mut self.output);
        &self.output
    }
}

fn within_limits(rate: u32) -> u32 {
    rate.clamp(*RATES.start(), *RATES.end())
}
