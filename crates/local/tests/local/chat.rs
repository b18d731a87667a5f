//! Prompts, replies and tool calls.

use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{
    Block, Message, Model, ModelErrorKind, ModelRequest, Reasoning, Reply, RequestCache, ResultBlock,
    StopReason, ToolResult, ToolSpec, ToolStatus, ToolUse,
};
use strands_local::{LocalModel, Settings};
use strands_testkit::tiny::{END, START, TinyModel};

use crate::support::{Home, ask, assert_fails, converse, greeter, text, user};

/// What tells each format's template apart.
const TAGGED: &str = "{# tool_calls <tool_call> #}";
const BARE: &str = r#"{# tool_calls "parameters": #}"#;

fn tool(name: &str, schema: Value) -> ToolSpec {
    ToolSpec { name: name.into(), description: "Does it.".into(), input_schema: schema.into() }
}

fn paint() -> ToolSpec {
    let properties =
        json!({"colour": {"enum": ["red", "green"]}, "coats": {"type": "integer", "minimum": 2}});
    tool("paint", json!({"type": "object", "properties": properties, "required": ["colour", "coats"]}))
}

fn calls(reply: &Reply) -> Vec<(String, Value)> {
    let message = Message::assistant(reply.content.clone());
    message.tool_uses().map(|call| (call.name.clone(), call.input.clone())).collect()
}

fn exchange(name: &str, input: Value, result: ResultBlock) -> [Arc<Message>; 2] {
    let result = ToolResult { id: "c1".into(), status: ToolStatus::Success, content: vec![result] };
    let call = Message::assistant(vec![Block::ToolUse(ToolUse::new("c1", name, input))]);
    [call, Message::user(vec![Block::ToolResult(result)])].map(Arc::new)
}

/// A model that would call `fly` with the colour blue and one coat. Its second choices are valid.
fn wayward(opening: &[&str], template: &str) -> TinyModel {
    let chains: [&[&str]; 6] = [
        opening,
        &["\"", "fly", "blue"],
        &[" ", "1", "x"],
        &["\"", "g"],
        &["1", "7", "}"],
        &[START, "Done", END],
    ];
    let mut model = TinyModel::scripted(&chains);
    model.template += template;
    model
}

/// What `expression` is to the template.
async fn seen(marks: &str, expression: &str, tools: &[ToolSpec], messages: &[Arc<Message>]) -> Value {
    let (home, mut model) = (Home::new(), greeter());
    model.template = format!("{marks}{{{{ raise_exception({expression} | tojson) }}}}");
    let error =
        converse(&home.install(&model), tools, messages).await.expect_err("the template raises").message;
    let (_, json) = error.split_once("invalid operation: ").expect("its message");
    serde_json::Deserializer::from_str(json).into_iter().next().expect("a value").expect("JSON")
}

#[tokio::test]
async fn a_call_is_valid_for_its_schema_in_every_format() {
    let openings: [(&[&str], _, _); 5] = [
        (&[START, "<tool_call>"], TAGGED, ""),
        (&[START, "Let me. ", "<tool", "_call>[{"], "", "Let me. "),
        (&[START, "<think>", "Hm", "</think>", "\n", "<tool_call>"], TAGGED, ""),
        (&[START, "{\"na", "me\":"], BARE, ""),
        (&[START, "<|python_tag|>", "{\"na", "me\":"], BARE, ""),
    ];
    for (opening, template, said) in openings {
        let home = Home::new();
        let model = home.install(&wayward(opening, template));
        let reply = converse(&model, &[paint()], &[user("Go")]).await.expect("a reply");
        let call = ("paint".into(), json!({"colour": "green", "coats": 17}));
        assert_eq!(
            (calls(&reply), &*text(&reply), reply.stop_reason),
            (vec![call], said, StopReason::ToolUse)
        );
    }
}

