//! Gathers the parts of an agent.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use strands_context::{Context, ContextPolicy, Mask, Stash, StashUse};
use strands_core::hook::{BeforeInvocation, HookResult, Scope};
use strands_core::trace::{Tracer, Work};
use strands_core::{
    Approver, Change, Conversation, Event, EventSink, Executor, Hook, Intervention, Interventions, Limits,
    Message, Middleware, RetryPolicy, Run, Sandbox, Tool, ToolUse, async_trait,
};

use crate::tools::Timeout;
use crate::{Agent, Error, IntoTools, Memory, ModelChoice, Result, Session};

/// Tools, hooks and instructions that belong together, as one reusable part.
pub trait Plugin {
    /// No two plugins of an agent may share it.
    fn name(&self) -> &str;

    /// Adds its parts to an agent.
    fn install(self: Arc<Self>, agent: AgentBuilder) -> AgentBuilder;
}

/// Gathers the parts of an [`Agent`]. Everything is optional. Clones share their tools, hooks and model.
#[derive(Clone, Default)]
#[must_use]
pub struct AgentBuilder {
    name: Option<String>,
    description: String,
    pub(crate) model: ModelChoice,
    system_prompt: String,
    instructions: Vec<String>,
    tools: Vec<Arc<dyn Tool>>,
    #[cfg(feature = "mcp")]
    mcp: Vec<crate::McpServer>,
    #[cfg(feature = "code")]
    code_mode: bool,
    executor: Executor,
    max_parallel_tools: Option<usize>,
    sandbox: Option<Arc<dyn Sandbox>>,
    hooks: Vec<Arc<dyn Hook>>,
    middleware: Vec<Arc<dyn Middleware>>,
    interventions: Vec<Arc<dyn Intervention>>,
    approver: Option<Arc<dyn Approver>>,
    plugins: Vec<String>,
    watchers: Vec<EventSink>,
    tracer: Option<Arc<dyn Tracer>>,
    pub(crate) limits: Limits,
    retry: RetryPolicy,
    session: Option<Session>,
    pub(crate) memory: Option<Memory>,
    pub(crate) context: Option<ContextPolicy>,
    messages: Vec<Arc<Message>>,
    state: Vec<(String, Value)>,
}

impl AgentBuilder {
    /// Sets the name by which other agents and people know it.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Says what it is for, to other agents and people. Its own model does not see this.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Sets the model: a name such as `"openai/gpt-5.6"`, a `ModelConfig`, or any [`Model`](crate::Model) in an
    /// [`Arc`]. By default it is one of the first provider whose credentials are in the environment.
    pub fn model(self, model: impl Into<ModelChoice>) -> Self {
        Self { model: model.into(), ..self }
    }

    /// Sets the system prompt.
    pub fn system_prompt(self, text: impl Into<String>) -> Self {
        Self { system_prompt: text.into(), ..self }
    }

