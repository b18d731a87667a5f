//! An agent that holds a live conversation. A task of its own, in `driver`, does the work.

mod driver;
mod framer;

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use strands_core::{
    Agent, AgentBuilder, AgentError, BoxError, DeltaSink, Message, Model, ModelError, ModelRequest, Reply,
    RetryPolicy, Run, State, async_trait,
};
use strands_http::failure::fatal;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;

use self::driver::Driver;
pub(crate) use self::driver::describe_call;
use crate::audio::AudioError;
use crate::{BidiEvent, BidiInput, BidiModel, Input, Output};

/// How many inputs, or events, may wait in one queue.
const QUEUE: usize = 256;
const SAMPLE_RATES: RangeInclusive<u32> = 8_000..=192_000;

/// A speech model, tools and a conversation that is live from [`start`](Self::start) to [`stop`](Self::stop).
///
/// Its queues are bounded: read its events while you send, or sending will come to wait. Dropping it stops it.
pub struct BidiAgent {
    model: Arc<dyn BidiModel>,
    core: Arc<Mutex<Agent>>,
    state: State,
    run: Run,
    live: Option<Live>,
    unread: VecDeque<BidiEvent>,
    /// If the model does not, a turn is over as soon as its words are known.
    pub(crate) answers_speech: bool,
}

struct Live {
    sender: BidiSender,
    events: mpsc::Receiver<BidiEvent>,
    cancel: strands_core::CancellationToken,
    task: JoinHandle<Result<(), BidiError>>,
}

/// Sends to a started agent from any task.
#[derive(Debug, Clone)]
pub struct BidiSender {
    /// `None` says that no more will come.
    inputs: mpsc::Sender<Option<BidiInput>>,
    takes_images: bool,
}

/// Why a conversation ended, or an input was refused. The history is kept, and the agent can start again.
#[derive(Debug, thiserror::Error)]
pub enum BidiError {
    /// The connection failed, and connecting again did not or would not help.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// A message could not be recorded, or a hook failed on it.
    #[error(transparent)]
    History(#[from] AgentError),
    /// An [`Input`] or an [`Output`] failed.
    #[error(transparent)]
    Io(BoxError),
    /// What was sent cannot be used. The conversation goes on.
    #[error("{0}")]
    Refused(String),
    /// The agent has not been started, or has stopped.
    #[error("the conversation is not running")]
    NotRunning,
}

impl BidiAgent {
    /// Starts the [`Agent`] for [`BidiAgent::new`], where no tool needs a text model.
    pub fn parts() -> AgentBuilder {
        Agent::builder(Arc::new(NoTextModel))
    }

    /// An agent on `model`, with the system prompt, tools, hooks and conversation of `core`.
    pub fn new(model: Arc<dyn BidiModel>, core: Agent) -> Self {
        let (state, mut run) = (core.conversation().state().clone(), Run::default());
        run.retry = Self::default_retry();
        Self {
            model,
            core: Arc::new(Mutex::new(core)),
            state,
            run,
            live: None,
            unread: VecDeque::new(),
            answers_speech: true,
        }
    }

    /// How a lost connection is made again by default. Someone is waiting, so all attempts take a few seconds.
    pub fn default_retry() -> RetryPolicy {
        RetryPolicy { initial_delay: Duration::from_millis(250), ..RetryPolicy::default() }
    }

    /// Sets the run that tools report to. Its retry policy is for reconnecting, and its cancel stops the agent.
    pub fn with_run(mut self, run: Run) -> Self {
        self.run = run;
        self
    }

    /// Connects, unless it is connected. A first connection that fails is not tried again.
    pub async fn start(&mut self) -> Result<(), BidiError> {
        match &self.live {
            // It has ended, or is about to, and nobody has waited for that.
            Some(live) if live.cancel.is_cancelled() => self.stop().await?,
            Some(_) => return Ok(()),
            None => {}
        }
        let ((inputs, sent), (told, events)) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
        let mut run = self.run.clone();
        run.cancel = run.cancel.child_token();
        let (sender, cancel) =
            (BidiSender { inputs, takes_images: self.model.takes_images() }, run.cancel.clone());
        let driver = Driver::new(self.model.clone(), self.core.clone(), run, sent, told, self.answers_speech);
        let task = tokio::spawn(driver.drive());
        let live = self.live.insert(Live { sender, events, cancel, task });
        match live.events.recv().await {
            Some(first) => self.unread.push_back(first),
            None => self.stop().await?,
        }
        Ok(())
    }

    /// Sends text, audio or an image, at any time.
    pub async fn send(&self, input: impl Into<BidiInput>) -> Result<(), BidiError> {
        self.sender()?.send(input).await
    }

    /// A handle for sending while another task receives.
    pub fn sender(&self) -> Result<BidiSender, BidiError> {
        self.live.as_ref().map(|live| live.sender.clone()).ok_or(BidiError::NotRunning)
    }

