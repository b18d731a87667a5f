//! A typed answer from a session, which does not know the type.

use std::fmt;

use futures_util::future::BoxFuture;
use strands_core::{Agent, AgentError, Block, Outcome, Output, Run, Start};
use tokio::sync::oneshot;

type Invoking<'a> = BoxFuture<'a, Result<Outcome, AgentError>>;
type Invoke = dyn for<'a> FnOnce(&'a mut Agent, Vec<Block>, &'a Run) -> Invoking<'a> + Send + Sync;

/// What [`Command::Extract`](crate::Command::Extract) asks for.
pub struct Extraction(pub(super) Box<Invoke>);

impl Extraction {
    /// Also gives where the answer arrives, if the turn gives one.
    pub fn new<T: Send + 'static>(output: Output<T>) -> (Self, oneshot::Receiver<T>) {
        let (sender, answer) = oneshot::channel();
        let invoke: Box<Invoke> = Box::new(move |agent, input, run| {
            Box::pin(async move {
                let (outcome, value) = agent.start_typed(Start::Input(input), output, run).await?;
                drop(value.map(|value| sender.send(value)));
                Ok(outcome)
            })
        });
        (Self(invoke), answer)
    }
}

impl fmt::Debug for Extraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extraction").finish_non_exhaustive()
    }
}
