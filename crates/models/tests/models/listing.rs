//! Lists of models.

use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::support::providers;

async fn check(provider: &str, pages: &[(&str, Value)], ids: &[&str]) {
    let server = Server::scripted(pages.iter().map(|(_, page)| Response::json(200, page)));
    let names: Vec<_> = ids.iter().map(|id| format!("{provider}/{id}")).collect();
    assert_eq!(providers(&server).list(provider).await, Ok(names));
    let paths: Vec<_> = server.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, Vec::from_iter(pages.iter().map(|page| page.0)));
}

#[tokio::test]
async fn every_provider_lists_all_its_pages() {
    let data = json!({"data": [{"id": "b"}, {"id": "a"}]});
    check("litellm", &[("/v1/models", data.clone())], &["a", "b"]).await;
    check("bedrock-mantle", &[("/v1/models", data)], &["a", "b"]).await;
    check("openai", &[("/models", json!({"data": [{"id": "a"}, {"id": "text-embedding-3"}]}))], &["a"]).await;
    check("ollama", &[("/api/tags", json!({"models": [{"name": "a:1b"}]}))], &["a:1b"]).await;
    let pages = [
        ("/v1/models?limit=1000", json!({"data": [{"id": "a"}], "has_more": true, "last_id": "a"})),
        (
            "/v1/models?limit=1000&after_id=a",
            json!({"data": [{"id": "b"}], "has_more": false, "last_id": "b"}),
        ),
    ];
    check("anthropic", &pages, &["a", "b"]).await;
    let model = |name, method| json!({"name": name, "supportedGenerationMethods": [method]});
    let pages = [
        (
            "/v1beta/models?pageSize=1000",
            json!({"models": [model("models/a", "embedContent")], "nextPageToken": "x+="}),
        ),
        (
            "/v1beta/models?pageSize=1000&pageToken=x%2B%3D",
            json!({"models": [model("models/b", "generateContent")]}),
        ),
    ];
    check("google", &pages, &["b"]).await;
    let model = |id, kind| json!({"modelId": id, "inferenceTypesSupported": [kind]});
    let profiles = |id, next: Option<&str>| json!({"inferenceProfileSummaries": [{"inferenceProfileId": id}], "nextToken": next});
    let pages = [
        (
            "/foundation-models?byOutputModality=TEXT",
            json!({"modelSummaries": [model("a", "ON_DEMAND"), model("b", "INFERENCE_PROFILE")]}),
        ),
        ("/inference-profiles?maxResults=1000", profiles("us.b", Some("t"))),
        ("/inference-profiles?maxResults=1000&nextToken=t", profiles("global.b", None)),
    ];
    check("bedrock", &pages, &["a", "global.b", "us.b"]).await;
}

#[tokio::test]
async fn a_list_without_end_is_an_error() {
    let server = Server::new(|_| Response::json(200, &json!({"nextPageToken": "again"})));
    let error = providers(&server).list("google").await.unwrap_err();
    assert_eq!(error.message, "google: the list of models has no end");
}
