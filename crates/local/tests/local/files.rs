//! Conversion, GGUF, and files that cannot be used.

use std::fs::{self, File};
use std::path::PathBuf;

use candle_core::Device;
use candle_core::quantized::GgmlDType;
use candle_core::quantized::gguf_file::{self, Content, Value};
use serde_json::json;
use strands_core::Model;
use strands_local::{LocalModel, Machine, Settings};
use strands_testkit::tiny::TinyModel;

use crate::support::{Home, ask, assert_fails, greeter};

fn conversions(home: &Home) -> Vec<PathBuf> {
    fs::read_dir(home.hub().assets_dir()).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Writes the greeter to `model.gguf` as llama.cpp's tools would, with `changes` to its metadata.
async fn write_gguf(home: &Home, changes: &[(&str, &str)]) {
    let tiny = greeter();
    ask(&home.install(&tiny), "Hi").await.expect("it converts");
    let mut source = File::open(&conversions(home)[0]).expect("the conversion");
    let content = Content::read(&mut source).expect("GGUF");
    let mut metadata = content.metadata.clone();
    metadata.remove("tokenizer.huggingface.json");
    let tokens = tiny.tokens();
    let kind = |(id, text): (usize, &String)| {
        Value::I32(if id < 256 { 1 } else { 4 - i32::from(text.starts_with("<|")) })
    };
    metadata.insert(
        "tokenizer.ggml.token_type".into(),
        Value::Array(tokens.iter().enumerate().map(kind).collect()),
    );
    metadata.insert(
        "tokenizer.ggml.tokens".into(),
        Value::Array(tokens.into_iter().map(Value::String).collect()),
    );
    let texts = [("tokenizer.ggml.model", "gpt2")].iter().chain(changes);
    metadata.extend(texts.map(|&(key, text)| (key.into(), Value::String(text.into()))));

    let read = |name| (name, content.tensor(&mut source, name, &Device::Cpu).expect("a tensor"));
    let tensors: Vec<_> = content.tensor_infos.keys().map(String::as_str).map(read).collect();
    let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (*name, tensor)).collect();
    let metadata: Vec<_> = metadata.iter().map(|(key, value)| (key.as_str(), value)).collect();
    gguf_file::write(&mut File::create(home.path("model.gguf")).expect("a file"), &metadata, &tensors)
        .expect("room");
}

#[tokio::test]
async fn safetensors_are_converted_once_and_again_when_they_change() {
    let home = Home::new();
    let mut converted = Vec::new();
    for change in [Some(greeter()), None, Some(greeter())] {
        change.inspect(|model| model.write(&home.path("model")));
        assert_eq!(ask(&home.open("./model"), "Hi").await.as_deref(), Ok("Hello there"));
        converted.push(
            home.take_notices().iter().any(|notice| notice.starts_with("converting the weights to Q4_K_M")),
        );
    }
    assert_eq!(converted, [true, false, true]);
}

#[tokio::test]
async fn matrices_get_k_quants_where_their_width_allows() {
    let config = json!({
        "model_type": "qwen3", "vocab_size": 288, "hidden_size": 256, "intermediate_size": 96,
        "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 128,
    });
    let home = Home::new();
    TinyModel::new(config, |_, index| (index % 7) as f32 / 100.0).write(&home.path("model"));
    let model = LocalModel::new("./model", Settings { max_output_tokens: Some(2), ..home.settings() });
    ask(&model.expect("a model"), "Hi").await.expect("a reply");
    let content = Content::read(&mut File::open(&conversions(&home)[0]).expect("a file")).expect("GGUF");
    let kinds = ["blk.0.attn_q", "output", "blk.0.ffn_down", "output_norm"]
        .map(|name| content.tensor_infos[&format!("{name}.weight")].ggml_dtype);
    assert_eq!(kinds, [GgmlDType::Q4K, GgmlDType::Q6K, GgmlDType::Q8_0, GgmlDType::F32]);
}

