//! The speech models of Amazon, OpenAI and Google.
//!
//! Each protocol is a module that says how things are written and read, and does no I/O. Carrying them is
//! written once: `link` opens the connection, and `exchange` here passes things both ways.

mod dictation;
mod gemini;
mod link;
mod nova;
mod openai;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use serde_json::Value;
use strands_core::{Block, Env, Message, ModelError, Role, Usage, async_trait};
use strands_http::Client;
use strands_http::failure::{fatal, transient};
use tokio::time::{Instant, sleep_until, timeout};

pub use self::dictation::Dictated;
use self::link::{Access, Link};
use crate::agent::describe_call;
use crate::{Audio, BidiModel, Connection, ModelEvent, ModelInput, TurnDetection};

/// How long a service may take to accept a conversation.
const OPEN_WAIT: Duration = Duration::from_secs(30);
/// After this long with no input, a protocol may keep the connection alive.
const IDLE: Duration = Duration::from_millis(500);
/// The most of one turn, and of all turns, that a new connection is told. They are Nova Sonic's limits.
const TURN_BYTES: usize = 50 << 10;
const HISTORY_BYTES: usize = 200 << 10;
/// All three speak at this rate.
const OUTPUT_RATE: u32 = 24_000;

/// A service with speech models.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    /// Amazon Nova Sonic, on Bedrock.
    NovaSonic,
    /// OpenAI Realtime.
    OpenAiRealtime,
    /// Gemini Live.
    GeminiLive,
}

/// A service's speech model. Keys and addresses come from the variables that it is given.
#[derive(Clone)]
#[must_use]
pub struct ServiceModel {
    service: Service,
    id: String,
    voice: Option<String>,
    turn_detection: Option<TurnDetection>,
    params: Value,
    restart_after: Duration,
    env: Env,
    client: Client,
}

/// One connection's side of a wire protocol.
trait Protocol: Send {
    /// Writes what opens the conversation.
    fn open(&mut self, model: &ServiceModel, connection: &Connection, out: &mut Out);

    fn send(&mut self, input: ModelInput, out: &mut Out);

    /// Reads one message. Null says that the server has accepted the request.
    fn receive(&mut self, message: &Value, out: &mut Out) -> Result<(), ModelError>;

    /// No input has come for [`IDLE`].
    fn idle(&mut self, _out: &mut Out) {}

    fn close(&mut self, _out: &mut Out) {}
}

/// What a protocol has for the server, and for the agent.
#[derive(Default)]
struct Out {
    messages: VecDeque<Value>,
    events: Vec<ModelEvent>,
}

impl Service {
    /// The provider's name, as in the names of text models.
    pub fn provider(self) -> &'static str {
        match self {
            Self::NovaSonic => "bedrock",
            Self::OpenAiRealtime => "openai",
            Self::GeminiLive => "google",
        }
    }

    /// Voices to choose from. The service may have more.
    pub fn voices(self) -> &'static [&'static str] {
        match self {
            Self::NovaSonic => nova::VOICES,
            Self::OpenAiRealtime => openai::VOICES,
            Self::GeminiLive => gemini::VOICES,
        }
    }
}

impl ServiceModel {
    /// The service's default model. Nothing is checked or sent until a conversation starts.
    pub fn new(service: Service, env: Env) -> Self {
        let (model, seconds) = match service {
            Service::NovaSonic => ("amazon.nova-2-sonic-v1:0", 420),
            Service::OpenAiRealtime => ("gpt-realtime-2.1", 2700),
            Service::GeminiLive => ("gemini-3.8-live", 540),
        };
        Self {
            service,
            id: format!("{}/{model}", service.provider()),
            voice: None,
            turn_detection: None,
            params: Value::Null,
            restart_after: Duration::from_secs(seconds),
            client: Client::new(env.clone()),
            env,
        }
    }

    /// As [`ServiceModel::new`], with the variables of this process.
    pub fn from_env(service: Service) -> Self {
        Self::new(service, Env::from_os(std::env::vars_os()))
    }

    /// Sets the model, by the service's own id.
    pub fn model(self, id: &str) -> Self {
        Self { id: format!("{}/{id}", self.service.provider()), ..self }
    }

    /// Sets the voice that it speaks in.
    pub fn voice(self, voice: impl Into<String>) -> Self {
        Self { voice: Some(voice.into()), ..self }
    }

    /// Sets how long a pause ends the user's turn. By default the service decides.
    pub fn turn_detection(self, turn_detection: TurnDetection) -> Self {
        Self { turn_detection: Some(turn_detection), ..self }
    }

    /// Sets fields that are merged into `sessionStart`, OpenAI's `session` or Gemini's `setup`.
    pub fn params(self, params: Value) -> Self {
        Self { params, ..self }
    }

    /// Sets how long a connection is used before it is replaced, which is at least a second.
    pub fn restart_every(self, time: Duration) -> Self {
        Self { restart_after: time.max(Duration::from_secs(1)), ..self }
    }

    fn model_id(&self) -> &str {
        &self.id[self.service.provider().len() + 1..]
    }

    fn with_params(&self, mut ours: Value) -> Value {
        fn merge(into: &mut Value, from: &Value) {
            match from {
                Value::Object(fields) if into.is_object() => {
                    fields.iter().for_each(|(key, value)| merge(&mut into[key], value))
                }
                _ => into.clone_from(from),
            }
        }
        if !self.params.is_null() {
            merge(&mut ours, &self.params);
        }
        ours
    }
}

