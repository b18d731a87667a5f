//! The seam between the chat and whatever listens and speaks for it.

use std::sync::Arc;

use strands_core::async_trait;
use strands_harness::{Error, Result, Setup};
use tokio::sync::mpsc::UnboundedReceiver;

/// Turns speech into text and back. Its choices are the `voice` settings of the [`Setup`].
#[async_trait]
pub trait VoiceBackend: Send + Sync {
    /// The voices to choose from, the default first. It must be quick, and load nothing.
    fn voices(&self, setup: &Setup) -> Vec<String>;

    /// Holds the microphone until it fails or has no more sound. Once the future is dropped, the devices are closed.
    async fn listen(
        &self,
        setup: Setup,
        is_muted: bool,
        controls: UnboundedReceiver<VoiceControl>,
        report: VoiceReport,
    ) -> Result<()>;
}

/// Tells the chat, from any thread.
pub type VoiceReport = Arc<dyn Fn(VoiceNews) + Send + Sync>;

/// What the chat tells a backend.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum VoiceControl {
    /// While muted, no sound leaves the device.
    Mute(bool),
    /// More of a reply to speak, in Markdown.
    Say(String),
    /// The reply is complete.
    EndReply,
    /// Fall silent, and leave out the rest of the reply.
    Hush,
}

/// What a backend tells the chat.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum VoiceNews {
    /// It is ready, and nobody is speaking.
    Listening,
    /// Someone began to speak.
    Hearing,
    /// What they said.
    Utterance(String),
    /// A connection was lost, and is being made again.
    Reconnecting,
    /// Something to know, such as how far a download is.
    Notice(String),
    /// Something failed, and listening goes on.
    Problem(Error),
}