#[tokio::test]
async fn files_saved_by_an_editor_work_the_same() {
    let home = Home::new();
    greeter().write(&home.path("model"));
    let config = format!("\u{feff}{:#}", greeter().config).replace('\n', "\r\n");
    fs::write(home.path("model/config.json"), config).expect("a file");
    fs::write(
        home.path("model/chat_template.jinja"),
        "\u{feff}{% if true %}\r\n<|assistant|>{% endif %}\r\n",
    )
    .expect("a file");
    assert_eq!(ask(&home.open("~/model"), "Hi").await.as_deref(), Ok("Hello there"));
}

#[tokio::test]
async fn a_gguf_file_brings_its_own_tokenizer() {
    for style in ["llama-bpe", "qwen2", "smollm", "gpt-2"] {
        let home = Home::new();
        write_gguf(&home, &[("tokenizer.ggml.pre", style)]).await;
        assert_eq!(ask(&home.open("model.gguf"), "Hi 123 é").await.as_deref(), Ok("Hello there"));
    }
}

#[tokio::test]
async fn what_is_not_supported_is_named() {
    for (key, value, cause) in [
        ("model_type", json!("gemma3"), "the architecture `gemma3` is not supported"),
        ("rope_scaling", json!({"type": "yarn"}), "the rotary scaling `yarn` is not supported"),
        ("quantization_config", json!({}), "already quantised is not supported"),
        ("num_hidden_layers", json!(2), "is corrupt: it has no `blk.1."),
        ("hidden_size", json!("wide"), "config.json` is corrupt"),
    ] {
        let (home, mut model) = (Home::new(), greeter());
        model.config[key] = value;
        assert_fails(ask(&home.install(&model), "Hi").await, cause);
    }
    for (change, cause) in [
        (("general.architecture", "phi3"), "the architecture `phi3` is not supported"),
        (("tokenizer.ggml.model", "llama"), "the GGUF tokenizer `llama`"),
    ] {
        let home = Home::new();
        write_gguf(&home, &[change]).await;
        assert_fails(ask(&home.open("./model.gguf"), "Hi").await, cause);
    }
}

#[tokio::test]
async fn a_file_that_is_cut_short_is_called_corrupt() {
    let home = Home::new();
    write_gguf(&home, &[]).await;
    for (name, file) in [("./model.gguf", "model.gguf"), ("./model", "model/model.safetensors")] {
        let whole = fs::read(home.path(file)).expect("a file");
        for length in [4, 100, whole.len() / 2, whole.len() - 40] {
            fs::write(home.path(file), &whole[..length]).expect("a file");
            assert_fails(ask(&home.open(name), "Hi").await, &format!("{file}` is corrupt"));
        }
    }
}

#[tokio::test]
async fn a_wrong_name_says_what_is_missing() {
    let home = Home::new();
    greeter().write(&home.path("model"));
    assert_fails(LocalModel::new("./nothing", home.settings()).map(drop), "nothing`: No such file");
    assert_fails(ask(&home.open("./model/config.json"), "Hi").await, "it is not a GGUF file");
    assert_fails(ask(&home.open("./model:Q1"), "Hi").await, "cannot be converted to `Q1`");
    assert_fails(ask(&home.open("."), "Hi").await, "has no GGUF or safetensors weights");
    fs::remove_file(home.path("model/tokenizer.json")).expect("a file");
    assert_fails(ask(&home.open("./model"), "Hi").await, "has no tokenizer.json");
}

#[tokio::test]
async fn the_window_shrinks_to_the_memory_and_then_the_model_is_refused() {
    let home = Home::new();
    greeter().write(&home.path("model"));
    let with_memory = |bytes| {
        let machine = Some(Machine { memory: Some(bytes), cores: 1 });
        LocalModel::new("./model", Settings { machine, ..home.settings() }).expect("a model")
    };
    assert_fails(ask(&with_memory(100_000), "Hi").await, "too little memory");
    assert_eq!(conversions(&home), [] as [PathBuf; 0]);
    let model = with_memory(2_000_000);
    assert_eq!(ask(&model, "Hi").await.as_deref(), Ok("Hello there"));
    assert!(matches!(model.context_window().await, Ok(2_048..8_192)));
}