#[async_trait]
impl BidiModel for ServiceModel {
    fn id(&self) -> &str {
        &self.id
    }

    fn input_rate(&self) -> u32 {
        match self.service {
            Service::NovaSonic => nova::INPUT_RATE,
            Service::OpenAiRealtime => OUTPUT_RATE,
            Service::GeminiLive => gemini::INPUT_RATE,
        }
    }

    fn takes_images(&self) -> bool {
        self.service != Service::NovaSonic
    }

    fn restart_after(&self) -> Option<Duration> {
        Some(self.restart_after)
    }

    async fn converse(&self, connection: Connection) -> Result<(), ModelError> {
        let mut access = Access::new(self);
        let outcome = async {
            let mut protocol: Box<dyn Protocol> = match self.service {
                Service::NovaSonic => Box::<nova::Nova>::default(),
                Service::OpenAiRealtime => Box::<openai::Realtime>::default(),
                Service::GeminiLive => Box::<gemini::Live>::default(),
            };
            let mut out = Out::default();
            protocol.open(self, &connection, &mut out);
            let link = timeout(OPEN_WAIT, access.connect()).await.map_err(|_| no_answer())??;
            exchange(link, &mut *protocol, out, connection, &access).await
        };
        outcome.await.map_err(|error| ModelError { message: access.tidy(&error.message), ..error })
    }
}

async fn exchange(
    Link { outgoing, mut incoming }: Link,
    protocol: &mut dyn Protocol,
    mut out: Out,
    Connection { mut inputs, events, .. }: Connection,
    access: &Access<'_>,
) -> Result<(), ModelError> {
    let (mut outgoing, mut is_ready, mut is_closing) = (Some(outgoing), false, false);
    let (mut idle, too_late) = (Instant::now() + IDLE, Instant::now() + OPEN_WAIT);
    loop {
        outgoing.take_if(|_| is_closing && out.messages.is_empty());
        let takes_more = out.messages.is_empty() && !is_closing;
        tokio::select! {
            Some(room) = async { outgoing.as_ref()?.reserve().await.ok() }, if !out.messages.is_empty() => {
                room.send(out.messages.pop_front().expect("it is not empty"));
            }
            input = inputs.recv(), if takes_more => {
                (idle, is_closing) = (Instant::now() + IDLE, input.is_none());
                match input {
                    Some(input) => protocol.send(input, &mut out),
                    None => protocol.close(&mut out),
                }
            }
            message = incoming.next() => match message {
                Some(Ok(message)) => protocol.receive(&message, &mut out)?,
                _ if is_closing => return Ok(()),
                Some(Err(error)) => return Err(error),
                None => return Err(transient("the service closed the connection")),
            },
            () = sleep_until(idle), if takes_more => {
                idle = Instant::now() + IDLE;
                protocol.idle(&mut out);
            }
            () = sleep_until(too_late), if !is_ready => return Err(no_answer()),
        }
        for mut event in out.events.drain(..) {
            is_ready |= event == ModelEvent::Ready;
            if let ModelEvent::Warning(text) = &mut event {
                *text = access.tidy(text);
            }
            if events.send(event).await.is_err() {
                return Ok(());
            }
        }
    }
}

fn no_answer() -> ModelError {
    transient(format!("the service did not answer in {} seconds", OPEN_WAIT.as_secs()))
}

/// The newest turns as words, starting with the user's and alternating. Images are left out.
fn turns(messages: &[Arc<Message>]) -> Vec<(Role, String)> {
    let (mut turns, mut room) = (Vec::<(Role, String)>::new(), HISTORY_BYTES);
    for (index, message) in messages.iter().enumerate().rev() {
        let calls = index.checked_sub(1).into_iter().flat_map(|before| messages[before].tool_uses());
        let results = calls.zip(message.tool_results()).map(|(call, result)| describe_call(call, result));
        let texts = message.content.iter().filter_map(|block| match block {
            Block::Text(text) | Block::Injected { text, .. } => Some(text.clone()),
            _ => None,
        });
        let mut text = results.chain(texts).collect::<Vec<_>>().join("\n");
        text.truncate(text.floor_char_boundary(TURN_BYTES));
        let Some(left) = room.checked_sub(text.len() + 1) else { break };
        room = left;
        match turns.last_mut() {
            _ if text.is_empty() => {}
            Some((role, later)) if *role == message.role => {
                text.truncate(text.floor_char_boundary(TURN_BYTES.saturating_sub(later.len() + 1)));
                if !text.is_empty() {
                    *later = format!("{text}\n{later}");
                }
            }
            _ => turns.push((message.role, text)),
        }
    }
    turns.pop_if(|(role, _)| *role != Role::User);
    turns.reverse();
    turns
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn speech(base64: &Value) -> Result<ModelEvent, ModelError> {
    let bytes = BASE64_STANDARD.decode(text(base64));
    let bytes =
        bytes.map_err(|error| fatal(format!("the service sent audio that is not base64: {error}")))?;
    Ok(ModelEvent::Audio(Audio::from_le_bytes(&bytes, OUTPUT_RATE)))
}

fn usage(input_tokens: Option<u64>, output_tokens: Option<u64>) -> Option<ModelEvent> {
    let usage = Usage { input_tokens, output_tokens, ..Usage::default() };
    usage.total_tokens().map(|_| ModelEvent::Usage(usage))
}
