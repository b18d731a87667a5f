use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use strands_core::lock;
use strands_mcp::HttpProtocol;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;

fn is(request: &Request, method: &str) -> bool {
    request.method == "POST" && request.json()["method"] == method
}

/// A server that forgets its first session at the first call, and answers that with `status`.
fn forgetful(status: u16) -> testkit::Server {
    let sessions = AtomicUsize::new(0);
    testkit::Server::new(move |request| match serve(request, |_, _| None) {
        response if is(request, "initialize") => {
            response.header("mcp-session-id", &sessions.fetch_add(1, SeqCst).to_string())
        }
        _ if is(request, "tools/call") && request.header("mcp-session-id") == Some("0") => {
            Response::new(status, "text/plain", "Who?")
        }
        response => response,
    })
}

#[tokio::test]
async fn an_expired_session_is_renewed_and_the_last_one_deleted() {
    let mock = forgetful(404);
    let mut config = remote("s", &mock);
    remote_mut(&mut config).headers.insert("X-Key".into(), "k".into());
    let server = connect(config).await;
    assert_eq!(call(&server, "s_t", json!({})).await, said("ok"));
    server.shutdown().await;
    until(|| mock.requests().iter().any(|request| request.method == "DELETE")).await;
    let delete = mock.requests().into_iter().find(|request| request.method == "DELETE").unwrap();
    let headers = ["mcp-session-id", "mcp-protocol-version", "x-key"].map(|name| delete.header(name));
    assert_eq!(headers, [Some("1"), Some("2025-11-25"), Some("k")]);
}

#[tokio::test]
async fn a_session_that_is_refused_with_400_fails_one_call() {
    let mock = forgetful(400);
    let server = connect(remote("s", &mock)).await;
    assert_eq!(
        call(&server, "s_t", json!({})).await,
        Err("MCP server `s` answered with HTTP 400: Who?".into())
    );
    assert_eq!(call(&server, "s_t", json!({})).await, said("ok"));
}

#[tokio::test]
async fn a_broken_stream_is_resumed_from_its_last_event() {
    let pending = Mutex::new(Value::Null);
    let mock = testkit::Server::new(move |request| {
        if is(request, "tools/call") {
            *lock(&pending) = request.json()["id"].clone();
            Response::new(200, "text/event-stream", "id: e1\nretry: 1\ndata:\n\n")
        } else if request.header("last-event-id") == Some("e1") {
            Response::sse([json!({"jsonrpc": "2.0", "id": *lock(&pending), "result": text_result("é漢🙂")})])
                .in_chunks_of(1)
        } else {
            serve(request, |_, _| None).header("mcp-session-id", "1")
        }
    });
    assert_eq!(call(&connect(remote("s", &mock)).await, "s_t", json!({})).await, said("é漢🙂"));
}

#[tokio::test]
async fn a_stream_that_cannot_be_resumed_fails_its_call() {
    let mock = testkit::Server::new(|request| match is(request, "tools/call") {
        true => Response::new(200, "text/event-stream", "data: {").then_cut(),
        false => serve(request, |_, _| None),
    });
    let server = connect(ServerConfig { timeout: PATIENCE, ..remote("s", &mock) }).await;
    assert_eq!(call(&server, "s_t", json!({})).await, Err("MCP server `s` closed the connection".into()));
    assert_eq!(sent(&mock, "tools/call").len(), 1);
}

#[tokio::test]
async fn refusals_and_silence_name_the_server() {
    let check = async |response: Response, startup_timeout, expected: &str| {
        let mock = testkit::Server::new(move |_| response.clone());
        let config = ServerConfig { startup_timeout, ..remote("s", &mock) };
        assert_eq!(connect_error(config, host()).await, format!("MCP server `s` {expected}"));
    };
    let plain = |status, body: &str| Response::new(status, "text/plain", body);
    check(plain(404, "Not\n here"), PATIENCE, "answered with HTTP 404: Not here").await;
    check(plain(401, "Bad API key"), PATIENCE, "answered with HTTP 401: Bad API key").await;
    check(plain(200, "<html>"), PATIENCE, "answered with HTTP 200: <html>").await;
    check(
        plain(401, "").header("www-authenticate", "Bearer"),
        PATIENCE,
        "needs you to sign in with `strands mcp login`",
    )
    .await;
    check(plain(200, "").then_stall(), Duration::from_millis(50), "did not answer within 50ms").await;
}

#[tokio::test]
async fn headers_never_follow_a_server_to_another_origin() {
    let other = mock(|_, _| None);
    let elsewhere = other.url();
    let mock = testkit::Server::new(move |request| match request.method.as_str() {
        "GET" => Response::new(200, "text/event-stream", format!("event: endpoint\ndata: {elsewhere}\n\n")),
        _ => Response::new(307, "text/plain", "").header("location", &elsewhere),
    });
    let mut config = remote("s", &mock);
    assert_eq!(connect_error(config.clone(), host()).await, "MCP server `s` answered with HTTP 307");
    remote_mut(&mut config).protocol = Some(HttpProtocol::Sse);
    let expected = "MCP server `s` broke the protocol: it asked for messages to go to another origin";
    assert_eq!(connect_error(config, host()).await, expected);
    assert!(other.requests().is_empty());
}

/// Serves the SSE transport, whose answers go out on another connection than the one that asked.
async fn serve_sse(listener: TcpListener) {
    let mut events: Option<TcpStream> = None;
    loop {
        let mut client = BufReader::new(listener.accept().await.unwrap().0);
        let mut head = String::new();
        while client.read_line(&mut head).await.unwrap() > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        client.read_exact(&mut body).await.unwrap();
        if head.starts_with("GET") {
            let opening = "HTTP/1.1 200 \r\ncontent-type: text/event-stream\r\n\r\nevent: endpoint\ndata: /post?s=1\n\n";
            events.insert(client.into_inner()).write_all(opening.as_bytes()).await.unwrap();
            continue;
        }
        let status = if head.starts_with("POST /post?s=1") { 202 } else { 405 };
        client
            .write_all(format!("HTTP/1.1 {status} \r\nconnection: close\r\n\r\n").as_bytes())
            .await
            .unwrap();
        let message: Value = serde_json::from_slice(&body).unwrap();
        let result =
            if message["method"] == "initialize" { initialized(json!({})) } else { text_result("old") };
        if let Some((events, id)) = events.as_mut().zip(message.get("id")) {
            let answer = json!({"jsonrpc": "2.0", "id": id, "result": result});
            events.write_all(format!("event: message\ndata: {answer}\n\n").as_bytes()).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_server_that_refuses_posts_is_tried_over_sse() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/sse", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(serve_sse(listener));
    let server = connect(ServerConfig::new("s", Transport::Http(Remote::new(url)))).await;
    assert_eq!(server.call_tool("t", json!({})).await, Ok(text_result("old")));
}
