//! Named models, guardrails and forced calls, against loopback servers.

use std::sync::Arc;

use strands_rs::core::{ModelRequest, RequestCache};
use strands_rs::*;
use strands_testkit::{Response, Server};

use crate::{add, texts};

/// This model is spoken to without streaming, so its replies are plain JSON.
const LLAMA: &str = "bedrock/meta.llama3-3-70b-instruct-v1:0";

fn config(name: &str, server: &Server) -> ModelConfig {
    let urls = ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "LITELLM_BASE_URL"];
    let urls =
        urls.into_iter().chain(["AWS_ENDPOINT_URL", "AWS_BEDROCK_BASE_URL"]).map(|name| (name, server.url()));
    let keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"];
    let variables =
        urls.chain(keys.map(|name| (name, "test-key".into()))).chain([("AWS_REGION", "us-west-2".into())]);
    variables.fold(ModelConfig::new(name), |config, (name, value)| config.variable(name, value))
}

fn guarded(text: &str, action: &str) -> Response {
    let finding = json!({"match": "4111", "action": action, "detected": true});
    let assessment = json!({"g1": {"sensitiveInformationPolicy": {"piiEntities": [finding]}}});
    let reply = json!({
        "output": {"message": {"role": "assistant", "content": [{"text": text}]}},
        "stopReason": "guardrail_intervened",
        "trace": {"guardrail": {"inputAssessment": assessment}},
    });
    Response::json(200, &reply)
}

#[tokio::test]
async fn what_a_guardrail_blocks_leaves_the_history_and_the_storage() {
    let server = Server::scripted([guarded("Masked.", "ANONYMIZED"), guarded("Blocked.", "BLOCKED")]);
    let storage = Arc::new(MemoryStorage::default());
    let guardrail = Guardrail::new("g1", "2").redact_output(Some("[gone]"));
    let agent = Agent::builder().model(config(LLAMA, &server).guardrail(guardrail));
    let agent = agent.session(Session::new("s", storage.clone()));
    let mut first = agent.clone().build().await.unwrap();
    first.invoke("my name").await.unwrap();
    assert_eq!(first.invoke("card 4111").await.unwrap().stop_reason, StopReason::GuardrailIntervened);

    let sent = json!({"guardrailIdentifier": "g1", "guardrailVersion": "2", "trace": "enabled"});
    assert_eq!(server.requests()[0].json()["guardrailConfig"], sent);
    assert_eq!(
        texts(&agent.build().await.unwrap()),
        ["my name", "Masked.", "[User input redacted.]", "[gone]"]
    );
    for key in storage.list("").await.unwrap() {
        assert!(!String::from_utf8(storage.read(&key).await.unwrap().unwrap()).unwrap().contains("4111"));
    }
}

#[tokio::test]
async fn a_setting_that_cannot_hold_is_refused() {
    let server = Server::scripted([]);
    let refusal = |config: ModelConfig| config.connect().err().unwrap().to_string();
    let elsewhere = config("openai/gpt-5.6", &server).guardrail(Guardrail::new("g1", "1"));
    assert_eq!(refusal(elsewhere), "a Bedrock guardrail cannot check openai/gpt-5.6");
    assert_eq!(refusal(config("litellm/x", &server).web_search()), "litellm/x has no search of its own");

    let agent = Agent::builder()
        .model(config("litellm/x", &server))
        .limits(Limits { cost: Some(1.0), ..Limits::default() });
    let error = agent.build().await.unwrap().invoke("go").await.unwrap_err();
    assert_eq!(error.to_string(), "a cost limit cannot be enforced: the price of litellm/x is unknown");
}

#[tokio::test]
async fn each_protocol_forces_a_call_and_asks_plainly_if_that_is_refused() {
    for (name, field, value) in [
        ("litellm/claude-haiku-4-5", "/tool_choice", json!("required")),
        ("openai/gpt-5.6", "/tool_choice", json!("required")),
        ("anthropic/claude-haiku-4-5", "/tool_choice", json!({"type": "any"})),
        ("google/gemini-3.5-flash", "/toolConfig/functionCallingConfig/mode", json!("ANY")),
        (
            "bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0",
            "/toolConfig/toolChoice",
            json!({"any": {}}),
        ),
    ] {
        let server = Server::new(|_| Response::json(400, &json!({"error": {"message": "not supported"}})));
        let model = config(name, &server).effort(Effort::Off).connect().unwrap();
        let (tools, messages) = (&[add().spec().clone()], &[Arc::new(Message::user(vec!["hi".into()]))]);
        let request =
            ModelRequest { system: "Be brief.", tools, messages, cache: &mut RequestCache::default() };
        model.stream_forced(request, &|_| {}).await.unwrap_err();
        let sent: Vec<_> =
            server.requests().iter().map(|request| request.json().pointer(field).cloned()).collect();
        assert_eq!(sent, [Some(value), None], "{name}");
    }
}

#[tokio::test]
async fn a_guardrail_can_check_the_latest_message_alone() {
    let server = Server::new(|_| Response::json(400, &json!({"message": "no"})));
    let guardrail = Guardrail::new("g1", "1").latest_message_only();
    let model =
        config("bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0", &server).guardrail(guardrail);
    let (model, cache) = (model.connect().unwrap(), &mut RequestCache::default());
    let image = Block::Image(Image { format: ImageFormat::Png, source: MediaSource::new(b"png") });
    let messages = [
        Message::user(vec!["one".into()]),
        Message::assistant(vec!["ok".into()]),
        Message::user(vec!["two".into(), image]),
        Message::assistant(vec![Block::ToolUse(ToolUse::new("c1", "add", json!({})))]),
        Message::user(vec![Block::ToolResult(ToolResult::error("c1", "no"))]),
    ]
    .map(Arc::new);
    for count in [1, 3, 5] {
        let (tools, messages) = (&[add().spec().clone()], &messages[..count]);
        model.stream(ModelRequest { system: "", tools, messages, cache }, &|_| {}).await.unwrap_err();
    }
    let guarded = |body: Value| -> Vec<Value> {
        let blocks =
            body["messages"].as_array().unwrap().iter().flat_map(|turn| turn["content"].as_array().unwrap());
        blocks.filter_map(|block| block.get("guardContent").cloned()).collect()
    };
    let text = |text| json!({"text": {"text": text}});
    let second = vec![text("two"), json!({"image": {"format": "png", "source": {"bytes": "cG5n"}}})];
    let sent: Vec<_> = server.requests().iter().map(|request| guarded(request.json())).collect();
    assert_eq!(sent, [vec![text("one")], second.clone(), second]);
}
