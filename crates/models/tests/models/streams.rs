//! What holds for a stream of any protocol, and what is special to each.

use std::time::Duration;

use serde_json::{Value, json};
use strands_core::ModelErrorKind::{Fatal, Overflow, Throttled, Transient};
use strands_core::{Block, Message, Metadata, ModelError, Reasoning, Reply, StopReason, Usage};
use strands_models::ModelSettings;
use strands_testkit::Response;

use crate::support::{ask, calls, chats, decode, providers, reasoning, send, serve, spec, text};
use crate::wire::{Script, Wire};

fn full_script() -> Script {
    Script {
        thought: Some(("Hm…".into(), "c2ln".into())),
        text: vec!["é漢".into(), "🙂 \"q\"\n".into()],
        calls: vec![("read", json!({"path": "é"})), ("list", json!({}))],
        hits_limit: false,
    }
}

fn stream(wire: Wire, events: &[Value]) -> Response {
    wire.response(events.iter().flat_map(|event| wire.frame(event)).collect::<Vec<_>>())
}

async fn read(wire: Wire, events: &[Value]) -> Result<Reply, ModelError> {
    decode(wire.model(), stream(wire, events)).await
}

/// Gets a reply with search on, sends it back, and gives both it and the body that held it.
async fn echo(wire: Wire, events: &[Value]) -> (Reply, Value) {
    let response = stream(wire, events);
    let server = serve(move |_| response.clone());
    let settings = ModelSettings { web_search: true, ..ModelSettings::default() };
    let model = providers(&server).connect(wire.model(), &settings).unwrap();
    let reply = ask(&*model).await.unwrap();
    let metadata = Some(Metadata { model: model.id().into(), usage: reply.usage });
    let history =
        [Message::user(vec!["Hi".into()]), Message { metadata, ..Message::assistant(reply.content.clone()) }];
    send(&*model, &[spec("read")], &history).await.unwrap();
    (reply, chats(&server)[1].json())
}

#[tokio::test]
async fn a_reply_is_intact_however_it_is_split() {
    for wire in Wire::ALL {
        for size in [1, 7, usize::MAX] {
            let reply = decode(wire.model(), wire.reply(&full_script()).in_chunks_of(size)).await.unwrap();
            assert_eq!((&*text(&reply), &*reasoning(&reply)), ("é漢🙂 \"q\"\n", "Hm…"), "{wire:?}");
            assert_eq!(calls(&reply), json!([["read", {"path": "é"}], ["list", {}]]), "{wire:?}");
        }
    }
}

#[tokio::test]
async fn cached_tokens_are_counted_once() {
    for wire in Wire::ALL {
        let usage = decode(wire.model(), wire.reply(&Script::saying("Hi"))).await.unwrap().usage;
        let cached = (wire != Wire::Ollama).then_some(190_000);
        let expected = Usage {
            input_tokens: Some(190_010),
            output_tokens: Some(5),
            cache_read_input_tokens: cached,
            cache_write_input_tokens: None,
        };
        assert_eq!(usage, expected, "{wire:?}");
    }
}

#[tokio::test]
async fn usage_that_was_not_sent_is_unknown() {
    let endings = [
        (Wire::Chat, vec![json!({"choices": [{"finish_reason": "stop"}], "usage": null})]),
        (Wire::Responses, vec![json!({"type": "response.completed", "response": {}})]),
        (
            Wire::Anthropic,
            vec![
                json!({"type": "message_delta", "delta": {"stop_reason": "new"}}),
                json!({"type": "message_stop"}),
            ],
        ),
        (Wire::Bedrock, vec![json!({"messageStop": {"stopReason": "new"}})]),
        (Wire::Gemini, vec![json!({"candidates": [{"finishReason": "STOP"}]})]),
        (Wire::Ollama, vec![json!({"done": true})]),
    ];
    for (wire, events) in endings {
        let empty =
            Reply { content: vec![], stop_reason: StopReason::EndTurn, usage: Usage::default(), cost: None };
        assert_eq!(read(wire, &events).await, Ok(empty), "{wire:?}");
    }
}

#[tokio::test]
async fn a_stream_without_its_stop_signal_is_worth_a_retry() {
    for wire in Wire::ALL {
        let events = wire.events(&full_script());
        let stop = events.len() - [3, 1, 1, 2, 1, 1][wire as usize];
        for count in 0..=stop {
            let whole_events = events[..count].concat();
            let half_more = [&whole_events, &events[count][..events[count].len() / 2]].concat();
            for body in [whole_events, half_more] {
                for response in [wire.response(body.clone()), wire.response(body).then_cut()] {
                    let error = decode(wire.model(), response).await.unwrap_err();
                    assert_eq!(error.kind, Transient, "{wire:?} after {count} events: {error}");
                }
            }
        }
    }
}

#[tokio::test]
async fn a_finished_reply_does_not_wait_for_the_connection() {
    for wire in Wire::ALL.into_iter().filter(|wire| *wire != Wire::Gemini) {
        let reply = wire.reply(&Script::saying("Hi"));
        for response in [reply.clone().then_stall(), reply.then_cut()] {
            assert_eq!(text(&decode(wire.model(), response).await.unwrap()), "Hi", "{wire:?}");
        }
    }
}

