//! The seam between the audio thread and whatever makes and takes sound.

use std::fmt::Display;
use std::path::Path;

use strands_core::{Env, ModelError, ModelErrorKind};

use super::companion::Companion;
use super::files::Files;

/// The sample rate of every [`Device`].
pub const DEVICE_RATE: u32 = 48_000;
/// The samples in 10 ms at [`DEVICE_RATE`].
pub const DEVICE_FRAME: usize = DEVICE_RATE as usize / 100;

pub(super) type Frame = [i16; DEVICE_FRAME];

/// A speaker and a microphone on one clock.
pub trait Device: Send {
    /// Plays one frame, and waits for the next from the microphone. `false` means that there is no more.
    fn exchange(
        &mut self,
        played: &[i16; DEVICE_FRAME],
        heard: &mut [i16; DEVICE_FRAME],
    ) -> Result<bool, AudioError>;
}

/// The user's device: the sound card, through the `strands-audio` program on `PATH`.
///
/// If `STRANDS_AUDIO_INPUT` or `STRANDS_AUDIO_OUTPUT` is set, the files that they name stand in for it.
pub fn device(env: &Env) -> Result<Box<dyn Device>, AudioError> {
    let path = |name| env.get(name).map(Path::new);
    Ok(match (path("STRANDS_AUDIO_INPUT"), path("STRANDS_AUDIO_OUTPUT")) {
        (None, None) => Box::new(Companion::start(env)?),
        (input, output) => Box::new(Files::open(input, output)?),
    })
}

/// Why sound cannot be recorded or played.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct AudioError {
    /// What failed, and why.
    pub message: String,
    /// What the user can do about it.
    pub hint: String,
}

impl AudioError {
    /// An error and its way out.
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }

    pub(super) fn internal(cause: impl Display) -> Self {
        Self::new(format!("cannot process audio: {cause}"), "try again")
    }
}

impl From<AudioError> for ModelError {
    fn from(error: AudioError) -> Self {
        Self::new(ModelErrorKind::Fatal, error.message).with_hint(error.hint)
    }
}
