//! Turns an agent's events into a trajectory.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::text::clip;
use strands_core::{Event, Message, Outcome, Role, ToolSpec, ToolStatus};

use crate::trajectory::{Session, Span, SpanInfo, SpanKind, ToolCall, ToolConfig, ToolResult, Trace};
use crate::{Interaction, TaskOutput, Trajectory};

/// Every case repeats the list of tools, so those that were not called are only sketched.
const SKETCH_CHARS: usize = 100;

/// The record of one conversation.
#[derive(Default)]
pub(crate) struct Recorder {
    pub(crate) session: Session,
    pub(crate) tools: Vec<ToolSpec>,
    pub(crate) system_prompt: Option<String>,
    /// Those of the running turn, whose own is the first.
    spans: Vec<Span>,
    /// Where in `spans` each call of the running turn is.
    calls: HashMap<String, usize>,
    pub(crate) interactions: Vec<Interaction>,
    handoffs: HashMap<String, Vec<Value>>,
    messages: Vec<Arc<Message>>,
    last: Option<Outcome>,
}

impl Recorder {
    pub(crate) fn begin_turn(&mut self) {
        self.push(SpanKind::Inference { messages: Vec::new() }, None);
    }

    pub(crate) fn observe(&mut self, event: Event) {
        self.observe_in(event, 0);
    }

    fn observe_in(&mut self, event: Event, parent: usize) {
        match event {
            Event::Nested { tool_use_id, event } => {
                let inner = self.calls.get(&tool_use_id).copied().unwrap_or(parent);
                if !matches!(*event, Event::MessageAdded { .. }) {
                    self.observe_in(*event, inner);
                }
            }
            Event::MessageAdded { message } => {
                let text = message.text();
                if message.role == Role::Assistant && !text.is_empty() && message.tool_uses().next().is_some()
                {
                    let messages = vec![json!({"role": "assistant", "content": [{"text": text}]})];
                    self.push(SpanKind::Inference { messages }, Some(parent));
                }
                self.messages.push(message);
            }
            Event::ToolStarted { call } => {
                self.calls.insert(call.id, self.spans.len());
                let arguments =
                    if let Value::Object(fields) = call.input { fields } else { Default::default() };
                let tool_result =
                    ToolResult { content: String::new(), error: Some("it did not finish".into()) };
                let tool_call = ToolCall { name: call.name, arguments };
                self.push(SpanKind::ExecuteTool { tool_call, tool_result }, Some(parent));
            }
            Event::ToolFinished { result, .. } => {
                if let Some(span) = self.calls.get(&result.id).map(|&index| &mut self.spans[index])
                    && let SpanKind::ExecuteTool { tool_result, .. } = &mut span.kind
                {
                    let error = (result.status == ToolStatus::Error).then(|| "error".to_owned());
                    *tool_result = ToolResult { content: result.text(), error };
                    span.span_info.end_time = now();
                }
            }
            Event::Handoff { from, to } => self.handoffs.entry(to).or_default().push(from.into()),
            Event::NodeStopped { node, text, .. } => {
                let dependencies = self.handoffs.remove(&node).unwrap_or_default();
                self.interactions.push(Interaction {
                    node_name: node,
                    dependencies,
                    messages: vec![text.into()],
                });
            }
            _ => {}
        }
    }

    pub(crate) fn end_turn(&mut self, user_prompt: String, outcome: Outcome) {
        let mut spans = std::mem::take(&mut self.spans);
        self.calls.clear();
        let offer = |tool: &ToolSpec| {
            let called = spans.iter().filter_map(Span::call).any(|(call, _)| call.name == tool.name);
            let description = clip(&tool.description, if called { usize::MAX } else { SKETCH_CHARS });
            let parameters = called.then(|| serde_json::Value::clone(&tool.input_schema));
            ToolConfig { name: tool.name.clone(), description: Some(description.into()), parameters }
        };
        spans[0].kind = SpanKind::InvokeAgent {
            user_prompt,
            agent_response: outcome.text.clone(),
            available_tools: self.tools.iter().map(offer).collect(),
            system_prompt: self.system_prompt.take().filter(|_| self.session.traces.is_empty()),
        };
        spans[0].span_info.end_time = now();
        let (trace_id, session_id) = (self.trace_id(), self.session.session_id.clone());
        self.session.traces.push(Trace { spans, trace_id, session_id });
        self.last = Some(outcome);
    }

    pub(crate) fn finish(self) -> TaskOutput {
        TaskOutput {
            stop_reason: self.last.as_ref().map(|outcome| outcome.stop_reason),
            output: self.last.map(|outcome| outcome.text).into(),
            trajectory: Some(Trajectory::Session(self.session)),
            interactions: Some(self.interactions).filter(|interactions| !interactions.is_empty()),
            environment_state: None,
            messages: self.messages,
        }
    }

    fn trace_id(&self) -> String {
        (self.session.traces.len() + 1).to_string()
    }

    fn push(&mut self, kind: SpanKind, parent: Option<usize>) {
        let (trace_id, time) = (self.trace_id(), now());
        let span_info = SpanInfo {
            span_id: Some(format!("{trace_id}.{}", self.spans.len())),
            parent_span_id: parent.map(|parent| format!("{trace_id}.{parent}")),
            trace_id: Some(trace_id),
            session_id: self.session.session_id.clone(),
            start_time: time.clone(),
            end_time: time,
        };
        self.spans.push(Span { span_info, kind });
    }
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