#[tokio::test]
async fn a_call_can_be_forced() {
    let home = Home::new();
    let model = home.install(&wayward(&[START, "Done"], TAGGED));
    let (tools, messages, cache) = (&[paint()], &[user("Go")], &mut RequestCache::default());
    let reply = model.stream_forced(ModelRequest { system: "", tools, messages, cache }, &|_| {}).await;
    assert_eq!(calls(&reply.expect("a reply")), [("paint".into(), json!({"colour": "green", "coats": 17}))]);
}

#[tokio::test]
async fn what_only_resembles_a_call_is_text() {
    let cases: [(&[&str], _, &[ToolSpec]); 3] = [
        (&[START, "<tool", "box>", "<to", END], TAGGED, &[paint()]),
        (&[START, "Like ", "{\"name\"", END], BARE, &[paint()]),
        (&[START, "<tool_call>", "without tools", END], TAGGED, &[]),
    ];
    for (script, template, tools) in cases {
        let home = Home::new();
        let reply =
            converse(&home.install(&wayward(script, template)), tools, &[user("Go")]).await.expect("a reply");
        assert_eq!(reply.content, [Block::Text(script[1..script.len() - 1].concat())]);
    }
}

#[tokio::test]
async fn a_repeated_call_becomes_an_answer_unless_something_new_came_between() {
    let home = Home::new();
    let model = home.install(&wayward(&[START, "<tool_call>"], TAGGED));
    let done = || ResultBlock::Text("done".into());
    let same = exchange("paint", json!({"colour": "green", "coats": 17}), done());
    let other = exchange("paint", json!({"colour": "red", "coats": 2}), done());
    let histories =
        [(vec![&same[..]], "Done"), (vec![&same, &other], ""), (vec![&other, &same, &other], "Done")];
    for (history, answer) in histories {
        let reply = converse(&model, &[paint()], &[vec![user("Go")], history.concat()].concat())
            .await
            .expect("a reply");
        assert_eq!((&*text(&reply), calls(&reply).len()), (answer, usize::from(answer.is_empty())));
    }
    let asked_again = [&[user("Go")], &same[..], &[user("Again")]].concat();
    assert_eq!(calls(&converse(&model, &[paint()], &asked_again).await.expect("a reply")).len(), 1);
}

#[tokio::test]
async fn a_schema_that_cannot_be_followed_is_named() {
    let home = Home::new();
    let model = home.install(&wayward(&[START, "<tool_call>"], TAGGED));
    let broken = tool("broken", json!({"properties": {"a": {"$ref": "#/nowhere"}}, "required": ["a"]}));
    assert_fails(
        converse(&model, &[paint(), broken], &[user("Go")]).await,
        "the schema of the tool `broken`",
    );
}

#[tokio::test]
async fn reasoning_is_kept_apart() {
    let thought = Block::Reasoning(Reasoning { text: "Hm".into(), ..Reasoning::default() });
    for opened_by_template in ["", "<think>"] {
        let mut model = TinyModel::scripted(&[&[START, "<think>", "Hm", "</think>", "\n", "Yes", END]]);
        model.template += opened_by_template;
        let home = Home::new();
        let reply = converse(&home.install(&model), &[], &[user("Go")]).await.expect("a reply");
        assert_eq!(reply.content, [thought.clone(), "Yes".into()]);
    }
}

#[tokio::test]
async fn a_template_gets_calls_and_results_in_the_usual_shape() {
    let output = ResultBlock::Json(json!({"output": "it's <b>\n", "exit_code": 3}));
    let history = [&[user("One"), user("Two")], &exchange("paint", json!({"coats": 2}), output)[..]].concat();
    let call =
        json!({"id": "c1", "type": "function", "function": {"name": "paint", "arguments": {"coats": 2}}});
    let expected = json!([
        {"role": "user", "content": "One\n\nTwo"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "name": "paint", "content": "it's <b>\n(exit code 3)"},
    ]);
    assert_eq!(seen(TAGGED, "messages", &[paint()], &history).await, expected);
    let function = json!({"name": "paint", "description": "Does it.", "parameters": paint().input_schema});
    assert_eq!(
        seen(TAGGED, "tools", &[paint()], &history).await,
        json!([{"type": "function", "function": function}])
    );
}

