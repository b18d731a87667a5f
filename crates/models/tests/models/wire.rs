//! Writes one reply in each wire protocol.

use serde_json::{Value, json};
use strands_testkit::Response;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wire {
    Chat,
    Responses,
    Anthropic,
    Bedrock,
    Gemini,
    Ollama,
}

/// A reply that read 10 new tokens and 190,000 cached ones, and wrote 5.
#[derive(Default)]
pub(crate) struct Script {
    /// Text and signature.
    pub(crate) thought: Option<(String, String)>,
    /// One event each.
    pub(crate) text: Vec<String>,
    /// Name and input. In every reply the ids start again from `call_0`.
    pub(crate) calls: Vec<(&'static str, Value)>,
    pub(crate) hits_limit: bool,
}

impl Wire {
    pub(crate) const ALL: [Self; 6] =
        [Self::Chat, Self::Responses, Self::Anthropic, Self::Bedrock, Self::Gemini, Self::Ollama];

    /// A reasoning model that speaks it.
    pub(crate) fn model(self) -> &'static str {
        match self {
            Self::Chat => "litellm/claude-sonnet-5",
            Self::Responses => "openai/gpt-5.6",
            Self::Anthropic => "anthropic/claude-opus-5",
            Self::Bedrock => "bedrock/global.anthropic.claude-opus-5",
            Self::Gemini => "google/gemini-3.5-flash",
            Self::Ollama => "ollama/qwen3",
        }
    }

    pub(crate) fn response(self, body: impl Into<Vec<u8>>) -> Response {
        let content_type = match self {
            Self::Bedrock => "application/vnd.amazon.eventstream",
            Self::Ollama => "application/x-ndjson",
            _ => "text/event-stream",
        };
        Response::new(200, content_type, body)
    }

    pub(crate) fn reply(self, script: &Script) -> Response {
        self.response(self.events(script).concat())
    }

    /// The framed events.
    pub(crate) fn events(self, script: &Script) -> Vec<Vec<u8>> {
        let events = match self {
            Self::Chat => chat(script),
            Self::Responses => responses(script),
            Self::Anthropic => anthropic(script),
            Self::Bedrock => bedrock(script),
            Self::Gemini => gemini(script),
            Self::Ollama => ollama(script),
        };
        let done = (self == Self::Chat).then(|| b"data: [DONE]\n\n".to_vec());
        events.iter().map(|event| self.frame(event)).chain(done).collect()
    }

    /// Frames an event. Bedrock's is an object with one field, which names it.
    pub(crate) fn frame(self, event: &Value) -> Vec<u8> {
        match self {
            Self::Chat => format!("data: {event}\n\n").into(),
            Self::Gemini => format!("data: {event}\r\n\r\n").into(),
            Self::Ollama => format!("{event}\n").into(),
            Self::Responses | Self::Anthropic => {
                format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()).into()
            }
            Self::Bedrock => {
                let (name, payload) = event.as_object().unwrap().iter().next().unwrap();
                let kind = if name.ends_with("Exception") { "exception" } else { "event" };
                let mut headers = Vec::new();
                for (key, value) in [(":message-type", kind), (&format!(":{kind}-type"), name)] {
                    let length = (value.len() as u16).to_be_bytes();
                    headers.extend(
                        [&[key.len() as u8], key.as_bytes(), &[7], &length, value.as_bytes()].concat(),
                    );
                }
                let payload = payload.to_string();
                let lengths =
                    [headers.len() + payload.len() + 16, headers.len()].map(|n| (n as u32).to_be_bytes());
                let checked = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
                checked([checked(lengths.concat()), headers, payload.into()].concat())
            }
        }
    }
}

impl Script {
    pub(crate) fn saying(text: &str) -> Self {
        Self { text: vec![text.to_owned()], ..Self::default() }
    }

