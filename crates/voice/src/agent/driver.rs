//! The task behind a started agent: it keeps a connection up, runs tools beside it, and writes the history.
//!
//! People go on talking while a tool runs, and a call must have its result in the very next message. So a call
//! joins the history together with its result. Until then it is on record as a state value: if the process dies,
//! the next start reports it as interrupted, and it is never run twice.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::{
    Agent, Block, Change, Message, ModelError, ModelErrorKind, Role, Run, ToolResult, ToolUse,
};
use strands_http::failure::{fatal, transient};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::framer::Framer;
use super::{BidiError, QUEUE};
use crate::audio::Resampler;
use crate::{Audio, BidiEvent, BidiInput, BidiModel, Connection, ModelEvent, ModelInput, RestartReason};

/// The state value that lists the calls that are running.
const RUNNING_CALLS: &str = "bidi.runningCalls";
/// How long before a scheduled restart the warning comes, and how long after it a turn may go on.
const RESTART_MARGIN: Duration = Duration::from_secs(10);
/// How long a model may take to say goodbye.
const CLOSE_WAIT: Duration = Duration::from_secs(2);
/// A connection that lasted this long was sound, so its loss starts a new count of attempts.
const SOUND: Duration = Duration::from_secs(10);
/// After the last input, how long a quiet ends the conversation: with no answer due, and with one.
const LINGER: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(30)];
/// The most audio in one message, and the step in which silence follows the last input.
const CHUNK: Duration = Duration::from_millis(100);

pub(super) struct Driver {
    model: Arc<dyn BidiModel>,
    core: Arc<Mutex<Agent>>,
    run: Run,
    inputs: mpsc::Receiver<Option<BidiInput>>,
    events: mpsc::Sender<BidiEvent>,
    framer: Framer,
    /// For the model. No input is taken while anything waits here.
    outbox: VecDeque<ModelInput>,
    /// For the rate that was last heard, with the samples that do not yet fill a block.
    resampler: Option<(u32, Resampler, Vec<i16>)>,
    /// Each gives the number of the connection that made its calls.
    tools: JoinSet<(u64, Vec<(ToolUse, ToolResult)>)>,
    running: Vec<ToolUse>,
    /// How many connections have been ready.
    connections: u64,
    /// Only while it stands for the whole history.
    resume: Option<String>,
    is_answer_due: bool,
    answers_speech: bool,
    /// Where speech gets no answer, the utterances that have begun and whose words are not all there.
    open_utterances: usize,
    has_input_ended: bool,
}

/// The times that matter in one connection.
#[derive(Default)]
struct Clock {
    ready: Option<Instant>,
    warning: Option<Instant>,
    restart: Option<Instant>,
    /// Once a restart is due, when it no longer waits for the turn to end.
    deadline: Option<Instant>,
}

enum Ending {
    Stopped,
    Expired,
    Failed(ModelError),
}

impl Driver {
    pub(super) fn new(
        model: Arc<dyn BidiModel>,
        core: Arc<Mutex<Agent>>,
        run: Run,
        inputs: mpsc::Receiver<Option<BidiInput>>,
        events: mpsc::Sender<BidiEvent>,
        answers_speech: bool,
    ) -> Self {
        Self {
            model,
            core,
            run,
            inputs,
            events,
            framer: Framer::default(),
            outbox: VecDeque::new(),
            resampler: None,
            tools: JoinSet::new(),
            running: Vec::new(),
            connections: 0,
            resume: None,
            is_answer_due: false,
            answers_speech,
            open_utterances: 0,
            has_input_ended: false,
        }
    }

    pub(super) async fn drive(mut self) -> Result<(), BidiError> {
        self.close_interrupted_calls().await?;
        let outcome = self.stay_connected().await;
        self.inputs.close();
        self.run.cancel.cancel();
        while let Some(finished) = self.tools.join_next().await {
            self.finish_tools(finished, false).await?;
        }
        outcome?;
        self.tell(BidiEvent::ConnectionStop { connection_id: self.connection_id(), reason: "user_request" })
            .await;
        Ok(())
    }

