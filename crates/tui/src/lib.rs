//! The chat in a terminal. It is a client of the session controller, and knows nothing of models or tools.
//!
//! The screen has the calling thread to itself and the sessions run on another, so no work of theirs can delay a
//! key. Nothing polls: with no turn running and no key pressed, both threads sleep.

mod app;
mod clipboard;
mod composer;
mod diff;
mod external;
mod highlight;
mod look;
mod markdown;
mod panel;
mod row;
mod screen;
mod selection;
mod terminal;
mod theme;
mod transcript;
mod voice;

use std::sync::Arc;

use strands_core::Env;
use strands_harness::{Result, Setup};
use tokio::sync::mpsc::UnboundedReceiver;
pub use voice::{VoiceBackend, VoiceControl, VoiceNews, VoiceReport};

/// How a chat ended.
#[derive(Debug, Clone)]
pub struct Ending {
    /// For the process.
    pub status: u8,
    /// The id of the session that was on the screen, if there is anything in it to resume.
    pub session_id: Option<String>,
    /// Set if the wizard chose an agent that the program must admit: it is to start over, with these variables too.
    pub start_over: Option<Env>,
}

/// Chats until the user leaves. The terminal is restored before this returns, with an error too.
///
/// Poll it with [`Handle::block_on`](tokio::runtime::Handle::block_on) while another thread drives the runtime.
/// `signals` gives the exit status that goes with each signal that the process gets.
pub async fn run(
    setup: Setup,
    request: Option<String>,
    signals: UnboundedReceiver<u8>,
    voice: Arc<dyn VoiceBackend>,
) -> Result<Ending> {
    terminal::restore_on_panic();
    app::run(setup, request, signals, voice).await
}
