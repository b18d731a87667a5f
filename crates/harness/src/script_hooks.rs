//! The user's own commands, run around tool calls and at the end of a turn.
//!
//! A hook speaks through its exit status: 0 says nothing, and anything else sends its output to the model.
//! What the model wrote reaches a hook only as input and variables, never as part of its command.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};
use strands_core::hook::{
    AfterInvocation, AfterToolCall, BeforeInvocation, BeforeToolCall, HookResult, Scope,
};
use strands_core::sandbox::{Command, Exit};
use strands_core::text::clip;
use strands_core::{
    Access, AgentBuilder, Block, Event, Hook, ResultBlock, Run, StopReason, ToolContext, ToolStatus, ToolUse,
    async_trait, lock,
};
use strands_sandbox::Feed;
use strands_tools::Capture;

use crate::assemble::Role;
use crate::background;
use crate::permissions::Wildcard;
use crate::services::Services;

const SOURCE: &str = "hook";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// How often hooks can send the model back to work in one turn.
const MAX_ROUNDS: u32 = 3;
const MAX_OUTPUT_BYTES: usize = 8_000;
/// The most reports held for the end of a piece of code.
const MAX_HELD: usize = 8;

/// The `hooks` key of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default, expecting = "an object")]
pub struct HookConfig {
    before_tool: Vec<Script>,
    after_tool: Vec<Script>,
    #[serde(deserialize_with = "without_tools")]
    turn_end: Vec<Script>,
}

impl HookConfig {
    /// Whether a script may run after a write, as a formatter does.
    pub(crate) fn follows_writes(&self) -> bool {
        !self.after_tool.is_empty() || self.ends_turns()
    }

    /// Whether any script runs on the host, whichever sandbox is chosen.
    pub(crate) fn leaves_sandbox(&self) -> bool {
        self.before_tool.iter().chain(&self.after_tool).chain(&self.turn_end).any(|it| it.outside_sandbox)
    }