    /// The first of these if it hits the limit, the second if it calls a tool, else the third.
    fn stop(&self, reasons: [&'static str; 3]) -> &'static str {
        reasons[if self.hits_limit { 0 } else { 1 + usize::from(self.calls.is_empty()) }]
    }

    /// Id, name and the arguments in two pieces.
    fn split_calls(&self) -> impl Iterator<Item = (String, &str, [String; 2])> {
        self.calls.iter().enumerate().map(|(index, (name, input))| {
            (format!("call_{index}"), *name, ["{".to_owned(), input.to_string()[1..].to_owned()])
        })
    }
}

fn chat(script: &Script) -> Vec<Value> {
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    if let Some((text, signature)) = &script.thought {
        deltas.push(
            json!({"reasoning_content": text, "thinking_blocks": [{"type": "thinking", "thinking": text}]}),
        );
        deltas
            .push(json!({"thinking_blocks": [{"type": "thinking", "thinking": "", "signature": signature}]}));
    }
    deltas.extend(script.text.iter().map(|text| json!({"content": text})));
    for (index, (id, name, [first, rest])) in script.split_calls().enumerate() {
        deltas.push(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": first}}]}));
        deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": rest}}]}));
    }
    let chunk = |delta, finish: Option<&str>| {
        let choices = json!([{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish}]);
        json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices})
    };
    let usage = json!({"prompt_tokens": 190_010, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 190_000}});
    let end = [
        chunk(json!({}), Some(script.stop(["length", "tool_calls", "stop"]))),
        json!({"choices": [], "usage": usage}),
    ];
    deltas.into_iter().map(|delta| chunk(delta, None)).chain(end).collect()
}

fn responses(script: &Script) -> Vec<Value> {
    // The item that a signature led to has an id made from it, so that a server can check the pair.
    let led_by = script.thought.as_ref().map_or("", |(_, signature)| signature);
    let mut items = Vec::new();
    if let Some((text, signature)) = &script.thought {
        let summary = json!([{"type": "summary_text", "text": text}]);
        let item =
            json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": signature});
        items.push((item, "reasoning_summary_text", vec![text.clone()]));
    }
    if !script.text.is_empty() {
        let content = json!([{"type": "output_text", "text": script.text.concat(), "annotations": []}]);
        let item = json!({"type": "message", "id": format!("msg_{led_by}"), "phase": "commentary", "content": content});
        items.push((item, "output_text", script.text.clone()));
    }
    for (id, name, pieces) in script.split_calls() {
        let (item_id, arguments) = (format!("fc_{id}_{led_by}"), pieces.concat());
        let item = json!({"type": "function_call", "id": item_id, "call_id": id, "name": name, "arguments": arguments});
        items.push((item, "function_call_arguments", pieces.into()));
    }
    let mut events = vec![json!({"type": "response.created", "response": {"status": "in_progress"}})];
    for (index, (item, kind, pieces)) in items.into_iter().enumerate() {
        let added = json!({"type": item["type"], "call_id": item["call_id"], "name": item["name"]});
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": added}));
        events.extend(pieces.iter().map(|piece| {
            json!({"type": format!("response.{kind}.delta"), "item_id": item["id"], "output_index": index,
                "content_index": 0, "delta": piece, "logprobs": [], "sequence_number": 1})
        }));
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    let usage = json!({"input_tokens": 190_010, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 190_000}});
    let details = script.hits_limit.then(|| json!({"reason": "max_output_tokens"}));
    let kind = script.stop(["response.incomplete", "response.completed", "response.completed"]);
    events.push(
        json!({"type": kind, "response": {"usage": usage, "incomplete_details": details, "error": null}}),
    );
    events
}

