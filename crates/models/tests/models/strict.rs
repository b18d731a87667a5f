//! The rules of each protocol that no schema covers: pairing, order, blank text, limits on ids, names and
//! cache points, and what a signature is bound to.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use strands_testkit::Request;

use crate::wire::Wire;

/// A request in a form that is the same for every protocol.
pub(crate) struct Parsed {
    pub(crate) wire: Wire,
    /// The model's id, which is in the path or the body.
    model: String,
    /// Without cache points, as is `items`.
    body: Value,
    cache_points: usize,
    pub(crate) items: Vec<Item>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Item {
    is_assistant: bool,
    /// The index of the message that holds it.
    message: usize,
    pub(crate) kind: Kind,
    raw: Value,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Kind {
    Text(String),
    Media,
    Signature(String),
    Call { id: String, name: String },
    Result { id: String, text: String },
}

/// Why a request is refused.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// The history has changed under a signature. A client cannot always know.
    Unbound,
    Broken(String),
}

macro_rules! require {
    ($holds:expr, $($rule:tt)+) => {
        if !($holds) {
            return Err(Refusal::Broken(format!($($rule)+)));
        }
    };
}

impl Parsed {
    pub(crate) fn new(request: &Request) -> Self {
        let wire = match &request.path {
            path if path.ends_with("/chat/completions") => Wire::Chat,
            path if path.ends_with("/responses") => Wire::Responses,
            path if path.ends_with("/v1/messages") => Wire::Anthropic,
            path if path.ends_with("/converse-stream") => Wire::Bedrock,
            path if path.ends_with(":streamGenerateContent?alt=sse") => Wire::Gemini,
            path if path.ends_with("/api/chat") => Wire::Ollama,
            path => panic!("no protocol is served at {path}"),
        };
        let mut body = request.json();
        let cache_points = remove_cache_points(&mut body);
        let model = format!("{}{}", request.path, string(&body["model"]));
        let mut parsed = Self { wire, model, body, cache_points, items: Vec::new() };
        for (message, entry) in parsed.messages().to_vec().iter().enumerate() {
            let is_assistant = matches!(entry["role"].as_str(), Some("assistant" | "model"))
                || matches!(entry["type"].as_str(), Some("reasoning" | "function_call"));
            let items =
                flatten(wire, entry).into_iter().map(|(kind, raw)| Item { is_assistant, message, kind, raw });
            parsed.items.extend(items);
        }
        parsed
    }

    /// The signature for reasoning that answers this request.
    pub(crate) fn sign(&self) -> String {
        self.signature_at(self.items.len())
    }

    /// Whether a prefix cache that holds `earlier` serves the start of this request.
    pub(crate) fn extends(&self, earlier: &Self) -> bool {
        let envelope = |parsed: &Self| {
            let mut body = parsed.body.clone();
            body[parsed.list()].take();
            body.to_string()
        };
        envelope(self) == envelope(earlier) && self.items.starts_with(&earlier.items)
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        self.check_order()?;
        self.check_pairing()?;
        self.check_signatures()
    }

    fn check_order(&self) -> Result<(), Refusal> {
        require!(self.cache_points <= 4, "at most four cache points");
        require!(self.items.first().is_some_and(|item| !item.is_assistant), "the user speaks first");
        require!(self.items.last().is_some_and(|item| !item.is_assistant), "the user speaks last");
        for (index, message) in self
            .messages()
            .iter()
            .enumerate()
            .filter(|(_, message)| !matches!(message["role"].as_str(), Some("system" | "developer")))
        {
            let items: Vec<_> = self.items.iter().filter(|item| item.message == index).collect();
            require!(!items.is_empty(), "message {index} is empty");
            let results = items.iter().filter(|item| matches!(item.kind, Kind::Result { .. })).count();
            let is_particular = self.wire == Wire::Gemini || self.model.contains("/model/qwen");
            require!(
                !is_particular || results == 0 || results == items.len(),
                "results share message {index}"
            );
            let repeats_role = index > 0 && self.messages()[index - 1]["role"] == message["role"];
            require!(self.wire != Wire::Bedrock || !repeats_role, "roles alternate");
        }
        let mut document_names = HashSet::new();
        for item in &self.items {
            if let Kind::Text(text) | Kind::Result { text, .. } = &item.kind {
                require!(!text.trim().is_empty(), "blank text in {}", item.raw);
            }
            require!(item.kind != Kind::Media || !item.is_assistant, "media from the assistant");
            let blocks = [&item.raw].into_iter().chain(list(&item.raw["toolResult"]["content"]));
            for name in blocks.filter_map(|block| block["document"]["name"].as_str()) {
                let is_legal = name.chars().all(|c| c.is_ascii_alphanumeric() || "-()[]".contains(c));
                require!(is_legal && document_names.insert(name), "the document name `{name}`");
            }
        }
        Ok(())
    }

