use std::sync::Arc;

use serde_json::{Value, json};
use strands_telemetry::Options;

use crate::{Traced, echoing, mail, named};

const CAPTURE: (&str, &str) = ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", " True ");
const OPT_IN: &str = "OTEL_SEMCONV_STABILITY_OPT_IN";

async fn spans_of(traced: Traced, input: Value) -> Vec<Value> {
    echoing(input).invoke(vec!["Write to ada@example.com.".into()], &traced.run).await.unwrap();
    traced.spans()
}

#[tokio::test]
async fn nothing_that_was_written_leaves_unasked() {
    let spans = spans_of(Traced::new(&[]), json!({"fail": "no mailbox ada@example.com"})).await;
    let all = json!(spans).to_string();
    assert!(!all.contains("example.com") && !all.contains("Be brief"), "{all}");
    let status = &named(&spans, "execute_tool echo")["status"];
    assert_eq!(*status, json!({"status_code": "ERROR", "description": "ToolError"}));
}

#[tokio::test]
async fn the_redactor_sees_every_text_key_number_and_error() {
    for conventions in
        ["", "gen_ai_latest_experimental", "gen_ai_latest_experimental,gen_ai_span_attributes_only"]
    {
        for input in [json!({"ada@example.com": [4111111111111111_u64]}), json!({"fail": "ada@example.com"})]
        {
            let redact =
                |text: &str| text.replace("ada@example.com", "<mail>").replace("4111111111111111", "<card>");
            let options = Options { redact: Some(Arc::new(redact)), ..Options::default() };
            let all = json!(spans_of(Traced::with(&[CAPTURE, (OPT_IN, conventions)], options), input).await)
                .to_string();
            assert!(all.contains("Write to <mail>.") && all.contains("Done, <mail>."), "{all}");
            assert!(!all.contains("example.com") && !all.contains("4111111111111111"), "{all}");
        }
    }
}

#[tokio::test]
async fn strands_list_chooses_kinds_of_content_and_long_texts_are_cut() {
    let variables = [
        (OPT_IN, "gen_ai_unredacted_attributes=gen_ai.output.*"),
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "4"),
    ];
    let spans = spans_of(Traced::new(&variables), mail()).await;
    let expected = json!([
        {"name": "gen_ai.system.message", "attributes": {"content": "[REDACTED]"}},
        {"name": "gen_ai.user.message", "attributes": {"content": "[REDACTED]"}},
        {"name": "gen_ai.choice", "attributes": {"finish_reason": "end_turn", "message": "Done…"}},
    ]);
    assert_eq!(named(&spans, "invoke_agent Ada")["events"], expected);
}

#[tokio::test]
async fn keys_that_are_redacted_alike_keep_their_values() {
    let redact = |text: &str| if text.contains('@') { "<mail>" } else { text }.to_owned();
    let options = Options { redact: Some(Arc::new(redact)), ..Options::default() };
    let spans = spans_of(Traced::with(&[CAPTURE], options), json!({"a@x": 1, "b@x": 2, "c@x": 3})).await;
    let input = named(&spans, "execute_tool echo")["events"][0]["attributes"]["content"].as_str().unwrap();
    assert_eq!(input.parse::<Value>().unwrap(), json!({"<mail>": 1, "<mail> (2)": 2, "<mail> (3)": 3}));
}
