//! Agents that listen and speak.
//!
//! A [`BidiModel`] holds one live connection, over which audio, text and tool calls travel both ways at once.
//! A [`BidiAgent`] keeps such a connection up, runs the tools and writes the history.

mod agent;
pub mod audio;
mod event;
mod io;
pub mod local;
mod model;
mod services;

pub use agent::{BidiAgent, BidiError, BidiSender};
pub use event::{Audio, BidiEvent, BidiInput, RestartReason};
pub use io::{Input, Output};
pub use model::{BidiModel, Connection, ModelEvent, ModelInput, TurnDetection};
pub use services::{Dictated, Service, ServiceModel};
