//! Between 10 ms frames at 48 kHz and whatever a device takes.

use std::collections::VecDeque;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, PoisonError};

use cpal::traits::{DeviceTrait, StreamTrait};
use cpal::{
    BufferSize, Device, ErrorKind, FromSample, Sample, SampleFormat, SizedSample, Stream, StreamConfig,
    SupportedBufferSize, SupportedStreamConfig,
};
use sonora_common_audio::push_sinc_resampler::PushSincResampler;

use crate::{Event, Result};

pub(crate) const FRAME: usize = 480;

/// Calls a function with the sample type of a configuration.
macro_rules! with_sample_type {
    ($config:expr, $function:ident $arguments:tt) => {
        match $config.sample_format() {
            SampleFormat::F32 => $function::<f32> $arguments?,
            SampleFormat::I32 => $function::<i32> $arguments?,
            SampleFormat::I24 => $function::<cpal::I24> $arguments?,
            SampleFormat::I16 => $function::<i16> $arguments?,
            other => return Err(format!("its {other} samples are not supported").into()),
        }
    };
}

pub(crate) struct Speaker {
    resampler: PushSincResampler,
    block: Vec<i16>,
    queue: Arc<Mutex<Queue>>,
}

#[derive(Default)]
struct Queue {
    samples: VecDeque<i16>,
    /// How many samples the device last took at once.
    period: usize,
}

impl Speaker {
    pub(crate) fn open(device: &Device, events: &SyncSender<Event>) -> Result<(Stream, Self)> {
        let (supported, queue) = (device.default_output_config()?, Arc::default());
        let stream =
            with_sample_type!(supported, output(device, config(&supported), Arc::clone(&queue), events));
        stream.play()?;
        let block = vec![0; block(supported.sample_rate())];
        Ok((stream, Self { resampler: PushSincResampler::new(FRAME, block.len()), block, queue }))
    }

    pub(crate) fn play(&mut self, frame: &[i16; FRAME]) {
        self.resampler.resample_i16(frame, &mut self.block);
        let Queue { samples, period } = &mut *self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        samples.extend(&self.block);
        // Sound that piles up after a stall could not be taken back by a barge-in, and would shift the echo.
        samples.drain(..samples.len().saturating_sub(*period + 2 * self.block.len()));
    }
}

pub(crate) fn record(device: &Device, events: &SyncSender<Event>) -> Result<Stream> {
    let supported = device.default_input_config()?;
    let stream = with_sample_type!(supported, input(device, config(&supported), events));
    stream.play()?;
    Ok(stream)
}

fn output<T: SizedSample + FromSample<i16>>(
    device: &Device,
    config: StreamConfig,
    queue: Arc<Mutex<Queue>>,
    events: &SyncSender<Event>,
) -> Result<Stream> {
    let channels = usize::from(config.channels);
    let fill = move |data: &mut [T], _: &_| {
        let mut queue = queue.lock().unwrap_or_else(PoisonError::into_inner);
        queue.period = data.len() / channels;
        for moment in data.chunks_mut(channels) {
            moment.fill(T::from_sample(queue.samples.pop_front().unwrap_or(0)));
        }
    };
    Ok(device.build_output_stream(config, fill, on_error("speaker", events), None)?)
}

fn input<T: SizedSample>(device: &Device, config: StreamConfig, events: &SyncSender<Event>) -> Result<Stream>
where
    i16: FromSample<T>,
{
    let (channels, block, sender) = (config.channels, block(config.sample_rate), events.clone());
    let (mut resampler, mut samples) = (PushSincResampler::new(block, FRAME), Vec::with_capacity(block));
    let take = move |data: &[T], _: &_| {
        for moment in data.chunks(channels.into()) {
            let sum: i32 = moment.iter().map(|&sample| i32::from(i16::from_sample(sample))).sum();
            samples.push((sum / i32::from(channels)) as i16);
            if samples.len() == block {
                let mut frame = [0; FRAME];
                resampler.resample_i16(&samples, &mut frame);
                samples.clear();
                let _ = sender.try_send(Event::Heard(frame));
            }
        }
    };
    Ok(device.build_input_stream(config, take, on_error("microphone", events), None)?)
}

fn on_error(role: &'static str, events: &SyncSender<Event>) -> impl Fn(cpal::Error) + use<> {
    let events = events.clone();
    move |error| {
        // The stream goes on after these.
        if !matches!(error.kind(), ErrorKind::Xrun | ErrorKind::DeviceChanged | ErrorKind::RealtimeDenied) {
            let _ = events.try_send(Event::Failed(format!("the {role} failed: {error}")));
        }
    }
}

/// The device's own format, with a period as near to 10 ms as it allows.
fn config(supported: &SupportedStreamConfig) -> StreamConfig {
    let buffer_size = match *supported.buffer_size() {
        SupportedBufferSize::Range { min, max } => {
            BufferSize::Fixed((block(supported.sample_rate()) as u32).max(min).min(max))
        }
        SupportedBufferSize::Unknown => BufferSize::Default,
    };
    StreamConfig { buffer_size, ..supported.config() }
}

fn block(rate: u32) -> usize {
    rate as usize / 100
}