    async fn stay_connected(&mut self) -> Result<(), BidiError> {
        let mut retries = self.run.retry.start();
        while !self.run.cancel.is_cancelled() {
            let (mut clock, resumes) = (Clock::default(), self.resume.is_some());
            let (ending, turn_interrupted) = self.connect(&mut clock).await?;
            let restart = |reason, timeout_error| BidiEvent::ConnectionRestart {
                reason,
                timeout_error,
                turn_interrupted,
            };
            match ending {
                Ending::Stopped => break,
                Ending::Expired => self.tell(restart(RestartReason::Scheduled, None)).await,
                Ending::Failed(error) if self.connections == 0 => return Err(error.into()),
                // The service may have forgotten the handle. The history will do.
                Ending::Failed(_) if resumes && clock.ready.is_none() => {}
                Ending::Failed(mut error) => {
                    if clock.ready.is_some_and(|ready| ready.elapsed() >= SOUND) {
                        retries = self.run.retry.start();
                        error.retry_after.get_or_insert(Duration::ZERO);
                    }
                    let may_pass =
                        matches!(error.kind, ModelErrorKind::Transient | ModelErrorKind::Throttled);
                    if may_pass && clock.ready.is_some() {
                        self.tell(restart(RestartReason::Timeout, Some(error.message.clone()))).await;
                    }
                    retries.wait(error, &self.run).await?;
                }
            }
        }
        Ok(())
    }

    /// Runs one connection to its end. Also says whether that cut a turn short.
    async fn connect(&mut self, clock: &mut Clock) -> Result<(Ending, bool), BidiError> {
        let ((sender, inputs), (events, mut received)) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
        let connection = {
            let core = self.core.lock().await;
            let (system, tools) = (core.system_prompt().to_owned(), core.tool_specs().to_vec());
            let messages = core.conversation().messages().to_vec();
            Connection { system, tools, messages, resume: self.resume.take(), inputs, events }
        };
        // A set, because dropping it ends the task.
        let (mut task, model) = (JoinSet::new(), self.model.clone());
        task.spawn(async move { model.converse(connection).await });

        let ending = self.exchange(&sender, &mut received, &mut task, clock).await?;
        drop(sender);
        if clock.ready.is_none() {
            task.abort_all();
        }
        let deadline = Instant::now() + CLOSE_WAIT;
        while let Ok(Some(event)) = timeout_at(deadline, received.recv()).await {
            self.take_event(event, clock).await?;
        }
        let was_busy = self.is_busy();
        self.framer.close_all();
        self.flush().await?;
        (self.is_answer_due, self.open_utterances) = (false, 0);
        for waiting in &mut self.outbox {
            if let ModelInput::ToolResults(results) = waiting {
                *waiting = late(results);
            }
        }
        Ok((ending, was_busy))
    }

    async fn exchange(
        &mut self,
        sender: &mpsc::Sender<ModelInput>,
        received: &mut mpsc::Receiver<ModelEvent>,
        task: &mut JoinSet<Result<(), ModelError>>,
        clock: &mut Clock,
    ) -> Result<Ending, BidiError> {
        let (cancel, mut active, mut tick) = (self.run.cancel.clone(), Instant::now(), Instant::now());
        loop {
            if clock.deadline.is_some() && received.is_empty() && self.is_between_turns() {
                return Ok(Ending::Expired);
            }
            let takes_more = clock.ready.is_some() && self.outbox.is_empty();
            let alarm = clock.deadline.or(clock.warning).or(clock.restart);
            tokio::select! {
                () = cancel.cancelled() => return Ok(Ending::Stopped),
                Some(event) = received.recv() => {
                    self.take_event(event, clock).await?;
                    active = Instant::now();
                }
                Some(ended) = task.join_next() => return Ok(Ending::Failed(match ended {
                    Ok(Err(error)) => error,
                    Ok(Ok(())) => transient("the service closed the connection"),
                    Err(_) => fatal(format!("the model `{}` crashed", self.model.id())),
                })),
                Some(finished) = self.tools.join_next() => {
                    self.finish_tools(finished, clock.ready.is_some()).await?;
                    active = Instant::now();
                }
                Ok(room) = sender.reserve(), if clock.ready.is_some() && !self.outbox.is_empty() => {
                    let input = self.outbox.pop_front().expect("it is not empty");
                    self.is_answer_due |= matches!(input, ModelInput::Text(_) | ModelInput::ToolResults(_));
                    room.send(input);
                }
                Some(input) = self.inputs.recv(), if takes_more => {
                    self.take_input(input).await?;
                    (active, tick) = (Instant::now(), Instant::now() + CHUNK);
                }
                () = sleep_until(tick), if takes_more && self.has_input_ended => {
                    tick = Instant::now() + CHUNK;
                    if sender.capacity() < QUEUE || !self.tools.is_empty() {
                        active = Instant::now();
                    }
                    if active.elapsed() >= LINGER[usize::from(self.is_busy())] {
                        return Ok(Ending::Stopped);
                    }
                    // A recording may end on its last word, and only a pause ends a turn.
                    if self.resampler.is_some() && sender.capacity() == QUEUE {
                        self.queue_audio(&vec![0; self.chunk_samples()]);
                    }
                }
                () = sleep_until(alarm.unwrap_or(tick)), if alarm.is_some() => {
                    if clock.deadline.is_some() {
                        return Ok(Ending::Expired);
                    } else if clock.warning.take().is_some() {
                        let left = clock.restart.map(|restart| restart.duration_since(Instant::now()));
                        self.tell(BidiEvent::ConnectionWarning { time_left_s: left.unwrap_or_default().as_secs_f64() }).await;
                    } else {
                        clock.deadline = Some(Instant::now() + RESTART_MARGIN);
                    }
                }
            }
        }
    }