#[tokio::test]
async fn silence_ends_the_attempt() {
    for wire in Wire::ALL {
        let response = wire.response(wire.events(&full_script())[..2].concat()).then_stall();
        let server = serve(move |_| response.clone());
        let settings =
            ModelSettings { idle_timeout: Some(Duration::from_millis(50)), ..ModelSettings::default() };
        let error = ask(&*providers(&server).connect(wire.model(), &settings).unwrap()).await.unwrap_err();
        assert!(error.kind == Transient && error.message.ends_with("sent nothing for 50ms"), "{error:?}");
    }
}

#[tokio::test]
async fn unknown_events_and_fields_are_ignored() {
    for wire in Wire::ALL {
        let unknown = match wire {
            Wire::Bedrock => json!({"newEvent": {"delta": 1}}),
            _ => json!({"type": "new_event", "delta": [1], "item": 2, "extra": {"error": 1}}),
        };
        let body = [wire.frame(&unknown), wire.events(&Script::saying("Hi")).concat()].concat();
        assert_eq!(text(&decode(wire.model(), wire.response(body)).await.unwrap()), "Hi", "{wire:?}");
    }
}

#[tokio::test]
async fn the_token_limit_is_reported_even_after_a_call() {
    for wire in Wire::ALL {
        let reply = decode(wire.model(), wire.reply(&Script { hits_limit: true, ..full_script() })).await;
        assert_eq!(reply.unwrap().stop_reason, StopReason::MaxTokens, "{wire:?}");
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_has_its_kind() {
    let anthropic = |kind| json!({"type": "error", "error": {"type": kind, "message": "No."}});
    let finish = |reason| json!({"candidates": [{"finishReason": reason}]});
    let cases = [
        (Wire::Anthropic, anthropic("overloaded_error"), Throttled),
        (Wire::Anthropic, anthropic("api_error"), Transient),
        (Wire::Anthropic, anthropic("invalid_request_error"), Fatal),
        (
            Wire::Anthropic,
            json!({"type": "message_delta", "delta": {"stop_reason": "model_context_window_exceeded"}}),
            Overflow,
        ),
        (
            Wire::Bedrock,
            json!({"throttlingException": {"message": "Too many tokens, please wait."}}),
            Throttled,
        ),
        (Wire::Bedrock, json!({"modelStreamErrorException": {"message": "No."}}), Transient),
        (Wire::Bedrock, json!({"validationException": {"message": "Output blocked by policy."}}), Fatal),
        (Wire::Bedrock, json!({"validationException": {"message": "Input is too long."}}), Overflow),
        (Wire::Bedrock, json!({"messageStop": {"stopReason": "malformed_tool_use"}}), Transient),
        (
            Wire::Responses,
            json!({"type": "error", "code": "rate_limit_exceeded", "message": "No."}),
            Throttled,
        ),
        (Wire::Responses, json!({"type": "error", "error": {"code": "insufficient_quota"}}), Fatal),
        (
            Wire::Responses,
            json!({"type": "response.failed", "response": {"error": {"code": "server_error"}}}),
            Transient,
        ),
        (
            Wire::Responses,
            json!({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}),
            Overflow,
        ),
        (Wire::Chat, json!({"error": {"code": 502, "message": "No."}}), Transient),
        (Wire::Chat, json!({"error": {"code": "429", "message": "No."}}), Throttled),
        (Wire::Chat, json!({"choices": [{"finish_reason": "error"}]}), Transient),
        (Wire::Gemini, json!({"error": {"code": 503, "status": "UNAVAILABLE"}}), Transient),
        (Wire::Gemini, finish("MALFORMED_FUNCTION_CALL"), Transient),
        (Wire::Gemini, finish("OTHER"), Transient),
        (Wire::Ollama, json!({"error": "the runner has stopped"}), Transient),
        (Wire::Ollama, json!({"error": "the input length exceeds the context length"}), Overflow),
    ];
    for (wire, event, kind) in cases {
        for before in [0, 2] {
            let body = [wire.events(&full_script())[..before].concat(), wire.frame(&event)].concat();
            assert_eq!(decode(wire.model(), wire.response(body)).await.unwrap_err().kind, kind, "{event}");
        }
    }
}

#[tokio::test]
async fn a_blocked_reply_says_so() {
    let incomplete = json!({"incomplete_details": {"reason": "content_filter"}});
    let cases = [
        (Wire::Chat, json!({"choices": [{"finish_reason": "content_filter"}]})),
        (Wire::Responses, json!({"type": "response.incomplete", "response": incomplete})),
        (Wire::Bedrock, json!({"messageStop": {"stopReason": "content_filtered"}})),
        (Wire::Gemini, json!({"promptFeedback": {"blockReason": "SAFETY"}})),
        (Wire::Gemini, json!({"candidates": [{"finishReason": "RECITATION"}]})),
    ];
    for (wire, event) in cases {
        assert_eq!(read(wire, &[event]).await.unwrap().stop_reason, StopReason::ContentFiltered);
    }
}

#[tokio::test]
async fn a_damaged_bedrock_frame_is_worth_a_retry() {
    let mut body = Wire::Bedrock.events(&Script::saying("Hi")).concat();
    body[150] ^= 1;
    let error = decode(Wire::Bedrock.model(), Wire::Bedrock.response(body)).await.unwrap_err();
    assert!(error.kind == Transient && error.message.contains("damaged"), "{error:?}");
}

#[tokio::test]
async fn bedrock_joins_redacted_reasoning_and_runs_no_server_tool() {
    let delta = |index, delta| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}});
    let server_tool =
        json!({"toolUse": {"toolUseId": "t", "name": "nova_grounding", "type": "server_tool_use"}});
    let events = [
        delta(0, json!({"reasoningContent": {"redactedContent": "YQ=="}})),
        delta(0, json!({"reasoningContent": {"redactedContent": "YmM="}})),
        json!({"contentBlockStart": {"contentBlockIndex": 1, "start": server_tool}}),
        delta(1, json!({"toolUse": {"input": "{}"}})),
        delta(2, json!({"text": "Hi"})),
        json!({"messageStop": {"stopReason": "end_turn"}}),
    ];
    let (reply, body) = echo(Wire::Bedrock, &events).await;
    let redacted = Reasoning { redacted_content: Some("YWJj".into()), ..Reasoning::default() };
    assert_eq!(reply.content, [Block::Reasoning(redacted), "Hi".into()]);
    assert_eq!(
        body["messages"][1]["content"],
        json!([{"reasoningContent": {"redactedContent": "YWJj"}}, {"text": "Hi"}])
    );
}

