//! The way from anything in a session to its front end, whether or not a turn is running.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use strands_core::{Approval, ApprovalRequest, Event, lock};
use tokio::sync::{mpsc, oneshot};

use crate::Update;
use crate::permissions::Suggestions;
use crate::secrets::Secrets;
use crate::session::Shown;

/// Sends updates, and holds the questions that wait for a person.
pub(crate) struct Link {
    /// Boxed, since a channel takes room for 32 at a time.
    updates: mpsc::UnboundedSender<Box<Update>>,
    questions: Mutex<HashMap<u64, oneshot::Sender<Approval>>>,
    next_question: AtomicU64,
    secrets: Secrets,
    shown: Current,
}

/// A session's updates, in order. The session never waits for its reader, so read them as they come.
///
/// A reply's text and a call's output are saved with the session by the time they are handed out.
pub struct Updates {
    receiver: mpsc::UnboundedReceiver<Box<Update>>,
    shown: Current,
}

/// That of the session that is behind the link now.
type Current = Arc<Mutex<Option<Arc<Shown>>>>;

impl Updates {
    /// The next update, or `None` once the session has gone. Nothing is lost if the future is dropped.
    pub async fn recv(&mut self) -> Option<Update> {
        self.receiver.recv().await.map(|update| self.hand_out(*update))
    }

    /// Like [`Updates::recv`], for a thread outside the runtime. It panics inside one.
    pub fn blocking_recv(&mut self) -> Option<Update> {
        self.receiver.blocking_recv().map(|update| self.hand_out(*update))
    }

    /// Like [`Updates::recv`], for a stream.
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<Update>> {
        Poll::Ready(ready!(self.receiver.poll_recv(cx)).map(|update| self.hand_out(*update)))
    }

    /// The next update, if there is one now.
    pub fn try_recv(&mut self) -> Result<Update, mpsc::error::TryRecvError> {
        self.receiver.try_recv().map(|update| self.hand_out(*update))
    }

    /// Whether none is waiting.
    pub fn is_empty(&self) -> bool {
        self.receiver.is_empty()
    }

    /// Takes no more. Those that are waiting can still be read.
    pub fn close(&mut self) {
        self.receiver.close();
    }

    fn hand_out(&self, update: Update) -> Update {
        lock(&self.shown).iter().for_each(|shown| shown.flush());
        update
    }
}

impl fmt::Debug for Updates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates").finish_non_exhaustive()
    }
}

impl Link {
    /// Also gives the front end's half.
    pub(crate) fn open(secrets: Secrets) -> (Arc<Self>, Updates) {
        let ((updates, receiver), shown) = (mpsc::unbounded_channel(), Current::default());
        let (questions, next_question) = (Mutex::default(), AtomicU64::new(1));
        let link = Self { updates, questions, next_question, secrets, shown: shown.clone() };
        (Arc::new(link), Updates { receiver, shown })
    }

    /// Has `shown` written before each update is handed out.
    pub(crate) fn save_through(&self, shown: Option<Arc<Shown>>) {
        *lock(&self.shown) = shown;
    }

    /// Does nothing once the front end has gone.
    pub(crate) fn send(&self, mut update: Update) {
        self.secrets.mask_update(&mut update);
        let _ = self.updates.send(Box::new(update));
    }

    pub(crate) fn warn(&self, text: impl Into<String>) {
        self.send(Update::Event(Event::Warning { text: text.into() }));
    }

    pub(crate) fn notice(&self, text: impl Into<String>) {
        self.send(Update::Event(Event::Notice { text: text.into() }));
    }

    pub(crate) fn answer(&self, id: u64, approval: Approval) {
        if let Some(question) = lock(&self.questions).remove(&id) {
            let _ = question.send(approval);
        }
    }

    /// Waits for a person's answer. Dropping the future withdraws the question.
    pub(crate) async fn ask(&self, request: ApprovalRequest, suggestions: Suggestions) -> Approval {
        let id = self.next_question.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = oneshot::channel();
        lock(&self.questions).insert(id, sender);
        let _question = OpenQuestion { link: self, id };
        self.send(Update::ApprovalRequested { id, request: Box::new(request), suggestions });
        answer.await.unwrap_or_else(|_| Approval::Deny("nobody answered".into()))
    }
}

/// Withdraws a question that needs no answer any more.
struct OpenQuestion<'a> {
    link: &'a Link,
    id: u64,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if lock(&self.link.questions).remove(&self.id).is_some() {
            self.link.send(Update::ApprovalWithdrawn { id: self.id });
        }
    }
}