    /// Adds a paragraph after the system prompt, as a plugin does.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.instructions.push(text.into());
        self
    }

    /// Adds a `#[tool]` function, a value with `#[tool]` methods, or any [`Tool`].
    pub fn tool<Kind>(mut self, tool: impl IntoTools<Kind>) -> Self {
        self.tools.extend(tool.into_tools());
        self
    }

    /// Adds each of several tools.
    pub fn tools<Kind>(self, tools: impl IntoIterator<Item = impl IntoTools<Kind>>) -> Self {
        tools.into_iter().fold(self, Self::tool)
    }

    /// Adds the tools of an MCP server, which [`build`](Self::build) connects to.
    #[cfg(feature = "mcp")]
    pub fn mcp(mut self, server: crate::McpServer) -> Self {
        self.mcp.push(server);
        self
    }

    /// Lets the model run Python that calls its other tools. See [`enable_code_mode`](crate::enable_code_mode).
    #[cfg(feature = "code")]
    pub fn code_mode(self) -> Self {
        Self { code_mode: true, ..self }
    }

    /// Sets whether the calls of one reply run together, as they do by default.
    pub fn executor(self, executor: Executor) -> Self {
        Self { executor, ..self }
    }

    /// Sets how many calls may run together. The default is 16.
    pub fn max_parallel_tools(self, count: usize) -> Self {
        Self { max_parallel_tools: Some(count), ..self }
    }

    /// Fails a tool call that takes longer, so that the model can go on without it.
    pub fn tool_timeout(self, timeout: Duration) -> Self {
        self.middleware(Timeout(timeout))
    }

    /// Sets what [`ToolContext::sandbox`](crate::ToolContext::sandbox) gives to tools.
    pub fn sandbox(self, sandbox: Arc<dyn Sandbox>) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    /// Adds a hook.
    pub fn hook(mut self, hook: impl Hook + 'static) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Adds middleware, inside any that was added before.
    pub fn middleware(mut self, middleware: impl Middleware + 'static) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }

    /// Adds a policy, after any that was added before. Nobody is asked about a call that any policy denies.
    pub fn intervention(mut self, intervention: impl Intervention + 'static) -> Self {
        self.interventions.push(Arc::new(intervention));
        self
    }

    /// Sends every policy's request for confirmation to `approver`, instead of pausing.
    pub fn approver(self, approver: impl Approver + 'static) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Adds a plugin.
    pub fn plugin(mut self, plugin: impl Plugin) -> Self {
        self.plugins.push(plugin.name().to_owned());
        Arc::new(plugin).install(self)
    }

    /// Calls `watcher` with each event of every invocation. It must not block.
    pub fn on_event(mut self, watcher: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.watchers.push(Arc::new(watcher));
        self
    }

    /// Traces every invocation, with the agents and teams that it calls.
    pub fn tracer(self, tracer: Arc<dyn Tracer>) -> Self {
        Self { tracer: Some(tracer), ..self }
    }

    /// Bounds each invocation. There is no bound by default.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets when a failed model call is made again.
    pub fn retry(self, retry: RetryPolicy) -> Self {
        Self { retry, ..self }
    }

    /// Keeps the conversation in storage, and resumes it if it is already there.
    pub fn session(self, session: Session) -> Self {
        Self { session: Some(session), ..self }
    }

    /// Gives it facts that outlive the conversation.
    pub fn memory(self, memory: Memory) -> Self {
        Self { memory: Some(memory), ..self }
    }

    /// Sets how the conversation is kept inside the model's window, as with [`ContextPolicy::auto`]. Without
    /// this, the oldest messages are dropped once it is full.
    pub fn context(self, policy: ContextPolicy) -> Self {
        Self { context: Some(policy), ..self }
    }

    /// Sets the history to start from, unless a session is resumed.
    pub fn messages(self, messages: impl IntoIterator<Item = impl Into<Arc<Message>>>) -> Self {
        Self { messages: messages.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets a state value to start from, unless a resumed session has one.
    pub fn state(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.state.push((key.into(), value.into()));
        self
    }

    /// Checks the parts, connects to MCP servers and reads the session. It sends nothing to the model.
    pub async fn build(self) -> Result<Agent> {
        if let Some(name) = repeated(self.plugins.iter().map(String::as_str)) {
            return Err(Error::invalid(format!("the plugin `{name}` is there twice"), "add it once"));
        }
        let mut core = self.model.start_agent()?;
        let paragraphs = [self.system_prompt].into_iter().chain(self.instructions);
        core.system_prompt = paragraphs.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n");
        (core.tools, core.middleware) = (self.tools, self.middleware);
        core.name = self.name.unwrap_or(core.name);
        (core.executor, core.sandbox) = (self.executor, self.sandbox);
        core.max_parallel_tools = self.max_parallel_tools.unwrap_or(core.max_parallel_tools);
        core.hooks.extend(self.hooks);
        core = core.hook(KeepRefusal);
        if !self.interventions.is_empty() {
            core = core.hook(Interventions { handlers: self.interventions, approver: self.approver });
        }
        #[cfg(feature = "code")]
        if self.code_mode {
            core = core.tool(crate::code::tool()?);
        }
        #[cfg(feature = "mcp")]
        core.tools.extend(crate::mcp::connect(self.mcp).await?);
        self.memory.iter().for_each(|memory| memory.install(&mut core));
        let stash = match &self.session {
            Some(session) => Stash::new(session.stash().map_err(Error::Session)?),
            None => Stash::temporary(std::env::temp_dir()),
        };
        let context = Context {
            policy: self.context.unwrap_or(ContextPolicy { stash: StashUse::Off, ..ContextPolicy::of(&[]) }),
            stash: Arc::new(stash),
            mask: Mask::default(),
            reminders: &[],
            unsummarized_hint: "the conversation is intact: try again, or use a policy that drops older messages",
        };
        context.install(&mut core);
        check_tools(&core.tools)?;

        let conversation = match &self.session {
            Some(session) => session.open(&mut core).await.map_err(Error::Session)?,
            None => Conversation::default(),
        };
        let mut core = core.build();
        core.replace_conversation(conversation);
        let state = core.conversation().state();
        for (key, value) in self.state {
            if state.get(&key).is_null() {
                state.set(&key, value);
            }
        }
        if core.conversation().messages().is_empty() && !self.messages.is_empty() {
            check_history(&self.messages)?;
            core.commit(Change::Replace { start: 0, end: 0, messages: self.messages }, &Run::default())
                .await?;
        }
        let tracer = match (self.tracer, &self.session) {
            (Some(tracer), Some(session)) => Some(tracer.begin(Work::Session(&session.id))),
            (tracer, _) => tracer,
        };
        let Self { description, limits, retry, watchers, .. } = self;
        Ok(Agent {
            core,
            context,
            description,
            limits,
            retry,
            watchers,
            tracer,
            #[cfg(feature = "multiagent")]
            has_session: self.session.is_some(),
        })
    }
}

/// Keeps in the history the answer of a hook that cancelled an invocation, as Strands does.
struct KeepRefusal;

#[async_trait]
impl Hook for KeepRefusal {
    fn order(&self) -> i32 {
        i32::MAX
    }

    async fn before_invocation(&self, cx: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        // A message would close the calls that a pause holds open.
        if let Some(text) = event.cancel.as_deref().filter(|_| cx.agent.interrupts().is_empty()) {
            cx.agent.append(Message::assistant(vec![text.into()]), cx.run).await?;
        }
        Ok(())
    }
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = BTreeSet::new();
    names.find(|name| !seen.insert(*name))
}

pub(crate) fn check_tools(tools: &[Arc<dyn Tool>]) -> Result<()> {
    for tool in tools {
        let unfit = |cause| format!("`{}` cannot be a tool: {cause}", tool.spec().name);
        tool.check().map_err(|cause| Error::Invalid { message: unfit(cause), hint: None })?;
    }
    let names = || tools.iter().map(|tool| tool.spec().name.as_str());
    if let Some(name) = repeated(names()) {
        return Err(Error::invalid(
            format!("two tools are named `{name}`"),
            "rename one, or give a server a prefix",
        ));
    }
    match names().find(|name| !ToolUse::is_legal_name(name)) {
        Some(name) => Err(Error::invalid(
            format!("providers refuse the tool name `{name}`"),
            "use 1 to 64 ASCII letters, digits, `_` and `-`, starting with a letter or `_`",
        )),
        None => Ok(()),
    }
}

fn check_history(messages: &[Arc<Message>]) -> Result<()> {
    strands_core::check_history(messages).map_err(|cause| {
        Error::invalid(
            format!("cannot start from these messages: {cause}"),
            "follow each call with its result",
        )
    })
}
