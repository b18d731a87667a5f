//! The agent for other programs, as one JSON message a line: [`serve`] speaks the Agent Client Protocol to
//! editors, and [`serve_fabric`] speaks NeMo Fabric's adapter contract.
//!
//! Both are clients of the session controller. Nothing but protocol is written to the output.
//!
//! [`Remote`] goes the other way: it puts another program that speaks the protocol behind a controller.

mod choices;
mod content;
mod editor;
mod fabric;
mod lines;
mod offers;
mod questions;
mod remote;
mod rpc;
mod server;
mod session;
mod transcript;

pub use fabric::serve_fabric;
pub use remote::{Bridge, Remote, Review};
pub use server::serve;
use strands_core::CancellationToken;
use tokio::io::{AsyncRead, AsyncWrite};

/// The way to the other program.
pub struct Connection {
    /// Its end closes every session.
    pub input: Box<dyn AsyncRead + Send + Unpin>,
    pub output: Box<dyn AsyncWrite + Send + Unpin>,
    /// Has the same effect as the end of the input.
    pub stop: CancellationToken,
    /// Takes the warnings for which the protocol has no place.
    pub warn: fn(&str),
}
