//! A simulated room. It runs as fast as it can, and time in it is counted in samples.

use std::sync::mpsc::{Receiver, Sender, channel};

use strands_voice::Audio;
use strands_voice::audio::{AudioError, AudioIo, AudioSettings, DEVICE_FRAME, DEVICE_RATE, Device};

/// From the moment that a sample is handed to the device until the microphone hands it back: 40 ms.
pub(crate) const ECHO_DELAY: usize = 4 * DEVICE_FRAME;

pub(crate) struct Recording {
    /// What was handed to the device.
    pub(crate) played: Vec<i16>,
    /// What the microphone picked up.
    pub(crate) raw: Vec<i16>,
    /// The same when cleaned, at the rate of the settings.
    pub(crate) clean: Vec<i16>,
}

struct Room(Sender<[i16; DEVICE_FRAME]>, Receiver<[i16; DEVICE_FRAME]>);

impl Device for Room {
    fn exchange(
        &mut self,
        played: &[i16; DEVICE_FRAME],
        heard: &mut [i16; DEVICE_FRAME],
    ) -> Result<bool, AudioError> {
        let _ = self.0.send(*played);
        Ok(self.1.recv().map(|frame| *heard = frame).is_ok())
    }
}

/// Plays `reply` while the microphone hears `person`, a faint hiss, and the reply's echo at half its amplitude.
/// `each` is given every cleaned frame.
pub(crate) async fn record(
    reply: Audio,
    person: &[i16],
    settings: AudioSettings,
    each: &mut dyn FnMut(&AudioIo, &[i16]),
) -> Recording {
    let ((speaker, played), (heard, room)) = (channel(), channel());
    heard.send([0; DEVICE_FRAME]).expect("the room is there");
    let (io, mut microphone) =
        AudioIo::open(Box::new(Room(speaker, room)), settings).await.expect("it opens");
    microphone.recv().await;
    // The device now waits in its second frame, so the reply starts with the third.
    played.iter().take(2).for_each(drop);
    io.playback().play(reply);

    let mut recording = Recording { played: vec![0; DEVICE_FRAME], raw: Vec::new(), clean: Vec::new() };
    let mut hiss = fastrand::Rng::with_seed(1);
    for voice in person.as_chunks::<DEVICE_FRAME>().0 {
        let frame = std::array::from_fn(|index| {
            let echo =
                (recording.raw.len() + index).checked_sub(ECHO_DELAY).map_or(0, |at| recording.played[at]);
            voice[index].saturating_add(echo / 2).saturating_add(hiss.i16(-30..=30))
        });
        recording.raw.extend(frame);
        heard.send(frame).expect("the room is there");
        let clean = microphone.recv().await.expect("it is open").expect("it works");
        recording.played.extend(played.recv().expect("the room is there"));
        each(&io, &clean);
        recording.clean.extend(clean);
    }
    drop(heard);
    recording
}

impl Recording {
    /// How much quieter the cleaned sound is than the microphone's, in dB.
    pub(crate) fn removed_db(&self) -> f64 {
        10.0 * (power(&self.raw) / power(&self.clean)).log10()
    }

    /// When the room last heard the speaker, in ms. All of the echo's delay is taken to be in the device.
    pub(crate) fn silent_from_ms(&self) -> usize {
        let end = self.played.iter().rposition(|&sample| sample != 0).map_or(0, |last| last + 1);
        (end + ECHO_DELAY) * 1000 / DEVICE_RATE as usize
    }
}

pub(crate) fn power(samples: &[i16]) -> f64 {
    samples.iter().map(|&sample| f64::from(sample).powi(2)).sum::<f64>() / samples.len() as f64
}