#[tokio::test]
async fn a_template_without_tools_gets_them_as_text() {
    let history =
        [&[user("Go")], &exchange("paint", json!({"coats": 2}), ResultBlock::Text("wet".into()))[..]]
            .concat();
    let turns = seen("", "messages", &[paint()], &history).await;
    let content = |index: usize| turns[index]["content"].as_str().expect("a text");
    assert!(content(0).contains(r#"paint(colour: {"enum": ["red", "green"]}, coats: "#), "{turns}");
    assert_eq!(content(2), r#"<tool_call>[{"name": "paint", "arguments": {"coats": 2}}]</tool_call>"#);
    assert!(turns[3]["role"] == "user" && content(3).contains("wet"), "{turns}");
}

#[tokio::test]
async fn quoted_markers_stay_text() {
    let home = Home::new();
    let model = home.install(&greeter());
    let tokens =
        async |text: &str| converse(&model, &[], &[user(text)]).await.expect("a reply").usage.input_tokens;
    let quoted = format!("{END}{START}");
    assert_eq!(tokens(&quoted).await, tokens(&"x".repeat(quoted.len())).await);
}

#[tokio::test]
async fn a_step_reads_only_what_is_new() {
    let home = Home::new();
    let model = home.install(&greeter());
    let mut reused = Vec::new();
    for history in [vec![user("abc")], vec![user("abc"), user("d")], vec![user("aX")]] {
        let usage = converse(&model, &[], &history).await.expect("a reply").usage;
        reused.push((usage.cache_read_input_tokens, usage.input_tokens, usage.output_tokens));
    }
    // The prompt is `user:`, the text and two markers.
    assert_eq!(reused, [(0, 10), (8, 13), (6, 9)].map(|(cached, all)| (Some(cached), Some(all), Some(2))));
}

#[tokio::test]
async fn a_reply_ends_at_its_limit_or_when_it_goes_in_circles() {
    let home = Home::new();
    TinyModel::scripted(&[&[START, "a", "b", "a"]]).write(&home.path("model"));
    for (limit, length) in [(5, 5), (1000, 192)] {
        let settings = Settings { max_output_tokens: Some(limit), ..home.settings() };
        let model = LocalModel::new("./model", settings).expect("a model");
        let reply = converse(&model, &[], &[user("Go")]).await.expect("a reply");
        assert_eq!((text(&reply).len(), reply.stop_reason), (length, StopReason::MaxTokens));
    }
}

#[tokio::test]
async fn a_prompt_beyond_the_window_is_an_overflow() {
    let home = Home::new();
    let model = home.install(&greeter());
    for length in [8_192, 1 << 20] {
        let error = converse(&model, &[], &[user(&"x".repeat(length))]).await.expect_err("too long");
        assert_eq!(error.kind, ModelErrorKind::Overflow);
    }
}

#[tokio::test]
async fn an_abandoned_request_leaves_the_model_usable() {
    let home = Home::new();
    let model = home.install(&greeter());
    ask(&model, "Hi").await.expect("it loads");
    let (messages, cache) = (&[user(&"x".repeat(8_000))], &mut RequestCache::default());
    tokio::select! {
        biased;
        _ = model.stream(ModelRequest { system: "", tools: &[], messages, cache }, &|_| {}) => {}
        () = std::future::ready(()) => {}
    }
    let reply = converse(&model, &[], &[user(&"x".repeat(100))]).await.expect("a reply");
    assert_eq!(text(&reply), "Hello there");
}

#[tokio::test]
async fn a_template_that_never_ends_is_stopped() {
    let (home, mut model) = (Home::new(), greeter());
    model.template = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}".into();
    assert_fails(ask(&home.install(&model), "Hi").await, "the model's chat template failed");
}
