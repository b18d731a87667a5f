//! Where a conversation's input comes from and where its events go.

use strands_core::{BoxError, async_trait};

use crate::{BidiEvent, BidiInput};

/// A source of input, such as a microphone. Dropping it releases what it holds.
#[async_trait]
pub trait Input: Send {
    /// The next piece, or `None` at the end. Audio may have any rate: the agent converts it.
    async fn next(&mut self) -> Result<Option<BidiInput>, BoxError>;
}

/// A consumer of events, such as a loudspeaker.
#[async_trait]
pub trait Output: Send {
    /// Takes one event. It should queue sound rather than wait for it to play, since a barge-in waits its turn.
    async fn handle(&mut self, event: &BidiEvent) -> Result<(), BoxError>;

    /// Called once after the last event, to play or write out what is queued.
    async fn finish(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}
