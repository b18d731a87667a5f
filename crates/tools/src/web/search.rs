//! The `web_search` tool, for models whose provider has no search of its own.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::text::clip;
use strands_core::{Access, Env, Tool, ToolContext, ToolError, ToolOutput};
use strands_http::reqwest::StatusCode;
use strands_http::reqwest::header::{self, HeaderName, HeaderValue};
use strands_http::{Client, sse};
use url::Url;

use super::{Body, in_time};
use crate::builtin::Builtin;

const DESCRIPTION: &str = "Search the web. Returns titles, URLs and excerpts.";
/// Names a gateway that stands in for the engine.
const URL_VARIABLE: &str = "STRANDS_WEB_SEARCH_URL";
const MAX_EXCERPT_CHARS: usize = 500;

/// The service that gets the queries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SearchEngine {
    /// Exa's hosted MCP server. `EXA_API_KEY` is optional and lifts its rate limit.
    Exa,
    /// Tavily's search API. It needs `TAVILY_API_KEY`.
    Tavily,
}

/// Searches with `engine`. The error names the variable that is missing or unusable.
pub fn web_search(engine: SearchEngine, client: Client, env: &Env) -> Result<impl Tool + use<>, String> {
    let (url, variable, name, scheme) = match engine {
        SearchEngine::Exa => {
            ("https://mcp.exa.ai/mcp", "EXA_API_KEY", HeaderName::from_static("x-api-key"), "")
        }
        SearchEngine::Tavily => {
            ("https://api.tavily.com/search", "TAVILY_API_KEY", header::AUTHORIZATION, "Bearer ")
        }
    };
    let url = Url::parse(env.get(URL_VARIABLE).unwrap_or(url))
        .map_err(|_| format!("{URL_VARIABLE} is not a URL"))?;
    let key = match env.get(variable).map(str::trim).filter(|key| !key.is_empty()) {
        Some(key) => {
            let value = HeaderValue::try_from(format!("{scheme}{key}"));
            let mut value = value.map_err(|_| format!("{variable} holds a character that no key has"))?;
            value.set_sensitive(true);
            Some((name, value))
        }
        None if engine == SearchEngine::Exa => None,
        None => return Err(format!("web search with {engine:?} needs {variable}, which is not set")),
    };
    Ok(WebSearch { engine, client, url, variable, key }.named("web_search", DESCRIPTION))
}

struct WebSearch {
    engine: SearchEngine,
    client: Client,
    url: Url,
    variable: &'static str,
    key: Option<(HeaderName, HeaderValue)>,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    query: String,
    /// 1-10, default 5
    #[serde(alias = "maxResults")]
    max_results: Option<i64>,
}

#[derive(Deserialize)]
struct Source {
    title: Option<String>,
    url: String,
    content: Option<String>,
}

#[async_trait]
impl Builtin for WebSearch {
    type Input = Input;

    fn access(&self, _input: Input) -> Access {
        Access::Web { url: self.url.to_string(), read_only: true }
    }

    async fn call(&self, _cx: ToolContext, input: Input) -> Result<ToolOutput, ToolError> {
        if input.query.trim().is_empty() {
            return Err(ToolError::new("`query` is empty"));
        }
        let count = input.max_results.unwrap_or(5).clamp(1, 10) as usize;
        let failed = |ToolError(why)| ToolError(format!("the {:?} search failed: {why}", self.engine));
        let sources = in_time(self.search(&input.query, count)).await.map_err(failed)?;
        let mut lines = vec![if sources.is_empty() { "No results." } else { "Sources:" }.to_owned()];
        for (number, source) in (1..=count).zip(sources) {
            let [title, excerpt] =
                [source.title, source.content].map(|text| one_line(&text.unwrap_or_default()));
            lines.push(format!("{number}. {title} — {}", source.url));
            lines.extend((!excerpt.is_empty()).then(|| format!("   {excerpt}")));
        }
        Ok(lines.join("\n").into())
    }
}

impl WebSearch {
    async fn search(&self, query: &str, count: usize) -> Result<Vec<Source>, ToolError> {
        let question = match self.engine {
            // Exa's server keeps no sessions, so a call needs no handshake.
            SearchEngine::Exa => json!({
                "jsonrpc": "2.0",
                "id": 1,
                "method": "tools/call",
                "params": { "name": "web_search_exa", "arguments": { "query": query, "numResults": count } },
            }),
            SearchEngine::Tavily => json!({ "query": query, "max_results": count }),
        };
        let request = (self.client.shared()?.post(self.url.clone()))
            .headers(self.key.clone().into_iter().collect())
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::ACCEPT, "application/json, text/event-stream")
            .body(question.to_string());
        let mut response = request.send().await.map_err(|error| error.without_url())?;
        let (status, body) = (response.status(), Body::read(&mut response).await?.bytes);
        if !status.is_success() {
            let advice = match status {
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => format!(" (check {})", self.variable),
                StatusCode::TOO_MANY_REQUESTS if self.key.is_none() => format!(" (set {})", self.variable),
                _ => String::new(),
            };
            return Err(ToolError(format!(
                "HTTP {status}{advice}: {}",
                one_line(&String::from_utf8_lossy(&body))
            )));
        }
        let unreadable = || ToolError::new("its reply is not a list of results");
        match self.engine {
            SearchEngine::Exa => exa_sources(&rpc_reply(&body).ok_or_else(unreadable)?),
            SearchEngine::Tavily => (serde_json::from_slice::<Value>(&body).ok())
                .and_then(|reply| Vec::deserialize(&reply["results"]).ok())
                .ok_or_else(unreadable),
        }
    }
}

/// The JSON-RPC response in a body that is either JSON or a stream of events.
fn rpc_reply(body: &[u8]) -> Option<Value> {
    let mut events = sse::Framer::default();
    events.push(body);
    events.push(b"\n\n");
    let streamed = std::iter::from_fn(|| Some(serde_json::from_str(events.next_event().ok()??.data)));
    let mut messages = [serde_json::from_slice::<Value>(body)].into_iter().chain(streamed).flatten();
    messages.find(|message| message.get("result").or(message.get("error")).is_some())
}

/// Exa answers in text: blocks between `---` lines, each starting with a title and a URL.
fn exa_sources(reply: &Value) -> Result<Vec<Source>, ToolError> {
    let parts = reply["result"]["content"].as_array().into_iter().flatten();
    let text = parts.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n---\n");
    if reply["error"].is_object() || reply["result"]["isError"] == true {
        return Err(ToolError(one_line(reply["error"]["message"].as_str().unwrap_or(&text))));
    }
    let source = |block: &[&str]| {
        let [title, url, rest @ ..] = block else { return None };
        let (title, url) = (title.strip_prefix("Title:")?, url.strip_prefix("URL:")?);
        let rest = rest.join(" ");
        let content =
            ["Highlights:", "Text:"].iter().find_map(|label| Some(rest.split_once(label)?.1.to_owned()));
        Some(Source { title: Some(title.to_owned()), url: url.trim().to_owned(), content })
    };
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    Ok(lines.split(|&line| line == "---").filter_map(source).collect())
}

fn one_line(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().take(MAX_EXCERPT_CHARS).collect();
    clip(&words.join(" "), MAX_EXCERPT_CHARS - 1).into_owned()
}
