//! A bidirectional model made of a listener, a text model and a voice.
//!
//! An ordinary [`Agent`] talks to the text model, and so retries and keeps a valid history. Its tools only pass
//! each call to the other end of the connection.
//!
//! While the person speaks, that agent is not polled and nothing is said. If they said something, the answer
//! under way is cancelled; if it was only a noise, it goes on.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::Fuse;
use serde_json::Value;
use strands_core::{
    Agent, AgentError, Block, Change, Conversation, Event, Model, ModelError, Role, Run, Tool, ToolContext,
    ToolError, ToolOutput, ToolResult, ToolSpec, ToolUse, async_trait,
};
use tokio::sync::{mpsc, oneshot};

use super::{Heard, Listener, SPEECH_RATE, Sentences, Synthesizer, Transcriber, fatal};
use crate::{BidiModel, Connection, ModelEvent, ModelInput, TurnDetection};

/// A [`BidiModel`] that needs no speech service.
pub struct LocalVoiceModel {
    model: Arc<dyn Model>,
    transcriber: Arc<dyn Transcriber>,
    voice: Arc<dyn Synthesizer>,
    turn_detection: TurnDetection,
}

impl LocalVoiceModel {
    /// `model` reads what `transcriber` hears, and `voice` speaks its answers.
    pub fn new(
        model: Arc<dyn Model>,
        transcriber: Arc<dyn Transcriber>,
        voice: Arc<dyn Synthesizer>,
    ) -> Self {
        Self { model, transcriber, voice, turn_detection: TurnDetection::default() }
    }

    /// Sets how long a pause ends the user's turn.
    pub fn with_turn_detection(self, turn_detection: TurnDetection) -> Self {
        Self { turn_detection, ..self }
    }
}

#[async_trait]
impl BidiModel for LocalVoiceModel {
    fn id(&self) -> &str {
        self.model.id()
    }

    fn input_rate(&self) -> u32 {
        SPEECH_RATE
    }

    fn takes_images(&self) -> bool {
        true
    }

    async fn converse(&self, connection: Connection) -> Result<(), ModelError> {
        let Connection { system, tools, messages, mut inputs, events, .. } = connection;
        let (sender, mut signals) = mpsc::unbounded_channel();
        let builder = Agent::builder(self.model.clone()).system_prompt(system);
        let relays = tools.into_iter().map(|spec| Relay { spec, signals: sender.clone() });
        let mut agent = relays.fold(builder, |builder, relay| builder.tool(relay)).build();
        let mut history = Conversation::default();
        for message in messages {
            history.apply(Change::Message(message)).map_err(|cause| fatal(cause.to_string()))?;
        }
        agent.replace_conversation(history);

        let heard = sender.clone();
        let report = move |what| drop(heard.send(Signal::Heard(what)));
        let mut listener = Listener::new(self.transcriber.clone(), self.turn_detection, report);
        let (turns, mut asked) = mpsc::unbounded_channel();
        let mut talk = Talk { out: vec![ModelEvent::Ready], ..Talk::default() };
        let mut think = Box::pin(async {
            while let Some((input, run)) = asked.recv().await {
                let _ = sender.send(Signal::Answered(agent.invoke(input, &run).await.map(drop)));
            }
        });
        let mut speech = Box::pin(Fuse::terminated());
        loop {
            if std::mem::take(&mut talk.drops_speech) {
                speech.set(Fuse::terminated());
            }
            if let Some(turn) = talk.next_turn(&sender) {
                let _ = turns.send(turn);
            }
            if let Some(sentence) = talk.next_sentence() {
                speech.set(async move { self.voice.synthesize(&sentence).await }.fuse());
            }
            for event in std::mem::take(&mut talk.out) {
                if events.send(event).await.is_err() {
                    return Ok(());
                }
            }
            tokio::select! {
                biased;
                Some(signal) = signals.recv() => talk.signal(signal)?,
                input = inputs.recv() => match input {
                    None => return Ok(()),
                    Some(ModelInput::Audio(audio)) => listener.hear(&audio.samples),
                    Some(ModelInput::Image(image)) => talk.waiting.push(Block::Image(image)),
                    Some(ModelInput::Text(text)) => talk.ask(text),
                    Some(ModelInput::ToolResults(results)) => talk.deliver(results),
                },
                audio = &mut speech, if talk.open_turns == 0 => {
                    talk.out.push(ModelEvent::Audio(audio?));
                    talk.is_synthesizing = false;
                }
                () = &mut think, if talk.open_turns == 0 => return Ok(()),
            }
        }
    }
}

type Signals = mpsc::UnboundedSender<Signal>;

enum Signal {
    Heard(Heard),
    Event(Event),
    Call(ToolUse, oneshot::Sender<ToolResult>),
    Answered(Result<(), AgentError>),
}

