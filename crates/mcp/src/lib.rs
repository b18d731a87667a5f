//! A Model Context Protocol client, for servers on stdio, streamable HTTP and HTTP with SSE.
//!
//! [`Server::connect`] reaches one server, and [`Toolset::new`] turns what several of them offer into tools
//! for an agent. rmcp carries the messages. Above it they are plain JSON, so that one odd tool or content
//! block costs only itself, and no rmcp type leaves this crate.

mod config;
mod content;
mod error;
mod handler;
mod oauth;
mod schema;
mod server;
mod session;
mod task;
mod tool;
mod transport;

pub use config::{Auth, Host, HttpProtocol, Program, Remote, ServerConfig, Tasks, ToolFilter, Transport};
pub use error::{Error, Failure};
pub use handler::{Answer, Elicitor, Question};
pub use oauth::{Login, logout};
pub use server::{Prompt, PromptArgument, Server};
pub use tool::{McpTool, Toolset};
pub use url::Url;

/// The size of the largest message, and of all the pages of one list together.
const MAX_MESSAGE_BYTES: usize = strands_http::MAX_EVENT_BYTES;

/// The items of a JSON array, or none if it is anything else.
fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