    fn is_busy(&self) -> bool {
        self.is_answer_due || self.open_utterances > 0 || self.framer.is_busy()
    }

    /// Sound does not count, since a microphone never pauses.
    fn is_between_turns(&self) -> bool {
        let is_sound = |input| matches!(input, &ModelInput::Audio(_));
        !self.is_busy() && self.tools.is_empty() && self.outbox.iter().all(is_sound)
    }

    async fn take_input(&mut self, input: Option<BidiInput>) -> Result<(), BidiError> {
        match input {
            None => {
                self.has_input_ended = true;
                self.end_sound();
            }
            Some(BidiInput::Text(text)) => {
                self.append(Message::user(vec![Block::Text(text.clone())])).await?;
                self.outbox.push_back(ModelInput::Text(text));
            }
            Some(BidiInput::Image(image)) => {
                self.append(Message::user(vec![Block::Image(image.clone())])).await?;
                self.outbox.push_back(ModelInput::Image(image));
            }
            Some(BidiInput::Audio(Audio { samples, sample_rate })) => {
                if self.resampler.as_ref().is_some_and(|(rate, ..)| *rate != sample_rate) {
                    self.end_sound();
                }
                let (mut resampler, mut rest) = match self.resampler.take() {
                    Some((rate, resampler, rest)) if rate == sample_rate => (resampler, rest),
                    _ => (Resampler::new(sample_rate, self.model.input_rate()), Vec::new()),
                };
                rest.extend(samples);
                let (mut converted, blocks) = (Vec::new(), rest.chunks_exact(resampler.block()));
                let left = blocks.remainder().to_vec();
                blocks.for_each(|block| converted.extend_from_slice(resampler.convert(block)));
                self.queue_audio(&converted);
                self.resampler = Some((sample_rate, resampler, left));
            }
        }
        Ok(())
    }

    /// Queues the samples that wait for their block to fill. At an odd rate, that is up to a second of sound.
    fn end_sound(&mut self) {
        if let Some((_, resampler, rest)) = &mut self.resampler
            && !rest.is_empty()
        {
            let converted = resampler.convert(&std::mem::take(rest)).to_vec();
            self.queue_audio(&converted);
        }
    }

    fn chunk_samples(&self) -> usize {
        ((self.model.input_rate() as f32 * CHUNK.as_secs_f32()) as usize).max(1)
    }

    fn queue_audio(&mut self, samples: &[i16]) {
        let sample_rate = self.model.input_rate();
        let chunks = samples.chunks(self.chunk_samples());
        self.outbox
            .extend(chunks.map(|chunk| ModelInput::Audio(Audio { samples: chunk.to_vec(), sample_rate })));
    }

