//! Traffic recorded from the real services, read in place from `../shared`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use strands_core::{Message, ModelErrorKind, Reply, StopReason, Usage};
use strands_testkit::Response;

use crate::support::{calls, decode, reasoning, text};
use crate::wire::Wire;

struct Recording {
    name: String,
    wire: Wire,
    model: &'static str,
    body: Vec<u8>,
    expected: Value,
}

fn directory() -> Option<PathBuf> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/provider-streams");
    directory.is_dir().then_some(directory).or_else(|| {
        #[expect(clippy::print_stderr)]
        {
            eprintln!("notice: ../shared is absent, so the recorded provider traffic is skipped");
        }
        None
    })
}

fn read_json(path: PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn speaker(folder: &str) -> (Wire, &'static str) {
    let wire = match folder {
        "anthropic" => Wire::Anthropic,
        "bedrock-converse" => Wire::Bedrock,
        "bedrock-mantle" => return (Wire::Responses, "bedrock-mantle/openai.gpt-oss-20b"),
        "chat-completions" => Wire::Chat,
        "gemini" => Wire::Gemini,
        "ollama" => Wire::Ollama,
        "openai-responses" => Wire::Responses,
        other => panic!("no protocol is known for `{other}`"),
    };
    (wire, wire.model())
}

fn recordings() -> Vec<Recording> {
    let Some(directory) = directory() else { return Vec::new() };
    let Value::Object(all) = read_json(directory.join("expected.json")) else { panic!("not an object") };
    assert!(all.len() >= 26);
    let recording = |(name, expected): (String, Value)| {
        let (wire, model) = speaker(name.split('/').next().unwrap());
        Recording { wire, model, body: std::fs::read(directory.join(&name)).unwrap(), name, expected }
    };
    all.into_iter().map(recording).collect()
}

/// The provider's counters in our one meaning, worked out apart from the decoders.
fn usage(wire: Wire, sent: &Value) -> Usage {
    let (input, output, read, write): (&[_], &[_], _, _) = match wire {
        Wire::Anthropic => {
            let (read, write) = ("/cache_read_input_tokens", "/cache_creation_input_tokens");
            (&["/input_tokens", read, write], &["/output_tokens"], read, write)
        }
        Wire::Bedrock => {
            let (read, write) = ("/cacheReadInputTokens", "/cacheWriteInputTokens");
            (&["/inputTokens", read, write], &["/outputTokens"], read, write)
        }
        Wire::Responses => (
            &["/input_tokens"],
            &["/output_tokens"],
            "/input_tokens_details/cached_tokens",
            "/input_tokens_details/cache_write_tokens",
        ),
        Wire::Chat => (
            &["/prompt_tokens"],
            &["/completion_tokens"],
            "/prompt_tokens_details/cached_tokens",
            "/prompt_tokens_details/cache_write_tokens",
        ),
        Wire::Gemini => (
            &["/promptTokenCount", "/toolUsePromptTokenCount"],
            &["/candidatesTokenCount", "/thoughtsTokenCount"],
            "/cachedContentTokenCount",
            "/none",
        ),
        Wire::Ollama => (&["/prompt_eval_count"], &["/eval_count"], "/none", "/none"),
    };
    let total = |fields: &[&str]| {
        fields.iter().filter_map(|field| sent.pointer(field)?.as_u64()).reduce(|a, b| a + b)
    };
    Usage {
        input_tokens: total(input),
        output_tokens: total(output),
        cache_read_input_tokens: total(&[read]),
        cache_write_input_tokens: total(&[write]),
    }
}

impl Recording {
    async fn check(&self, split: impl FnOnce(Response) -> Response) {
        let Self { name, expected, .. } = self;
        let result = decode(self.model, split(self.wire.response(self.body.clone()))).await;
        if let Some(message) = expected["error"]["message"].as_str() {
            let error = result.expect_err(name);
            assert!(
                error.kind == ModelErrorKind::Fatal && error.message.contains(message),
                "{name}: {error:?}"
            );
            return;
        }
        let reply = result.expect(name);
        self.check_content(&reply);
        let stop = match expected["stop"].as_str().unwrap() {
            "tool_use" | "tool_calls" => StopReason::ToolUse,
            "length" | "max_output_tokens" => StopReason::MaxTokens,
            _ => StopReason::EndTurn,
        };
        assert_eq!((reply.stop_reason, reply.usage), (stop, usage(self.wire, &expected["usage"])), "{name}");
        assert_eq!(reply.cost, expected["usage"]["cost"].as_f64(), "{name}");
    }

    fn check_content(&self, reply: &Reply) {
        let Self { name, expected, .. } = self;
        let wanted = expected["tool_calls"].as_array().unwrap();
        assert_eq!(text(reply), expected["text"], "{name}");
        assert_eq!(reasoning(reply), expected["reasoning_text"], "{name}");
        assert_eq!(
            calls(reply),
            Value::from_iter(wanted.iter().map(|call| json!([call["name"], call["input"]])))
        );
        for (call, wanted) in Message::assistant(reply.content.clone()).tool_uses().zip(wanted) {
            assert_eq!(call.id, wanted["id"].as_str().unwrap_or_default(), "{name}");
        }
    }

    /// Where each event ends.
    fn boundaries(&self) -> Vec<usize> {
        if self.wire != Wire::Bedrock {
            return (1..=self.body.len()).filter(|&end| self.body[end - 1] == b'\n').collect();
        }
        let next =
            |&start: &usize| Some(start + u32::from_be_bytes(*self.body[start..].first_chunk()?) as usize);
        std::iter::successors(Some(0), next).collect()
    }

    /// Where the word that says the reply has stopped begins.
    fn stop_signal(&self) -> usize {
        let words: &[&str] = match self.wire {
            Wire::Anthropic => &["message_stop"],
            Wire::Bedrock => &["stopReason"],
            Wire::Chat => &["\"finish_reason\":\""],
            Wire::Gemini => &["finishReason"],
            Wire::Ollama => &["\"done\":true"],
            Wire::Responses => &["response.completed", "response.incomplete", "response.failed"],
        };
        let mut found = (0..self.body.len())
            .filter(|&at| words.iter().any(|word| self.body[at..].starts_with(word.as_bytes())));
        // Gemini can go on after a finish reason. The others only repeat themselves.
        if self.wire == Wire::Gemini { found.next_back() } else { found.next() }.unwrap()
    }
}

#[tokio::test]
async fn every_stream_decodes_whole_and_in_random_chunks() {
    let mut random = fastrand::Rng::with_seed(1);
    for recording in recordings() {
        recording.check(|whole| whole).await;
        for most in [40, 700] {
            recording.check(|whole| whole.in_chunks(|| random.usize(1..most))).await;
        }
    }
}

#[tokio::test]
async fn every_stream_decodes_byte_by_byte() {
    for recording in recordings() {
        recording.check(|whole| whole.in_chunks_of(1)).await;
    }
}

#[tokio::test]
async fn no_stream_is_a_success_when_cut_short() {
    let mut random = fastrand::Rng::with_seed(2);
    for recording in recordings() {
        let Recording { name, body, wire, .. } = &recording;
        let stop = recording.stop_signal();
        let last_events = recording.boundaries().into_iter().filter(|&end| end <= stop).rev().take(12);
        for end in last_events.chain((0..8).map(|_| random.usize(..stop))).chain([0, stop]) {
            let ended = wire.response(&body[..end]);
            for response in [ended.clone(), ended.then_cut()] {
                let error =
                    decode(recording.model, response).await.expect_err(&format!("{name} cut at {end}"));
                let is_expected =
                    error.kind == ModelErrorKind::Transient || !recording.expected["error"].is_null();
                assert!(is_expected, "{name} cut at {end}: {error:?}");
            }
        }
        // After the stop signal only usage can be lost, and never part of the reply.
        for end in (0..8).map(|_| random.usize(stop..body.len())) {
            if let Ok(reply) = decode(recording.model, wire.response(&body[..end])).await {
                recording.check_content(&reply);
            }
        }
    }
}

#[tokio::test]
async fn every_http_error_is_classified() {
    use ModelErrorKind::*;
    let Some(directory) = directory() else { return };
    let expected: [(_, &[_]); 5] = [
        ("anthropic", &[Overflow, Fatal, Fatal, Fatal]),
        ("bedrock-converse", &[Overflow, Fatal, Fatal]),
        ("chat-completions", &[Overflow, Throttled, Overflow, Overflow]),
        ("gemini", &[Throttled, Fatal, Fatal]),
        ("openai-responses", &[Overflow, Fatal, Fatal, StaleReasoning]),
    ];
    for (folder, kinds) in expected {
        let mut found = Vec::new();
        for failure in read_json(directory.join(folder).join("http-errors.json")).as_array().unwrap() {
            let mut response = Response::json(failure["status"].as_u64().unwrap() as u16, &failure["body"]);
            for (name, value) in failure["headers"].as_object().unwrap() {
                response = response.header(name, value.as_str().unwrap());
            }
            let error = decode(speaker(folder).1, response).await.unwrap_err();
            assert!(
                error.kind != Fatal || error.hint.is_some() || error.message.contains("effort"),
                "{error:?}"
            );
            found.push(error.kind);
        }
        assert_eq!(found, kinds, "{folder}");
    }
}
