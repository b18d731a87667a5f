//! Agents that listen and speak.
//!
//! A [`BidiModel`] holds one live connection, over which audio, text and tool calls travel both ways at once.

pub mod audio;
mod event;
mod io;
pub mod local;
mod model;

pub use event::{Audio, BidiEvent, BidiInput, RestartReason};
pub use io::{Input, Output};
pub use model::{BidiModel, Connection, ModelEvent, ModelInput, TurnDetection};
