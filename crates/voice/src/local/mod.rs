//! Listening and speaking with no service: a [`Listener`] over [`Whisper`], and a [`Speaker`] over a [`Voice`].
//!
//! [`LocalVoiceModel`] puts both around any text model.

mod adapter;
mod listener;
mod sentences;
mod speaker;
mod turns;
mod voice;
mod whisper;

use std::fmt::Display;
use std::path::Path;

pub use adapter::LocalVoiceModel;
pub use listener::{Heard, Listener, SPEECH_RATE, Transcriber};
pub use sentences::Sentences;
use serde::de::DeserializeOwned;
pub use speaker::{Speaker, Synthesizer};
use strands_core::ModelError;
use strands_http::failure::fatal;
pub use voice::Voice;
pub use whisper::Whisper;

fn unreadable(path: &Path, cause: impl Display) -> ModelError {
    // With RUST_BACKTRACE set, candle appends a backtrace.
    let cause = cause.to_string();
    fatal(format!("cannot read `{}`: {}", path.display(), cause.lines().next().unwrap_or_default()))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, ModelError> {
    let text = std::fs::read(path).and_then(|bytes| strands_core::text::decode(&bytes));
    serde_json::from_str(&text.map_err(|cause| unreadable(path, cause))?)
        .map_err(|cause| unreadable(path, cause))
}
