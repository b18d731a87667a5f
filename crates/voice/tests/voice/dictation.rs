//! Dictation, against a loopback server that accepts any session. `interop` has the services' real protocols.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use strands_core::{Env, ModelError};
use strands_voice::{Service, ServiceModel};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

/// Dictates one frame, in which the server hears a word. Also gives the session that the server was asked for.
async fn dictate(params: Value, sample_rate: u32) -> (Result<(), ModelError>, Value) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    let (tell, session) = oneshot::channel();
    tokio::spawn(async move {
        let (stream, _) = listener.accept().await.expect("a client");
        let mut socket = tokio_tungstenite::accept_async(stream).await.expect("a WebSocket");
        let first = socket.next().await.expect("a message").expect("it is whole").into_data();
        let _ = tell.send(serde_json::from_slice::<Value>(&first).expect("JSON")["session"].take());
        for kind in [
            "session.updated",
            "input_audio_buffer.speech_started",
            "input_audio_buffer.committed",
            "conversation.item.input_audio_transcription.completed",
        ] {
            let _ = socket.send(json!({"type": kind, "transcript": "Hi"}).to_string().into()).await;
        }
        while let Some(Ok(_)) = socket.next().await {}
    });
    let env = Env::from_iter([("OPENAI_BASE_URL", &*url), ("OPENAI_API_KEY", "plum")]);
    let (frames, microphone) = mpsc::channel(1);
    frames.send(Ok(vec![0; 160])).await.expect("room");
    drop(frames);
    let model = ServiceModel::new(Service::OpenAiRealtime, env).params(params);
    // An answer that is due is waited for longer than this.
    let outcome =
        tokio::time::timeout(Duration::from_secs(20), model.dictate(microphone, sample_rate, &drop));
    (outcome.await.expect("no answer is awaited"), session.await.expect("it connected"))
}

#[tokio::test]
async fn no_answer_is_asked_for_or_awaited_whatever_else_is_set() {
    let (outcome, session) =
        dictate(json!({"audio": {"input": {"turn_detection": {"threshold": 0.5}}}}), 16_000).await;
    let expected = json!({"type": "server_vad", "create_response": false, "threshold": 0.5});
    assert_eq!((outcome, &session["audio"]["input"]["turn_detection"]), (Ok(()), &expected));
}

#[tokio::test]
async fn a_rate_that_cannot_be_used_is_an_error() {
    let error = dictate(Value::Null, 16).await.0.expect_err("nothing can be heard");
    assert_eq!(error.message, "audio must have 8,000 to 192,000 samples a second, not 16");
}
