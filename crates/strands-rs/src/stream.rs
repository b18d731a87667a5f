//! The events of an invocation, as they happen.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use futures_util::{Stream, StreamExt};
use strands_core::{CancellationToken, Event, EventSink};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{AgentResult, Result};

/// The events of an invocation. Call [`finish`](AgentStream::finish) for its result or its error.
///
/// The invocation runs only while the stream is read, so a slow reader slows it down.
#[must_use = "a stream does nothing until it is read"]
pub struct AgentStream<'a, T = ()> {
    events: UnboundedReceiver<Event>,
    work: MaybeDone<BoxFuture<'a, Result<AgentResult<T>>>>,
    cancel: CancellationToken,
}

impl<'a, T> AgentStream<'a, T> {
    pub(crate) fn new(
        cancel: CancellationToken,
        work: impl FnOnce(EventSink) -> BoxFuture<'a, Result<AgentResult<T>>>,
    ) -> Self {
        let (sender, events) = unbounded_channel();
        Self { events, work: maybe_done(work(Arc::new(move |event| _ = sender.send(event)))), cancel }
    }

    /// The next event, or `None` once the invocation has ended.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// The next piece of the model's text. Other events are passed over.
    pub async fn next_text(&mut self) -> Option<String> {
        loop {
            if let Event::TextDelta { text } = self.next().await? {
                return Some(text);
            }
        }
    }

    /// Has the invocation end soon, with [`StopReason::Cancelled`](crate::StopReason::Cancelled).
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Runs the invocation to its end, passing over any events that are left.
    pub async fn finish(mut self) -> Result<AgentResult<T>> {
        self.events.close();
        (&mut self.work).await;
        Pin::new(&mut self.work).take_output().expect("the work is done, and only this takes its output")
    }
}

impl<T> Stream for AgentStream<'_, T> {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        if let Poll::Ready(Some(event)) = self.events.poll_recv(cx) {
            return Poll::Ready(Some(event));
        }
        ready!(Pin::new(&mut self.work).poll(cx));
        Poll::Ready(self.events.try_recv().ok())
    }
}
