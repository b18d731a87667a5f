//! Each family's arithmetic beside transformers'. `interop/record_local.py` recorded the answers.

use serde_json::Value;
use strands_local::{LocalModel, Settings};
use strands_testkit::tiny::TinyModel;

use crate::support::{Home, ask};

/// The same noise as in the recording script. Only letters have a way out.
fn weight(name: &str, index: usize, width: usize) -> f32 {
    let seed = name.bytes().fold(index as u32, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    let mixed = (0..2).fold(seed, |mixed, _| (mixed ^ mixed >> 15).wrapping_mul(0x2c1b_3c6d));
    let noise = (mixed >> 16) as f32 / 65_536.0 - 0.5;
    match name {
        "lm_head.weight" if !(97..123).contains(&(index / width)) => 0.0,
        _ if name.ends_with("norm.weight") => 1.0 + noise,
        _ => noise,
    }
}

#[tokio::test]
async fn every_family_decodes_as_transformers_does() {
    let recording: Value = serde_json::from_str(include_str!("reference.json")).expect("JSON");
    let prompt = recording["prompt"].as_str().expect("a prompt");
    for case in recording["cases"].as_array().expect("cases") {
        let home = Home::new();
        let mut tiny = TinyModel::new(case["config"].clone(), |name, index| weight(name, index, 32));
        tiny.template = "{{ messages[-1].content }}".into();
        tiny.write(&home.path("model"));
        let settings = Settings { max_output_tokens: Some(24), ..home.settings() };
        let model = LocalModel::new("./model:f32", settings).expect("a model");
        let expected = Ok(case["text"].as_str().expect("a text").to_owned());
        assert_eq!(ask(&model, prompt).await, expected, "{case}");
        // A cache that was cut back to the middle of a batch gives the same as a fresh one.
        ask(&model, &format!("{} and then another way", &prompt[..70])).await.expect("a reply");
        assert_eq!(ask(&model, prompt).await, expected, "{case}");
    }
}
