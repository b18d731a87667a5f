//! Tool calls that run beside the conversation.
//!
//! A call passes the gate when the model makes it, and returns a task id at once. Its result joins the
//! history before a later model call, as if the model had asked for it.

mod tasks;
mod tools;

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use strands_core::hook::{AfterInvocation, BeforeModelCall, HookResult, Scope};
use strands_core::{AgentBuilder, Block, Change, Event, Hook, Message, StopReason, ToolUse, async_trait};
pub(crate) use tasks::{STATE_KEY, Tasks};
pub use tasks::{TaskInfo, TaskStatus};
pub(crate) use tools::is_receipt;
use tools::{Deferrable, MANAGE};

use crate::assemble::Role;
use crate::{Setup, subagent};

/// The object form of `agentConfig.backgroundTasks`. In the lists, a tool's own name beats `*`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct BackgroundConfig {
    /// The tools that the model may choose to run in the background.
    agentic: Vec<String>,
    always: Vec<String>,
    never: Vec<String>,
    /// Whether a turn stays open until every result is delivered. By default, the front end decides.
    #[serde(alias = "wait_for_completion")]
    pub wait_for_completion: Option<bool>,
    #[serde(alias = "max_concurrency")]
    max_concurrency: NonZeroU32,
    /// Milliseconds for one task.
    timeout: Option<NonZeroU64>,
}

/// When calls to a tool run in the background.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum When {
    Never,
    Chosen,
    Always,
}

/// Tools that `*` does not cover: they return at once, or their order matters.
const FOREGROUND: [&str; 12] = [
    "strands_config",
    "read",
    "write",
    "edit",
    "todo_write",
    "skills",
    "message_agent",
    "search_memory",
    "retrieve_context",
    "summarize_context",
    "truncate_context",
    "pin_context",
];

impl Default for BackgroundConfig {
    fn default() -> Self {
        Self {
            agentic: vec!["*".into()],
            always: Vec::new(),
            never: Vec::new(),
            wait_for_completion: None,
            max_concurrency: NonZeroU32::MIN.saturating_add(3),
            timeout: None,
        }
    }
}

impl BackgroundConfig {
    fn when(&self, tool: &str) -> When {
        let lists = [(&self.never, When::Never), (&self.always, When::Always), (&self.agentic, When::Chosen)];
        let listed = |name: &str| {
            lists.iter().find(|(list, _)| list.iter().any(|item| item == name)).map(|found| found.1)
        };
        match tool {
            subagent::NAME => When::Always,
            _ if tool.ends_with("_context") && FOREGROUND.contains(&tool) => When::Never,
            _ => listed(tool).or(listed("*").filter(|_| !FOREGROUND.contains(&tool))).unwrap_or(When::Never),
        }
    }
}

impl Setup {
    /// Whether the main agent's turns may end while its tasks run.
    pub fn detaches_tasks(&self) -> bool {
        let config = self.profile.agent_config.background_tasks.0.as_ref();
        self.options.detach_tasks && config.is_some_and(|config| config.wait_for_completion != Some(true))
    }
}

impl Tasks {
    /// Lets the agent's tools run as these tasks, and gives it the tool that manages them.
    pub(crate) fn install(self: &Arc<Self>, agent: &mut AgentBuilder, setup: &Setup, role: &Role) {
        let Some(config) = &setup.profile.agent_config.background_tasks.0 else { return };
        self.configure(config);
        let mut any = false;
        for tool in &mut agent.tools {
            if let Some(deferrable) = Deferrable::wrap(tool, config.when(&tool.spec().name), self) {
                (*tool, any) = (Arc::new(deferrable), true);
            }
        }
        if any {
            agent.tools.push(Arc::new(tools::manage(self.clone())));
            agent.hooks.push(Arc::new(Delivery {
                tasks: self.clone(),
                waits: role.depth > 0 || !setup.detaches_tasks(),
            }));
        }
    }
}

/// Brings results into the conversation.
struct Delivery {
    tasks: Arc<Tasks>,
    waits: bool,
}

#[async_trait]
impl Hook for Delivery {
    /// Before the context manager measures the history, and before any hook takes a turn to be over.
    fn order(&self) -> i32 {
        -100
    }

    async fn before_model_call(&self, cx: &mut Scope<'_>, _: &mut BeforeModelCall) -> HookResult {
        while let Some(result) = self.tasks.next_result() {
            let call = ToolUse::new(ToolUse::new_id(), MANAGE, json!({"mode": "get", "taskId": result.id}));
            let (task_id, id) = (result.id.clone(), call.id.clone());
            cx.agent.append(Message::assistant(vec![Block::ToolUse(call)]), cx.run).await?;
            cx.agent.commit(Change::ToolResult(strands_core::ToolResult { id, ..result }), cx.run).await?;
            self.tasks.mark_delivered(&task_id, cx.agent.conversation().state());
        }
        Ok(())
    }

    async fn after_invocation(&self, cx: &mut Scope<'_>, event: &mut AfterInvocation) -> HookResult {
        if self.waits && event.outcome.stop_reason == StopReason::EndTurn && self.tasks.any_undelivered() {
            if self.tasks.next_result().is_none() {
                cx.run.emit(Event::Notice { text: "waiting for background tasks to finish".into() });
            }
            match cx.run.cancel.run_until_cancelled(self.tasks.result_ready()).await {
                Some(()) => _ = event.resume.get_or_insert_default(),
                None => event.outcome.stop_reason = StopReason::Cancelled,
            }
        }
        Ok(())
    }
}
