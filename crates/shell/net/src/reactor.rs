//! Runs futures for synchronous commands.
//!
//! The runtime has a thread of its own, so the shell may itself be called from inside a runtime, and its
//! other processes go on while one waits.

use std::sync::{Arc, OnceLock};

use strands_shell_kit::{Error, Grants, Result, task};
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

/// How far a producer may run ahead of the command that reads from it.
const BACKLOG: usize = 16;

/// A shell's runtime. Its thread ends when this is dropped.
#[derive(Default)]
pub(crate) struct Reactor(OnceLock<Result<(Handle, oneshot::Sender<()>)>>);

/// Values from a running future, which is cancelled on drop.
pub(crate) struct Feed<T> {
    values: mpsc::Receiver<T>,
    producer: AbortHandle,
}

impl Reactor {
    pub(crate) fn of(grants: &Grants) -> Arc<Self> {
        grants.shared()
    }

    pub(crate) fn handle(&self) -> Result<&Handle> {
        let start = || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let (handle, (running, stopped)) = (runtime.handle().clone(), oneshot::channel());
            std::thread::Builder::new().name("shell-net".into()).spawn(move || runtime.block_on(stopped))?;
            Ok((handle, running))
        };
        self.0.get_or_init(start).as_ref().map(|(handle, _)| handle).map_err(Clone::clone)
    }

    /// Waits for a future, within the shell's limits.
    pub(crate) fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
        let mut feed = self.feed(|sender| async move { drop(sender.send(work.await).await) })?;
        feed.next()?.ok_or_else(|| Error::new("internal error: a network task ended early"))
    }

    pub(crate) fn feed<T, F>(&self, produce: impl FnOnce(mpsc::Sender<T>) -> F) -> Result<Feed<T>>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (sender, values) = mpsc::channel(BACKLOG);
        Ok(Feed { values, producer: self.handle()?.spawn(produce(sender)).abort_handle() })
    }
}

impl<T> Feed<T> {
    pub(crate) fn next(&mut self) -> Result<Option<T>> {
        let mut received = Err(TryRecvError::Empty);
        task::poll(|| {
            received = self.values.try_recv();
            !matches!(received, Err(TryRecvError::Empty))
        })?;
        Ok(received.ok())
    }

    pub(crate) fn is_ready(&self) -> bool {
        !self.values.is_empty()
    }
}

impl<T> Drop for Feed<T> {
    fn drop(&mut self) {
        self.producer.abort();
    }
}
