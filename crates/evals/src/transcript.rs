//! A trajectory as a flat list, for judges, simulators and the page.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use strands_core::text::clip;

use crate::case::text_of;
use crate::dialogue::input;
use crate::trajectory::{Session, SpanKind};
use crate::{Case, TaskOutput, Trajectory};

const MAX_TOOL_CHARS: usize = 4_000;

/// Something that was said or done. `span` is its id in the trajectory.
#[derive(Serialize)]
#[serde(tag = "from", rename_all = "lowercase")]
pub(crate) enum Entry<'a> {
    User { text: Cow<'a, str> },
    Agent { span: &'a str, text: Cow<'a, str> },
    Tool { span: &'a str, name: Cow<'a, str>, input: String, result: Cow<'a, str>, failed: bool },
}

/// Without a session, it is made of the input, the steps and the answer.
pub(crate) fn of<'a>(case: &'a Case, output: &'a TaskOutput) -> Vec<Entry<'a>> {
    let steps = match &output.trajectory {
        Some(Trajectory::Session(session)) => return of_session(session),
        Some(Trajectory::List(steps)) => steps.as_slice(),
        None => &[],
    };
    let step = |step: &Value| Entry::Tool {
        span: "",
        name: text_of(step).into(),
        input: String::new(),
        result: "".into(),
        failed: false,
    };
    let mut entries = vec![Entry::User { text: input::text(&case.input).into() }];
    entries.extend(steps.iter().map(step));
    entries.extend(
        (!output.output.is_null()).then(|| Entry::Agent { span: "", text: text_of(&output.output).into() }),
    );
    entries
}

pub(crate) fn of_session(session: &Session) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for trace in &session.traces {
        let (start, mut answer) = (entries.len(), None);
        for item in &trace.spans {
            let span = item.span_info.span_id.as_deref().unwrap_or_default();
            match &item.kind {
                SpanKind::InvokeAgent { user_prompt, agent_response, .. } if answer.is_none() => {
                    entries.insert(start, Entry::User { text: user_prompt.into() });
                    answer = Some(Entry::Agent { span, text: agent_response.into() });
                }
                SpanKind::ExecuteTool { tool_call, tool_result } => entries.push(Entry::Tool {
                    span,
                    name: tool_call.name.as_str().into(),
                    input: clip(&Value::from(tool_call.arguments.clone()).to_string(), MAX_TOOL_CHARS).into(),
                    result: clip(&tool_result.content, MAX_TOOL_CHARS),
                    failed: tool_result.error.is_some(),
                }),
                // Strands repeats the whole history in each. Ours hold only what is nowhere else.
                SpanKind::Inference { messages } if messages.len() == 1 => {
                    let text = messages[0]["content"][0]["text"].as_str();
                    entries.extend(text.map(|text| Entry::Agent { span, text: text.into() }));
                }
                _ => {}
            }
        }
        entries.extend(answer);
    }
    entries
}
