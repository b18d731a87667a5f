//! Testing an agent without a provider.
//!
//! ```
//! use strands_rs::testing::{ScriptedModel, Step};
//!
//! # #[tokio::main] async fn main() -> strands_rs::Result<()> {
//! let model = ScriptedModel::new([Step::text("Hello.")]);
//! let mut agent = strands_rs::Agent::builder().model(model.clone()).build().await?;
//! assert_eq!(agent.invoke("Hi").await?.text, "Hello.");
//! assert_eq!(model.requests()[0].messages[0].text(), "Hi");
//! # Ok(()) }
//! ```

use serde_json::Value;
use strands_core::{Agent, Run, Tool, ToolResult, ToolUse};
pub use strands_testkit::{ScriptedModel, SeenRequest, Step};

/// Calls a tool as an agent would, with the same checks of its input.
pub async fn call(tool: impl Tool + 'static, input: Value) -> ToolResult {
    let name = tool.spec().name.clone();
    let agent = Agent::builder(ScriptedModel::new([])).tool(tool).build();
    agent.tool_context(&ToolUse::new_id(), &Run::default()).call_tool(&name, input).await
}