fn anthropic(script: &Script) -> Vec<Value> {
    let mut blocks = Vec::new();
    if let Some((text, signature)) = &script.thought {
        let deltas = vec![
            json!({"type": "thinking_delta", "thinking": text}),
            json!({"type": "signature_delta", "signature": signature}),
        ];
        blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas));
    }
    let deltas = script.text.iter().map(|text| json!({"type": "text_delta", "text": text}));
    blocks.push((json!({"type": "text", "text": ""}), deltas.collect()));
    for (id, name, pieces) in script.split_calls() {
        let deltas = pieces.map(|piece| json!({"type": "input_json_delta", "partial_json": piece}));
        blocks.push((json!({"type": "tool_use", "id": id, "name": name, "input": {}}), deltas.into()));
    }
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 190_000, "output_tokens": 1});
    let mut events =
        vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let delta = json!({"stop_reason": script.stop(["max_tokens", "tool_use", "end_turn"])});
    events.push(
        json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 5, "input_tokens": null}}),
    );
    events.push(json!({"type": "message_stop"}));
    events
}

fn bedrock(script: &Script) -> Vec<Value> {
    let delta = |index, delta| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta, "p": "abcdefghijklmnopqrstuvwxyz"}});
    let mut events = vec![json!({"messageStart": {"role": "assistant"}})];
    if let Some((text, signature)) = &script.thought {
        events.push(delta(0, json!({"reasoningContent": {"text": text}})));
        events.push(delta(0, json!({"reasoningContent": {"signature": signature}})));
    }
    events.extend(script.text.iter().map(|text| delta(1, json!({"text": text}))));
    for (index, (id, name, pieces)) in (2..).zip(script.split_calls()) {
        let start = json!({"toolUse": {"toolUseId": id, "name": name}});
        events.push(json!({"contentBlockStart": {"contentBlockIndex": index, "start": start}}));
        events.extend(pieces.map(|piece| delta(index, json!({"toolUse": {"input": piece}}))));
        events.push(json!({"contentBlockStop": {"contentBlockIndex": index}}));
    }
    events.push(json!({"messageStop": {"stopReason": script.stop(["max_tokens", "tool_use", "end_turn"])}}));
    events.push(json!({"metadata": {"usage": {"inputTokens": 10, "cacheReadInputTokens": 190_000, "outputTokens": 5}}}));
    events
}

fn gemini(script: &Script) -> Vec<Value> {
    let thought = script.thought.iter().map(|(text, _)| json!({"text": text, "thought": true}));
    let text = script.text.iter().map(|text| json!({"text": text}));
    let calls =
        script.calls.iter().map(|(name, input)| json!({"functionCall": {"name": name, "args": input}}));
    let mut parts: Vec<_> = thought.chain(text).chain(calls).chain([json!({"text": ""})]).collect();
    if let Some((_, signature)) = &script.thought {
        // On the first call, or with none on the empty text at the end.
        parts[1 + script.text.len()]["thoughtSignature"] = signature.as_str().into();
    }
    let usage = json!({"promptTokenCount": 190_010, "cachedContentTokenCount": 190_000, "candidatesTokenCount": 2, "thoughtsTokenCount": 3});
    let event = |part| {
        let candidates = json!([{"content": {"role": "model", "parts": [part]}, "index": 0}]);
        json!({"candidates": candidates, "usageMetadata": usage, "modelVersion": "m", "responseId": "r"})
    };
    let mut events: Vec<_> = parts.into_iter().map(event).collect();
    events.last_mut().unwrap()["candidates"][0]["finishReason"] =
        script.stop(["MAX_TOKENS", "STOP", "STOP"]).into();
    events
}

fn ollama(script: &Script) -> Vec<Value> {
    let thought =
        script.thought.iter().map(|(text, _)| json!({"role": "assistant", "content": "", "thinking": text}));
    let text = script.text.iter().map(|text| json!({"role": "assistant", "content": text}));
    let calls = script
        .calls
        .iter()
        .map(|(name, input)| json!({"tool_calls": [{"function": {"name": name, "arguments": input}}]}));
    let line = |message| json!({"model": "m", "created_at": "2027-01-01T00:00:00.000000Z", "message": message, "done": false});
    let reason = script.stop(["length", "stop", "stop"]);
    let end = json!({"done": true, "done_reason": reason, "prompt_eval_count": 190_010, "eval_count": 5});
    thought.chain(text).chain(calls).map(line).chain([end]).collect()
}
