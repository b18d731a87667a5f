//! Getting one reply: the hooks around a model call, its stream, and what is done when it fails.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Agent, AgentError, fire};
use crate::hook::{AfterModelCall, BeforeModelCall, Scope};
use crate::middleware::Sender;
use crate::reply::normalize;
use crate::{
    Block, Change, Delta, Event, Model, ModelCall, ModelError, ModelErrorKind, NextModel, Reply, Run,
    StopReason, Usage, lock,
};

/// How long a model may be silent before the watcher hears of it.
const STALL_NOTICE: Duration = Duration::from_secs(15);

impl Agent {
    /// Gets one reply, through as many attempts as hooks, recovery and the retry policy call for. Also gives
    /// the model that wrote it, unless a hook did.
    pub(super) async fn call_model(
        &mut self,
        run: &Run,
    ) -> Result<(Reply, Option<Arc<dyn Model>>), AgentError> {
        let (mut retries, mut repeats) = (run.retry.start(), 0);
        loop {
            let mut before = BeforeModelCall { cancel: None };
            self.hooks_may_pause = true;
            fire!(self, run, before, before_model_call, &mut before);
            self.pause_if_asked()?;
            if let Some(text) = before.cancel {
                let result = Ok(local_reply(text, StopReason::EndTurn));
                let mut after = AfterModelCall { result, repeats, retry: false };
                fire!(self, run, after, after_model_call, &mut after);
                return Ok((after.result?, None));
            }
            let (result, author) = self.stream(run).await;
            let mut after = AfterModelCall { result, repeats, retry: false };
            fire!(self, run, after, after_model_call, &mut after);
            match after.result {
                Ok(mut reply) if !after.retry || run.cancel.is_cancelled() => {
                    normalize(&mut reply, &self.conversation);
                    return Ok((reply, Some(author)));
                }
                _ => run.emit(Event::ReplyDiscarded),
            }
            match after.result {
                Err(error) if !after.retry => match self.recovery(&error) {
                    Some(change) => {
                        let text = format!("{error}; trying again without the part that was refused");
                        run.emit(Event::Warning { text });
                        self.commit(change, run).await?;
                    }
                    None => retries.wait(error, run).await?,
                },
                _ => repeats += 1,
            }
        }
    }

    /// A change to the history that may cure `error`. Each removes something, so recovery ends.
    fn recovery(&self, error: &ModelError) -> Option<Change> {
        match error.kind {
            ModelErrorKind::MediaRejected => self.conversation.without_media(),
            ModelErrorKind::StaleReasoning => self.conversation.without_reasoning(),
            _ => None,
        }
    }

    /// Makes one attempt. A cancel gives a reply that holds the text so far.
    async fn stream(&mut self, run: &Run) -> (Result<Reply, ModelError>, Arc<dyn Model>) {
        let (partial, heard) = (Mutex::new(String::new()), AtomicBool::new(false));
        let sink = |delta: Delta<'_>| {
            heard.store(true, Ordering::Relaxed);
            match delta {
                Delta::Text(text) => {
                    lock(&partial).push_str(text);
                    run.emit(Event::TextDelta { text: text.to_owned() });
                }
                Delta::Reasoning(text) => run.emit(Event::ReasoningDelta { text: text.to_owned() }),
                Delta::ToolName(name) => run.emit(Event::ToolCallStreaming { name: name.to_owned() }),
                Delta::ToolInput(_) => {}
            }
        };
        let cache = std::mem::take(self.conversation.request_parts().1).into();
        let (messages, state) = (self.conversation.messages(), self.conversation.state());
        tracing::debug!(model = self.model.id(), messages = messages.len(), "calling the model");
        run.emit(Event::ModelCallStarted);
        let forced = self.output.as_ref().filter(|output| output.is_forced());
        let tools = forced.map_or(&self.toolbox.specs[..], |output| std::slice::from_ref(&output.spec));
        let call = ModelCall {
            model: self.model.clone(),
            system: Cow::Borrowed(&self.system),
            tools: tools.into(),
            messages: messages.into(),
            force_tool: forced.is_some(),
            state,
            run,
        };
        let usual = ModelCall { tools: Cow::Borrowed(&self.toolbox.specs), ..call.clone() };
        let sender = Sender { usual: &usual, cache, sink: &sink, author: Mutex::new(self.model.clone()) };
        let result = tokio::select! {
            biased;
            () = run.cancel.cancelled() => {
                Ok(local_reply(std::mem::take(&mut lock(&partial)), StopReason::Cancelled))
            }
            result = NextModel { rest: &self.toolbox.middleware, sender: &sender }.run(call) => result,
            never = report_stalls(&heard, run) => match never {},
        };
        let author = lock(&sender.author).clone();
        let cache = sender.cache.into_inner();
        *self.conversation.request_parts().1 = cache;
        (result.and_then(with_promised_call), author)
    }
}

fn with_promised_call(reply: Reply) -> Result<Reply, ModelError> {
    let has_calls = reply.content.iter().any(|block| matches!(block, Block::ToolUse(_)));
    if reply.stop_reason == StopReason::ToolUse && !has_calls {
        let error =
            ModelError::new(ModelErrorKind::Transient, "the model stopped to call a tool, but sent no call");
        return Err(ModelError { retry_after: Some(Duration::ZERO), ..error });
    }
    Ok(reply)
}

fn local_reply(text: String, stop_reason: StopReason) -> Reply {
    Reply { content: vec![Block::Text(text)], stop_reason, usage: Usage::default(), cost: None }
}

async fn report_stalls(heard: &AtomicBool, run: &Run) -> std::convert::Infallible {
    let mut silence = Duration::ZERO;
    loop {
        tokio::time::sleep(STALL_NOTICE).await;
        if heard.swap(false, Ordering::Relaxed) {
            silence = Duration::ZERO;
        } else {
            silence += STALL_NOTICE;
            run.emit(Event::Stalled { seconds: silence.as_secs() });
        }
    }
}
