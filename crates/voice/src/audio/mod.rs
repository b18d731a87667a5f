//! A microphone and a speaker, with the speaker's sound taken out of what the microphone hears.
//!
//! One thread moves 10 ms of sound each way at a time, on the [`Device`]'s clock. Since it handles both, the
//! echo canceller's reference is exactly what was played, and the device never holds more than a few frames.
//!
//! All samples are 16-bit and mono.

mod companion;
mod detector;
mod device;
mod echo;
mod files;
mod floor;
mod io;
mod playback;
mod processor;
mod sound;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use detector::Detector;
pub use device::{AudioError, DEVICE_FRAME, DEVICE_RATE, Device, device};
use floor::Floor;
pub use io::{AudioInput, AudioOutput};
pub use playback::Playback;
pub(crate) use processor::power;
use processor::{Processor, RATE};
pub(crate) use sound::Resampler;
use strands_core::Env;
use tokio::sync::{mpsc, oneshot};

/// A minute. A reader that falls further behind loses what follows.
const UNREAD_FRAMES: usize = 6000;
const MAX_STREAM_DELAY_MS: u32 = 1000;
/// How long closing waits for a device that has stopped answering.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

/// How the microphone's sound is cleaned and delivered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AudioSettings {
    /// The sample rate of the [`Microphone`]'s frames: a multiple of 100, from 8,000 to 48,000.
    pub rate: u32,
    /// Turns off echo cancellation. Noise suppression and gain control stay on.
    pub headset: bool,
    /// A first guess at the time from speaker to microphone, up to 1,000. The canceller finds it in any case.
    pub stream_delay_ms: u32,
}

impl Default for AudioSettings {
    fn default() -> Self {
        Self { rate: 16_000, headset: false, stream_delay_ms: 0 }
    }
}

impl AudioSettings {
    /// The defaults, changed by `STRANDS_AUDIO_HEADSET` and `STRANDS_AUDIO_STREAM_DELAY_MS`.
    pub fn from_env(env: &Env) -> Result<Self, AudioError> {
        let (headset, delay) = ("STRANDS_AUDIO_HEADSET", "STRANDS_AUDIO_STREAM_DELAY_MS");
        let value = |name| env.get(name).unwrap_or("0").trim().to_lowercase();
        let wrong = |name, hint| AudioError::new(format!("{name} is `{}`", value(name).escape_debug()), hint);
        let headset = match value(headset).as_str() {
            "1" | "true" | "yes" | "on" => true,
            "0" | "false" | "no" | "off" => false,
            _ => return Err(wrong(headset, "set it to 1 or 0")),
        };
        let stream_delay_ms =
            value(delay).parse().map_err(|_| wrong(delay, "give a number from 0 to 1000"))?;
        Ok(Self { headset, stream_delay_ms, ..Self::default() })
    }

    fn check(self) -> Result<(), AudioError> {
        let Self { rate, stream_delay_ms, .. } = self;
        if !(8000..=DEVICE_RATE).contains(&rate) || !rate.is_multiple_of(100) {
            let hint = "use a multiple of 100, from 8000 to 48000";
            return Err(AudioError::new(format!("cannot record at {rate} Hz"), hint));
        }
        if stream_delay_ms > MAX_STREAM_DELAY_MS {
            let message = format!("a stream delay of {stream_delay_ms} ms is too long");
            return Err(AudioError::new(message, "give a number from 0 to 1000"));
        }
        Ok(())
    }
}

/// The microphone's cleaned sound, 10 ms at a time. A device that fails sends its error and nothing after it.
pub type Microphone = mpsc::Receiver<Result<Vec<i16>, AudioError>>;

/// An open device. Dropping this closes it.
pub struct AudioIo {
    rate: u32,
    switches: Arc<Switches>,
    playback: Playback,
    /// Disconnects once the device is closed.
    closed: Mutex<std::sync::mpsc::Receiver<()>>,
}

#[derive(Default)]
struct Switches {
    muted: AtomicBool,
    closing: AtomicBool,
}

impl AudioIo {
    /// Starts `device`, and waits for its first sound.
    pub async fn open(
        device: Box<dyn Device>,
        settings: AudioSettings,
    ) -> Result<(Self, Microphone), AudioError> {
        settings.check()?;
        let (switches, playback) = (Arc::<Switches>::default(), Playback::default());
        let (frames, microphone) = mpsc::channel(UNREAD_FRAMES);
        let (started, has_started) = oneshot::channel();
        let (open, closed) = std::sync::mpsc::channel();
        let audio = Self {
            rate: settings.rate,
            switches: switches.clone(),
            playback: playback.clone(),
            closed: closed.into(),
        };
        let run = move || {
            let (_open, mut started) = (open, Some(started));
            let mut deliver = |frame: Result<Vec<i16>, AudioError>| {
                if let Some(started) = started.take() {
                    let _ = started.send(frame.as_ref().err().cloned());
                }
                // The last place is kept for an error.
                if frame.is_err() || frames.capacity() > 1 {
                    let _ = frames.try_send(frame);
                }
            };
            if let Err(error) = pump(device, settings, &playback, &switches, &mut deliver) {
                deliver(Err(error));
            }
            playback.close();
        };
        std::thread::Builder::new().name("audio".into()).spawn(run).map_err(AudioError::internal)?;
        match has_started.await {
            Ok(Some(error)) => Err(error),
            _ => Ok((audio, microphone)),
        }
    }

    /// The queue of sound for the speaker.
    pub fn playback(&self) -> &Playback {
        &self.playback
    }

    /// While muted, the [`Microphone`] gives silence, which keeps a service's connection alive.
    pub fn set_muted(&self, muted: bool) {
        self.switches.muted.store(muted, Relaxed);
    }
}

impl Drop for AudioIo {
    fn drop(&mut self) {
        self.switches.closing.store(true, Relaxed);
        let _ = strands_core::lock(&self.closed).recv_timeout(CLOSE_TIMEOUT);
    }
}

fn pump(
    mut device: Box<dyn Device>,
    settings: AudioSettings,
    playback: &Playback,
    switches: &Switches,
    deliver: &mut dyn FnMut(Result<Vec<i16>, AudioError>),
) -> Result<(), AudioError> {
    let (mut processor, mut floor) = (Processor::new(settings), Floor::new());
    let (mut resampler, mut heard) = (Resampler::new(RATE, settings.rate), [0; DEVICE_FRAME]);
    while !switches.closing.load(Relaxed) {
        let played = if floor.is_taken() { [0; DEVICE_FRAME] } else { playback.next_frame() };
        if !device.exchange(&played, &mut heard)? {
            break;
        }
        let mut clean = processor.clean(&played, &heard).map_err(AudioError::internal)?;
        if switches.muted.load(Relaxed) {
            clean.samples.fill(0);
            clean.residue = None;
        }
        floor.listen(&mut clean);
        deliver(Ok(resampler.convert(&clean.samples).to_vec()));
    }
    Ok(())
}