#[tokio::test]
async fn anthropic_gets_its_search_back_and_goes_on_from_a_pause() {
    let start =
        |index, block: &Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let search =
        |id, input| json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": input});
    let redacted = json!({"type": "redacted_thinking", "data": "ZGF0YQ=="});
    let found = json!({"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"encrypted_content": "e"}]});
    let citation = json!({"type": "web_search_result_location", "encrypted_index": "i"});
    let events = [
        start(0, &redacted),
        start(1, &search("s1", json!({}))),
        delta(1, json!({"partial_json": "{\"query\":"})),
        delta(1, json!({"partial_json": "\"rust\"}"})),
        start(2, &found),
        delta(3, json!({"citation": citation})),
        delta(3, json!({"text": "Found."})),
        delta(4, json!({"text": "\n\n"})),
        start(5, &search("s2", json!({"query": "more"}))),
        json!({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}}),
        json!({"type": "message_stop"}),
    ];
    let (reply, body) = echo(Wire::Anthropic, &events).await;
    assert_eq!((reply.stop_reason, calls(&reply)), (StopReason::PauseTurn, json!([])));
    let cited = json!({"type": "text", "text": "Found.\n\n", "citations": [citation]});
    let content = [
        redacted,
        search("s1", json!({"query": "rust"})),
        found,
        cited,
        search("s2", json!({"query": "more"})),
    ];
    assert_eq!(body["messages"].as_array().unwrap()[1..], [json!({"role": "assistant", "content": content})]);
}

#[tokio::test]
async fn gemini_gets_each_signature_back_on_its_own_part() {
    let parts = json!([
        {"text": "Hm.", "thought": true, "thoughtSignature": "czE="},
        {"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "id": "s"}, "thoughtSignature": "czI="},
        {"toolResponse": {"toolType": "GOOGLE_SEARCH_WEB", "id": "s"}},
        {"text": "One"},
        {"text": " two.", "thoughtSignature": "czM="},
        {"text": "", "thoughtSignature": "czQ="},
    ]);
    let (_, body) =
        echo(Wire::Gemini, &[json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]})])
            .await;
    assert_eq!(body["contents"][1], json!({"role": "model", "parts": parts}));
}

#[tokio::test]
async fn responses_gets_reasoning_back_with_the_items_it_led_to() {
    let content = json!([{"type": "output_text", "text": "Found.", "annotations": []}]);
    let items = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "ZW5j"}),
        json!({"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}),
        json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "final_answer", "content": content}),
    ];
    let (_, body) =
        echo(Wire::Responses, &[json!({"type": "response.completed", "response": {"output": items}})]).await;
    assert_eq!(body["input"].as_array().unwrap()[1..4], items);
}

#[tokio::test]
async fn responses_takes_arguments_that_come_only_when_they_are_done() {
    let item = json!({"type": "function_call", "call_id": "1", "name": "a"});
    let events = [
        json!({"type": "response.output_item.added", "item": item}),
        json!({"type": "response.function_call_arguments.done", "arguments": "{\"x\":1}"}),
        json!({"type": "response.completed", "response": {}}),
    ];
    let reply = decode("openai/m", Response::sse(events)).await.unwrap();
    assert_eq!(calls(&reply), json!([["a", {"x": 1}]]));
}