    /// Whether a script runs at the end of each turn, even one that called no tool.
    pub(crate) fn ends_turns(&self) -> bool {
        !self.turn_end.is_empty()
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with a `command`")]
struct Script {
    #[serde(deserialize_with = "not_blank")]
    command: String,
    /// Names, which may hold `*`. Without them, the hook is for every tool.
    #[serde(default, deserialize_with = "tool_names")]
    tools: Option<Vec<String>>,
    #[serde(default, deserialize_with = "crate::config::positive_seconds")]
    timeout: Option<Duration>,
    /// Off by default, since a linter or a test runs project code that the model can edit.
    #[serde(default)]
    outside_sandbox: bool,
}

/// Adds the configured hooks. A subagent's answer does not end the user's turn.
pub(crate) fn install(agent: &mut AgentBuilder, services: &Arc<Services>, role: &Role) {
    let config = &services.setup.config.hooks;
    let runner = || Runner(services.clone());
    if !config.before_tool.is_empty() {
        agent.hooks.push(Arc::new(BeforeTool(runner())));
    }
    if !config.after_tool.is_empty() {
        agent.hooks.push(Arc::new(AfterTool { runner: runner(), held: Mutex::default() }));
    }
    if !config.turn_end.is_empty() && role.depth == 0 {
        agent.hooks.push(Arc::new(TurnEnd { runner: runner(), rounds: AtomicU32::new(0) }));
    }
}

struct BeforeTool(Runner);

#[async_trait]
impl Hook for BeforeTool {
    /// Before the gate, so that nobody is asked about a call that a hook blocks.
    fn order(&self) -> i32 {
        80
    }

    async fn before_tool_call(&self, cx: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
        for script in self.0.config().before_tool.iter().filter(|script| script.is_for(&event.call.name)) {
            let feed =
                self.0.tool_feed("beforeTool", &event.call, event.tool.access(&event.call.input), json!({}));
            // A guard that could not run has not agreed.
            if let Some(report) = self.0.run(script, feed, &cx.run).await.unwrap_or_else(Some) {
                event.cancel = Some(format!("DENIED: {report}"));
                break;
            }
        }
        Ok(())
    }
}

struct AfterTool {
    runner: Runner,
    /// Reports on calls that code made. In their own results they would reach the code, not the model.
    held: Mutex<BTreeSet<String>>,
}

#[async_trait]
impl Hook for AfterTool {
    /// Before secrets are masked and large results are offloaded, so that reports pass through both.
    fn order(&self) -> i32 {
        -50
    }

    async fn after_tool_call(&self, cx: &ToolContext, event: &mut AfterToolCall<'_>) -> HookResult {
        let (call, mut reports) = (event.call, Vec::new());
        let ran = event.result.status == ToolStatus::Success && !background::is_receipt(&event.result);
        for script in self.runner.config().after_tool.iter().filter(|script| ran && script.is_for(&call.name))
        {
            let tool = cx.tools().iter().find(|tool| tool.spec().name == call.name);
            let access = tool.map_or(Access::External, |tool| tool.access(&call.input));
            let feed =
                self.runner.tool_feed("afterTool", call, access, json!({"result": event.result.text()}));
            reports.extend(self.runner.run(script, feed, &cx.run).await.unwrap_or_default());
        }
        let mut held = lock(&self.held);
        if cx.nested {
            let room = MAX_HELD.saturating_sub(held.len());
            held.extend(reports.into_iter().take(room));
        } else {
            event
                .result
                .content
                .extend(std::mem::take(&mut *held).into_iter().chain(reports).map(ResultBlock::Text));
        }
        Ok(())
    }
}

struct TurnEnd {
    runner: Runner,
    rounds: AtomicU32,
}

#[async_trait]
impl Hook for TurnEnd {
    /// After the hooks that keep a turn open for work that is still running.
    fn order(&self) -> i32 {
        50
    }

    async fn before_invocation(&self, _: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        if event.input.iter().any(|block| !matches!(block, Block::Injected { .. })) {
            self.rounds.store(0, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn after_invocation(&self, cx: &mut Scope<'_>, event: &mut AfterInvocation) -> HookResult {
        if event.outcome.stop_reason != StopReason::EndTurn || event.resume.is_some() {
            return Ok(());
        }
        let (round, mut reports) = (self.rounds.fetch_add(1, Ordering::Relaxed), Vec::new());
        for script in &self.runner.config().turn_end {
            let feed = self.runner.feed("turnEnd", json!({"answer": event.outcome.text, "round": round}));
            reports.extend(self.runner.run(script, feed, cx.run).await.unwrap_or_default());
        }
        let report = reports.join("\n\n");
        if cx.run.cancel.is_cancelled() {
            event.outcome.stop_reason = StopReason::Cancelled;
        } else if !reports.is_empty() && round < MAX_ROUNDS {
            cx.run.emit(Event::Notice { text: "a turnEnd hook failed, so the turn goes on".into() });
            event.resume = Some(vec![Block::injected(SOURCE, report)]);
        } else if !reports.is_empty() {
            cx.run.emit(Event::Warning { text: format!("after {MAX_ROUNDS} more tries, {report}") });
        }
        Ok(())
    }
}

struct Runner(Arc<Services>);

impl Runner {
    fn config(&self) -> &HookConfig {
        &self.0.setup.config.hooks
    }

    fn tool_feed(&self, event: &str, call: &ToolUse, access: Access, mut details: Value) -> Feed {
        details["tool"] = call.name.as_str().into();
        details["input"] = call.input.clone();
        match access {
            Access::ReadFile(path) | Access::WriteFile(path) => {
                // Absolute, so that no program takes it for an option.
                let sandbox = &self.0.sandbox;
                let path = sandbox.resolve(&path).unwrap_or_else(|_| sandbox.workspace().join(path));
                details["file"] = path.to_string_lossy().into();
            }
            Access::Command { script, .. } => details["command"] = script.into(),
            Access::Web { url, .. } => details["url"] = url.into(),
            Access::Internal | Access::External => {}
        }
        self.feed(event, details)
    }

    fn feed(&self, event: &str, mut details: Value) -> Feed {
        details["event"] = event.into();
        details["workspace"] = self.0.sandbox.workspace().to_string_lossy().into();
        details["session"] = self.0.session.as_ref().map(|session| session.id()).into();
        let mask = |text: &str| self.0.secrets.mask(text).into_owned();
        let variable = |key: &str| {
            (format!("STRANDS_HOOK_{}", key.to_uppercase()), mask(details[key].as_str().unwrap_or_default()))
        };
        let variables =
            ["event", "workspace", "session", "tool", "file", "command", "url"].map(variable).into();
        Feed {
            input: format!("{}\n", self.0.secrets.mask_json(&details.to_string())).into_bytes(),
            variables,
        }
    }

    /// What the model is to be told, if anything. If the hook could not start, the user is told why.
    async fn run(&self, script: &Script, feed: Feed, run: &Run) -> Result<Option<String>, String> {
        let timeout = script.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let command = Command {
            script: &script.command,
            timeout,
            cancel: &run.cancel,
            unconfined: script.outside_sandbox,
        };
        let mut output = Capture::new(MAX_OUTPUT_BYTES);
        let exit = self.0.sandbox.execute_fed(command, feed, &mut |_, chunk| output.push(chunk)).await;
        let hook = format!("the user's hook `{}`", clip(&script.command, 80));
        let report = match exit {
            Ok(Exit::Code(0) | Exit::Cancelled) => return Ok(None),
            Ok(Exit::Code(code)) => format!("{hook} exited with status {code}"),
            Ok(Exit::TimedOut) => format!("{hook} timed out after {} seconds", timeout.as_secs_f64()),
            Err(error) => {
                let text = format!("{hook} could not run: {error}");
                run.emit(Event::Warning { text: text.clone() });
                return Err(text);
            }
        };
        let report = format!("{report}\n{}", output.into_text());
        Ok(Some(self.0.secrets.mask(report.trim_end()).into_owned()))
    }
}

impl Script {
    fn is_for(&self, tool: &str) -> bool {
        let is_it = |name: &String| Wildcard::new(name).matches(&tool.to_ascii_lowercase());
        self.tools.as_ref().is_none_or(|names| names.iter().any(is_it))
    }
}

fn not_blank<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Some(String::deserialize(deserializer)?)
        .filter(|text| !text.trim().is_empty())
        .ok_or(de::Error::custom("is empty"))
}

/// Refuses what could never match, such as `edit|write`, since the hook would silently not run.
fn tool_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let names: Vec<_> = Vec::<String>::deserialize(deserializer)?
        .iter()
        .map(|name| name.trim().to_ascii_lowercase())
        .collect();
    if names.is_empty() || !names.iter().all(|name| crate::permissions::is_tool_pattern(name)) {
        return Err(de::Error::custom(r#"expected a list of tool names, such as ["edit", "write"]"#));
    }
    Ok(Some(names))
}

fn without_tools<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Script>, D::Error> {
    let scripts = Vec::<Script>::deserialize(deserializer)?;
    if scripts.iter().any(|script| script.tools.is_some()) {
        return Err(de::Error::custom("`tools` has no meaning at the end of a turn"));
    }
    Ok(scripts)
}
