//! The shape of a built-in tool.
//!
//! Invariant: the access that the gate judges, the preview that a person sees and the call itself all read
//! the input through one type, so they cannot disagree.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use strands_core::text::BYTES_PER_TOKEN;
use strands_core::{
    Access, FileChange, Model, Schema, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, parse_input,
};

/// Pages shrink no further for a window of fewer tokens, or they would hold nothing useful.
const MIN_WINDOW: u64 = 4_096;

/// A [`Tool`] with a typed input.
#[async_trait]
pub(crate) trait Builtin: Send + Sync + Sized {
    type Input: DeserializeOwned + JsonSchema + Send + 'static;

    const ALIASES: &[&str] = &[];
    const HANDLES_CANCEL: bool = false;

    fn access(&self, input: Self::Input) -> Access;

    async fn preview(&self, _cx: &ToolContext, _input: Self::Input) -> Option<FileChange> {
        None
    }

    async fn call(&self, cx: ToolContext, input: Self::Input) -> Result<ToolOutput, ToolError>;

    fn named(self, name: &str, description: impl Into<String>) -> Named<Self> {
        let input_schema = Schema::shared::<Self::Input>();
        Named {
            spec: ToolSpec { name: name.into(), description: description.into(), input_schema },
            tool: self,
        }
    }
}

pub(crate) struct Named<T> {
    pub(crate) spec: ToolSpec,
    tool: T,
}

#[async_trait]
impl<T: Builtin> Tool for Named<T> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn aliases(&self) -> &[&str] {
        T::ALIASES
    }

    fn access(&self, input: &Value) -> Access {
        // A call with an unreadable input touches nothing, so nobody should be asked about it.
        parse_input(input).map_or(Access::Internal, |input| self.tool.access(input))
    }

    async fn preview(&self, cx: &ToolContext, input: &Value) -> Option<FileChange> {
        self.tool.preview(cx, parse_input(input).ok()?).await
    }

    fn handles_cancel(&self) -> bool {
        T::HANDLES_CANCEL
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        self.tool.call(cx, parse_input(&input)?).await
    }
}

/// How many bytes of text a result may hold. Code can take more than a model's window can.
pub(crate) fn result_limit(cx: &ToolContext) -> usize {
    if cx.nested { 2_000_000 } else { 100_000 }
}

/// How many bytes one page of a long text may hold: `most`, or an eighth of the window if that is less.
pub(crate) async fn page_limit(cx: &ToolContext, most: usize) -> usize {
    if cx.nested { result_limit(cx) } else { most.min(window_bytes(&*cx.model).await / 8) }
}

/// About how much text fills a model's window. Where that is unknown, it sets no limit.
pub(crate) async fn window_bytes(model: &dyn Model) -> usize {
    let tokens = model.context_window().await.unwrap_or(u64::MAX).max(MIN_WINDOW);
    usize::try_from(tokens).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN)
}
