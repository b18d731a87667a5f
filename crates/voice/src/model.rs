//! The seam between a bidirectional agent and a speech model.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strands_core::{Image, Message, ModelError, Role, ToolResult, ToolSpec, ToolUse, Usage, async_trait};
use tokio::sync::mpsc;

use crate::Audio;

/// A model that listens and speaks over a live connection. One value may serve many conversations at once.
#[async_trait]
pub trait BidiModel: Send + Sync {
    /// `provider/model`.
    fn id(&self) -> &str;

    /// The samples a second of all audio that it is sent.
    fn input_rate(&self) -> u32;

    /// Whether it can be sent images.
    fn takes_images(&self) -> bool {
        false
    }

    /// How long a connection may be used before it is replaced, if the service has a time limit.
    fn restart_after(&self) -> Option<Duration> {
        None
    }

    /// Runs one connection: opens it, sends [`ModelEvent::Ready`], and passes things both ways until
    /// `connection.inputs` closes. After a throttled or transient error, the agent connects again.
    async fn converse(&self, connection: Connection) -> Result<(), ModelError>;
}

/// What one connection starts from, and the agent's ends of it. Both queues are bounded.
pub struct Connection {
    /// The system prompt. Empty for none.
    pub system: String,
    /// The tools that are offered.
    pub tools: Vec<ToolSpec>,
    /// The conversation so far, with speech as its words. Each call has its result in the next message.
    pub messages: Vec<Arc<Message>>,
    /// From the last [`ModelEvent::Resumable`], unless it has been tried in vain.
    pub resume: Option<String>,
    /// What to send to the model.
    pub inputs: mpsc::Receiver<ModelInput>,
    /// What the model sent.
    pub events: mpsc::Sender<ModelEvent>,
}

/// Something to send to a model.
#[derive(Debug, Clone, PartialEq)]
pub enum ModelInput {
    /// A message, which wants an answer.
    Text(String),
    /// More sound, at [`BidiModel::input_rate`].
    Audio(Audio),
    /// A picture.
    Image(Image),
    /// The calls of one [`ModelEvent::ToolUses`] of this connection, each with its result.
    ToolResults(Vec<(ToolUse, ToolResult)>),
}

/// Something that a model sent. The agent adds the starts, stops, blocks and ids of [`BidiEvent`](crate::BidiEvent).
#[derive(Debug, Clone, PartialEq)]
pub enum ModelEvent {
    /// The connection is open.
    Ready,
    /// An answer begins. Any content from the model implies it.
    ResponseStart,
    /// More speech.
    Audio(Audio),
    /// More written text.
    Text(String),
    /// More reasoning.
    Reasoning(String),
    /// More of the words that the user or the model spoke.
    Transcript(Role, String),
    /// The user's utterance is complete.
    UtteranceStop,
    /// Calls to run.
    ToolUses(Vec<ToolUse>),
    /// The user began to speak. It also ends the answer under way, if there is one.
    BargeIn,
    /// The answer is complete.
    ResponseStop,
    /// Tokens consumed since the last such event.
    Usage(Usage),
    /// Something went wrong, and the connection goes on.
    Warning(String),
    /// A handle with which the service itself can restore the conversation.
    Resumable(String),
    /// The service is about to close the connection.
    Expiring,
}

/// How long a pause must be to end the user's turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TurnDetection {
    /// For short commands.
    Fast,
    /// For conversation.
    #[default]
    Balanced,
    /// For thinking aloud.
    Patient,
}

impl TurnDetection {
    /// The pause, for a model that takes it as a length of time.
    pub fn silence(self) -> Duration {
        Duration::from_millis(match self {
            Self::Fast => 300,
            Self::Balanced => 600,
            Self::Patient => 1200,
        })
    }
}
