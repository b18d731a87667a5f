//! What can be given to an agent as tools, and what the code of `#[tool]` calls.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use strands_core::text::error_chain;
use strands_core::{BoxError, Middleware, NextTool, Tool, ToolCall, ToolError, ToolOutput, async_trait};

/// A value whose methods are tools. `#[tool]` on an `impl` block implements this.
pub trait Toolkit {
    /// The tools, which share the value.
    fn tools(self: Arc<Self>) -> Vec<Arc<dyn Tool>>;
}

/// A [`Tool`], a `#[tool]` function or a [`Toolkit`]; the first and last also in an [`Arc`].
///
/// `Kind` only tells the implementations apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool",
    note = "put `#[tool]` on the function, or on the type's `impl` block and its methods"
)]
pub trait IntoTools<Kind> {
    /// The tools that this stands for.
    fn into_tools(self) -> Vec<Arc<dyn Tool>>;
}

impl<T: Tool + 'static> IntoTools<[(); 0]> for T {
    fn into_tools(self) -> Vec<Arc<dyn Tool>> {
        vec![Arc::new(self)]
    }
}

impl<T: Tool + 'static> IntoTools<[(); 1]> for Arc<T> {
    fn into_tools(self) -> Vec<Arc<dyn Tool>> {
        vec![self]
    }
}

impl IntoTools<[(); 2]> for Arc<dyn Tool> {
    fn into_tools(self) -> Vec<Arc<dyn Tool>> {
        vec![self]
    }
}

impl<F: FnOnce() -> T, T: Tool + 'static> IntoTools<[(); 3]> for F {
    fn into_tools(self) -> Vec<Arc<dyn Tool>> {
        vec![Arc::new(self())]
    }
}

impl<T: Toolkit> IntoTools<[(); 4]> for T {
    fn into_tools(self) -> Vec<Arc<dyn Tool>> {
        Arc::new(self).tools()
    }
}

impl<T: Toolkit> IntoTools<[(); 5]> for Arc<T> {
    fn into_tools(self) -> Vec<Arc<dyn Tool>> {
        self.tools()
    }
}

/// Gives up on a tool call that takes longer.
pub(crate) struct Timeout(pub(crate) Duration);

#[async_trait]
impl Middleware for Timeout {
    async fn call_tool(&self, call: ToolCall, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        let late =
            |_| ToolError(format!("the tool did not return within {:?}. It may have had effects.", self.0));
        tokio::time::timeout(self.0, next.run(call)).await.map_err(late)?
    }
}

// A macro cannot see types. These wrappers let the compiler choose: an inherent method if its type fits, and
// otherwise the trait's.

/// What a function returned: a `Result`, or anything else.
pub struct Returned<T>(pub T);

impl<T, E: Into<BoxError>> Returned<Result<T, E>> {
    /// The value, or the error with its causes.
    pub fn settle(self) -> Result<T, ToolError> {
        self.0.map_err(|error| ToolError(error_chain(&*error.into())))
    }
}

/// For a return type that is no `Result`.
pub trait Infallible<T> {
    /// The value.
    fn settle(self) -> Result<T, ToolError>;
}

impl<T> Infallible<T> for Returned<T> {
    fn settle(self) -> Result<T, ToolError> {
        Ok(self.0)
    }
}

/// A function's value: a [`ToolOutput`], or anything that can be serialized.
pub struct Answer<T>(pub T);

impl Answer<ToolOutput> {
    /// The value as it is.
    pub fn into_output(self) -> Result<ToolOutput, ToolError> {
        Ok(self.0)
    }
}

/// For a value that is no [`ToolOutput`].
pub trait AsJson {
    /// Objects and arrays as JSON, and the rest as text.
    fn into_output(self) -> Result<ToolOutput, ToolError>;
}

impl<T: Serialize> AsJson for Answer<T> {
    fn into_output(self) -> Result<ToolOutput, ToolError> {
        Ok(match serde_json::to_value(self.0)? {
            Value::Null => ToolOutput::new(Vec::new()),
            Value::String(text) => text.into(),
            json @ (Value::Array(_) | Value::Object(_)) => json.into(),
            scalar => scalar.to_string().into(),
        })
    }
}

/// Runs a function that is not async on a thread where it holds up neither other calls nor a cancel.
pub async fn blocking(
    work: impl FnOnce() -> Result<ToolOutput, ToolError> + Send + 'static,
) -> Result<ToolOutput, ToolError> {
    match tokio::task::spawn_blocking(work).await {
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        joined => joined?,
    }
}
