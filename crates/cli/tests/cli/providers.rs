//! Choosing a provider, and keeping its key secret.

use std::path::Path;

use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::support::{World, finish};

const KEY: &str = "sk-ant-0123456789abcdef";

fn claude_says(text: &str) -> Response {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 190_000, "output_tokens": 1000});
    Response::sse([
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": text}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

fn with_anthropic(world: &World, server: &Server, args: &[&str]) -> std::process::Command {
    let mut command = world.bare();
    command.env("ANTHROPIC_BASE_URL", server.url()).env("ANTHROPIC_API_KEY", KEY);
    command.args(["-p", "Hi", "--memory", "off"]).args(args);
    command
}

fn every_file(directory: &Path) -> String {
    let read = |path: &Path| match path.is_dir() {
        true => every_file(path),
        false => String::from_utf8_lossy(&std::fs::read(path).expect("a readable file")).into_owned(),
    };
    directory.read_dir().expect("a directory").flatten().map(|entry| read(&entry.path())).collect()
}

#[test]
fn with_no_model_named_the_key_at_hand_chooses_one() {
    let (world, server) = (World::new(), Server::scripted([claude_says("Hello.")]));
    let ran = finish(&mut with_anthropic(&world, &server, &[])).ok();
    assert_eq!(ran.stdout, "Hello.\n");
    assert!(ran.stderr.contains("anthropic/claude-opus-5"), "{ran:#?}");
}

#[test]
fn a_missing_credential_or_a_wrong_name_has_a_way_out() {
    let cases: [(&[_], _); 5] = [
        (&[], "no provider's credentials"),
        (&["--model", "openai/gpt-5.6"], "OPENAI_API_KEY is not set"),
        (&["--model", "global.anthropic.claude-opus-5"], "no AWS credentials"),
        (&["--model", "gemini/flash"], "unknown provider `gemini`"),
        (&["--model", "openai/gpt-4.1", "--effort", "high"], "has no effort `high`"),
    ];
    for (args, cause) in cases {
        finish(World::new().bare().args(["-p", "Hi"]).args(args)).failed_with(cause);
    }
}

#[test]
fn a_turn_is_priced_by_the_catalog_or_the_config() {
    let cost = |world: &World| {
        let server = Server::scripted([claude_says("Hello.")]);
        let ran = finish(&mut with_anthropic(world, &server, &["--output-format", "json"])).ok();
        let answer: Value = serde_json::from_str(&ran.stdout).expect("JSON");
        assert_eq!(answer["usage"]["inputTokens"], 190_010);
        answer["cost"].as_f64().map(|dollars| (dollars * 1e6).round())
    };
    let world = World::new();
    assert_eq!(cost(&world), Some(10.0 * 5.0 + 190_000.0 * 0.5 + 1000.0 * 25.0));
    world.config(json!({"models": {"anthropic/claude-opus-5": {"price": {"input": 1, "output": 2}}}}));
    assert_eq!(cost(&world), Some(190_010.0 + 1000.0 * 2.0));
}

#[test]
fn a_key_is_in_no_error_log_or_session() {
    let refusal = json!({"error": {"type": "authentication_error", "message": format!("bad key {KEY}")}});
    let (world, server) =
        (World::new(), Server::scripted([claude_says("Hello."), Response::json(401, &refusal)]));
    let run =
        || finish(with_anthropic(&world, &server, &["--session-id", "s"]).env("STRANDS_CLI_LOG", "debug"));
    let runs = [run().ok(), run().failed_with("bad key [hidden]")];
    let written = format!("{runs:?}{}", every_file(&world.root));
    assert!(written.contains("Hello.") && written.contains("calling the model"), "{written}");
    assert!(!written.contains(KEY), "{written}");
}