    /// The next event, or `None` once the conversation has stopped. Nothing is lost if the future is dropped.
    pub async fn receive(&mut self) -> Result<Option<BidiEvent>, BidiError> {
        if let Some(event) = self.unread.pop_front() {
            return Ok(Some(event));
        }
        let Some(live) = &mut self.live else { return Ok(None) };
        match live.events.recv().await {
            Some(event) => Ok(Some(event)),
            None => self.stop().await.map(|()| None),
        }
    }

    /// Cancels running tools and closes the connection. Events that were not read can still be received.
    pub async fn stop(&mut self) -> Result<(), BidiError> {
        let Some(live) = &mut self.live else { return Ok(()) };
        live.cancel.cancel();
        while let Some(event) = live.events.recv().await {
            self.unread.push_back(event);
        }
        let ended = (&mut live.task).await;
        self.live = None;
        ended.map_err(|_| fatal("the conversation crashed"))?
    }

    /// Starts, sends all that `inputs` give, and hands every event to each of `outputs`.
    ///
    /// It returns when every input has ended and has been answered, or when a tool cancels the run.
    pub async fn run(
        &mut self,
        inputs: Vec<Box<dyn Input>>,
        mut outputs: Vec<Box<dyn Output>>,
    ) -> Result<(), BidiError> {
        self.start().await?;
        let sender = self.sender()?;
        // If this future is dropped, nobody is left to listen.
        let _stops = self.live.as_ref().map(|live| live.cancel.clone().drop_guard());
        let sending = async {
            try_join_all(inputs.into_iter().map(|input| sender.send_all(input))).await?;
            sender.finish().await
        };
        let receiving = async {
            while let Some(event) = self.receive().await? {
                for output in &mut outputs {
                    output.handle(&event).await.map_err(BidiError::Io)?;
                }
            }
            Ok(())
        };
        let failed = async {
            match sending.await {
                // Why it stopped is for the receiving side to say.
                Ok(()) | Err(BidiError::NotRunning) => std::future::pending().await,
                Err(error) => error,
            }
        };
        let outcome = tokio::select! {
            outcome = receiving => outcome,
            error = failed => Err(error),
        };
        let mut outcome = outcome.and(self.stop().await);
        for output in &mut outputs {
            outcome = outcome.and(output.finish().await.map_err(BidiError::Io));
        }
        outcome
    }

    /// The history, with speech as its words.
    pub async fn messages(&self) -> Vec<Arc<Message>> {
        self.core.lock().await.conversation().messages().to_vec()
    }

    /// The values that are kept with the conversation, out of the model's sight.
    pub fn state(&self) -> &State {
        &self.state
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

impl BidiSender {
    /// Sends text, audio or an image. It waits while the queue is full, as it may be during a reconnection.
    pub async fn send(&self, input: impl Into<BidiInput>) -> Result<(), BidiError> {
        let input = input.into();
        let refusal = match &input {
            BidiInput::Text(text) if text.trim().is_empty() => "the message is empty".into(),
            BidiInput::Image(_) if !self.takes_images => "this model takes no images".into(),
            BidiInput::Audio(audio) if !SAMPLE_RATES.contains(&audio.sample_rate) => {
                format!("audio must have 8,000 to 192,000 samples a second, not {}", audio.sample_rate)
            }
            _ => return self.inputs.send(Some(input)).await.map_err(|_| BidiError::NotRunning),
        };
        Err(BidiError::Refused(refusal))
    }

    /// Says that no more will come. The agent stops once the model has answered and is quiet.
    pub async fn finish(&self) -> Result<(), BidiError> {
        self.inputs.send(None).await.map_err(|_| BidiError::NotRunning)
    }

    async fn send_all(&self, mut input: Box<dyn Input>) -> Result<(), BidiError> {
        while let Some(piece) = input.next().await.map_err(BidiError::Io)? {
            self.send(piece).await?;
        }
        Ok(())
    }
}

impl BidiError {
    /// What can be done about it, where that is known.
    pub fn hint(&self) -> Option<&str> {
        match self {
            Self::Model(error) => error.hint.as_deref(),
            Self::Io(error) => error.downcast_ref::<AudioError>().map(|error| &*error.hint),
            _ => None,
        }
    }
}

/// What a tool gets that asks for the agent's model, when there is only a speech model.
struct NoTextModel;

#[async_trait]
impl Model for NoTextModel {
    fn id(&self) -> &str {
        "none"
    }

    async fn context_window(&self) -> Result<u64, ModelError> {
        Err(no_text_model())
    }

    async fn stream(&self, _: ModelRequest<'_>, _: DeltaSink<'_>) -> Result<Reply, ModelError> {
        Err(no_text_model())
    }
}

fn no_text_model() -> ModelError {
    fatal("this agent has only a speech model").with_hint("set a text model as well, for its tools to use")
}
