//! Puts an agent together.

use std::sync::Arc;

use crate::executor::Toolbox;
use crate::hook::Hooks;
use crate::{Agent, Executor, Hook, Middleware, Model, Sandbox, Tool};

const DEFAULT_PARALLEL_TOOLS: usize = 16;

/// Gathers the parts of an [`Agent`].
#[derive(Clone)]
pub struct AgentBuilder {
    /// What traces call it.
    pub name: String,
    /// What the agent thinks with.
    pub model: Arc<dyn Model>,
    /// Empty for none.
    pub system_prompt: String,
    /// A later tool replaces an earlier one of the same name.
    pub tools: Vec<Arc<dyn Tool>>,
    /// In the order of registration.
    pub hooks: Vec<Arc<dyn Hook>>,
    /// Outermost first.
    pub middleware: Vec<Arc<dyn Middleware>>,
    /// Where tools act.
    pub sandbox: Option<Arc<dyn Sandbox>>,
    /// How the calls of one reply are scheduled.
    pub executor: Executor,
    /// How many calls of one reply may run at once.
    pub max_parallel_tools: usize,
}

impl Agent {
    /// Starts to build an agent on `model`.
    pub fn builder(model: Arc<dyn Model>) -> AgentBuilder {
        AgentBuilder {
            name: "agent".into(),
            model,
            system_prompt: String::new(),
            tools: Vec::new(),
            hooks: Vec::new(),
            middleware: Vec::new(),
            sandbox: None,
            executor: Executor::default(),
            max_parallel_tools: DEFAULT_PARALLEL_TOOLS,
        }
    }
}

impl AgentBuilder {
    /// Sets the system prompt.
    pub fn system_prompt(self, text: impl Into<String>) -> Self {
        Self { system_prompt: text.into(), ..self }
    }

    /// Adds a tool. It replaces an earlier one of the same name.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds a hook.
    pub fn hook(mut self, hook: impl Hook + 'static) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Sets where tools act.
    pub fn sandbox(self, sandbox: Arc<dyn Sandbox>) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    /// Sets how the calls of one reply are scheduled.
    pub fn executor(self, executor: Executor) -> Self {
        Self { executor, ..self }
    }

    /// The agent, with an empty conversation.
    pub fn build(self) -> Agent {
        let mut toolbox = Toolbox {
            tools: Vec::new(),
            specs: Vec::new(),
            hooks: Hooks::new(self.hooks),
            middleware: self.middleware,
            sandbox: self.sandbox,
            executor: self.executor,
            max_parallel: self.max_parallel_tools.max(1),
        };
        self.tools.into_iter().for_each(|tool| toolbox.add(tool));
        Agent::new(self.name, self.model, self.system_prompt, toolbox)
    }
}