/// The state of a conversation.
#[derive(Default)]
struct Talk {
    /// What to send next.
    out: Vec<ModelEvent>,
    /// The person's turns that have begun, and whose words are not known yet.
    open_turns: usize,
    /// For the next request. Images wait here for words.
    waiting: Vec<Block>,
    /// The agent's turn under way.
    run: Option<Run>,
    /// From a call until the model is asked again. A cancel then would lose a tool's result.
    is_calling: bool,
    calls: HashMap<String, oneshot::Sender<ToolResult>>,
    is_responding: bool,
    splitter: Sentences,
    unspoken: VecDeque<String>,
    is_synthesizing: bool,
    drops_speech: bool,
}

impl Talk {
    fn signal(&mut self, signal: Signal) -> Result<(), ModelError> {
        match signal {
            Signal::Heard(Heard::SpeechStarted) => {
                self.open_turns += 1;
                self.fall_silent();
                self.is_responding = false;
                self.out.push(ModelEvent::BargeIn);
            }
            Signal::Heard(Heard::Utterance(text)) => {
                self.open_turns -= 1;
                self.out
                    .extend([ModelEvent::Transcript(Role::User, text.clone()), ModelEvent::UtteranceStop]);
                self.ask(text);
            }
            Signal::Heard(Heard::Nothing) => self.open_turns -= 1,
            Signal::Heard(Heard::Failed(error)) | Signal::Answered(Err(AgentError::Model(error))) => {
                return Err(error);
            }
            Signal::Answered(Err(error)) => return Err(fatal(error.to_string())),
            Signal::Answered(Ok(())) => {
                let unread = self.run.take().map(|run| run.steering.take()).unwrap_or_default();
                self.waiting.splice(..0, unread);
                self.unspoken.extend(self.splitter.finish());
            }
            Signal::Call(call, result) => {
                self.calls.insert(call.id.clone(), result);
                self.is_calling = true;
                self.unspoken.extend(self.splitter.finish());
                self.respond(ModelEvent::ToolUses(vec![call]));
            }
            Signal::Event(event) => self.event(event),
        }
        Ok(())
    }

    fn event(&mut self, event: Event) {
        let is_wanted = self.run.as_ref().is_some_and(|run| !run.cancel.is_cancelled());
        match event {
            Event::ModelCallStarted => self.is_calling = false,
            Event::TextDelta { text } if is_wanted => {
                self.unspoken.extend(self.splitter.push(&text));
                self.respond(ModelEvent::Transcript(Role::Assistant, text));
            }
            Event::ReasoningDelta { text } if is_wanted => self.respond(ModelEvent::Reasoning(text)),
            Event::ReplyDiscarded => self.drop_answer(),
            Event::MessageAdded { message } => {
                self.out.extend(message.metadata.iter().map(|metadata| ModelEvent::Usage(metadata.usage)));
            }
            _ => {}
        }
    }

    fn respond(&mut self, event: ModelEvent) {
        self.is_responding = true;
        self.out.push(event);
    }

    fn ask(&mut self, text: String) {
        if text.trim().is_empty() {
            return;
        }
        self.waiting.push(Block::Text(text));
        self.drop_answer();
        match &self.run {
            Some(run) if self.is_calling => run.steering.push(std::mem::take(&mut self.waiting)),
            Some(run) => run.cancel.cancel(),
            None => {}
        }
    }

    fn drop_answer(&mut self) {
        self.splitter = Sentences::default();
        self.fall_silent();
    }

    /// The splitter keeps its place, which may be in a code block, in case the answer goes on.
    fn fall_silent(&mut self) {
        self.unspoken.clear();
        (self.is_synthesizing, self.drops_speech) = (false, true);
    }

    fn deliver(&mut self, results: Vec<(ToolUse, ToolResult)>) {
        for (call, result) in results {
            self.calls.remove(&call.id).map(|waiting| waiting.send(result));
        }
    }

    fn next_turn(&mut self, signals: &Signals) -> Option<(Vec<Block>, Run)> {
        if self.run.is_some()
            || self.open_turns > 0
            || !self.waiting.iter().any(|it| matches!(it, Block::Text(_)))
        {
            return None;
        }
        self.end_response();
        self.respond(ModelEvent::ResponseStart);
        let signals = signals.clone();
        let run = self.run.insert(Run::new(move |event| drop(signals.send(Signal::Event(event)))));
        Some((std::mem::take(&mut self.waiting), run.clone()))
    }

    fn next_sentence(&mut self) -> Option<String> {
        if self.is_synthesizing {
            return None;
        }
        self.is_synthesizing = !self.unspoken.is_empty();
        if !self.is_synthesizing && self.run.is_none() {
            self.end_response();
        }
        self.unspoken.pop_front()
    }

    fn end_response(&mut self) {
        self.out.extend(std::mem::take(&mut self.is_responding).then_some(ModelEvent::ResponseStop));
    }
}

struct Relay {
    spec: ToolSpec,
    signals: Signals,
}

#[async_trait]
impl Tool for Relay {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let (sender, result) = oneshot::channel();
        let _ = self.signals.send(Signal::Call(ToolUse::new(cx.tool_use_id, &self.spec.name, input), sender));
        let ToolResult { status, content, .. } =
            result.await.map_err(|_| ToolError::new("the conversation ended"))?;
        Ok(ToolOutput { status, ..ToolOutput::new(content) })
    }
}
