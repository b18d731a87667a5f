//! What each setting puts in a request.

use serde_json::{Value, json};
use strands_core::{
    Agent, Block, Document, Image, ImageFormat, MediaSource, Message, ModelErrorKind, Run, StopReason,
    ToolSpec,
};
use strands_models::Effort::{self, *};
use strands_models::ModelSettings;
use strands_testkit::{Response, Server};

use crate::support::{
    ask, calls, chats, connect, providers, providers_with, send, serve, spec, text, variables,
};
use crate::wire::{Script, Wire};

async fn body(model: &str, settings: ModelSettings, tools: &[ToolSpec], messages: &[Message]) -> Value {
    let server = serve(|_| Response::new(400, "text/plain", ""));
    send(&*providers(&server).connect(model, &settings).unwrap(), tools, messages).await.unwrap_err();
    chats(&server)[0].json()
}

fn hi() -> [Message; 1] {
    [Message::user(vec!["Hi".into()])]
}

/// The JSON pointer of every object that has `key`.
fn places(value: &Value, key: &str, path: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) if fields.contains_key(key) => return vec![path.to_owned()],
        Value::Object(fields) => fields.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        _ => Vec::new(),
    };
    children.iter().flat_map(|(name, child)| places(child, key, &format!("{path}/{name}"))).collect()
}

