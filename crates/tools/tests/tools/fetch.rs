use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::hook::{BeforeToolCall, HookResult};
use strands_core::{
    Access, Agent, Env, Hook, ModelErrorKind, Run, Tool, ToolContext, ToolStatus, async_trait,
};
use strands_http::Client;
use strands_http::guard::Guard;
use strands_testkit::{Request, Response, ScriptedModel, Server, Step};
use strands_tools::web_fetch;

/// A server that answers as `site.test`, `other.test` and `denied.test`, and an agent that may reach it.
pub(crate) struct Site {
    server: Server,
    reader: Arc<ScriptedModel>,
    cx: ToolContext,
}

/// A user's rule against one host.
struct DenyHost;

#[async_trait]
impl Hook for DenyHost {
    async fn before_tool_call(&self, _cx: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
        let access = event.tool.access(&event.call.input);
        if matches!(access, Access::Web { url, .. } if url.starts_with("http://denied.test:")) {
            event.cancel = Some("Denied by a rule.".into());
        }
        Ok(())
    }
}

impl Site {
    pub(crate) fn new(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::with_reader(handler, ScriptedModel::new([]))
    }

    fn with_reader(
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
        reader: Arc<ScriptedModel>,
    ) -> Self {
        let server = Server::new(handler);
        let guard = Guard::from(Client::new(Env::default()))
            .with_resolver(async |_| Ok(vec![Ipv4Addr::LOCALHOST.into()]));
        let allow =
            |guard: Guard, host| guard.allow(&server.url().replace("127.0.0.1", host).parse().unwrap());
        let guard = ["site.test", "other.test", "denied.test"].into_iter().fold(guard, allow);
        let agent =
            Agent::builder(ScriptedModel::new([])).tool(web_fetch(guard, reader.clone())).hook(DenyHost);
        Self { server, reader, cx: agent.build().tool_context("call", &Run::default()) }
    }

    fn port(&self) -> String {
        self.server.url().replace("http://127.0.0.1", "")
    }

    /// What the model reads, without the port. A `url` that is a path is on `site.test`.
    async fn call(&self, mut input: Value) -> (ToolStatus, String) {
        if let Some(path) = input["url"].as_str().filter(|url| url.starts_with('/')) {
            input["url"] = format!("http://site.test{}{path}", self.port()).into();
        }
        let tool = &self.cx.tools()[0];
        let (status, text) = match tool.call(self.cx.clone(), input).await {
            Ok(output) => {
                let result = strands_core::ToolResult {
                    id: String::new(),
                    status: output.status,
                    content: output.content,
                };
                (result.status, result.text())
            }
            Err(error) => (ToolStatus::Error, error.0),
        };
        (status, text.replace(&self.port(), ""))
    }

    pub(crate) async fn text(&self, input: Value) -> String {
        let (status, text) = self.call(input).await;
        assert_eq!(status, ToolStatus::Success, "{text}");
        text
    }

    async fn error(&self, input: Value) -> String {
        let (status, text) = self.call(input).await;
        assert_eq!(status, ToolStatus::Error, "{text}");
        text
    }
}

fn plain(text: impl Into<Vec<u8>>) -> Response {
    Response::new(200, "text/plain", text)
}

/// Sends `/to/HOST` to that host on the same port, and `/loop` to itself.
fn redirecting(request: &Request) -> Response {
    let port = request.header("host").unwrap().split_once(':').unwrap().1;
    let moved = |location: &str| Response::new(302, "text/plain", "").header("location", location);
    match request.path.strip_prefix("/to/") {
        Some("file") => moved("file:///a"),
        Some(host) => moved(&format!("http://{host}:{port}/")),
        None if request.path == "/loop" => moved("/loop"),
        None => plain("arrived"),
    }
}

#[tokio::test]
async fn a_page_reads_the_same_in_any_encoding() {
    let utf16: Vec<u8> = "\u{feff}<p>café".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (content_type, body) in [
        ("text/html", "<p>café".as_bytes()),
        ("Text/HTML; Charset=\"ISO-8859-1\"", b"<p>caf\xe9"),
        ("text/html", b"<META CHARSET='windows-1252'><p>caf\xe9"),
        ("text/html", b"<meta http-equiv=content-type content=\"text/html; charset=latin1\"><p>caf\xe9"),
        ("text/html; charset=latin1", "\u{feff}<p>café".as_bytes()),
        ("text/html; charset=unheard-of", "<p>café".as_bytes()),
        ("text/html", &utf16),
        ("", "\r\n<!DOCTYPE html><p>café".as_bytes()),
        ("application/octet-stream", "café".as_bytes()),
    ] {
        let response = Response::new(200, content_type, body).in_chunks_of(1);
        assert_eq!(
            Site::new(move |_| response.clone()).text(json!({ "url": "/" })).await,
            "café",
            "{content_type}"
        );
    }
    assert_eq!(Site::new(|_| plain("<p>as it is")).text(json!({ "url": "/" })).await, "<p>as it is");
}

