//! The `cosmos/` profile. `interop/test_cosmos.py` compares its requests with those of `strands-cosmos`.

use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{Block, Document, MediaSource, Message, Model, ModelError};
use strands_models::{Effort, ModelSettings};
use strands_testkit::{Response, Server};

use crate::support::{ask, providers_with, reasoning, send, spec, text};

fn connect(server: &Server, effort: Effort, params: &str) -> Result<Arc<dyn Model>, ModelError> {
    let providers =
        providers_with(&[("COSMOS3_BASE_URL", &server.url()), ("COSMOS3_PARAMS", params)], json!({}));
    providers.connect("cosmos/", &ModelSettings { effort, ..ModelSettings::default() })
}

fn reply<'a>(pieces: impl IntoIterator<Item = &'a str>) -> Response {
    let pieces = pieces.into_iter().map(|piece| json!({"choices": [{"delta": {"content": piece}}]}));
    Response::sse(pieces.chain([json!({"choices": [{"finish_reason": "stop"}]})]))
}

async fn request(effort: Effort, params: &str) -> Value {
    let server = Server::scripted([reply(["Yes."])]);
    let video = Document { format: "mov".into(), name: "a".into(), source: MediaSource::new(b"abc") };
    let message = Message::user(vec![Block::Document(video), "What?".into()]);
    send(&*connect(&server, effort, params).unwrap(), &[spec("tool")], &[message]).await.unwrap();
    assert_eq!(server.requests()[0].path, "/v1/chat/completions");
    server.requests()[0].json()
}

#[tokio::test]
async fn a_request_has_the_video_the_preset_and_no_tools() {
    let video = json!({"type": "video_url", "video_url": {"url": "data:video/quicktime;base64,YWJj"}});
    let expected = json!({
        "model": "nvidia/Cosmos3-Nano", "stream": true, "stream_options": {"include_usage": true},
        "max_tokens": 4096, "temperature": 0.7, "top_p": 0.8, "top_k": 20, "presence_penalty": 1.5,
        "repetition_penalty": 1.0, "seed": 0,
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [video, {"type": "text", "text": "What?"}]},
        ],
    });
    assert_eq!(request(Effort::Auto, "").await, expected);

    let body =
        request(Effort::High, r#"{"seed": null, "top_k": 5, "media_io_kwargs": {"video": {"fps": 4}}}"#)
            .await;
    let fields = ["temperature", "top_p", "top_k", "media_io_kwargs"].map(|field| &body[field]);
    assert_eq!(json!(fields), json!([0.6, 0.95, 5, {"video": {"fps": 4}}]));
    assert_eq!((body.get("seed"), body.get("reasoning_effort")), (None, None));
    assert!(body["messages"][1]["content"][2]["text"].as_str().unwrap().contains("<think>"));
}

#[test]
fn bad_parameters_are_refused() {
    let server = Server::scripted([]);
    let error = |params| connect(&server, Effort::Auto, params).err().unwrap().message;
    assert_eq!(error(r#"{"messages": []}"#), "COSMOS3_PARAMS cannot set `messages`");
    assert!(error("fps=4").starts_with("COSMOS3_PARAMS is not a JSON object"));
}

#[tokio::test]
async fn tags_are_parsed_wherever_the_stream_is_split() {
    for (content, thought, answer) in [
        ("<think>\né <a\n</think>\n\n<answer>\n1 < 2, né\n</answer>\n", "\né <a\n", "1 < 2, né"),
        ("<answer>Left.</answer>", "", "Left."),
        ("No tags <b>here</b> <ans", "", "No tags <b>here</b> <ans"),
        ("<think>a</think>So: <answer>cut", "a", "So: cut"),
    ] {
        let halves = content.char_indices().map(|(at, _)| reply([&content[..at], &content[at..]]));
        let bytes = reply(content.split_inclusive(|_| true)).in_chunks_of(1);
        let responses: Vec<_> = halves.chain([bytes]).collect();
        let (count, server) = (responses.len(), Server::scripted(responses));
        let model = connect(&server, Effort::High, "").unwrap();
        for _ in 0..count {
            let reply = ask(&*model).await.unwrap();
            assert_eq!((&*reasoning(&reply), &*text(&reply)), (thought, answer));
        }
    }
}
