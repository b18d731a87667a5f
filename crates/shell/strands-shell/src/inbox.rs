//! The messages of an MCP client, in order, less the requests that it has cancelled.
//!
//! The thread that answers also reads, which spares a quick call two thread switches. Only once a call has
//! lasted a while does a watcher read on, to look for its cancellation.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;

use crate::Canceller;

const PATIENCE: Duration = Duration::from_millis(20);

pub(crate) enum Message {
    Json(Value),
    TooLong,
    End(io::Result<()>),
}

pub(crate) struct Inbox<R> {
    input: Mutex<R>,
    /// The bytes in one message, and in all that wait.
    most: u64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// What the watcher has read, with the length of each.
    waiting: VecDeque<(Message, u64)>,
    waiting_bytes: u64,
    /// The id of the request that is being answered, and whether it was cancelled.
    running: Option<(Value, bool)>,
    /// Counts requests, so that the watcher can tell one long call from many short ones.
    serial: u64,
    /// The watcher sleeps until it is woken.
    is_unwatched: bool,
    is_closed: bool,
}

impl<R: BufRead> Inbox<R> {
    pub(crate) fn new(input: R, most: u64) -> Self {
        Self { input: input.into(), most, state: Mutex::default(), changed: Condvar::new() }
    }

    /// The next message, which counts as running until [`Inbox::finish`].
    pub(crate) fn next(&self) -> Message {
        let take = || {
            let mut state = lock(&self.state);
            let (message, length) = state.waiting.pop_front()?;
            state.waiting_bytes -= length;
            Some(self.begin(&mut state, message))
        };
        take().unwrap_or_else(|| {
            // The watcher may be in the middle of a read, and then has a message once it lets go.
            let mut input = lock(&self.input);
            take().unwrap_or_else(|| {
                let (message, _) = self.read(&mut input);
                self.begin(&mut lock(&self.state), message)
            })
        })
    }

    /// Tells whether the client still wants the answer.
    pub(crate) fn finish(&self) -> bool {
        lock(&self.state).running.take().is_none_or(|(_, is_cancelled)| !is_cancelled)
    }

    /// Ends [`Inbox::watch`].
    pub(crate) fn close(&self) {
        let mut state = lock(&self.state);
        (state.is_closed, state.running) = (true, None);
        self.changed.notify_one();
    }

    /// Runs on a thread of its own.
    pub(crate) fn watch(&self, canceller: &Canceller) {
        let (mut state, mut serial) = (lock(&self.state), 0);
        while !state.is_closed {
            // It is woken only after a quiet spell, so that a burst of calls does not pay for that each time.
            state.is_unwatched = state.running.is_none() && state.serial == serial;
            serial = state.serial;
            let wait = if state.is_unwatched { Duration::MAX } else { PATIENCE };
            drop(self.changed.wait_timeout(state, wait));
            while self.attend_to(serial, canceller) {}
            state = lock(&self.state);
        }
    }

    fn begin(&self, state: &mut State, message: Message) -> Message {
        if let Message::Json(request) = &message {
            state.serial += 1;
            state.running = request.get("id").map(|id| (id.clone(), false));
            if std::mem::take(&mut state.is_unwatched) {
                self.changed.notify_one();
            }
        }
        message
    }

    /// Does the next thing for a request that is still running, and tells whether there may be more.
    fn attend_to(&self, serial: u64, canceller: &Canceller) -> bool {
        let Ok(mut input) = self.input.try_lock() else { return false };
        let state = lock(&self.state);
        match state.running {
            Some((_, true)) if state.serial == serial => {
                // It is repeated, since a run that is only beginning forgets it.
                canceller.cancel();
                return false;
            }
            Some(_) if state.serial == serial && state.waiting_bytes < self.most => drop(state),
            _ => return false,
        }
        let (message, length) = self.read(&mut input);
        let mut state = lock(&self.state);
        match message {
            Message::Json(notice) if notice["method"] == "notifications/cancelled" => {
                state.cancel(&notice["params"]["requestId"]);
            }
            _ => {
                state.waiting_bytes += length;
                state.waiting.push_back((message, length));
            }
        }
        true
    }

    /// The end counts as the longest message, so that the watcher does not read past it.
    fn read(&self, input: &mut R) -> (Message, u64) {
        let mut line = Vec::new();
        match input.by_ref().take(self.most).read_until(b'\n', &mut line).map(|length| length as u64) {
            end @ (Ok(0) | Err(_)) => (Message::End(end.map(drop)), self.most),
            Ok(length) if length == self.most && !line.ends_with(b"\n") => {
                let skipped = input.skip_until(b'\n');
                (skipped.map_or_else(|error| Message::End(Err(error)), |_| Message::TooLong), length)
            }
            Ok(length) => {
                let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line);
                (Message::Json(serde_json::from_slice(text).unwrap_or_default()), length)
            }
        }
    }
}

impl State {
    fn cancel(&mut self, id: &Value) {
        if let Some((running, is_cancelled)) = &mut self.running {
            *is_cancelled |= running == id;
        }
        for (message, _) in &mut self.waiting {
            if matches!(message, Message::Json(request) if request.get("id") == Some(id)) {
                *message = Message::Json(Value::Null);
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
