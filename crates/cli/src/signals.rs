//! The signals that ask the program to stop.

use strands_harness::{Error, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The exit statuses are 128 plus the signal's number, as a shell reports them.
pub(crate) const INTERRUPTED: u8 = 130;
const TERMINATED: u8 = 143;
const HUNG_UP: u8 = 129;

pub(crate) struct Signals([Signal; 3]);

impl Signals {
    /// From here on, these signals no longer end the process by themselves.
    pub(crate) fn catch() -> Result<Self> {
        let catch =
            |kind| signal(kind).map_err(|error| Error::new(format!("cannot handle signals: {error}")));
        Ok(Self([
            catch(SignalKind::interrupt())?,
            catch(SignalKind::terminate())?,
            catch(SignalKind::hangup())?,
        ]))
    }

    /// Waits for a signal, and gives the exit status that goes with it.
    pub(crate) async fn next(&mut self) -> u8 {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => INTERRUPTED,
            _ = terminate.recv() => TERMINATED,
            _ = hangup.recv() => HUNG_UP,
        }
    }
}