    fn check_pairing(&self) -> Result<(), Refusal> {
        let has_tools =
            !list(&self.body["tools"]).is_empty() || !list(&self.body["toolConfig"]["tools"]).is_empty();
        let is_word = |word: &str, most| {
            (1..=most).contains(&word.len())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        let (mut seen, mut open) = (HashSet::new(), Vec::new());
        for item in &self.items {
            match &item.kind {
                Kind::Call { id, name } => {
                    require!(has_tools, "a call in a request without tools");
                    require!(is_word(id, 40) && seen.insert(id), "the id `{id}`");
                    require!(is_word(name, 64), "the name `{name}`");
                    let must_be_signed = self.model.contains("gemini-3") && open.is_empty();
                    require!(!must_be_signed || item.raw["thoughtSignature"].is_string(), "an unsigned call");
                    open.push((id, name));
                }
                Kind::Result { id, .. } => {
                    require!(
                        open.first().is_some_and(|call| call.0 == id),
                        "the result `{id}` is out of place"
                    );
                    let name =
                        item.raw["tool_name"].as_str().or(item.raw["functionResponse"]["name"].as_str());
                    let (_, called) = open.remove(0);
                    require!(name.is_none_or(|name| name == called), "the result `{id}` names another tool");
                }
                _ => require!(item.is_assistant || open.is_empty(), "{open:?} have no result"),
            }
        }
        require!(open.is_empty(), "{open:?} have no result");
        Ok(())
    }

    fn check_signatures(&self) -> Result<(), Refusal> {
        for (index, item) in self.items.iter().enumerate() {
            let Kind::Signature(signature) = &item.kind else { continue };
            if signature == "skip_thought_signature_validator" {
                continue;
            }
            require!(signature.starts_with(&hash(&self.model)), "`{signature}` is another model's");
            let next = self.items.get(index + 1).filter(|next| next.is_assistant);
            let is_followed = match self.wire {
                Wire::Gemini => true,
                Wire::Responses => next.is_some_and(|next| string(&next.raw["id"]).ends_with(signature)),
                _ => next.is_some(),
            };
            require!(is_followed, "reasoning without what it led to");
            let turn =
                self.items[..index].iter().rposition(|item| !item.is_assistant).map_or(0, |user| user + 1);
            if *signature != self.signature_at(turn) {
                return Err(Refusal::Unbound);
            }
        }
        Ok(())
    }

    fn signature_at(&self, end: usize) -> String {
        let fields =
            ["system", "instructions", "systemInstruction", "tools", "toolConfig"].map(|key| &self.body[key]);
        let history: Vec<_> = self.items[..end].iter().map(|item| &item.raw).collect();
        // Padding and a slash show whether the bytes come back unchanged.
        format!("{}/{}==", hash(&self.model), hash(&json!([fields, history]).to_string()))
    }

    fn list(&self) -> &'static str {
        match self.wire {
            Wire::Responses => "input",
            Wire::Gemini => "contents",
            _ => "messages",
        }
    }

    fn messages(&self) -> &[Value] {
        list(&self.body[self.list()])
    }
}

fn flatten(wire: Wire, message: &Value) -> Vec<(Kind, Value)> {
    let text = |value: &Value| Kind::Text(string(value));
    let call = |id: &Value, name: &Value| Kind::Call { id: string(id), name: string(name) };
    let result = |id: &Value, content: &Value| Kind::Result {
        id: string(id),
        text: string(if content.is_array() { &content[0]["text"] } else { content }),
    };
    let signature = |value: &Value| Kind::Signature(string(value));
    let whole = |kind| vec![(kind, message.clone())];
    match (message["role"].as_str(), message["type"].as_str()) {
        (Some("system" | "developer"), _) => return Vec::new(),
        (Some("tool"), _) => return whole(result(&message["tool_call_id"], &message["content"])),
        (_, Some("reasoning")) => return whole(signature(&message["encrypted_content"])),
        (_, Some("message")) => return whole(text(&message["content"][0]["text"])),
        (_, Some("function_call")) => return whole(call(&message["call_id"], &message["name"])),
        (_, Some("function_call_output")) => return whole(result(&message["call_id"], &message["output"])),
        _ => {}
    }
    let content = message["content"].as_str().filter(|content| wire != Wire::Ollama || !content.is_empty());
    let content = content.map(|content| json!({"text": content}));
    let lists = ["content", "parts", "images", "tool_calls"].map(|key| list(&message[key]));
    let mut items = Vec::new();
    for block in list(&message["thinking_blocks"]).iter().chain(&content).chain(lists.into_iter().flatten()) {
        let has = |key| block.get(key).is_some();
        if has("thoughtSignature") {
            items.push((signature(&block["thoughtSignature"]), Value::Null));
        }
        let kind = match block["type"].as_str() {
            Some("thinking") => signature(&block["signature"]),
            Some("tool_use") => call(&block["id"], &block["name"]),
            Some("tool_result") => result(&block["tool_use_id"], &block["content"]),
            _ if has("thoughtSignature") && block["text"] == "" => continue,
            _ if has("text") => text(&block["text"]),
            _ if has("function") => call(&block["id"], &block["function"]["name"]),
            _ if has("toolUse") => call(&block["toolUse"]["toolUseId"], &block["toolUse"]["name"]),
            _ if has("toolResult") => {
                result(&block["toolResult"]["toolUseId"], &block["toolResult"]["content"])
            }
            _ if has("reasoningContent") => {
                signature(&block["reasoningContent"]["reasoningText"]["signature"])
            }
            _ if has("functionCall") => call(&block["functionCall"]["id"], &block["functionCall"]["name"]),
            _ if has("functionResponse") => {
                let response = &block["functionResponse"]["response"];
                result(&block["functionResponse"]["id"], response.get("output").unwrap_or(&response["error"]))
            }
            _ => Kind::Media,
        };
        items.push((kind, block.clone()));
    }
    items
}

fn remove_cache_points(value: &mut Value) -> usize {
    match value {
        Value::Array(items) => {
            assert!(
                items.first().is_none_or(|first| first.get("cachePoint").is_none()),
                "a cache point is first"
            );
            let removed = items.extract_if(.., |item| item.get("cachePoint").is_some()).count();
            removed + items.iter_mut().map(remove_cache_points).sum::<usize>()
        }
        Value::Object(fields) => {
            let removed = usize::from(fields.shift_remove("cache_control").is_some());
            removed + fields.values_mut().map(remove_cache_points).sum::<usize>()
        }
        _ => 0,
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn hash(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}