#[tokio::test]
async fn a_failure_is_an_error_that_names_its_cause() {
    let site = Site::new(|request| match request.path.as_str() {
        "/pdf" => Response::new(200, "application/pdf", "%PDF-1.7"),
        "/cut" => plain("half").then_cut(),
        _ => Response::new(404, "text/html", "<h1>Gone</h1>"),
    });
    let error = async |url: &str| site.error(json!({ "url": url })).await;
    assert_eq!(error("/a").await, "cannot fetch http://site.test/a: HTTP 404 Not Found\n\n# Gone");
    assert_eq!(
        error("/pdf").await,
        "cannot fetch http://site.test/pdf: it is application/pdf, not text; download it with the shell"
    );
    assert!(error("/cut").await.starts_with("cannot fetch http://site.test/cut: "));
    for url in ["site.test/a", "file:///a", ""] {
        assert_eq!(error(url).await, format!("cannot fetch {url}: it is not a whole http or https URL"));
    }
    let own = site.server.url();
    assert_eq!(error(&own).await, "cannot fetch http://127.0.0.1: 127.0.0.1 is not a public address");
    assert_eq!(site.server.requests().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_stalls_is_given_up_on() {
    let error = Site::new(|_| plain("start").then_stall()).error(json!({ "url": "/" })).await;
    assert_eq!(error, "cannot fetch http://site.test/: no complete answer came in 30 seconds");
}

#[tokio::test]
async fn following_the_offsets_shows_a_long_page_once_from_one_request() {
    let page = "漢".repeat(40_000);
    let served = plain(page.clone());
    let site = Site::new(move |_| served.clone());
    let part = async |offset: usize| site.text(json!({ "url": "/", "offset": offset })).await;
    for (start, end) in [(0, 49_998), (49_998, 99_996)] {
        let note = format!("\n[This covers bytes {start}-{end} of 120000. Use offset={end} for more.]");
        assert_eq!(part(start).await, format!("{}{note}", &page[start..end]));
    }
    assert_eq!(part(99_997).await, page[99_996..]);
    assert_eq!(part(120_000).await, "[The page has 120000 bytes; offset 120000 is past the end.]");
    assert_eq!(site.server.requests().len(), 1);
}

#[tokio::test]
async fn a_download_stops_at_five_mebibytes() {
    let site = Site::new(|_| plain(vec![b'a'; 6 << 20]).then_stall());
    let end = site.text(json!({ "url": "/", "offset": (5 << 20) - 2 })).await;
    assert_eq!(end, "aa\n[Only the first 5 MiB were downloaded.]");
}

#[tokio::test]
async fn the_cache_lasts_fifteen_minutes_or_until_a_change() {
    let site = Site::new(|_| plain("text"));
    let requests_after = async |minutes: u64, input: Value| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(minutes * 60)).await;
        tokio::time::resume();
        site.text(input).await;
        site.server.requests().len()
    };
    assert_eq!(requests_after(0, json!({ "url": "/" })).await, 1);
    assert_eq!(requests_after(10, json!({ "url": "/#part" })).await, 1);
    assert_eq!(requests_after(5, json!({ "url": "/" })).await, 2);
    assert_eq!(requests_after(0, json!({ "url": "/", "headers": { "cache-control": "no-cache" } })).await, 3);
    assert_eq!(requests_after(0, json!({ "url": "/item", "method": "DELETE" })).await, 4);
    assert_eq!(requests_after(0, json!({ "url": "/" })).await, 5);
}

