//! An agent behind a URL: the AgentCore runtime contract and A2A 0.3 and 1.0, and a client for A2A.
//!
//! A [`Server`] opens one [`Session`] for each conversation, and both protocols run turns on those.
//!
//! Invariants: a turn runs in a task of its own and never waits for a client. What outlasts a turn is in the
//! session's own store or in [`Options::tasks`]; an open session is only a cache of that.

#![deny(missing_docs)]

mod a2a;
mod access;
mod agentcore;
#[cfg(feature = "harness")]
mod expiry;
#[cfg(feature = "harness")]
mod harness;
mod http;
mod listener;
mod pool;
#[cfg(feature = "harness")]
mod private;
mod server;
mod session;

pub use a2a::{A2aAgent, A2aError, A2aReply, Version};
pub use access::Auth;
pub use axum;
#[cfg(feature = "harness")]
pub use expiry::expire_sessions;
#[cfg(feature = "harness")]
pub use harness::Files;
pub use server::{Options, Server};
pub use session::{Description, Ending, Fault, Session, Turn};

/// 128 bits that nobody can guess, since knowing an id is what gives access to a session or a task.
fn new_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    format!("{:032x}", u128::from_ne_bytes(bytes))
}
