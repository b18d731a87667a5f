//! Points every provider at one loopback server.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use strands_core::{
    Block, Delta, Env, Message, Model, ModelError, ModelRequest, Reply, RequestCache, ToolSpec, lock,
};
use strands_http::Client;
use strands_models::{ModelSettings, Providers};
use strands_testkit::{Request, Response, Server};

pub(crate) const KEY: &str = "sk-test-0123456789";

/// Providers with only these variables. No metadata service is ever asked.
pub(crate) fn providers_with(variables: &[(&str, &str)], overrides: Value) -> Providers {
    let env: Env = [("AWS_EC2_METADATA_DISABLED", "true")].iter().chain(variables).copied().collect();
    let overrides: BTreeMap<_, _> = serde_json::from_value(overrides).unwrap();
    Providers::new(env.clone(), Client::new(env), overrides)
}

/// The variables that send every provider to `url` with [`KEY`].
pub(crate) fn variables(url: &str) -> Vec<(&str, &str)> {
    let urls = [
        "ANTHROPIC_BASE_URL",
        "OPENAI_BASE_URL",
        "GOOGLE_GEMINI_BASE_URL",
        "OLLAMA_HOST",
        "LITELLM_BASE_URL",
    ];
    let urls = urls.into_iter().chain(["AWS_ENDPOINT_URL", "AWS_BEDROCK_BASE_URL"]).map(|name| (name, url));
    let keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OLLAMA_API_KEY", "LITELLM_API_KEY"];
    let keys = keys.into_iter().chain(["AWS_BEARER_TOKEN_BEDROCK"]).map(|name| (name, KEY));
    urls.chain(keys).chain([("OLLAMA_CONTEXT_LENGTH", "1000000")]).collect()
}

pub(crate) fn providers(server: &Server) -> Providers {
    providers_with(&variables(&server.url()), json!({}))
}

pub(crate) fn connect(server: &Server, model: &str) -> Arc<dyn Model> {
    providers(server).connect(model, &ModelSettings::default()).unwrap()
}

/// A server that describes any Ollama model as able to do everything, and leaves the rest to `handler`.
pub(crate) fn serve(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Server {
    Server::new(move |request| match &*request.path {
        "/api/show" => Response::json(200, &json!({"capabilities": ["tools", "thinking", "vision"]})),
        _ => handler(request),
    })
}

/// The requests that asked for a reply.
pub(crate) fn chats(server: &Server) -> Vec<Request> {
    server.requests().into_iter().filter(|request| request.path != "/api/show").collect()
}

pub(crate) fn spec(name: &str) -> ToolSpec {
    let input_schema = json!({"type": "object", "properties": {"x": {"type": "string"}}}).into();
    ToolSpec { name: name.to_owned(), description: "Does it.".to_owned(), input_schema }
}

/// One attempt. Checks that the deltas of a reply add up to it.
pub(crate) async fn send(
    model: &dyn Model,
    tools: &[ToolSpec],
    messages: &[Message],
) -> Result<Reply, ModelError> {
    let messages: Vec<_> = messages.iter().cloned().map(Arc::new).collect();
    let shown = Mutex::new((String::new(), String::new()));
    let sink = |delta: Delta<'_>| match delta {
        Delta::Text(text) => lock(&shown).0.push_str(text),
        Delta::Reasoning(text) => lock(&shown).1.push_str(text),
        Delta::ToolName(_) | Delta::ToolInput(_) => {}
    };
    let request =
        ModelRequest { system: "Be brief.", tools, messages: &messages, cache: &mut RequestCache::default() };
    let reply = model.stream(request, &sink).await?;
    assert_eq!(*lock(&shown), (text(&reply), reasoning(&reply)));
    Ok(reply)
}

pub(crate) async fn ask(model: &dyn Model) -> Result<Reply, ModelError> {
    send(model, &[], &[Message::user(vec!["Hi".into()])]).await
}

/// What `model` makes of `response`.
pub(crate) async fn decode(model: &str, response: Response) -> Result<Reply, ModelError> {
    ask(&*connect(&serve(move |_| response.clone()), model)).await
}

pub(crate) fn text(reply: &Reply) -> String {
    Message::assistant(reply.content.clone()).text()
}

pub(crate) fn reasoning(reply: &Reply) -> String {
    let texts = reply.content.iter().filter_map(|block| match block {
        Block::Reasoning(reasoning) => Some(&*reasoning.text),
        _ => None,
    });
    texts.collect()
}

/// Each call as `[name, input]`, with `null` for input that could not be read.
pub(crate) fn calls(reply: &Reply) -> Value {
    let message = Message::assistant(reply.content.clone());
    message
        .tool_uses()
        .map(|call| json!([call.name, call.malformed.is_none().then_some(&call.input)]))
        .collect()
}
