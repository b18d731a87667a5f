//! A shell that any thread may call, one at a time.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::error::without_panic;
use super::pool::{self, Work};
use super::{Error, ErrorKind, Result, Style, Value, lock, options};
use crate::{Config, Shell};

/// How long a caller that waits for its turn goes without looking for an interrupt.
const PATIENCE: Duration = Duration::from_millis(20);

/// Clones share the shell.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

struct Shared {
    config: Arc<Config>,
    cancellations: AtomicU64,
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` while a thread uses it, and once it is closed.
    shell: Option<Box<Shell>>,
    user: Option<ThreadId>,
    waiters: usize,
    closed: bool,
    /// `Some` while a thread of the pool works through it.
    queue: Option<VecDeque<Work>>,
}

impl Handle {
    /// Makes a shell from a map of settings. It reads the host only for binds and a config file.
    pub fn open(options: &Value, style: Style) -> Result<Self> {
        without_panic(|| Ok(Shell::new(options::read(options, style)?)?.into()))
    }

    /// Runs `work` on another thread, after all that was submitted for this shell before it.
    pub fn submit(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut state = lock(&self.0.state);
        if state.queue.is_none() {
            let handle = self.clone();
            pool::spawn(move || handle.work_through_queue())?;
        }
        state.queue.get_or_insert_default().push_back(Box::new(work));
        Ok(())
    }

    /// Cancels the current run, and those that wait for their turn.
    pub fn cancel(&self) {
        self.0.cancellations.fetch_add(1, Relaxed);
    }

    /// Cancels, and frees the shell once its current call has ended. Later calls fail.
    pub fn close(&self, is_interrupted: &dyn Fn() -> bool) {
        self.cancel();
        lock(&self.0.state).closed = true;
        // This fails, but only after waiting for the current user, which drops a closed shell.
        self.with(is_interrupted, |_| Ok(())).ok();
    }

    pub(super) fn config(&self) -> &Arc<Config> {
        &self.0.config
    }

    pub(super) fn cancellations(&self) -> u64 {
        self.0.cancellations.load(Relaxed)
    }

    /// Waits for the shell, and lends it to `body`.
    pub(super) fn with<T>(
        &self,
        is_interrupted: &dyn Fn() -> bool,
        body: impl FnOnce(&mut Shell) -> Result<T>,
    ) -> Result<T> {
        let mut shell = self.take(is_interrupted)?;
        let result = without_panic(|| body(&mut shell));
        let mut state = lock(&self.0.state);
        (state.shell, state.user) = ((!state.closed).then_some(shell), None);
        // Notifying is a system call, even with nobody to wake.
        if state.waiters > 0 {
            self.0.returned.notify_all();
        }
        result
    }

    fn take(&self, is_interrupted: &dyn Fn() -> bool) -> Result<Box<Shell>> {
        let refuse = |message| Err(Error::new(ErrorKind::Runtime, message));
        let thread = thread::current().id();
        loop {
            let mut state = lock(&self.0.state);
            match state.user {
                Some(user) if user == thread => return refuse("the shell cannot be called from its own run"),
                Some(_) => state.waiters += 1,
                None => {
                    let Some(shell) = state.shell.take().filter(|_| !state.closed) else {
                        return refuse("the shell is closed");
                    };
                    state.user = Some(thread);
                    return Ok(shell);
                }
            }
            self.0
                .returned
                .wait_timeout(state, PATIENCE)
                .unwrap_or_else(PoisonError::into_inner)
                .0
                .waiters -= 1;
            if is_interrupted() {
                return refuse("interrupted while waiting for the shell");
            }
        }
    }

    fn work_through_queue(&self) {
        loop {
            let mut state = lock(&self.0.state);
            let Some(work) = state.queue.as_mut().and_then(VecDeque::pop_front) else {
                state.queue = None;
                return;
            };
            drop(state);
            catch_unwind(AssertUnwindSafe(work)).ok();
        }
    }
}

impl From<Shell> for Handle {
    fn from(shell: Shell) -> Self {
        let config = shell.config.clone();
        let state = State { shell: Some(shell.into()), ..State::default() }.into();
        Self(Arc::new(Shared { config, cancellations: 0.into(), state, returned: Condvar::new() }))
    }
}
