//! What is being measured.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strands_core::{Message, StopReason, async_trait};

use crate::{Case, Context, Interaction, NamedState, Result, Trajectory};

/// Answers cases. Many run at once, and dropping the future abandons one.
#[async_trait]
pub trait Task: Send + Sync {
    /// Runs one case. An error is that case's alone.
    async fn run(&self, case: &Case, cx: &Context) -> Result<TaskOutput>;

    /// Text that changes whenever the answers could, apart from the case. Answers are stored and reused only if
    /// there is one. It is asked for once, before any case runs, and an error ends the run.
    async fn fingerprint(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether a later run may take `output` for its own. One that records an error should be tried again.
    fn is_reusable(&self, _output: &TaskOutput) -> bool {
        true
    }
}

/// What a task did with a case.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskOutput {
    /// The answer.
    pub output: Value,
    /// The way to it.
    pub trajectory: Option<Trajectory>,
    /// What the agents of a team said.
    pub interactions: Option<Vec<Interaction>>,
    /// The environment afterwards.
    pub environment_state: Option<Vec<NamedState>>,
    /// Why the agent's last turn ended.
    pub stop_reason: Option<StopReason>,
    /// The main agent's conversation. It is not stored, so a reused answer has none.
    #[serde(skip)]
    pub messages: Vec<Arc<Message>>,
}

impl TaskOutput {
    /// Nothing but an answer.
    pub fn new(output: impl Into<Value>) -> Self {
        Self { output: output.into(), ..Self::default() }
    }
}

/// Makes a task of an async function.
pub fn task_fn<F, Fut>(run: F) -> impl Task
where
    F: Fn(Case) -> Fut + Send + Sync,
    Fut: Future<Output = Result<TaskOutput>> + Send,
{
    FnTask(run)
}

struct FnTask<F>(F);

#[async_trait]
impl<F, Fut> Task for FnTask<F>
where
    F: Fn(Case) -> Fut + Send + Sync,
    Fut: Future<Output = Result<TaskOutput>> + Send,
{
    async fn run(&self, case: &Case, _: &Context) -> Result<TaskOutput> {
        self.0(case.clone()).await
    }
}
