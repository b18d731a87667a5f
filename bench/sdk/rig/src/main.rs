//! The benchmark's agent on rig. Arguments: how many agents run at once.

use std::convert::Infallible;

use futures::StreamExt;
use rig::prelude::*;
use rig::providers::openai::OpenAI;
use serde_json::{Value, json};

struct Lookup;

#[derive(serde::Deserialize)]
struct Input {
    key: u64,
}

impl Tool for Lookup {
    const NAME: &'static str = "lookup";
    type Args = Input;
    type Output = String;
    type Error = Infallible;

    fn description(&self) -> String {
        "Look up a record.".into()
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"key": {"type": "integer"}}, "required": ["key"]})
    }

    async fn call(&self, _: &mut ToolContext, Input { key }: Input) -> Result<String, Infallible> {
        Ok(format!("record {key} {}", "x".repeat(1000)))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let agents: usize = std::env::args().nth(1).ok_or("how many agents?")?.parse()?;
    let client = OpenAI::from_env()?;
    let mut running = tokio::task::JoinSet::new();
    for _ in 0..agents {
        let agent = AgentBuilder::new(client.chat("bench")).preamble("You look up records.").tool(Lookup).build();
        running.spawn(async move {
            let mut stream = agent.prompt("Go.").max_turns(100_000).stream();
            while let Some(item) = stream.next().await {
                if let MultiTurnStreamItem::FinalResponse(response) = item.expect("the agent works") {
                    println!("{}", response.output());
                }
            }
        });
    }
    running.join_all().await;
    Ok(())
}
