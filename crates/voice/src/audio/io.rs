//! A device as the input and the output of a bidirectional agent.

use std::sync::Arc;
use std::time::Duration;

use strands_core::{BoxError, async_trait};

use super::{AudioIo, Microphone};
use crate::{Audio, BidiEvent, BidiInput, Input, Output};

/// The microphone of an [`AudioIo`].
pub struct AudioInput {
    io: Arc<AudioIo>,
    microphone: Microphone,
}

/// The speaker of an [`AudioIo`]. A barge-in empties it.
pub struct AudioOutput(Arc<AudioIo>);

impl AudioIo {
    /// The two ends for an agent. The device stays open while either of them, or `self`, is held.
    pub fn ends(self: Arc<Self>, microphone: Microphone) -> (AudioInput, AudioOutput) {
        (AudioInput { io: self.clone(), microphone }, AudioOutput(self))
    }
}

#[async_trait]
impl Input for AudioInput {
    async fn next(&mut self) -> Result<Option<BidiInput>, BoxError> {
        let samples = self.microphone.recv().await.transpose()?;
        Ok(samples.map(|samples| Audio { samples, sample_rate: self.io.rate }.into()))
    }
}

#[async_trait]
impl Output for AudioOutput {
    async fn handle(&mut self, event: &BidiEvent) -> Result<(), BoxError> {
        match event {
            BidiEvent::AudioDelta { audio, .. } => self.0.playback.play(audio.clone()),
            BidiEvent::BargeIn => self.0.playback.clear(),
            _ => {}
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), BoxError> {
        self.0.playback.drain_to(Duration::ZERO).await;
        Ok(())
    }
}
