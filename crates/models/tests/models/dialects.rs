//! The liberties that Chat Completions servers take.

use std::time::Duration;

use serde_json::{Value, json};
use strands_core::{Message, Metadata, ModelErrorKind, Reply, StopReason};
use strands_testkit::{Response, Server};

use crate::support::{ask, calls, connect, decode, reasoning, send, serve, text};
use crate::wire::{Script, Wire};

fn stream(deltas: impl IntoIterator<Item = Value>) -> Response {
    let chunks = deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    Response::sse(chunks.chain([json!({"choices": [{"finish_reason": "stop"}]})]))
}

async fn read(deltas: impl IntoIterator<Item = Value>) -> Reply {
    decode("litellm/m", stream(deltas)).await.unwrap()
}

/// Each piece is `[index, id, name, arguments]`.
async fn check_calls(pieces: Value, expected: Value) {
    let delta = |piece: &Value| json!({"tool_calls": [{"index": piece[0], "id": piece[1], "function": {"name": piece[2], "arguments": piece[3]}}]});
    assert_eq!(calls(&read(pieces.as_array().unwrap().iter().map(delta)).await), expected, "{pieces}");
}

#[tokio::test]
async fn every_call_keeps_its_own_name_and_arguments() {
    let ways = [
        // Interleaved.
        json!([
            [0, "1", "a", "{\"x\""],
            [1, "2", "b", "{\"y\""],
            [0, null, null, ":1}"],
            [1, null, null, ":2}"]
        ]),
        // No index.
        json!([[null, "1", "a", "{\"x\""], [null, null, null, ":1}"], [null, "2", "b", "{\"y\":2}"]]),
        json!([
            [null, "1", "a", "{\"x\""],
            [null, "2", "b", "{\"y\""],
            [null, "1", "", ":1}"],
            [null, "2", "", ":2}"]
        ]),
        // One index for all.
        json!([[0, "1", "a", "{\"x\":1}"], [0, "2", "b", "{\"y\""], [0, "", "", ":2}"]]),
        // The name comes late, or again and again.
        json!([
            [0, "1", null, "{\"x\""],
            [0, null, "a", ":1}"],
            [1, "2", "b", "{\"y\""],
            [1, "2", "b", ":2}"]
        ]),
        json!([[0, null, "a", "{\"x\""], [0, null, "a", ":1}"], [1, null, "b", "{\"y\":2}"]]),
        // No id, or one id for all.
        json!([[null, null, "a", "{\"x\":1}"], [null, null, "b", "{\"y\":2}"]]),
        json!([[0, "1", "a", "{\"x\":1}"], [1, "1", "b", "{\"y\":2}"]]),
        json!([[0, "1", "a", "{\"x\":1}"], [0, "1", "b", "{\"y\":2}"]]),
        // A new id for every piece.
        json!([[0, "1", "a", "{\"x\""], [0, "9", null, ":1}"], [1, "2", "b", "{\"y\":2}"]]),
        // Objects, and an empty piece.
        json!([[0, "1", "a", {"x": 1}], [1, "2", "b", {"y": 2}], [2, null, null, null]]),
    ];
    for pieces in ways {
        check_calls(pieces, json!([["a", {"x": 1}], ["b", {"y": 2}]])).await;
    }
    check_calls(json!([[0, null, "a", "{}"], [0, null, "a", "{}"]]), json!([["a", {}], ["a", {}]])).await;
    check_calls(json!([[0, "1", "a", ""]]), json!([["a", {}]])).await;
}

#[tokio::test]
async fn broken_arguments_are_never_repaired() {
    check_calls(json!([[0, "1", "shell", "{\"command\":\"echo a"]]), json!([["shell", null]])).await;
}

#[tokio::test]
async fn a_later_finish_reason_does_not_undo_the_token_limit() {
    for later in ["stop", "tool_calls"] {
        let chunks = ["length", later].map(|reason| json!({"choices": [{"finish_reason": reason}]}));
        assert_eq!(
            decode("litellm/m", Response::sse(chunks)).await.unwrap().stop_reason,
            StopReason::MaxTokens
        );
    }
}

#[tokio::test]
async fn leading_think_tags_are_reasoning() {
    let cases = [
        ("\n<think>a < b</think>\n\nYes <think>", "a < b", "Yes <think>"),
        ("<think>unfinished </thi", "unfinished </thi", ""),
        ("<thin ice", "", "<thin ice"),
        (" <", "", " <"),
        ("Use <think>x</think>", "", "Use <think>x</think>"),
    ];
    for (content, thought, said) in cases {
        for pieces in [vec![content.to_owned()], content.chars().map(String::from).collect()] {
            let reply = read(pieces.iter().map(|piece| json!({"content": piece}))).await;
            assert_eq!((&*reasoning(&reply), &*text(&reply)), (thought, said));
        }
    }
}

#[tokio::test]
async fn reasoning_returns_in_the_field_that_it_came_in() {
    let detail = |field: &str, value| json!({"type": "reasoning.text", "index": 0, field: value});
    let thinking = |text, signature| json!({"thinking_blocks": [{"type": "thinking", "thinking": text, "signature": signature}]});
    let cases = [
        (vec![json!({"reasoning_content": "ab", "reasoning": "ab"})], json!({"reasoning_content": "ab"})),
        (
            vec![json!({"reasoning_content": "", "reasoning": "a"}), json!({"reasoning": "b"})],
            json!({"reasoning": "ab"}),
        ),
        (vec![thinking("a", ""), thinking("b", ""), thinking("ab", "s")], thinking("ab", "s")),
        (
            vec![
                json!({"reasoning": "a", "reasoning_details": [detail("text", "a")]}),
                json!({"reasoning": "b", "reasoning_details": [detail("text", "b"), detail("signature", "s")]}),
            ],
            json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}]}),
        ),
    ];
    for (deltas, mut expected) in cases {
        let server = serve(move |_| stream(deltas.iter().cloned().chain([json!({"content": "Hi"})])));
        let model = connect(&server, "litellm/m");
        let reply = ask(&*model).await.unwrap();
        let metadata = Some(Metadata { model: model.id().into(), usage: reply.usage });
        let history =
            [Message::user(vec!["Hi".into()]), Message { metadata, ..Message::assistant(reply.content) }];
        send(&*model, &[], &history).await.unwrap();
        (expected["role"], expected["content"]) = ("assistant".into(), "Hi".into());
        assert_eq!(server.requests()[1].json()["messages"][2], expected);
    }
}

#[tokio::test]
async fn a_server_that_refuses_stream_options_is_asked_without_them() {
    let refusal = Response::json(400, &json!({"error": "Unknown parameter: stream_options"}));
    let server = Server::scripted([refusal.clone(), Wire::Chat.reply(&Script::saying("Hi")), refusal]);
    let model = connect(&server, "litellm/m");
    let error = ask(&*model).await.unwrap_err();
    assert_eq!((error.kind, error.retry_after), (ModelErrorKind::Transient, Some(Duration::ZERO)));
    ask(&*model).await.unwrap();
    assert_eq!(server.requests()[1].json().get("stream_options"), None);
    assert_eq!(ask(&*model).await.unwrap_err().kind, ModelErrorKind::Fatal);
}