#[tokio::test]
async fn each_redirect_passes_the_rules_and_the_guard() {
    let site = Site::new(redirecting);
    let error = async |path: &str| site.error(json!({ "url": path })).await;
    assert_eq!(
        site.text(json!({ "url": "/to/other.test" })).await,
        "[Redirected to http://other.test/]\narrived"
    );
    assert_eq!(error("/to/denied.test").await, "Denied by a rule.");
    assert_eq!(error("/to/DENIED.test.").await, "Denied by a rule.");
    assert_eq!(
        error("/to/inner.test").await,
        "Error: cannot fetch http://inner.test/: 127.0.0.1 is not a public address"
    );
    assert_eq!(error("/to/file").await, "Error: cannot fetch file:///a: it is not a whole http or https URL");
    assert_eq!(site.server.requests().iter().filter(|request| request.path == "/").count(), 1);
    assert_eq!(
        error("/loop").await,
        "Error: cannot fetch http://site.test/loop: there were over 10 redirects"
    );
}

#[tokio::test]
async fn headers_and_bodies_never_follow_a_redirect() {
    let site = Site::new(redirecting);
    let text = site.text(json!({ "url": "/to/other.test", "headers": { "Authorization": "secret" } })).await;
    assert_eq!(
        (text.as_str(), site.server.requests().len()),
        ("HTTP 302 Found\nLocation: http://other.test/", 1)
    );
}

#[tokio::test]
async fn a_request_is_sent_as_given() {
    let site = Site::new(|_| Response::json(201, &json!({ "id": 7 })));
    let input =
        json!({ "url": "/a b?q=é", "method": "put", "headers": { "X-Key": "k" }, "body": { "n": 1 } });
    assert_eq!(site.text(input).await, "HTTP 201 Created\n\n{\"id\":7}");
    let sent = &site.server.requests()[0];
    assert_eq!((&*sent.method, &*sent.path, sent.json()), ("PUT", "/a%20b?q=%C3%A9", json!({ "n": 1 })));
    assert_eq!([sent.header("x-key"), sent.header("content-type")], [Some("k"), Some("application/json")]);
    for (name, value) in [("Host", "other.test"), ("x", "a\r\nb: c"), ("a b", "c")] {
        let error = site.error(json!({ "url": "/", "headers": { name: value } })).await;
        assert_eq!(
            error,
            format!("cannot fetch http://site.test/: `{name}` is not a header that can be sent")
        );
    }
}

#[test]
fn only_a_plain_get_is_read_only() {
    let tool = web_fetch(Client::new(Env::default()), ScriptedModel::new([]));
    for (mut input, read_only) in [
        (json!({}), true),
        (json!({ "method": "get", "headers": {}, "body": "", "prompt": "why?" }), true),
        (json!({ "method": "DELETE" }), false),
        (json!({ "body": "x" }), false),
        (json!({ "method": "GET", "body": "x" }), false),
        (json!({ "headers": { "x-http-method-override": "DELETE" } }), false),
    ] {
        input["url"] = " HTTPS://Site.TEST.:443/a/../b#c".into();
        assert_eq!(
            tool.access(&input),
            Access::Web { url: "https://site.test/b".into(), read_only },
            "{input}"
        );
    }
    assert_eq!(tool.access(&json!({ "url": "https://site.test@other.test/" })), Access::Internal);
}

#[tokio::test]
async fn the_reader_answers_a_prompt_and_is_paid_for() {
    let steps = [Step::text("Yes.").with_usage(30, 2), Step::error(ModelErrorKind::Fatal, "no such model")];
    let site = Site::with_reader(redirecting, ScriptedModel::new(steps));
    let answer = site.text(json!({ "url": "/to/other.test", "prompt": "There?" })).await;
    assert_eq!(answer, "[Redirected to http://other.test/]\nYes.");
    assert_eq!(site.reader.requests()[0].messages[0].text(), "<page>\narrived\n</page>\n\nRequest: There?");
    assert_eq!(site.cx.run.spend().usage.total_tokens(), Some(32));
    assert_eq!(
        site.error(json!({ "url": "/", "prompt": "Again?" })).await,
        "`scripted/model` could not read the page (no such model); call again without `prompt`"
    );
}

#[tokio::test]
async fn a_reader_gets_no_more_than_half_its_window() {
    let site = Site::with_reader(
        |_| plain("word ".repeat(10_000)),
        ScriptedModel::from_fn(8_000, |_| Step::text("No.")),
    );
    let answer = site.text(json!({ "url": "/", "prompt": "There?" })).await;
    assert_eq!(answer, "No.\n[This covers bytes 0-16000 of 50000. Use offset=16000 for more.]");
}
