use strands_core::ResultBlock::{self, Json};
use strands_core::{Document, Image, ImageFormat, MediaSource, ToolStatus};

use super::*;

async fn output(result: Value) -> ToolOutput {
    let mock = mock(move |method, _| (method == "tools/call").then(|| result.clone()));
    call(&connect(remote("s", &mock)).await, "s_t", json!({})).await.unwrap()
}

async fn check(block: Value, expected: ResultBlock) {
    assert_eq!(output(json!({"content": [block]})).await.content, [expected]);
}

fn text(text: &str) -> ResultBlock {
    ResultBlock::Text(text.into())
}

fn image(bytes: &[u8]) -> Value {
    json!({"type": "image", "mimeType": "image/jpeg", "data": MediaSource::new(bytes).base64})
}

fn png(width: u32) -> Vec<u8> {
    [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), b"\0\0\0\x01\x08\x02\0\0\0"].concat()
}

#[tokio::test]
async fn media_is_typed_by_its_bytes_and_checked() {
    let note = |reason: &str| text(&format!("[image/jpeg content left out: {reason}]"));
    let source = MediaSource::new(&png(1));
    check(image(&png(1)), ResultBlock::Image(Image { format: ImageFormat::Png, source })).await;
    check(image(b"<html>"), text("<html>")).await;
    check(image(&png(9000)), note("it is 9000x1 pixels, and the limit is 8000 a side")).await;
    check(image(&[png(1), vec![0; 4_000_000]].concat()), note("it is larger than 3750000 bytes")).await;
    check(json!({"type": "image", "mimeType": "image/jpeg", "data": "?"}), note("it is not valid base64"))
        .await;
    let audio = json!({"type": "audio", "mimeType": "audio/wav", "data": "AAEC"});
    check(audio, text("[audio/wav content left out: 3 bytes that are not text, an image or a PDF]")).await;
}

#[tokio::test]
async fn resources_links_and_unknown_blocks_are_kept() {
    check(json!({"type": "resource", "resource": {"uri": "a://b", "text": "body"}}), text("body")).await;
    let source = MediaSource::new(b"%PDF-1.7");
    let pdf = json!({"type": "resource", "resource": {"uri": "a://b", "blob": source.base64}});
    check(pdf, ResultBlock::Document(Document { format: "pdf".into(), name: "resource".into(), source }))
        .await;
    check(json!({"type": "resource_link", "uri": "a://b", "name": "B"}), text("Resource: a://b | B")).await;
    check(json!({"type": "hologram", "depth": 3}), Json(json!({"type": "hologram", "depth": 3}))).await;
}

#[tokio::test]
async fn structured_content_is_sent_once() {
    let with = async |text: &str, structured| {
        output(json!({"content": [{"type": "text", "text": text}], "structuredContent": structured}))
            .await
            .content
    };
    assert_eq!(with(r#"{ "n": 1 }"#, json!({"n": 1})).await, [text(r#"{ "n": 1 }"#)]);
    assert_eq!(with("three", json!({"result": "three"})).await, [text("three")]);
    assert_eq!(with("Found one", json!({"n": 1})).await, [text("Found one"), Json(json!({"n": 1}))]);
    assert_eq!(
        with("Found one", json!({"result": [7]})).await,
        [text("Found one"), Json(json!({"result": [7]}))]
    );
    assert_eq!(output(json!({"structuredContent": {"n": 1}})).await.content, [Json(json!({"n": 1}))]);
}

#[tokio::test]
async fn a_tools_own_error_is_an_error_result() {
    let failed = output(json!({"content": [{"type": "text", "text": "No"}], "isError": true})).await;
    assert_eq!((failed.status, failed.content), (ToolStatus::Error, vec![text("No")]));
}
