//! Models that come from the same `Providers` share the start of their requests.

use std::sync::Arc;

use serde_json::json;
use strands_core::{Message, ModelRequest, RequestCache, ToolSpec};
use strands_models::{Effort, ModelSettings, Providers};
use strands_testkit::Response;

use crate::support::{providers, serve, spec};

const MODELS: [&str; 6] = [
    "anthropic/claude-opus-5",
    "bedrock/global.anthropic.claude-opus-5",
    "google/gemini-3.8-flash",
    "litellm/claude-opus-5",
    "litellm/other",
    "openai/gpt-5.6-sol",
];

#[tokio::test]
async fn a_request_is_the_same_whatever_others_were_made_before_it() {
    let server = serve(|_| Response::json(500, &json!({"error": "down"})));
    let body = async |providers: &Providers, model, settings, system, tools: &[ToolSpec]| {
        let (model, cache) = (providers.connect(model, settings).unwrap(), &mut RequestCache::default());
        let messages = &[Arc::new(Message::user(vec!["Hi".into()]))];
        model.stream(ModelRequest { system, tools, messages, cache }, &|_| {}).await.unwrap_err();
        server.requests().pop().unwrap().body
    };
    let usual = ModelSettings::default;
    let keyed = |key: &str| ModelSettings { cache_key: Some(key.into()), ..usual() };
    let with_fields = |fields| {
        let input_schema = json!({"type": "object", "properties": fields}).into();
        vec![ToolSpec { input_schema, ..spec("a") }]
    };
    let cases = [
        (usual(), "One.", vec![spec("a")]),
        (keyed("first"), "One.", vec![spec("a")]),
        (keyed("second"), "One.", vec![spec("a")]),
        (ModelSettings { caching: true, ..usual() }, "One.", vec![spec("a")]),
        (ModelSettings { effort: Effort::Off, ..usual() }, "One.", vec![spec("a")]),
        (usual(), "Two.", vec![spec("a")]),
        (usual(), "One.", vec![spec("a"), spec("b")]),
        (usual(), "One.", vec![ToolSpec { description: "Other.".into(), ..spec("a") }]),
        (usual(), "One.", with_fields(json!({"x": {}, "y": {}}))),
        (usual(), "One.", with_fields(json!({"y": {}, "x": {}}))),
        (usual(), "", vec![]),
    ];
    let shared = providers(&server);
    for model in MODELS {
        for (settings, system, tools) in &cases {
            let alone = body(&providers(&server), model, settings, system, tools).await;
            for _ in 0..2 {
                assert_eq!(body(&shared, model, settings, system, tools).await, alone, "{model}");
            }
        }
    }
}
