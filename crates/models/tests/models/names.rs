//! What follows from a model's name.

use serde_json::json;
use strands_core::{ModelError, ModelErrorKind, Price};
use strands_models::{Capabilities, Effort, ModelSettings, PROVIDERS, Providers};

use crate::support::{providers_with, variables};

/// Nothing here sends a request.
fn offline(overrides: serde_json::Value) -> Providers {
    providers_with(&variables("http://models.invalid"), overrides)
}

#[track_caller]
fn refusal(model: &str, effort: Effort) -> ModelError {
    let error = offline(json!({}))
        .connect(model, &ModelSettings { effort, ..ModelSettings::default() })
        .err()
        .unwrap();
    assert!(error.kind == ModelErrorKind::Fatal && error.hint.is_some(), "{error:?}");
    error
}

#[test]
fn a_name_splits_at_its_first_slash() {
    let arn = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc";
    let cases = [
        ("global.anthropic.claude-opus-5", "bedrock/global.anthropic.claude-opus-5"),
        ("claude-opus-5", "anthropic/claude-opus-5"),
        ("litellm/vendor/Model:free", "litellm/vendor/Model:free"),
        (" OpenAI/gpt-5.6\n", "openai/gpt-5.6"),
        (arn, &format!("bedrock/{arn}")),
    ];
    for (name, id) in cases {
        assert_eq!(offline(json!({})).connect(name, &ModelSettings::default()).unwrap().id(), id);
    }
}

#[test]
fn a_bad_name_is_refused_with_a_hint() {
    let error = refusal("gemini/x", Effort::Auto);
    assert_eq!(error.message, "unknown provider `gemini`");
    assert!(error.hint.unwrap().ends_with(&PROVIDERS.join(", ")));
    for name in ["", "openai/", "ollama", "openai/a\nb"] {
        assert!(refusal(name, Effort::Auto).message.ends_with("does not name a model"));
    }
}

#[test]
fn an_effort_that_the_model_lacks_is_refused() {
    let error = refusal("anthropic/claude-opus-4-6", Effort::Xhigh);
    assert_eq!(error.message, "`anthropic/claude-opus-4-6` has no effort `xhigh`");
    assert_eq!(error.hint.unwrap(), "use one of auto, off, low, medium, high, max");
    for model in ["openai/gpt-4o", "claude-3-5-haiku-20241022", "us.meta.llama3-3-70b-instruct-v1:0"] {
        assert_eq!(refusal(model, Effort::Low).hint.unwrap(), "use one of auto, off");
    }
}

#[test]
fn efforts_have_one_spelling() {
    for effort in Effort::ALL {
        assert_eq!(json!(effort), effort.to_string());
        assert_eq!(effort.to_string().to_uppercase().parse(), Ok(effort));
    }
    assert!("hard".parse::<Effort>().unwrap_err().to_string().starts_with("`hard` is not an effort"));
}

#[tokio::test]
async fn windows_and_prices_are_found_under_any_spelling() {
    let cases = [
        ("claude-haiku-4-5-20251001", 200_000, Some(1.0)),
        ("global.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000, Some(1.0)),
        ("eu.anthropic.claude-opus-4-6-v1", 1_000_000, Some(5.5)),
        (
            "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-5",
            1_000_000,
            Some(5.0),
        ),
        ("litellm/anthropic/claude-sonnet-4.6", 1_000_000, Some(3.0)),
        ("us.amazon.nova-pro-v1:0", 300_000, Some(0.8)),
        ("bedrock-mantle/openai.gpt-5.6-terra", 922_000, Some(2.2)),
        ("openai/gpt-4o-2024-08-06", 128_000, Some(2.5)),
        ("openai/gpt-5-pro", 272_000, None),
        ("google/models/gemini-3.5-flash", 1_048_576, Some(1.5)),
        ("litellm/mine", 200_000, None),
    ];
    for (name, window, input_price) in cases {
        let model = offline(json!({})).connect(name, &ModelSettings::default()).unwrap();
        let price = model.price().map(|price| (price.input * 1e6).round() / 1e6);
        assert_eq!((model.context_window().await, price), (Ok(window), input_price), "{name}");
    }
}

#[tokio::test]
async fn the_users_facts_win() {
    let providers = offline(json!({
        "openai/gpt-5.6": {"price": {"input": 1.0, "output": 2.0}},
        "mine": {"contextWindow": 32_000},
        "litellm/empty": {"contextWindow": 0},
    }));
    let connect = |name| providers.connect(name, &ModelSettings::default());
    let priced = connect("openai/gpt-5.6").unwrap();
    assert_eq!(priced.price(), Some(Price { input: 1.0, output: 2.0, cache_read: None, cache_write: None }));
    assert_eq!(priced.context_window().await, Ok(922_000));
    assert_eq!(connect("litellm/mine").unwrap().context_window().await, Ok(32_000));
    assert_eq!(connect("litellm/empty").err().unwrap().message, "a token limit of `litellm/empty` is zero");
}

#[test]
fn capabilities_need_no_credentials() {
    use Effort::*;
    let providers = providers_with(&[], json!({}));
    let expected = Capabilities {
        native_search: true,
        media: true,
        efforts: vec![Auto, Off, Low, Medium, High, Xhigh, Max],
        small_model: "anthropic/claude-haiku-4-5-20251001".into(),
    };
    assert_eq!(providers.capabilities("claude-opus-5"), Ok(expected));
    let cases = [
        ("us.anthropic.claude-opus-5", false, true, "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("us.openai.gpt-5.6-sol", false, true, "bedrock/us.openai.gpt-5.6-luna"),
        ("qwen.qwen3-32b-v1:0", false, true, "bedrock/qwen.qwen3-32b-v1:0"),
        ("bedrock-mantle/openai.gpt-oss-20b", false, false, "bedrock-mantle/openai.gpt-5.6-luna"),
        ("bedrock-mantle/openai.gpt-6-sol", true, true, "bedrock-mantle/openai.gpt-5.6-luna"),
        ("google/gemini-2.5-pro", false, true, "google/gemini-3.5-flash"),
        ("ollama/gpt-5", false, true, "ollama/gpt-5"),
    ];
    for (name, searches, sees, small) in cases {
        let found = providers.capabilities(name).unwrap();
        assert_eq!((found.native_search, found.media, &*found.small_model), (searches, sees, small));
    }
    assert_eq!(offline(json!({})).capabilities("openai/mine").unwrap().small_model, "openai/mine");
}
