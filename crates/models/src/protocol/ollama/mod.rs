//! Ollama's own chat API: the only one of its APIs that can set the size of the context.
//!
//! Left to itself, Ollama uses a small context and silently drops the oldest messages. So each request
//! names the window that the agent plans for, and asks for an error in place of the dropping.

mod decoder;
mod model;

use serde_json::{Value, json};
use strands_core::{Role, ToolSpec};

pub(crate) use self::model::Ollama;
use super::{Protocol, declaration, schema, set};
use crate::stream::{Decoder, Framing};
use crate::target::Target;
use crate::transcript::Transcript;
use crate::turn::{Media, MediaRules, Part, Turn};

struct Chat {
    target: Target,
    window: u64,
    /// Null to say nothing.
    think: Value,
    sees: bool,
}

impl Protocol for Chat {
    fn begin(&self, system: &str, tools: &[ToolSpec]) -> Transcript {
        let mut options = json!({"num_ctx": self.window});
        set(&mut options, "num_predict", self.target.facts.max_output_tokens);
        let mut body =
            json!({"model": self.target.id, "options": options, "truncate": false, "shift": false});
        set(&mut body, "think", self.think.clone());
        let tool = |tool: &ToolSpec| {
            let function = declaration(tool, "parameters", schema::inlined(&tool.input_schema));
            json!({"type": "function", "function": function})
        };
        set(&mut body, "tools", Value::from_iter(tools.iter().map(tool)));
        let mut out = Transcript::new(&body, "messages");
        if !system.is_empty() {
            out.push(&json!({"role": "system", "content": system}));
        }
        out
    }

    fn write(&self, turn: &Turn<'_>, out: &mut Transcript) {
        for result in turn.results() {
            let text = result.flagged_text();
            out.push(&json!({"role": "tool", "content": text, "tool_name": result.tool, "tool_call_id": result.id}));
        }
        if turn.after_results().is_empty() {
            return;
        }
        let mut message = json!({"role": turn.role, "content": turn.text()});
        if turn.role == Role::User {
            set(&mut message, "images", Value::from_iter(turn.media().map(Media::base64)));
        } else {
            set(&mut message, "thinking", turn.reasoning().map(|thought| &*thought.text).collect::<String>());
            let calls = turn.calls().zip(0..).map(|(call, index)| {
                json!({"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.input}})
            });
            set(&mut message, "tool_calls", Value::from_iter(calls));
        }
        out.push(&message);
    }

    fn exchange(&self) -> (String, Framing, Box<dyn Decoder>) {
        (
            "/api/chat".into(),
            Framing::Lines(Default::default()),
            Box::new(decoder::Lines { window: self.window }),
        )
    }

    fn media_rules(&self) -> MediaRules {
        MediaRules { gif: false, document_formats: &[], ..MediaRules::new(self.sees) }
    }

    fn replays(&self, part: &Part<'_>) -> bool {
        matches!(part, Part::Reasoning(_))
    }
}
