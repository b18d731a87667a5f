//! The three ways to exchange messages with a server.

pub(crate) mod endpoint;
pub(crate) mod sse;
pub(crate) mod stdio;
pub(crate) mod streamable;

use std::borrow::Cow;

use rmcp::model::ServerJsonRpcMessage;
use serde_json::Value;

/// Where [`keep_task_support`] leaves a tool's `execution`.
pub(crate) const EXECUTION_KEY: &str = "strands/execution";

/// Reads one message. Anything else is passed over, since many servers also print banners and logs.
fn decode(text: &str) -> Option<ServerJsonRpcMessage> {
    let message = serde_json::from_str(&keep_task_support(text.trim_start_matches('\u{feff}')));
    message.inspect_err(|error| tracing::debug!(%error, "skipped output that is not an MCP message")).ok()
}

/// Moves each listed tool's `execution` into its `_meta`. rmcp would drop the field, which is how servers of
/// protocol 2025-11-25 say that a tool runs as a task.
fn keep_task_support(text: &str) -> Cow<'_, str> {
    let moved = || {
        let mut message: Value = serde_json::from_str(text).ok()?;
        let tools = message.pointer_mut("/result/tools")?.as_array_mut()?;
        for tool in tools.iter_mut().filter_map(Value::as_object_mut) {
            if let Some(execution) = tool.shift_remove("execution") {
                tool.insert("_meta".into(), serde_json::json!({ EXECUTION_KEY: execution }));
            }
        }
        Some(message.to_string())
    };
    text.contains("\"taskSupport\"").then(moved).flatten().map_or(text.into(), Cow::Owned)
}
