//! Ollama's window is the one that the agent plans for, and nothing overflows in silence.

use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{Block, Image, ImageFormat, MediaSource, Message, Model, ModelErrorKind, ToolSpec};
use strands_models::{Effort, ModelSettings};
use strands_testkit::{Response, Server};

use crate::support::{ask, providers_with, send, spec};

fn shown(trained: u64, parameters: &str) -> Response {
    let info = json!({"general.architecture": "llama", "llama.context_length": trained});
    Response::json(200, &json!({"model_info": info, "parameters": parameters, "capabilities": ["tools"]}))
}

fn done(prompt_tokens: u64) -> Response {
    let line = json!({"message": {"content": "Hi"}, "done": true, "prompt_eval_count": prompt_tokens, "eval_count": 1});
    Response::new(200, "application/x-ndjson", format!("{line}\n"))
}

fn connect(server: &Server, name: &str, variable: &str, overrides: Value, effort: Effort) -> Arc<dyn Model> {
    let providers =
        providers_with(&[("OLLAMA_HOST", &server.url()), ("OLLAMA_CONTEXT_LENGTH", variable)], overrides);
    providers.connect(name, &ModelSettings { effort, ..ModelSettings::default() }).unwrap()
}

fn plain(server: &Server) -> Arc<dyn Model> {
    connect(server, "ollama/m", "", json!({}), Effort::Auto)
}

#[tokio::test]
async fn num_ctx_is_the_window() {
    let configured = json!({"ollama/m": {"contextWindow": 100_000}});
    let cases = [
        ("ollama/m", shown(8192, ""), "", json!({}), 8192),
        ("ollama/m", shown(262_144, ""), "", json!({}), 65_536),
        ("ollama/m:cloud", shown(262_144, ""), "", json!({}), 262_144),
        ("ollama/m", shown(262_144, ""), "4096", json!({}), 4096),
        ("ollama/m", shown(262_144, "stop \"x\"\nnum_ctx     16384"), "4096", json!({}), 16_384),
        ("ollama/m", shown(262_144, "num_ctx 16384"), "4096", configured.clone(), 100_000),
        ("ollama/m", shown(8192, ""), "", configured, 8192),
        ("ollama/m", Response::new(404, "text/plain", "404 page not found"), "", json!({}), 65_536),
    ];
    for (name, shown, variable, overrides, window) in cases {
        let server = Server::scripted([shown, done(9), done(9)]);
        let model = connect(&server, name, variable, overrides, Effort::Auto);
        assert_eq!(model.context_window().await, Ok(window));
        ask(&*model).await.unwrap();
        let body = server.requests()[1].json();
        assert_eq!(
            json!([body["options"], body["truncate"], body["shift"]]),
            json!([{"num_ctx": window}, false, false])
        );
    }
}

#[tokio::test]
async fn a_prompt_that_the_server_cut_is_an_overflow() {
    let server = Server::scripted([shown(8192, ""), done(8192)]);
    let error = ask(&*plain(&server)).await.unwrap_err();
    assert!(error.kind == ModelErrorKind::Overflow && error.hint.unwrap().contains("8192 tokens"));
}

#[tokio::test]
async fn a_model_that_is_pulled_later_is_found() {
    let missing = Response::json(404, &json!({"error": "model 'm' not found"}));
    let server = Server::scripted([missing, shown(8192, ""), done(9)]);
    let model = plain(&server);
    let error = ask(&*model).await.unwrap_err();
    assert!(error.kind == ModelErrorKind::Fatal && error.hint.unwrap().contains("ollama pull"));
    ask(&*model).await.unwrap();
}

#[tokio::test]
async fn a_model_is_not_asked_for_what_it_cannot_do() {
    let server = Server::scripted([shown(8192, ""), shown(8192, ""), done(9)]);
    let error = ask(&*connect(&server, "ollama/m", "", json!({}), Effort::High)).await.unwrap_err();
    assert_eq!(error.message, "`ollama/m` does not reason, so it has no effort `high`");

    let image = Block::Image(Image { format: ImageFormat::Png, source: MediaSource::new(b"png") });
    send(&*plain(&server), &[], &[Message::user(vec![image])]).await.unwrap();
    let note = json!({"role": "user", "content": "[An image was left out: this model reads only text.]"});
    assert_eq!(server.requests()[2].json()["messages"][1], note);
}

#[tokio::test]
async fn references_in_schemas_are_inlined() {
    let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}});
    let properties = json!({"word": {"$ref": "#/$defs/word", "description": "d"}, "any": true, "list": node});
    let input_schema = json!({"type": "object", "properties": properties, "$defs": {"word": {"type": "string"}, "node": node}});
    let server = Server::scripted([shown(8192, ""), done(9)]);
    send(
        &*plain(&server),
        &[ToolSpec { input_schema: input_schema.into(), ..spec("t") }],
        &[Message::user(vec!["Hi".into()])],
    )
    .await
    .unwrap();
    let schema = &server.requests()[1].json()["tools"][0]["function"]["parameters"];
    assert_eq!(schema["properties"]["word"], json!({"type": "string", "description": "d"}));
    assert_eq!(schema["properties"]["any"], json!({}));
    assert_eq!(schema["properties"]["list"]["properties"]["next"]["type"], "object");
    assert!(!schema.to_string().contains('$'), "{schema}");
}