#[tokio::test]
async fn a_plain_request_holds_nothing_more_than_it_needs() {
    let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]);
    let cases = [
        (
            "litellm/m",
            json!({"model": "m", "stream": true, "stream_options": {"include_usage": true}, "messages": messages}),
        ),
        (
            "openai/m",
            json!({"model": "m", "stream": true, "store": false, "instructions": "Be brief.", "input": [messages[1]]}),
        ),
        (
            "anthropic/m",
            json!({"model": "m", "max_tokens": 32_000, "stream": true, "system": [{"type": "text", "text": "Be brief."}],
                "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]}),
        ),
        (
            "bedrock/m",
            json!({"system": [{"text": "Be brief."}], "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}),
        ),
        (
            "google/m",
            json!({"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}),
        ),
        (
            "ollama/m",
            json!({"model": "m", "options": {"num_ctx": 1_000_000}, "truncate": false, "shift": false, "messages": messages}),
        ),
    ];
    for (model, expected) in cases {
        assert_eq!(body(model, ModelSettings::default(), &[], &hi()).await, expected);
    }
}

#[tokio::test]
async fn each_model_gets_effort_in_its_own_form() {
    let adaptive = |level| json!({"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": level}});
    let summarised = |level| json!({"reasoning": {"effort": level, "summary": "auto"}, "include": ["reasoning.encrypted_content"]});
    let cases: [(_, Effort, _); 24] = [
        ("claude-opus-5", Auto, adaptive("high")),
        ("claude-opus-5", Off, json!({"thinking": {"type": "disabled"}})),
        ("claude-opus-5-5", Off, adaptive("low")),
        ("claude-opus-4-8", Off, json!({})),
        ("claude-haiku-4-5-20251001", Max, json!({"thinking": {"type": "enabled", "budget_tokens": 49_152}})),
        ("claude-3-5-haiku-20241022", Auto, json!({})),
        ("us.anthropic.claude-fable-5-1", Xhigh, adaptive("xhigh")),
        (
            "us.amazon.nova-2-lite-v1:0",
            Low,
            json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}}),
        ),
        ("us.openai.gpt-5.6-sol", Max, json!({"reasoning": {"effort": "max"}})),
        ("openai.gpt-oss-20b-1:0", Auto, json!({"reasoning_effort": "high"})),
        ("qwen.qwen3-32b-v1:0", Off, json!({"reasoning_effort": "none"})),
        ("openai/gpt-5.6", Auto, summarised("high")),
        ("openai/gpt-5.6", Off, json!({"reasoning": {"effort": "none"}})),
        ("openai/gpt-5", Off, summarised("minimal")),
        ("openai/gpt-4.1", Auto, json!({})),
        ("openai/unknown", Low, summarised("low")),
        ("google/gemini-3.5-flash", Auto, json!({"thinkingLevel": "high", "includeThoughts": true})),
        ("google/gemini-3.8-flash", Off, json!({"thinkingLevel": "low", "includeThoughts": true})),
        ("google/gemini-2.5-pro", Low, json!({"thinkingBudget": 2048, "includeThoughts": true})),
        ("google/gemini-2.5-flash", Off, json!({"thinkingBudget": 0})),
        ("ollama/m", Off, json!({"think": false})),
        ("ollama/m", Medium, json!({"think": "medium"})),
        ("litellm/m", Off, json!({})),
        ("litellm/m", High, json!({"reasoning_effort": "high"})),
    ];
    for (model, effort, expected) in cases {
        let body = body(model, ModelSettings { effort, ..ModelSettings::default() }, &[], &hi()).await;
        let nested = ["/additionalModelRequestFields", "/generationConfig/thinkingConfig"];
        let mut fields =
            nested.iter().find_map(|path| body.pointer(path)).unwrap_or(&body).as_object().unwrap().clone();
        fields.retain(|key, _| {
            ["think", "reasoning", "include", "output_config"].iter().any(|word| key.starts_with(word))
        });
        assert_eq!(Value::from(fields), expected, "{model} at {effort}");
    }
}

#[tokio::test]
async fn the_output_limit_reaches_every_protocol_and_bounds_the_thinking_budget() {
    let cases = [
        ("anthropic/claude-haiku-4-5", "/max_tokens", 3000),
        ("anthropic/claude-haiku-4-5", "/thinking/budget_tokens", 2999),
        ("bedrock/m", "/inferenceConfig/maxTokens", 3000),
        ("openai/m", "/max_output_tokens", 3000),
        ("google/m", "/generationConfig/maxOutputTokens", 3000),
        ("ollama/m", "/options/num_predict", 3000),
        ("litellm/m", "/max_tokens", 3000),
    ];
    for (model, path, tokens) in cases {
        let server = serve(|_| Response::new(400, "text/plain", ""));
        let providers = providers_with(&variables(&server.url()), json!({model: {"maxOutputTokens": 3000}}));
        ask(&*providers.connect(model, &ModelSettings::default()).unwrap()).await.unwrap_err();
        assert_eq!(chats(&server)[0].json().pointer(path), Some(&json!(tokens)), "{model}");
    }
}

#[tokio::test]
async fn cache_points_follow_the_tools_the_system_prompt_and_the_last_two_prompts() {
    let (user, assistant) = (Message::user(vec!["a".into()]), Message::assistant(vec!["b".into()]));
    let history = [user.clone(), assistant.clone(), user.clone(), assistant, user];
    let cases: [(_, _, &[_]); 6] = [
        (
            "claude-opus-5",
            "cache_control",
            &["/tools/1", "/system/0", "/messages/2/content/0", "/messages/4/content/0"],
        ),
        ("litellm/claude-opus-5", "cache_control", &["/messages/0", "/messages/3", "/messages/5"]),
        ("litellm/m", "cache_control", &[]),
        (
            "us.anthropic.claude-opus-5",
            "cachePoint",
            &["/toolConfig/tools/2", "/system/1", "/messages/2/content/1", "/messages/4/content/1"],
        ),
        (
            "us.amazon.nova-pro-v1:0",
            "cachePoint",
            &["/system/1", "/messages/2/content/1", "/messages/4/content/1"],
        ),
        ("anthropic.claude-3-haiku-20240307-v1:0", "cachePoint", &[]),
    ];
    for (model, key, expected) in cases {
        for (caching, expected) in [(true, expected), (false, &[])] {
            let settings = ModelSettings { caching, ..ModelSettings::default() };
            let body = body(model, settings, &[spec("a"), spec("b")], &history).await;
            assert_eq!(places(&body, key, ""), expected, "{model}");
        }
    }
}

#[tokio::test]
async fn openai_gets_a_cache_key_and_newer_models_a_cacheable_system_prompt() {
    let settings = ModelSettings { cache_key: Some("é".repeat(70)), ..ModelSettings::default() };
    let body = body("openai/gpt-6.2-sol", settings, &[], &hi()).await;
    assert_eq!(body["prompt_cache_key"], "é".repeat(64));
    assert_eq!(
        (body.get("instructions"), &body["input"][0]),
        (None, &json!({"role": "developer", "content": "Be brief."}))
    );
}

#[tokio::test]
async fn native_search_is_offered_beside_the_tools() {
    let cases = [
        (
            "claude-opus-5",
            "/tools/0",
            json!({"type": "web_search_20260318", "name": "web_search", "allowed_callers": ["direct"]}),
        ),
        ("openai/gpt-5.6", "/tools/1", json!({"type": "web_search"})),
        (
            "bedrock-mantle/openai.gpt-5.6-sol",
            "/tools/1",
            json!({"type": "web_search", "external_web_access": true}),
        ),
        ("google/gemini-3.5-flash", "/tools/1", json!({"googleSearch": {}})),
        ("google/gemini-3.5-flash", "/toolConfig", json!({"includeServerSideToolInvocations": true})),
    ];
    for (model, path, expected) in cases {
        for web_search in [true, false] {
            let body =
                body(model, ModelSettings { web_search, ..ModelSettings::default() }, &[spec("a")], &hi())
                    .await;
            assert_eq!(body.pointer(path) == Some(&expected), web_search, "{body}");
        }
    }
}

#[tokio::test]
async fn media_that_a_model_would_refuse_becomes_a_note() {
    let image =
        |format, size| Block::Image(Image { format, source: MediaSource { base64: "A".repeat(size) } });
    let document = |format: &str| {
        Block::Document(Document {
            format: format.into(),
            name: "a".into(),
            source: MediaSource::new(b"x,y"),
        })
    };
    let cases = [
        (
            "google/m",
            vec![image(ImageFormat::Gif, 4)],
            "[An image was left out: this model cannot read its format.]",
        ),
        (
            "anthropic/m",
            vec![image(ImageFormat::Png, 5_300_000)],
            "[An image was left out: it is too large for this model.]",
        ),
        (
            "openai.gpt-oss-20b-1:0",
            vec![image(ImageFormat::Png, 4)],
            "[An image was left out: this model reads only text.]",
        ),
        (
            "bedrock/m",
            vec![document("pdf"); 6],
            "[The document `a` was left out: one message holds no more.]",
        ),
        (
            "openai/m",
            vec![document("docx")],
            "[The document `a` was left out: this model cannot read its format.]",
        ),
        ("ollama/m", vec![document("csv")], r"[The document `a`]\nx,y"),
    ];
    for (model, content, note) in cases {
        let body = body(model, ModelSettings::default(), &[], &[Message::user(content)]).await.to_string();
        assert_eq!(body.matches(note).count(), 1, "{body:.500}");
    }
}

#[tokio::test]
async fn bedrock_stops_streaming_for_a_model_that_cannot_do_so_with_tools() {
    let content = json!([
        {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
        {"text": "Looking."},
        {"toolUse": {"toolUseId": "t", "name": "read", "input": {"x": "a"}}},
    ]);
    let whole = json!({"output": {"message": {"content": content}}, "stopReason": "tool_use", "usage": {"inputTokens": 3}});
    let server = Server::new(move |request| match request.path.ends_with("/converse") {
        true => Response::json(200, &whole),
        false => {
            Response::json(400, &json!({"message": "This model doesn't support tool use in streaming mode."}))
        }
    });
    let unknown = connect(&server, "vendor.model");
    assert_eq!(ask(&*unknown).await.unwrap_err().kind, ModelErrorKind::Transient);
    for model in [unknown, connect(&server, "us.meta.llama3-3-70b-instruct-v1:0")] {
        let reply = ask(&*model).await.unwrap();
        assert_eq!((&*text(&reply), calls(&reply)), ("Looking.", json!([["read", {"x": "a"}]])));
        assert_eq!((reply.stop_reason, reply.usage.input_tokens), (StopReason::ToolUse, Some(3)));
    }
}

#[tokio::test]
async fn an_optional_feature_that_a_server_refuses_is_given_up() {
    let cases = [
        (Wire::Bedrock, 403, "Your request did not allow prompt caching.", "cachePoint"),
        (
            Wire::Responses,
            400,
            "Your organization must be verified to generate reasoning summaries.",
            "\"summary\"",
        ),
        (Wire::Responses, 400, "Encrypted content is not supported with this model.", "\"include\""),
        (Wire::Responses, 400, "Unknown parameter: 'prompt_cache_key'.", "prompt_cache_key"),
        (Wire::Chat, 400, "property 'cache_control' is unsupported", "cache_control"),
    ];
    for (wire, status, message, field) in cases {
        let server =
            Server::new(move |request| match String::from_utf8_lossy(&request.body).contains(field) {
                true => Response::json(status, &json!({"message": message})),
                false => wire.reply(&Script::saying("Hi")),
            });
        let settings =
            ModelSettings { caching: true, cache_key: Some("k".into()), ..ModelSettings::default() };
        let mut agent = Agent::builder(providers(&server).connect(wire.model(), &settings).unwrap()).build();
        assert_eq!(agent.invoke(vec!["Go.".into()], &Run::new(drop)).await.unwrap().text, "Hi");
        assert_eq!(server.requests().len(), 2, "{message}");
    }
}