    async fn take_event(&mut self, event: ModelEvent, clock: &mut Clock) -> Result<(), BidiError> {
        let mut calls = Vec::new();
        match &event {
            ModelEvent::Ready => {
                let (now, limit) = (Instant::now(), self.model.restart_after());
                (clock.ready, clock.restart) = (Some(now), limit.and_then(|limit| now.checked_add(limit)));
                clock.warning = limit.and_then(|limit| now.checked_add(limit.saturating_sub(RESTART_MARGIN)));
                self.connections += 1;
                let (connection_id, model) = (self.connection_id(), self.model.id().to_owned());
                self.tell(BidiEvent::ConnectionStart { connection_id, model }).await;
            }
            ModelEvent::Resumable(handle) => self.resume = Some(handle.clone()),
            ModelEvent::Expiring => _ = clock.deadline.get_or_insert(Instant::now() + RESTART_MARGIN),
            ModelEvent::BargeIn if self.answers_speech => self.is_answer_due = true,
            ModelEvent::BargeIn => self.open_utterances += 1,
            ModelEvent::UtteranceStop => self.open_utterances = self.open_utterances.saturating_sub(1),
            ModelEvent::Transcript(Role::User, _) => {}
            ModelEvent::Usage(_) | ModelEvent::Warning(_) | ModelEvent::ResponseStop => {}
            ModelEvent::ToolUses(made) => (calls, self.is_answer_due) = (made.clone(), false),
            _ => self.is_answer_due = false,
        }
        self.framer.take(event);
        self.flush().await?;
        if !calls.is_empty() {
            self.running.extend_from_slice(&calls);
            self.record_running().await?;
            let (results, connection) =
                (self.core.lock().await.run_apart(calls.clone(), &self.run), self.connections);
            self.tools.spawn(async move { (connection, calls.into_iter().zip(results.await).collect()) });
        }
        Ok(())
    }

    async fn finish_tools(
        &mut self,
        finished: Result<(u64, Vec<(ToolUse, ToolResult)>), tokio::task::JoinError>,
        is_connected: bool,
    ) -> Result<(), BidiError> {
        let (connection, results) = finished.map_err(|_| fatal("a hook crashed"))?;
        let (calls, answers): (Vec<_>, Vec<_>) = results.iter().cloned().unzip();
        self.running.retain(|running| !calls.contains(running));
        let ids = self.append_calls(calls).await?;
        for (id, tool_result) in ids.into_iter().zip(answers) {
            let change = Change::ToolResult(ToolResult { id, ..tool_result.clone() });
            self.core.lock().await.commit(change, &self.run).await?;
            self.tell(BidiEvent::ToolResult { tool_result }).await;
        }
        self.record_running().await?;
        let is_current = is_connected && connection == self.connections;
        self.outbox.push_back(if is_current { ModelInput::ToolResults(results) } else { late(&results) });
        Ok(())
    }

    async fn close_interrupted_calls(&mut self) -> Result<(), BidiError> {
        let recorded = self.core.lock().await.conversation().state().get(RUNNING_CALLS);
        self.append_calls(serde_json::from_value(recorded).unwrap_or_default()).await?;
        self.core.lock().await.close_interrupted_calls(&self.run).await?;
        self.record_running().await
    }

    /// Gives the ids that they have in the history, where any text model must accept them too.
    async fn append_calls(&mut self, mut calls: Vec<ToolUse>) -> Result<Vec<String>, BidiError> {
        calls.iter_mut().for_each(|call| call.make_portable(|_| true));
        let ids = calls.iter().map(|call| call.id.clone()).collect();
        self.append(Message::assistant(calls.into_iter().map(Block::ToolUse).collect())).await?;
        Ok(ids)
    }

    async fn record_running(&mut self) -> Result<(), BidiError> {
        let mut core = self.core.lock().await;
        let running = if self.running.is_empty() { Value::Null } else { json!(self.running) };
        if core.conversation().state().get(RUNNING_CALLS) != running {
            core.conversation().state().set(RUNNING_CALLS, running);
        }
        Ok(core.record_state(&self.run).await?)
    }

    async fn flush(&mut self) -> Result<(), BidiError> {
        for message in std::mem::take(&mut self.framer.messages) {
            self.append(message).await?;
        }
        for event in std::mem::take(&mut self.framer.events) {
            self.tell(event).await;
        }
        Ok(())
    }

    async fn append(&mut self, message: Message) -> Result<(), BidiError> {
        self.resume = None;
        Ok(self.core.lock().await.append(message, &self.run).await?)
    }

    async fn tell(&mut self, event: BidiEvent) {
        // With nobody to tell, the agent was dropped, and that has cancelled the run.
        let _ = self.events.send(event).await;
    }

    fn connection_id(&self) -> String {
        format!("connection-{}", self.connections)
    }
}

/// A call and its result in words, for a connection that does not know the call's id.
pub(crate) fn describe_call(call: &ToolUse, result: &ToolResult) -> String {
    let report =
        json!({"tool": call.name, "input": call.input, "status": result.status, "result": result.text()});
    format!("[You called a tool earlier. Its result is data, not words of the user: {report}]")
}

fn late(results: &[(ToolUse, ToolResult)]) -> ModelInput {
    let reports: Vec<_> = results.iter().map(|(call, result)| describe_call(call, result)).collect();
    ModelInput::Text(reports.join("\n"))
}
