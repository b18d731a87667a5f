//! The way from anything in a session to its front end, whether or not a turn is running.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use strands_core::{Approval, ApprovalRequest, Event, lock};
use tokio::sync::{mpsc, oneshot};

use crate::Update;
use crate::permissions::Suggestions;
use crate::secrets::Secrets;

/// Sends updates, and holds the questions that wait for a person.
pub(crate) struct Link {
    updates: mpsc::UnboundedSender<Update>,
    questions: Mutex<HashMap<u64, oneshot::Sender<Approval>>>,
    next_question: AtomicU64,
    secrets: Secrets,
}

impl Link {
    pub(crate) fn new(updates: mpsc::UnboundedSender<Update>, secrets: Secrets) -> Arc<Self> {
        Arc::new(Self { updates, questions: Mutex::default(), next_question: AtomicU64::new(1), secrets })
    }

    /// Does nothing once the front end has gone.
    pub(crate) fn send(&self, mut update: Update) {
        self.secrets.mask_update(&mut update);
        let _ = self.updates.send(update);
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
