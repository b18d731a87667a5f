//! Tools, streaming and a typed answer.
//!
//! `cargo run --example tools` plays a script. Add a model's name, such as `ollama/qwen3`, to use a real one.

#![allow(clippy::print_stdout)]

use strands_rs::testing::{ScriptedModel, Step};
use strands_rs::{Agent, Result, json, tool};

/// Counts how often a letter occurs in a word.
#[tool]
fn count(word: &str, letter: char) -> usize {
    word.matches(letter).count()
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Tally {
    letter: char,
    /// How often it occurs.
    times: usize,
}

#[tokio::main]
async fn main() -> Result<()> {
    let agent = match std::env::args().nth(1) {
        Some(model) => Agent::builder().model(model),
        None => Agent::builder().model(ScriptedModel::new([
            Step::call("count", json!({"word": "strawberry", "letter": "r"})),
            Step::text("There are three."),
            Step::call("Tally", json!({"letter": "r", "times": 3})),
        ])),
    };
    let mut agent = agent.tool(count).build().await?;

    let mut stream = agent.stream("How many r's are in strawberry?");
    while let Some(text) = stream.next_text().await {
        print!("{text}");
    }
    println!(" ({:?})", stream.finish().await?.stop_reason);

    let Tally { letter, times } = agent.extract("Now give that as a tally.").await?;
    println!("{letter}: {times}");
    Ok(())
}
