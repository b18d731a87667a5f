//! What a failed request means, and what its error may say.

use std::net::TcpListener;
use std::time::Duration;

use serde_json::json;
use strands_core::ModelError;
use strands_core::ModelErrorKind::*;
use strands_models::ModelSettings;
use strands_testkit::{Response, Server};

use crate::support::{KEY, ask, connect, decode, providers_with, variables};
use crate::wire::Wire;

fn complaint(status: u16, message: &str) -> Response {
    Response::json(status, &json!({"error": {"message": message}}))
}

async fn failure(response: Response) -> ModelError {
    decode("anthropic/claude-opus-5", response).await.unwrap_err()
}

#[tokio::test]
async fn status_and_code_count_before_words() {
    let cases = [
        (complaint(429, "Too many tokens: the prompt is too long for your rate"), Throttled),
        (complaint(529, "Overloaded"), Throttled),
        (
            complaint(400, "Too many tokens").header("x-amzn-errortype", "ThrottlingException:http://x"),
            Throttled,
        ),
        (complaint(408, ""), Transient),
        (complaint(500, "Oops"), Transient),
        (complaint(503, "The image service is down"), Transient),
        (complaint(400, "Try again").header("x-should-retry", "true"), Transient),
        (complaint(413, ""), Overflow),
        (complaint(400, "Prompt is too long: 9 tokens > 8"), Overflow),
        (complaint(500, "The prompt is longer than the context length"), Overflow),
        (complaint(400, "Too many images"), Overflow),
        (complaint(400, "Could not process image"), MediaRejected),
        (complaint(400, "messages.0.content.1.pdf.source: invalid"), MediaRejected),
        (complaint(500, "image: unknown format"), MediaRejected),
        (complaint(400, "Invalid `signature` in `thinking` block"), StaleReasoning),
        (complaint(400, "See the documentation on provisioned models"), Fatal),
        (complaint(401, "No access to image models"), Fatal),
        (complaint(500, "Oops").header("x-should-retry", "false"), Fatal),
        (complaint(429, "You have reached your specified API usage limits."), Fatal),
        (Response::json(429, &json!({"error": {"code": "insufficient_quota"}})), Fatal),
        (Response::json(200, &json!({"error": {"code": 429}})), Throttled),
    ];
    for wire in Wire::ALL {
        for (response, kind) in &cases {
            let error = decode(wire.model(), response.clone()).await.unwrap_err();
            assert_eq!(error.kind, *kind, "{wire:?}: {error}");
        }
    }
}

#[tokio::test]
async fn the_wait_that_a_server_asks_for_is_passed_on() {
    let limited = || complaint(429, "Slow down");
    let cases = [
        (limited().header("retry-after", "7"), Some(7000)),
        (limited().header("retry-after", "7").header("retry-after-ms", "1500"), Some(1500)),
        (limited().header("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), Some(0)),
        (limited().header("retry-after", "-1"), None),
        (limited().header("retry-after", "1e99"), None),
        (Response::json(429, &json!({"error": {"details": [{"retryDelay": "48s"}]}})), Some(48_000)),
    ];
    for (response, millis) in cases {
        assert_eq!(failure(response).await.retry_after, millis.map(Duration::from_millis));
    }
    let distant = failure(limited().header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")).await;
    assert!(distant.retry_after > Some(Duration::from_hours(24)));
}

#[tokio::test]
async fn a_message_is_one_short_plain_line() {
    let page = Response::new(502, "text/html", "<html><head><title>502 Bad Gateway</title></head>…");
    assert_eq!(failure(page).await.message, "anthropic: 502 Bad Gateway (HTTP 502)");
    assert_eq!(failure(Response::new(503, "text/plain", "")).await.message, "anthropic: HTTP 503");
    assert_eq!(failure(complaint(400, "a\r\n\x1b[2Kb")).await.message, "anthropic: a [2Kb (HTTP 400)");
    assert!(failure(complaint(400, &"漢".repeat(1 << 20))).await.message.chars().count() < 1100);
}

#[tokio::test]
async fn a_server_that_speaks_something_else_is_named_at_once() {
    let page = Response::new(200, "text/html", "\n<html>Sign in</html>");
    let unstreamed = Response::json(200, &json!({"choices": []}));
    // To Ollama's reader, any JSON object is a line of a stream.
    let streams = Wire::ALL.into_iter().filter(|wire| *wire != Wire::Ollama);
    for (wire, response) in
        Wire::ALL.map(|wire| (wire, &page)).into_iter().chain(streams.map(|wire| (wire, &unstreamed)))
    {
        let error = decode(wire.model(), response.clone()).await.unwrap_err();
        assert!(error.kind == Fatal && error.hint.is_some(), "{wire:?}: {error:?}");
    }
}

#[tokio::test]
async fn a_refused_connection_is_fatal_and_has_a_way_out() {
    // A port that is bound and not listening refuses, and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let providers = providers_with(&variables(&url), json!({}));
    for wire in Wire::ALL {
        let error =
            ask(&*providers.connect(wire.model(), &ModelSettings::default()).unwrap()).await.unwrap_err();
        assert!(
            error.kind == Fatal && error.message.contains(&format!("cannot connect to {url}")),
            "{error:?}"
        );
        assert_eq!(error.hint.unwrap().contains("ollama serve"), wire == Wire::Ollama);
    }
}

#[tokio::test]
async fn a_server_that_never_answers_is_worth_a_retry() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let settings =
        ModelSettings { idle_timeout: Some(Duration::from_millis(20)), ..ModelSettings::default() };
    let model = providers_with(&variables(&url), json!({})).connect("openai/m", &settings).unwrap();
    assert_eq!(ask(&*model).await.unwrap_err().kind, Transient);
}

#[tokio::test]
async fn a_key_that_the_server_quotes_is_hidden() {
    let quote = format!("Bad key {KEY}.");
    for wire in Wire::ALL {
        let event = match wire {
            Wire::Bedrock => json!({"validationException": {"message": quote}}),
            _ => json!({"type": "error", "error": {"message": quote}}),
        };
        for response in [complaint(401, &quote), wire.response(wire.frame(&event))] {
            let error = decode(wire.model(), response).await.unwrap_err();
            assert!(error.message.contains("Bad key [hidden]."), "{error:?}");
        }
    }
}

#[tokio::test]
async fn a_key_does_not_follow_a_redirect() {
    let other = Server::scripted([]);
    for status in [301, 302, 307, 308] {
        let location = format!("{}/there?token={KEY}", other.url());
        let server =
            Server::new(move |_| Response::new(status, "text/plain", "").header("location", &location));
        for wire in Wire::ALL {
            let error = ask(&*connect(&server, wire.model())).await.unwrap_err();
            assert!(
                error.kind == Fatal && error.message.contains("/there, which was not followed"),
                "{error:?}"
            );
        }
    }
    assert!(other.requests().is_empty());
}
