//! The Agent2Agent protocol over JSON-RPC, in versions 0.3 and 1.0. A context is a session.

mod card;
mod client;
mod node;
mod rpc;
mod task;
mod tasks;
mod wire;

pub(crate) use card::card;
pub use client::{A2aAgent, A2aError, A2aReply};
pub(crate) use rpc::rpc;
pub(crate) use tasks::{Tasks, submit};
pub use wire::Version;
