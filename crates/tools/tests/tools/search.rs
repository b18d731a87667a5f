use serde_json::{Value, json};
use strands_core::Env;
use strands_http::Client;
use strands_testkit::{Request, Response, Server};
use strands_tools::SearchEngine::{self, Exa, Tavily};
use strands_tools::web_search;

use crate::Workspace;

async fn search(engine: SearchEngine, key: &str, input: Value, reply: Response) -> (String, Request) {
    let server = Server::scripted([reply]);
    let env = Env::from_iter([
        ("STRANDS_WEB_SEARCH_URL", &*server.url()),
        ("EXA_API_KEY", key),
        ("TAVILY_API_KEY", key),
    ]);
    let tool = web_search(engine, Client::new(Env::default()), &env).unwrap();
    (Workspace::new().text(&tool, input).await, server.requests().remove(0))
}

fn exa_reply(text: &str, is_error: bool) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "result": { "content": [{ "type": "text", "text": text }], "isError": is_error } })
}

#[tokio::test]
async fn exa_results_become_numbered_sources() {
    let text = "Title: One\r\nURL: https://a.test/\r\nAuthor: N/A\r\nHighlights:\r\nfirst\r\nTitle: quoted\r\n\r\n---\r\n\r\n\
                Title: Two\nURL: https://b.test/\n";
    let notice = json!({ "jsonrpc": "2.0", "method": "notifications/progress" });
    for reply in
        [Response::sse([notice, exa_reply(text, false)]), Response::json(200, &exa_reply(text, false))]
    {
        let (result, sent) = search(Exa, "k", json!({ "query": "a \"b\"", "max_results": 99 }), reply).await;
        assert_eq!(
            result,
            "Sources:\n1. One — https://a.test/\n   first Title: quoted\n2. Two — https://b.test/"
        );
        let call = json!({ "name": "web_search_exa", "arguments": { "query": "a \"b\"", "numResults": 10 } });
        assert_eq!((&sent.json()["params"], sent.header("x-api-key")), (&call, Some("k")));
    }
}

#[tokio::test]
async fn tavily_results_become_numbered_sources() {
    let results = json!({ "results": [{ "title": "One\ntwo", "url": "https://a.test/", "content": "漢".repeat(900) }] });
    let (result, sent) =
        search(Tavily, "k\r\n", json!({ "query": "q" }), Response::json(200, &results)).await;
    assert_eq!(result, format!("Sources:\n1. One two — https://a.test/\n   {}…", "漢".repeat(499)));
    assert_eq!(
        (sent.json(), sent.header("authorization")),
        (json!({ "query": "q", "max_results": 5 }), Some("Bearer k"))
    );
}

#[tokio::test]
async fn a_failure_is_an_error_and_an_empty_answer_is_not() {
    let text = |status, body: &str| Response::new(status, "text/plain", body);
    let rpc_error = json!({ "id": 1, "error": { "code": -32602, "message": "bad call" } });
    for (engine, key, reply, why) in [
        (Exa, "", text(429, "slow"), "HTTP 429 Too Many Requests (set EXA_API_KEY): slow"),
        (Exa, "", Response::sse([exa_reply("no credit", true)]), "no credit"),
        (Exa, "", Response::json(200, &rpc_error), "bad call"),
        (Exa, "", text(200, "<html>"), "its reply is not a list of results"),
        (Tavily, "k", text(401, "no"), "HTTP 401 Unauthorized (check TAVILY_API_KEY): no"),
        (Tavily, "k", text(200, "{}"), "its reply is not a list of results"),
    ] {
        let (result, _) = search(engine, key, json!({ "query": "q" }), reply).await;
        assert_eq!(result, format!("Error: the {engine:?} search failed: {why}"));
    }
    let (result, _) = search(Tavily, "k", json!({ "query": "q" }), text(200, r#"{"results":[]}"#)).await;
    assert_eq!(result, "No results.");
}

#[test]
fn a_missing_key_is_named() {
    let error = |engine| web_search(engine, Client::new(Env::default()), &Env::default()).err();
    assert_eq!(
        error(Tavily).as_deref(),
        Some("web search with Tavily needs TAVILY_API_KEY, which is not set")
    );
    assert_eq!(error(Exa), None);
}
