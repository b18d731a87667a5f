//! The way an agent took to its answer, in the shape that Strands maps traces to.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What an agent did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Trajectory {
    /// Steps of any form, usually the names of tools.
    List(Vec<Value>),
    /// Turns, with their tool calls.
    Session(Session),
}

/// A conversation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// One for each turn.
    pub traces: Vec<Trace>,
    /// Names it.
    pub session_id: String,
}

/// A turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// What happened in it.
    pub spans: Vec<Span>,
    /// Names it.
    pub trace_id: String,
    /// That of its session.
    pub session_id: String,
}

/// One thing that happened in a turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// Where and when.
    pub span_info: SpanInfo,
    /// What.
    #[serde(flatten)]
    pub kind: SpanKind,
}

/// The place and time of a span.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpanInfo {
    /// That of its turn.
    pub trace_id: Option<String>,
    /// Names it.
    pub span_id: Option<String>,
    /// That of its session.
    pub session_id: String,
    /// The turn or the tool call that it is part of.
    pub parent_span_id: Option<String>,
    /// In RFC 3339.
    pub start_time: String,
    /// In RFC 3339.
    pub end_time: String,
}

/// The kinds of span.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "span_type", rename_all = "snake_case")]
pub enum SpanKind {
    /// A model call. The built-in tasks record only what the model says before a tool call.
    Inference {
        /// Each is `{role, content: [{text}, ...]}`.
        messages: Vec<Value>,
    },
    /// A tool call.
    ExecuteTool {
        /// What was asked.
        tool_call: ToolCall,
        /// What came back.
        tool_result: ToolResult,
    },
    /// The turn as a whole.
    InvokeAgent {
        /// What the user said.
        user_prompt: String,
        /// The answer.
        agent_response: String,
        /// What the agent could call.
        available_tools: Vec<ToolConfig>,
        /// Its system prompt. The built-in tasks record it in the first turn.
        #[serde(default)]
        system_prompt: Option<String>,
    },
}

/// A request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The tool.
    pub name: String,
    /// Its input.
    pub arguments: Map<String, Value>,
}

/// The result of a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// What the model read.
    pub content: String,
    /// Set if the call failed.
    #[serde(default)]
    pub error: Option<String>,
}

/// A tool that was offered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolConfig {
    /// Its name.
    pub name: String,
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The schema of its input. The built-in tasks record it for the tools that were called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Value>,
}

impl Trajectory {
    /// The session, unless this is a plain list.
    pub fn session(&self) -> Option<&Session> {
        if let Self::Session(session) = self { Some(session) } else { None }
    }
}

impl Session {
    /// Every span, turn by turn.
    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        self.traces.iter().flat_map(|trace| &trace.spans)
    }

    /// Every tool call, those of subagents and of code too.
    pub fn calls(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        self.spans().filter_map(Span::call)
    }
}

impl Span {
    /// The call and its result, if this is a tool call.
    pub fn call(&self) -> Option<(&ToolCall, &ToolResult)> {
        match &self.kind {
            SpanKind::ExecuteTool { tool_call, tool_result } => Some((tool_call, tool_result)),
            _ => None,
        }
    }
}

impl ToolCall {
    /// The skill that it loads, if it is a call to the `skills` tool.
    pub fn skill(&self) -> Option<&str> {
        let mut names = ["skill_name", "skillName", "name"].into_iter().filter(|_| self.name == "skills");
        names.find_map(|key| self.arguments.get(key)?.as_str())
    }
}
